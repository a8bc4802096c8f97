// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// VM exits by reason, and the time until the guest runs again.
#pragma once
#include "tally.h"

// Where the fields lie in the kvm_exit trace event, which only its format file says.
// On arm64 they are the exception class and `ret`.
u32 vm_exit_reason_offset, vm_exit_isa_offset;

// A vCPU is inside a syscall all along, so its exits use the slot of a tid that no thread has.
#define VCPU_TID(tid) (~(u32)(tid))

static __always_inline struct tally *exit_tally(struct cpu_state *cpu, u16 reason)
{
	return tally_of(cpu, (void *)bpf_get_current_task(), TALLY_VM_EXIT, reason, false);
}

// A clock that stands still while this thread waits for a CPU: that is the run queue's time, not the exit's.
static __always_inline u64 vcpu_clock_ns(void)
{
	struct task_struct *task = (void *)bpf_get_current_task();

	return bpf_ktime_get_ns() - (HAS_SCHED_INFO ? BPF_CORE_READ(task, sched_info.run_delay) : 0);
}

// The hardware's code in the low 15 bits; the top bit is set for SVM.
static __always_inline u16 exit_reason(void *event)
{
	u32 reason = read_word(event + (vm_exit_reason_offset & 0xff)), isa = read_word(event + (vm_exit_isa_offset & 0xff));

#if defined(__TARGET_ARCH_x86)
	return (reason & 0x7fff) | (isa == 2) << 15;
#else
	return (isa & 0x7f) << 8 | (isa == 2 ? reason & 0xff : 0);
#endif
}

SEC("tracepoint")
int boxtop_vm_exit(void *event)
{
	struct cpu_state *cpu = element(&cpu_states, 0);
	u32 tid = VCPU_TID(bpf_get_current_pid_tgid());
	struct in_flight *exit = in_flight_of(tid);

	if (!cpu || !exit || !begin_hook(cpu, 2 * controls.syscall_cost_ns))
		return 0;
	u16 reason = exit_reason(event);
	struct tally *tally = exit_tally(cpu, reason);
	if (tally)
		tally->count++;
	exit->mark = mark_of(tid) | reason;
	exit->since_ns = vcpu_clock_ns();
	return end_hook(cpu);
}

SEC("tracepoint")
int boxtop_vm_entry(void *event)
{
	struct cpu_state *cpu = element(&cpu_states, 0);
	u32 tid = VCPU_TID(bpf_get_current_pid_tgid());
	struct in_flight *exit = in_flight_of(tid);

	if (!cpu || !exit || !begin_hook(cpu, controls.syscall_cost_ns))
		return 0;
	u64 mark = exit->mark;
	if ((mark ^ mark_of(tid)) >> 16 == 0) {
		struct tally *tally = exit_tally(cpu, mark);
		s64 took_ns = vcpu_clock_ns() - exit->since_ns;

		if (tally) {
			tally->values[0] += took_ns > 0 ? took_ns : 0;
			tally->values[1]++;
		}
		exit->mark = 0;
	}
	return end_hook(cpu);
}
