// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Credits CPU time and counter readings to the process that ran, and opens and closes each CPU's window.
#pragma once
#include "tally.h"

#define MIN_STALL_NS 100000
#define IDLE_PID 0

// Indexed by CPU * MAX_COUNTERS + event.
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__type(key, u32);
	__type(value, u32);
} counters SEC(".maps");

// The scheduler's account also holds the time to wake an idle CPU, so a window's CPU time must come from it too.
// It is current only at a switch; a slice that the gate cut is timed by the clock.
static __always_inline void end_slice(struct cpu_state *cpu, u64 previous_cpu_ns, u64 next_cpu_ns)
{
	u64 now = bpf_ktime_get_ns();
	bool is_whole = cpu->slice_began_cpu_ns && previous_cpu_ns >= cpu->slice_began_cpu_ns;

	cpu->ran_ns += is_whole ? previous_cpu_ns - cpu->slice_began_cpu_ns : now - cpu->slice_began_ns;
	cpu->slice_began_ns = now;
	cpu->slice_began_cpu_ns = next_cpu_ns;
}

// Takes new readings, and credits their gain to `task` if it `counts`.
static __always_inline void credit(struct cpu_state *cpu, struct task_struct *task, bool counts, const bool typed)
{
	struct tally *tally = counts ? tally_of(cpu, task, TALLY_RUN, 0, typed) : NULL;

	if (tally) {
		tally->values[0] += cpu->ran_ns;
		tally->values[1] += cpu->spent_ns - cpu->credited_spent_ns;
	}
	cpu->ran_ns = 0;
	cpu->credited_spent_ns = cpu->spent_ns;

	for (u32 event = 0; event < MAX_COUNTERS && event < counter_count; event++) {
		struct bpf_perf_event_value reading, *last = &cpu->counters[event];

		if (bpf_perf_event_read_value(&counters, bpf_get_smp_processor_id() * MAX_COUNTERS + event, &reading, sizeof(reading)))
			continue;
		// A reading steps back when the event is opened again, after its CPU was offline.
		tally = counts && reading.enabled >= last->enabled ? tally_of(cpu, task, TALLY_COUNTER, event, typed) : NULL;
		if (tally) {
			tally->values[0] += reading.counter - last->counter;
			tally->values[1] += reading.running - last->running;
			tally->values[2] += reading.enabled - last->enabled;
		}
		*last = reading;
	}
}

SEC("tp_btf/sched_switch")
int boxtop_switch(u64 *args)
{
	struct task_struct *previous = (void *)args[1], *next = (void *)args[2];
	struct cpu_state *cpu = element(&cpu_states, 0);

	if (!cpu || !begin_hook(cpu, controls.switch_cost_ns))
		return 0;
	end_slice(cpu, previous->se.sum_exec_runtime, next->se.sum_exec_runtime);
	if (previous->tgid != next->tgid || previous->cgroups != next->cgroups)
		credit(cpu, previous, previous->tgid != IDLE_PID, true);

	u64 waited_ns = unfinished_wait_ns(next, true);
	if (waited_ns >= MIN_STALL_NS && next->tgid != IDLE_PID) {
		struct tally *tally = tally_of(cpu, next, TALLY_STALL, 0, true);

		if (tally)
			add_duration(cpu, tally, waited_ns, 1);
	}
	return end_hook(cpu);
}

// Never attached: user space runs it on each CPU with a gate_action and the arguments of `allow`.
// Returns what crediting took, or GATE_BUSY if it interrupted a hook and must be run again.
SEC("raw_tp")
int boxtop_gate(u64 *args)
{
	struct cpu_state *cpu = element(&cpu_states, 0);
	struct task_struct *task = (void *)bpf_get_current_task();
	u64 action = args[0], allowance_ns = args[1], in_hurry_ns = args[2];

	if (!cpu || cpu->busy)
		return GATE_BUSY;
	bool counts = action != GATE_OPEN && cpu->counting && BPF_CORE_READ(task, tgid) != IDLE_PID;
	cpu->counting = false;
	barrier();
	end_slice(cpu, 0, 0);
	credit(cpu, task, counts, false);
	u32 took_ns = bpf_ktime_get_ns() - cpu->slice_began_ns;
	if (action >= GATE_FLUSH)
		flush_tallies(cpu);
	else
		allow(cpu, allowance_ns, in_hurry_ns);
	barrier();
	cpu->counting = action != GATE_CLOSE;
	return took_ns | 1;
}
