// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Hooks that stay attached, so that a short life keeps its cgroup, its ancestry and its CPU time.
#pragma once
#include "thread.h"

// A cgroup's new threads are announced one by one at this pace, with so many saved up. The rest become wards.
#define ANNOUNCING_GAP_NS 10000000ull
#define ANNOUNCING_SAVINGS 256
#define PACE_BITS 5
// These hooks run on cold caches, so their cost is sampled as they run. A prime keeps out of step with any cycle.
#define HOOKS_PER_TIMING 13
// Anything longer was an interrupt.
#define LONGEST_HOOK_NS 10000

u64 announcing_paces[1 << PACE_BITS];

#define LIFECYCLE_HOOK(name, tracepoint)                                         \
	static __always_inline void on_##name(struct cpu_state *cpu, u64 *args); \
	SEC("tp_btf/" #tracepoint) int boxtop_##name(u64 *args)                  \
	{                                                                        \
		struct cpu_state *cpu = element(&cpu_states, 0);                 \
		if (!cpu)                                                        \
			return 0;                                                \
		u64 began_ns = begin_timing(cpu);                                \
		on_##name(cpu, args);                                            \
		if (began_ns)                                                    \
			end_timing(cpu, began_ns);                               \
		return 0;                                                        \
	}                                                                        \
	static __always_inline void on_##name(struct cpu_state *cpu, u64 *args)

// 0 if this hook is not timed.
static __always_inline u64 begin_timing(struct cpu_state *cpu)
{
	return ++cpu->lifecycle_events % HOOKS_PER_TIMING ? 0 : bpf_ktime_get_ns();
}

static __always_inline void end_timing(struct cpu_state *cpu, u64 began_ns)
{
	u64 ended_ns = bpf_ktime_get_ns(), clock_ns = bpf_ktime_get_ns() - ended_ns, took_ns = ended_ns - began_ns;

	// Only the timed hooks pay for the clock, which they read three times.
	if (clock_ns < took_ns && took_ns < LONGEST_HOOK_NS)
		cpu->lifecycle_ns += HOOKS_PER_TIMING * (took_ns - clock_ns) + 3 * clock_ns;
}

static __always_inline void send_lifecycle(struct cpu_state *cpu, void *record, u64 size)
{
	if (!send(record, size))
		cpu->dropped[DROP_LIFECYCLE]++;
}

// A `guardian` stands in for a parent that is a ward.
static __always_inline void announce(struct cpu_state *cpu, u32 kind, struct task_struct *task, u32 guardian)
{
	struct thread_record record;

	read_thread(&record, kind, task, true);
	set_guardian(&record, guardian);
	send_lifecycle(cpu, &record, sizeof(record));
	if (kind != RECORD_EXIT && reader_dozes) {
		reader_dozes = false;
		wake_reader();
	}
}

static __always_inline bool is_storm(struct task_struct *child)
{
	const bool typed = true;
	struct css_set *set = child->cgroups;
	u64 cgroup = cgroup_id(set->dfl_cgrp, typed) + V1_CGROUP_ID(set, HIERARCHY_CPUACCT, cpuacct_cgrp_id);
	u64 *next_ns = &announcing_paces[cgroup * GOLDEN_RATIO >> (64 - PACE_BITS)];

	return !keeps_pace(next_ns, child->start_time, ANNOUNCING_GAP_NS, ANNOUNCING_SAVINGS);
}

LIFECYCLE_HOOK(fork, sched_process_fork)
{
	struct task_struct *parent = (void *)args[0], *child = (void *)args[1];
	struct ward *parents = ward_of(parent->pid, parent, true);
	bool is_thread = child->pid != child->tgid;
	u32 guardian = parents && !is_thread ? parents->guardian : 0;

	// A process with threads is no ward: another of them could exec, and take over its tid.
	if (is_thread && parents && parent->pid == parent->tgid)
		announce(cpu, RECORD_FORK, parent, 0);
	if (child->cgroups == parent->cgroups && is_storm(child) && make_ward(child, guardian ?: parent->tgid))
		return;
	// A new thread needs no record until it is sampled, scanned or gone.
	if (!is_thread)
		announce(cpu, RECORD_FORK, child, guardian);
}

LIFECYCLE_HOOK(exec, sched_process_exec)
{
	struct task_struct *task = (void *)args[0];
	u32 old_tid = args[1];
	struct ward *ward = ward_of(task->pid, task, true), *old = ward_slot(old_tid);

	if (ward) {
		ward->guardian |= WARD_EXECED;
		return;
	}
	// A thread that execs takes over the tid and the start time of its process, which was its guardian.
	if (old_tid != task->pid && old && old->guardian == task->tgid)
		old->start_ns = 0;
	announce(cpu, RECORD_EXEC, task, 0);
}

LIFECYCLE_HOOK(move, cgroup_attach_task)
{
	announce(cpu, RECORD_MOVE, (void *)args[2], 0);
}

// At its exit, all that it has used; after that, the CPU time since.
static __always_inline void add_ward(struct cpu_state *cpu, struct ward *ward, struct task_struct *task)
{
	struct wards_record used = { .kind = RECORD_WARDS, .guardian = GUARDIAN_PID(ward->guardian) };
	bool had_ended = ward->guardian & WARD_ENDED;

	ward->guardian |= WARD_ENDED;
	read_cgroups(used.cgroups, task->cgroups, true);
	read_bits(&used.bits, task, true);
	if (had_ended) {
		used.accounts[ACCOUNT_CPU_NS] = (u32)task->se.sum_exec_runtime - ward->ended_cpu_ns;
	} else {
		used.processes = task->pid == task->tgid;
		read_accounts(used.accounts, task, true);
		ward->ended_cpu_ns = used.accounts[ACCOUNT_CPU_NS];
	}
	add_to_wards(cpu, &used);
}

LIFECYCLE_HOOK(exit, sched_process_exit)
{
	struct task_struct *task = (void *)args[0];
	struct ward *ward = ward_of(task->pid, task, true);

	if (ward)
		add_ward(cpu, ward, task);
	else
		announce(cpu, RECORD_EXIT, task, 0);
}

// Tearing down an address space comes after the exit hook, and is much of a short process's time.
LIFECYCLE_HOOK(free, sched_process_free)
{
	struct task_struct *task = (void *)args[0];
	struct ward *ward = ward_of(task->pid, task, true);

	if (ward) {
		add_ward(cpu, ward, task);
		ward->start_ns = 0;
		return;
	}
	struct free_record record = { .kind = RECORD_FREE, .task = args[0], .cpu_ns = task->se.sum_exec_runtime };
	send_lifecycle(cpu, &record, sizeof(record));
}

static __always_inline void send_cgroup(struct cpu_state *cpu, u32 kind, struct cgroup *cgroup)
{
	struct {
		struct cgroup_record head;
		u8 name[256];
	} record = { { .kind = kind, .hierarchy_id = cgroup->root->hierarchy_id, .id = cgroup->kn->id } };

	if (cgroup->level > MAX_CGROUP_LEVEL)
		return;
	record.head.parent_id = BPF_CORE_READ(cgroup, self.parent, cgroup, kn, id);
	// The length counts the NUL, which stays behind.
	u64 length = bpf_probe_read_kernel_str(record.name, sizeof(record.name), BPF_CORE_READ(cgroup, kn, name)) - 1;
	barrier_var(length);
	send_lifecycle(cpu, &record, sizeof(record.head) + (length & 0xff));
}

LIFECYCLE_HOOK(mkdir, cgroup_mkdir)
{
	send_cgroup(cpu, RECORD_MKDIR, (void *)args[0]);
}

LIFECYCLE_HOOK(rmdir, cgroup_rmdir)
{
	send_cgroup(cpu, RECORD_RMDIR, (void *)args[0]);
}
