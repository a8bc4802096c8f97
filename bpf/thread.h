// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Reads a thread's identity, accounts and seccomp filters.
#pragma once
#include "wards.h"

#define MAX_FILTERS 256

static __always_inline u64 cgroup_id(struct cgroup *cgroup, const bool typed)
{
	if (READ(cgroup, level) <= MAX_CGROUP_LEVEL) {
		struct kernfs_node *node = READ(cgroup, kn);

		return READ(node, id);
	}
	cgroup = (void *)as_number((u64)cgroup);
	if (!bpf_core_field_exists(cgroup->ancestors))
		return read_word((u64 *)((struct cgroup___old *)cgroup)->ancestor_ids + MAX_CGROUP_LEVEL);
	cgroup = (void *)read_word((u64 *)cgroup->ancestors + MAX_CGROUP_LEVEL);
	return BPF_CORE_READ(cgroup, kn, id);
}

static __always_inline u64 controller_cgroup_id(struct css_set *set, u32 controller, const bool typed)
{
	struct cgroup_subsys_state **states = set->subsys;
	struct cgroup_subsys_state *state = typed ? states[controller] : (void *)read_word(states + controller);

	return cgroup_id(READ(state, cgroup), typed);
}

#define IS_MOUNTED(hierarchy) (mounted_hierarchies >> hierarchy & 1)
#define V1_CGROUP_ID(set, hierarchy, controller)                                                            \
	(bpf_core_enum_value_exists(enum cgroup_subsys_id, controller) && IS_MOUNTED(hierarchy)             \
		 ? controller_cgroup_id(set, bpf_core_enum_value(enum cgroup_subsys_id, controller), typed) \
		 : 0)

static __always_inline void read_cgroups(u64 *ids, struct css_set *set, const bool typed)
{
	ids[HIERARCHY_UNIFIED] = IS_MOUNTED(HIERARCHY_UNIFIED) ? cgroup_id(READ(set, dfl_cgrp), typed) : 0;
	ids[HIERARCHY_CPUACCT] = V1_CGROUP_ID(set, HIERARCHY_CPUACCT, cpuacct_cgrp_id);
	ids[HIERARCHY_CPU] = V1_CGROUP_ID(set, HIERARCHY_CPU, cpu_cgrp_id);
	ids[HIERARCHY_MEMORY] = V1_CGROUP_ID(set, HIERARCHY_MEMORY, memory_cgrp_id);
	ids[HIERARCHY_CPUSET] = V1_CGROUP_ID(set, HIERARCHY_CPUSET, cpuset_cgrp_id);
}

// The kernel adds a wait to `run_delay` only when it ends, and a starved thread's may not end for seconds.
static __always_inline u64 unfinished_wait_ns(struct task_struct *task, const bool typed)
{
	if (!HAS_SCHED_INFO || !HAS_RUN_QUEUES)
		return 0;
	u64 queued_at = READ(task, sched_info.last_queued);
	if (!queued_at)
		return 0;
	struct rq *queue = run_queue_of(task, typed);
	s64 waited = READ(queue, clock) - queued_at;
	return waited > 0 ? waited : 0;
}

static __always_inline void read_accounts(u64 *accounts, struct task_struct *task, const bool typed)
{
	accounts[ACCOUNT_CPU_NS] = READ(task, se.sum_exec_runtime);
	accounts[ACCOUNT_WAIT_NS] = HAS_SCHED_INFO ? READ(task, sched_info.run_delay) : 0;
	accounts[ACCOUNT_SYSTEM_NS] = READ(task, stime);
	accounts[ACCOUNT_WAITS] = HAS_SCHED_INFO ? READ(task, sched_info.pcount) : 0;
	accounts[ACCOUNT_VOLUNTARY_SWITCHES] = READ(task, nvcsw);
	accounts[ACCOUNT_INVOLUNTARY_SWITCHES] = READ(task, nivcsw);
	accounts[ACCOUNT_MINOR_FAULTS] = READ(task, min_flt);
	accounts[ACCOUNT_MAJOR_FAULTS] = READ(task, maj_flt);
}

static __always_inline void read_bits(struct thread_bits *bits, struct task_struct *task, const bool typed)
{
	bits->allowed_cpus = READ(task, nr_cpus_allowed);
	bits->atomic_flags = READ(task, atomic_flags);
	bits->seccomp_mode = READ(task, seccomp.mode);
}

static __always_inline void set_guardian(struct thread_record *record, u32 guardian)
{
	if (guardian & WARD_ENDED) {
		record->parent_pid = GUARDIAN_PID(guardian);
		record->flags |= THREAD_ENDED_WARD;
	} else if (guardian && record->tid == record->pid) {
		record->parent_pid = GUARDIAN_PID(guardian);
		record->flags |= guardian & WARD_EXECED ? THREAD_EXECED : 0;
	}
}

static __always_inline void read_thread(struct thread_record *record, u32 kind, struct task_struct *task, const bool typed)
{
	struct task_struct *parent = READ(task, real_parent), *leader = READ(task, group_leader);

	record->kind = kind;
	record->tid = READ(task, pid);
	u32 guardian = release_ward(record->tid, task, typed), flags = READ(task, flags);
	record->pid = READ(task, tgid);
	record->parent_pid = READ(parent, tgid);
	record->task = (u64)task;
	record->time_ns = bpf_ktime_get_ns();
	record->start_ns = READ(task, start_time);
	record->process_start_ns = READ(leader, start_time);
	read_cgroups(record->cgroups, READ(task, cgroups), typed);
	read_accounts(record->accounts, task, typed);
	bpf_core_read(record->name, sizeof(record->name), &task->comm);
	read_bits(&record->bits, task, typed);
	record->filters = READ(task, seccomp.filter_count.counter);
	record->flags = (flags & PF_KTHREAD ? THREAD_KERNEL : 0) | (flags & PF_EXITING ? THREAD_EXITING : 0) |
			(flags & PF_VCPU ? THREAD_IN_GUEST : 0);
	set_guardian(record, guardian);
}

#define READ_CACHE(words, filter, bitmap)                                                            \
	if (bpf_core_field_exists(filter->cache.bitmap)) {                                           \
		u32 size = bpf_core_field_size(filter->cache.bitmap);                                \
		bpf_core_read(words, size < sizeof(words) ? size : sizeof(words), &filter->cache.bitmap); \
	}

// False where the thread has no filter, or the one that `*last` says was just described.
static __always_inline bool read_filters(struct filter_record *record, const struct thread_record *thread, u64 *last)
{
	struct task_struct *task = (void *)thread->task;
	struct seccomp_filter *filter = BPF_CORE_READ(task, seccomp.filter);
	u64 identity = (u64)filter + thread->process_start_ns;
	u32 instructions = 0;

	if (!filter || *last == identity)
		return false;
	*last = identity;
	record->kind = RECORD_FILTER;
	record->pid = thread->pid;
	record->filters = thread->filters;
	// The newest filter's cache covers the whole chain.
	READ_CACHE(record->cached_native, filter, allow_native);
	READ_CACHE(record->cached_compat, filter, allow_compat);
	for (int i = 0; i < MAX_FILTERS && filter; i++) {
		instructions += BPF_CORE_READ(filter, prog, orig_prog, len);
		filter = BPF_CORE_READ(filter, prev);
	}
	record->instructions = filter ? 0 : instructions;
	return true;
}
