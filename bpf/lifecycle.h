// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Hooks that stay attached, so that a short life keeps its cgroup, its ancestry and its CPU time.
#pragma once
#include "thread.h"

static __always_inline int send_lifecycle(void *record, u64 size)
{
	struct cpu_state *cpu = element(&cpu_states, 0);

	if (!cpu)
		return 0;
	cpu->lifecycle_events++;
	if (!send(record, size))
		cpu->dropped[DROP_LIFECYCLE]++;
	return 0;
}

static __always_inline int send_thread(u32 kind, u64 task)
{
	struct thread_record record;

	read_thread(&record, kind, (struct task_struct *)task, true);
	return send_lifecycle(&record, sizeof(record));
}

SEC("tp_btf/sched_process_fork")
int boxtop_fork(u64 *args)
{
	struct task_struct *child = (void *)args[1];

	// A new thread needs no record until it is sampled, scanned or gone.
	return child->pid == child->tgid ? send_thread(RECORD_FORK, args[1]) : 0;
}

SEC("tp_btf/sched_process_exec")
int boxtop_exec(u64 *args)
{
	return send_thread(RECORD_EXEC, args[0]);
}

SEC("tp_btf/cgroup_attach_task")
int boxtop_move(u64 *args)
{
	return send_thread(RECORD_MOVE, args[2]);
}

SEC("tp_btf/sched_process_exit")
int boxtop_exit(u64 *args)
{
	return send_thread(RECORD_EXIT, args[0]);
}

// Tearing down an address space comes after the exit hook, and is much of a short process's time.
SEC("tp_btf/sched_process_free")
int boxtop_free(u64 *args)
{
	struct task_struct *task = (void *)args[0];
	struct free_record record = { .kind = RECORD_FREE, .task = args[0], .cpu_ns = task->se.sum_exec_runtime };

	return send_lifecycle(&record, sizeof(record));
}

static __always_inline int send_cgroup(u32 kind, struct cgroup *cgroup)
{
	struct cgroup_record record = { .kind = kind, .hierarchy_id = cgroup->root->hierarchy_id, .id = cgroup->kn->id };

	if (cgroup->level > MAX_CGROUP_LEVEL)
		return 0;
	record.parent_id = BPF_CORE_READ(cgroup, self.parent, cgroup, kn, id);
	bpf_probe_read_kernel_str(record.name, sizeof(record.name), BPF_CORE_READ(cgroup, kn, name));
	return send_lifecycle(&record, sizeof(record));
}

SEC("tp_btf/cgroup_mkdir")
int boxtop_mkdir(u64 *args)
{
	return send_cgroup(RECORD_MKDIR, (void *)args[0]);
}

SEC("tp_btf/cgroup_rmdir")
int boxtop_rmdir(u64 *args)
{
	return send_cgroup(RECORD_RMDIR, (void *)args[0]);
}
