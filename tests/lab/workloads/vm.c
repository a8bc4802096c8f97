// A KVM guest that makes a known number of exits: vm cpuid|halt|io|spin [COUNT] [--wait]
//
// Without COUNT it runs until it is killed. Its last act is one more I/O exit. On x86 it rests for 2 ms after each
// halt. On arm64 `cpuid` is a hypercall that asks for a version, I/O is memory-mapped, and nothing ends a halt.
// With --wait it prints "ready" once the VM exists, and reads a line before it runs.
#include <fcntl.h>
#include <linux/kvm.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MEMORY = 0x10000, DONE_PORT = 0xf4 };

static long need(long result, const char *what)
{
	if (result == -1) {
		perror(what);
		exit(2);
	}
	return result;
}

#ifdef __x86_64__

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

static void reset(int vm, int cpu, unsigned long count)
{
	(void)vm;
	struct kvm_sregs segments;
	need(ioctl(cpu, KVM_GET_SREGS, &segments), "read segments");
	segments.cs.base = segments.cs.selector = 0;
	need(ioctl(cpu, KVM_SET_SREGS, &segments), "set segments");
	struct kvm_regs registers = { .rflags = 2, .rsi = count };
	need(ioctl(cpu, KVM_SET_REGS, &registers), "set registers");
}

static int is_done(const struct kvm_run *run)
{
	need(run->exit_reason == KVM_EXIT_IO ? 0 : -1, "an unexpected exit");
	return run->io.port == DONE_PORT;
}

#else

// Repeats one instruction x5 times, reports, and starts again. x6 points just past its memory.
static void assemble(unsigned char *code, const char *mode)
{
	unsigned body = !strcmp(mode, "cpuid") ? 0xd4000002 : // hvc #0
			!strcmp(mode, "halt")  ? 0xd503207f : // wfi
			!strcmp(mode, "io")    ? 0x390000c0 : // strb w0, [x6]
						 0xd503201f; // nop
	// mov w0, #PSCI_VERSION; body; subs x5, x5, #1; b.ne start; strb w0, [x6, #DONE_PORT]; b start
	unsigned loop[] = { 0x52b08000, body, 0xf10004a5, 0x54ffffa1, 0x390000c0 | DONE_PORT << 10, 0x17fffffb };
	memcpy(code, loop, sizeof(loop));
}

static void reset(int vm, int cpu, unsigned long count)
{
	struct kvm_vcpu_init kind;
	need(ioctl(vm, KVM_ARM_PREFERRED_TARGET, &kind), "ask for the kind of vCPU");
	need(ioctl(cpu, KVM_ARM_VCPU_INIT, &kind), "reset the vCPU");
	unsigned long values[] = { count, MEMORY };
	for (int index = 0; index < 2; index++) {
		struct kvm_one_reg one = { KVM_REG_ARM64 | KVM_REG_SIZE_U64 | KVM_REG_ARM_CORE, (unsigned long)&values[index] };
		one.id |= KVM_REG_ARM_CORE_REG(regs.regs[5]) + 2 * index;
		need(ioctl(cpu, KVM_SET_ONE_REG, &one), "set a register");
	}
}

static int is_done(const struct kvm_run *run)
{
	need(run->exit_reason == KVM_EXIT_MMIO ? 0 : -1, "an unexpected exit");
	return run->mmio.phys_addr == MEMORY + DONE_PORT;
}

#endif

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
	reset(vm, cpu, count);

	if (!strcmp(argv[argc - 1], "--wait")) {
		puts("ready");
		fflush(stdout);
		getchar();
	}
	for (;;) {
		need(ioctl(cpu, KVM_RUN, 0), "run");
		if (run->exit_reason == KVM_EXIT_HLT)
			usleep(2000);
		else if (is_done(run) && count)
			return 0;
	}
}
