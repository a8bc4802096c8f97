// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Every struct and constant shared with Rust, whose types are generated from these.
#pragma once
#include "kernel.h"

enum limit {
	MAX_COUNTERS = 8,
	MAX_FRAMES = 127,
	MAX_WAITERS = 64,
	// Cgroups deeper than this count as their ancestor at this level.
	MAX_CGROUP_LEVEL = 32,
	TALLY_VALUES = 8,
	CACHE_WORDS = 16,
};

enum syscall_bits {
	SYSCALL_INVALID = 0x3ff,
	SYSCALL_COMPAT = 0x400,
	SYSCALL_NONE = 0xffff,
	// An error's tally holds the errno above the syscall.
	SYSCALL_ERRNO_SHIFT = 12,
};

// The first word of every record.
enum record_kind {
	RECORD_FORK = 1,
	RECORD_EXEC,
	RECORD_MOVE,
	RECORD_EXIT,
	RECORD_FREE,
	RECORD_WARDS,
	RECORD_SCAN,
	RECORD_SAMPLE,
	RECORD_FILTER,
	RECORD_TALLY,
	RECORD_MKDIR,
	RECORD_RMDIR,
	// A CPU has spent its allowance.
	RECORD_ALARM,
	// Says nothing; it only wakes the reader.
	RECORD_WAKE,
};

enum hierarchy { HIERARCHY_UNIFIED, HIERARCHY_CPUACCT, HIERARCHY_CPU, HIERARCHY_MEMORY, HIERARCHY_CPUSET, HIERARCHIES };

enum thread_flag {
	THREAD_KERNEL = 1,
	THREAD_EXITING = 2,
	THREAD_IN_GUEST = 4,
	// It was a ward, and has run another program than the parent that its record names.
	THREAD_EXECED = 8,
	// Its accounts have gone to the guardian that its record names as parent.
	THREAD_ENDED_WARD = 16,
};

enum account {
	ACCOUNT_CPU_NS,
	ACCOUNT_WAIT_NS,
	ACCOUNT_SYSTEM_NS,
	ACCOUNT_WAITS,
	ACCOUNT_VOLUNTARY_SWITCHES,
	ACCOUNT_INVOLUNTARY_SWITCHES,
	ACCOUNT_MINOR_FAULTS,
	ACCOUNT_MAJOR_FAULTS,
	ACCOUNTS,
};

// The settings under which a thread's time counts.
struct thread_bits {
	u16 allowed_cpus;
	u8 atomic_flags, seccomp_mode;
};

struct thread_record {
	u32 kind, tid, pid, parent_pid;
	// The address of its task_struct, which unlike its tid lasts across an exec.
	u64 task;
	u64 time_ns, start_ns, process_start_ns;
	u64 cgroups[HIERARCHIES];
	u64 accounts[ACCOUNTS];
	u8 name[16];
	struct thread_bits bits;
	u16 filters, flags;
};

// What some wards used that were alike in all before `processes`.
struct wards_record {
	u32 kind, guardian;
	struct thread_bits bits;
	u32 unused;
	u64 cgroups[HIERARCHIES];
	u64 processes;
	u64 accounts[ACCOUNTS];
};

// The last word on a thread: what it ran after its exit hook.
struct free_record {
	u32 kind, unused;
	u64 task, cpu_ns;
};

enum sleep_flag {
	SLEEP_ASLEEP = 1,
	SLEEP_UNINTERRUPTIBLE = 2,
	SLEEP_IOWAIT = 4,
	SLEEP_MEMSTALL = 8,
	SLEEP_ON_OUTPUT = 16,
};

// Followed by its kernel frames.
struct scan_record {
	struct thread_record thread;
	u64 resident_pages, open_files_limit;
	u64 user_ip, user_sp, user_fp;
	u16 syscall, sleep, kernel_frames, unused;
};

enum sample_mode { SAMPLE_USER, SAMPLE_KERNEL, SAMPLE_SYSCALL_RETURN };

