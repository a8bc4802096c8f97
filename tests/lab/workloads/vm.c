// A KVM guest that makes a known number of exits: vm cpuid|halt|io|spin [COUNT] [--wait]
//
// Without COUNT it runs until it is killed. After each halt it rests for 2 ms. Its last act is one more I/O exit.
// With --wait it prints "ready" once the VM exists, and reads a line before it runs.
#include <stdio.h>
#include <stdlib.h>

#ifdef __x86_64__
#include <fcntl.h>
#include <linux/kvm.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MEMORY = 0x1000, DONE_PORT = 0xf4 };

static long need(long result, const char *what)
{
	if (result == -1) {
		perror(what);
		exit(2);
	}
	return result;
}

// Real-mode code that repeats one instruction %esi times, reports, and starts again.
static void assemble(unsigned char *code, const char *mode)
{
	const char *body = !strcmp(mode, "cpuid") ? "\x66\x31\xc0\x0f\xa2" : // xor %eax, %eax; cpuid
			   !strcmp(mode, "halt")  ? "\xf4" :
			   !strcmp(mode, "io")	  ? "\xe6\x80" :
						    "\x90";
	int length = strlen(body);
	// dec %esi; jnz start; out %al, $DONE_PORT; jmp start
	unsigned char loop[] = { 0x66, 0x4e, 0x75, -(length + 4), 0xe6, DONE_PORT, 0xeb, -(length + 8) };
	memcpy(code, body, length);
	memcpy(code + length, loop, sizeof(loop));
}

int main(int argc, char **argv)
{
	need(argc > 1 ? 0 : -1, "vm: no mode");
	unsigned long count = argc > 2 ? atol(argv[2]) : 0;
	int kvm = need(open("/dev/kvm", O_RDWR), "/dev/kvm");
	int vm = need(ioctl(kvm, KVM_CREATE_VM, 0), "create a VM");
	void *memory = (void *)need((long)mmap(NULL, MEMORY, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), "mmap");
	assemble(memory, argv[1]);
	struct kvm_userspace_memory_region region = { .memory_size = MEMORY, .userspace_addr = (unsigned long)memory };
	need(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &region), "give it memory");

	int cpu = need(ioctl(vm, KVM_CREATE_VCPU, 0), "create a vCPU");
	size_t size = need(ioctl(kvm, KVM_GET_VCPU_MMAP_SIZE, 0), "size of the vCPU");
	struct kvm_run *run = (void *)need((long)mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, cpu, 0), "mmap");
	struct kvm_sregs segments;
	need(ioctl(cpu, KVM_GET_SREGS, &segments), "read segments");
	segments.cs.base = segments.cs.selector = 0;
	need(ioctl(cpu, KVM_SET_SREGS, &segments), "set segments");
	struct kvm_regs registers = { .rflags = 2, .rsi = count };
	need(ioctl(cpu, KVM_SET_REGS, &registers), "set registers");

	if (!strcmp(argv[argc - 1], "--wait")) {
		puts("ready");
		fflush(stdout);
		getchar();
	}
	for (;;) {
		need(ioctl(cpu, KVM_RUN, 0), "run");
		if (run->exit_reason == KVM_EXIT_HLT)
			usleep(2000);
		else if (run->exit_reason != KVM_EXIT_IO)
			need(-1, "an unexpected exit");
		else if (run->io.port == DONE_PORT && count)
			return 0;
	}
}
#else
int main(void)
{
	fputs("vm: only for x86-64\n", stderr);
	return 2;
}
#endif
