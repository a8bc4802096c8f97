// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// The timer sampler: what each CPU is running, and who is waiting for it.
#pragma once
#include "allowance.h"
#include "stacks.h"
#include "thread.h"

struct sample_scratch {
	struct filter_record filters;
	struct sample_record sample;
	u64 frames[2 * MAX_FRAMES + 1];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, struct sample_scratch);
} sample_scratch SEC(".maps");

static __always_inline bool is_queued(struct task_struct *task)
{
	struct cfs_rq *group = BPF_CORE_READ(task, se.cfs_rq);

	// A sleeper may linger on the list, and so does a throttled task.
	if (bpf_core_field_exists(task->se.sched_delayed) && BPF_CORE_READ(task, se.sched_delayed))
		return false;
	return !bpf_core_field_exists(group->throttle_count) || !BPF_CORE_READ(group, throttle_count);
}

static __always_inline void read_waiters(struct sample_record *sample, struct task_struct *running)
{
	__builtin_memset(sample->waiters, 0, sizeof(sample->waiters));
	if (!HAS_RUN_QUEUES)
		return;
	struct list_head *head = &run_queue_of(running, false)->cfs_tasks, *node = head;
	u64 node_offset = __builtin_preserve_field_info(running->se.group_node, BPF_FIELD_BYTE_OFFSET);

	for (int i = 0; i < MAX_WAITERS; i++) {
		node = BPF_CORE_READ(node, next);
		if (!node || node == head)
			break;
		struct task_struct *task = (void *)node - node_offset;
		if (task != running && is_queued(task))
			sample->waiters[i] = BPF_CORE_READ(task, tgid);
	}
}

SEC("perf_event")
int boxtop_sample(struct interrupted *at)
{
	struct cpu_state *cpu = element(&cpu_states, 0);
	struct sample_scratch *scratch = element(&sample_scratch, 0);
	struct task_struct *task = (void *)bpf_get_current_task();
	const bool typed = false;

	if (!cpu || !scratch)
		return 0;
	note_tick(cpu);
	if (!cpu->adding_ward)
		send_wards(cpu);
	if (!bpf_get_current_pid_tgid())
		return 0;
	cpu->samples++;

	struct sample_record *sample = &scratch->sample;
	read_thread(&sample->thread, RECORD_SAMPLE, task, typed);
	sample->cpu = bpf_get_smp_processor_id();
	sample->ip = INTERRUPTED_IP(at);
	sample->syscall = SYSCALL_NONE;
	if (INTERRUPTED_USER(at)) {
		sample->mode = INTERRUPTED_SYSCALL_RETURN(at) ? SAMPLE_SYSCALL_RETURN : SAMPLE_USER;
	} else {
		struct pt_regs *regs = user_registers(HAS_TYPED_CURRENT ? bpf_get_current_task_btf() : task);
		int number = SYSCALL_NUMBER(regs);

		sample->mode = SAMPLE_KERNEL;
		if (number >= 0 && !(sample->thread.flags & THREAD_KERNEL))
			sample->syscall = syscall_id(number, IN_COMPAT_SYSCALL(task));
	}
	read_waiters(sample, task);

	u64 frames = read_stacks(at, sample, scratch->frames);
	barrier_var(frames);
	if (!send(sample, sizeof(*sample) + (frames & 0xff) * 8))
		cpu->dropped[DROP_SAMPLES]++;
	if (read_filters(&scratch->filters, &sample->thread, &cpu->last_filter))
		send(&scratch->filters, sizeof(scratch->filters));
	return 0;
}
