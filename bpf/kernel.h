// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// The kernel types that we read. The loader finds each field's place in the running kernel's BTF.
#pragma once

typedef unsigned char __u8, u8;
typedef unsigned short __u16, u16, __be16;
typedef unsigned int __u32, u32, __be32, __wsum;
typedef unsigned long long __u64, u64;
typedef signed char __s8;
typedef short __s16;
typedef int __s32;
typedef long long __s64, s64;
typedef _Bool bool;
#define true 1
#define false 0

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>

#define BPF_MAP_TYPE_ARRAY 2
#define BPF_MAP_TYPE_PERF_EVENT_ARRAY 4
#define BPF_MAP_TYPE_PERCPU_ARRAY 6
#define BPF_MAP_TYPE_RINGBUF 27
#define BPF_F_USER_STACK (1 << 8)
#define BPF_RB_NO_WAKEUP 1
#define BPF_RB_FORCE_WAKEUP 2
#define BPF_RB_AVAIL_DATA 0

#define TASK_INTERRUPTIBLE 0x1
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_NOLOAD 0x400
#define PF_VCPU 0x1
#define PF_EXITING 0x4
#define PF_KTHREAD 0x200000
#define RLIMIT_NOFILE 7
#define MAX_ERRNO 4095
#define SECCOMP_MODE_FILTER 2

enum bpf_func_id { BPF_FUNC_get_current_task_btf = 158, BPF_FUNC_task_pt_regs = 175 };
enum cgroup_subsys_id { cpuset_cgrp_id, cpu_cgrp_id, cpuacct_cgrp_id, memory_cgrp_id };

struct bpf_perf_event_value { u64 counter, enabled, running; };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct { int counter; } atomic_t;
struct list_head { struct list_head *next; };

struct kernfs_node { u64 id; const char *name; };
struct cgroup_subsys_state { struct cgroup *cgroup; struct cgroup_subsys_state *parent; };
struct cgroup_root { int hierarchy_id; };
struct cgroup {
	struct cgroup_subsys_state self;
	int level;
	struct kernfs_node *kn;
	struct cgroup_root *root;
	struct cgroup *ancestors[1];
};
struct cgroup___old { u64 ancestor_ids[1]; };
struct css_set { struct cgroup_subsys_state *subsys[1]; struct cgroup *dfl_cgrp; };

struct rq { u64 clock, clock_task; struct list_head cfs_tasks; };
struct cfs_rq { struct rq *rq; int throttle_count; };
struct sched_entity {
	struct list_head group_node;
	unsigned char sched_delayed;
	u64 exec_start, sum_exec_runtime;
	struct cfs_rq *cfs_rq;
};
struct sched_info { unsigned long pcount; u64 run_delay, last_queued; };

struct sock_fprog_kern { u16 len; };
struct bpf_prog { struct sock_fprog_kern *orig_prog; };
struct action_cache { unsigned long allow_native[1], allow_compat[1]; };
struct seccomp_filter { struct action_cache cache; struct seccomp_filter *prev; struct bpf_prog *prog; };
struct seccomp { int mode; atomic_t filter_count; struct seccomp_filter *filter; };

struct percpu_counter { s64 count; };
struct mm_struct { struct percpu_counter rss_stat[4]; };
struct mm_rss_stat { long unused; };
struct mm_struct___old { struct mm_rss_stat rss_stat; };
struct rlimit { unsigned long rlim_cur; };
struct signal_struct { struct rlimit rlim[16]; };
struct file { struct inode *f_inode; };
struct fdtable { unsigned int max_fds; struct file **fd; };
struct files_struct { struct fdtable *fdt; };

struct thread_info { unsigned long flags; u32 status; };
struct task_struct {
	struct thread_info thread_info;
	unsigned int __state, flags;
	void *stack;
	struct sched_entity se;
	int nr_cpus_allowed;
	struct sched_info sched_info;
	struct mm_struct *mm;
	unsigned in_iowait : 1, in_memstall : 1;
	unsigned long atomic_flags;
	int pid, tgid;
	struct task_struct *real_parent, *group_leader;
	u64 stime, start_time;
	unsigned long nvcsw, nivcsw, min_flt, maj_flt;
	char comm[16];
	struct files_struct *files;
	struct signal_struct *signal;
	struct seccomp seccomp;
	struct css_set *cgroups;
};
struct task_struct___old { long state; };

#if defined(__TARGET_ARCH_x86)
struct pt_regs { unsigned long bx, di, orig_ax, ip, sp, bp; };
#elif defined(__TARGET_ARCH_arm64)
struct pt_regs { u64 regs[31], sp, pc, orig_x0; int syscallno; };
#else
#error "boxtop runs on x86-64 and arm64"
#endif

struct bpf_iter_meta { struct seq_file *seq; };
struct bpf_iter__task { struct bpf_iter_meta *meta; struct task_struct *task; };

#pragma clang attribute pop
