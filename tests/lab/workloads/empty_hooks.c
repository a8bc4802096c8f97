// Holds syscall hooks that do nothing, the least that any tracer costs, until it is killed.
#define _GNU_SOURCE
#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static int attach(const char *tracepoint)
{
	static const struct bpf_insn return_zero[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K }, { .code = BPF_JMP | BPF_EXIT } };
	static union bpf_attr program = { .prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT, .insn_cnt = 2 }, link;

	program.insns = (uintptr_t)return_zero;
	program.license = (uintptr_t) "Dual MIT/GPL";
	link.raw_tracepoint.name = (uintptr_t)tracepoint;
	link.raw_tracepoint.prog_fd = syscall(SYS_bpf, BPF_PROG_LOAD, &program, sizeof(program));
	return syscall(SYS_bpf, BPF_RAW_TRACEPOINT_OPEN, &link, sizeof(link)) >= 0;
}

int main(void)
{
	if (attach("sys_enter") && attach("sys_exit"))
		return pause();
	perror("attach");
	return 1;
}