// Followed by its kernel frames, then its user frames.
struct sample_record {
	struct thread_record thread;
	u64 ip;
	u32 cpu;
	u16 mode, syscall, kernel_frames, user_frames, unused[2];
	// Processes with a thread queued behind this one; 0 is a gap.
	u32 waiters[MAX_WAITERS];
};

struct filter_record {
	u32 kind, pid;
	// 0 where they could not all be read.
	u32 instructions, filters;
	u64 cached_native[CACHE_WORDS], cached_compat[CACHE_WORDS];
};

// Followed by its name.
struct cgroup_record {
	u32 kind, hierarchy_id;
	u64 id, parent_id;
};

enum tally_kind {
	// `values` hold timed calls, each as nanoseconds << 8 | the number of calls that it stands for.
	TALLY_CALL = 1,
	TALLY_ERROR,
	TALLY_DENIED,
	// `values` are CPU time, and the part of it that the hooks took.
	TALLY_RUN,
	// `values` hold run-queue waits, as for a call.
	TALLY_STALL,
	// `values` are the count, and the time running and enabled.
	TALLY_COUNTER,
	// `values` are the time to the next entry, and how many exits that covers.
	TALLY_VM_EXIT,
};

enum tally_key { TALLY_PID_SHIFT = 32, TALLY_KIND_SHIFT = 28 };

// Events of one kind in one process on one CPU.
struct tally {
	u32 kind;
	u16 timed;
	u8 filled, until_timed;
	// pid, tally_kind and the event's id. 0 while the slot is free; the pid is 0 where it was lost.
	u64 key;
	u64 css_set;
	u64 count;
	u64 values[TALLY_VALUES];
	u64 cgroups[HIERARCHIES];
};

enum drop_reason { DROP_SAMPLES, DROP_LIFECYCLE, DROP_EVENTS, DROP_TIMINGS, DROP_PROCESS_OF_EVENT, DROP_REASONS };

struct cpu_state {
	// What the per-event hooks have cost this CPU, and the figure at which the governor is woken.
	u64 spent_ns, alarm_ns;
	// `spent_ns` at the last tick, and how much of it was spent in a hurry.
	u64 ticked_spent_ns, hurried_ns;
	// What `spent_ns` and `hurried_ns` may reach.
	u64 most_spent_ns, most_hurried_ns;
	u8 counting, busy, touched, victim, adding_ward, unused;
	// Calls timed since the last flush for being among their tally's first.
	u16 first_timed;
	u32 random, padding;
	// When the running thread's slice began, and its CPU time then, or 0 if the gate cut the slice.
	u64 slice_began_ns, slice_began_cpu_ns;
	// The running process's time since it was last credited, and `spent_ns` then.
	u64 ran_ns, credited_spent_ns;
	// Timer interrupts, those that found a task running, and fork, exit and cgroup events.
	u64 ticks, samples, lifecycle_events;
	// The time inside those events' programs.
	u64 lifecycle_ns;
	u64 last_filter;
	u64 dropped[DROP_REASONS];
	struct bpf_perf_event_value counters[MAX_COUNTERS];
	struct wards_record wards;
};

enum gate_action {
	// These two start counting, or carry on, with a new allowance.
	GATE_OPEN,
	GATE_RENEW,
	// These two send the tallies.
	GATE_FLUSH,
	GATE_CLOSE,
};
enum gate_result { GATE_BUSY = 0 };

// What user space changes while the programs run.
struct controls {
	// Changes at each attach, so that what threads did in an earlier window is forgotten.
	u32 generation;
	u32 syscall_cost_ns, switch_cost_ns, record_cost_ns;
	// Hooks that cost a CPU more than this between two ticks are in a hurry.
	u64 hurry_ns;
	// Sleeping threads that have not run for this long are left out of a scan; 0 leaves none out.
	u64 scan_idle_ns;
	u8 scan_filters, scan_all_stacks;
};
