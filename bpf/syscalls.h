// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Syscall hooks. They tax every thread on the host, so the governor attaches them only while the budget lasts.
#pragma once
#include "tally.h"

// Reading the clock costs more than the rest of a hook: a tally's first calls are all timed, then one in so many.
// Where many tallies share a CPU, fewer count as first, so that the timings do not grow with the processes.
#define FIRST_CALLS 256
#define FEWEST_FIRST_CALLS 4
#define FIRST_CALLS_ON_CPU 1024
#define TIMED_ONE_IN 64

// The low bits of a thread's mark: where it is, and above that the weight of a timed call.
enum { CALL_UNCOUNTED = 1, CALL_COUNTED, CALL_RETURNED, CALL_PHASE = 0xff, CALL_WEIGHT_SHIFT = 8 };

// How many calls this one stands for, or 0 if it is not timed. Random gaps keep out of step with any loop.
static __always_inline u32 timing_weight(struct cpu_state *cpu, struct tally *tally)
{
	u32 weight = TIMED_ONE_IN;

	if (tally->until_timed) {
		tally->until_timed--;
		return 0;
	}
	if (tally->timed < FIRST_CALLS) {
		bool is_crowded = cpu->first_timed == FIRST_CALLS_ON_CPU;

		weight = 1;
		cpu->first_timed += !is_crowded;
		if (++tally->timed < (is_crowded ? FEWEST_FIRST_CALLS : FIRST_CALLS))
			return weight;
		tally->timed = FIRST_CALLS;
	}
	cpu->random = cpu->random * 1664525 + 1013904223;
	tally->until_timed = (cpu->random >> 16) % (2 * TIMED_ONE_IN - 1);
	return weight;
}

static __always_inline int enter(int number, struct task_struct *task, const bool typed)
{
	struct cpu_state *cpu = element(&cpu_states, 0);
	u32 tid = READ(task, pid);
	struct in_flight *call = in_flight_of(tid);

	if (!cpu || !call)
		return 0;
	if (!begin_hook(cpu, controls.syscall_cost_ns)) {
		call->mark = mark_of(tid) | CALL_UNCOUNTED;
		return 0;
	}
	u32 id = syscall_id(number, IN_COMPAT_SYSCALL(task)), weight = 0;
	struct tally *tally = tally_of(cpu, task, TALLY_CALL, id, typed);
	if (tally) {
		tally->count++;
		weight = timing_weight(cpu, tally);
	}
	call->mark = mark_of(tid) | weight << CALL_WEIGHT_SHIFT | CALL_COUNTED;
	if (weight)
		call->since_ns = bpf_ktime_get_ns();
	return end_hook(cpu);
}

SEC("tp_btf/sys_enter")
int boxtop_enter(u64 *args)
{
	if (HAS_TYPED_CURRENT)
		return enter(args[1], bpf_get_current_task_btf(), true);
	return enter(args[1], (void *)bpf_get_current_task(), false);
}

static __always_inline int leave(struct pt_regs *regs, long result, struct task_struct *task, const bool typed)
{
	u32 tid = READ(task, pid);
	struct in_flight *call = in_flight_of(tid);

	if (!call)
		return 0;
	u64 mine = mark_of(tid), mark = *(volatile u64 *)&call->mark;
	call->mark = mine | CALL_RETURNED;
	// Where another thread has taken the slot in this window, the entry was most likely counted.
	u32 phase = (mark ^ mine) >> 16 == 0 ? mark & CALL_PHASE : (u32)(mark ^ mine) >> 16 == 0 ? CALL_COUNTED : CALL_UNCOUNTED;
	u8 weight = (mark ^ mine) >> 16 == 0 ? mark >> CALL_WEIGHT_SHIFT : 0;
	bool failed = (unsigned long)result >= (unsigned long)-MAX_ERRNO;
	if (phase == CALL_UNCOUNTED || (!weight && !failed))
		return 0;

	u64 took_ns = weight ? bpf_ktime_get_ns() - call->since_ns : 0;
	struct cpu_state *cpu = element(&cpu_states, 0);
	int number = SYSCALL_NUMBER(regs);
	// A return from a signal handler has lost its number, and its result is the interrupted call's.
	if (!cpu || number == -1 || !begin_hook(cpu, weight ? controls.syscall_cost_ns / 2 : controls.syscall_cost_ns / 8))
		return 0;
	u32 id = syscall_id(number, IN_COMPAT_SYSCALL(task));
	struct tally *tally;

	if (weight && (tally = tally_of(cpu, task, TALLY_CALL, id, typed)))
		add_duration(cpu, tally, took_ns, weight);
	// A filter runs before the entry hook, so a call that it fails is two returns in a row.
	bool denied = phase == CALL_RETURNED;
	if (failed && (!denied || READ(task, seccomp.mode) == SECCOMP_MODE_FILTER)) {
		cpu->spent_ns += denied ? controls.syscall_cost_ns : 0;
		tally = tally_of(cpu, task, denied ? TALLY_DENIED : TALLY_ERROR, id | -result << SYSCALL_ERRNO_SHIFT, typed);
		if (tally)
			tally->count++;
	}
	return end_hook(cpu);
}

SEC("tp_btf/sys_exit")
int boxtop_leave(u64 *args)
{
	if (HAS_TYPED_CURRENT)
		return leave((void *)args[0], args[1], bpf_get_current_task_btf(), true);
	return leave((void *)args[0], args[1], (void *)bpf_get_current_task(), false);
}
