// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// A walk over every thread: its accounts, and what it sleeps on.
#pragma once
#include "stacks.h"
#include "thread.h"

// One reader scans at a time, so this needs no copy for each CPU.
struct scan_scratch {
	u64 last_filter;
	struct filter_record filters;
	struct scan_record scan;
	u64 frames[MAX_FRAMES];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, struct scan_scratch);
} scan_scratch SEC(".maps");

static __always_inline bool slept_through(struct task_struct *task, u64 span_ns)
{
	return HAS_RUN_QUEUES && (s64)(run_queue_of(task, true)->clock_task - task->se.exec_start) > (s64)span_ns;
}

static __always_inline u64 inode_of(struct fdtable *table, u32 descriptor)
{
	if (descriptor >= BPF_CORE_READ(table, max_fds))
		return 0;
	struct file *file = (void *)read_word(BPF_CORE_READ(table, fd) + descriptor);
	return (u64)BPF_CORE_READ(file, f_inode);
}

// By inode, because loggers open /dev/stdout again.
static __always_inline bool is_output(struct task_struct *task, u32 descriptor)
{
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	u64 inode = inode_of(table, descriptor);

	return inode && (inode == inode_of(table, 1) || inode == inode_of(table, 2));
}

static __always_inline void read_syscall(struct scan_record *scan, struct task_struct *task)
{
	const bool typed = false;
	struct pt_regs *regs = user_registers(task);
	int number = SYSCALL_NUMBER(regs);
	bool compat = IN_COMPAT_SYSCALL(task);

	scan->user_ip = USER_IP(regs);
	scan->user_sp = BPF_CORE_READ(regs, sp);
	scan->user_fp = USER_FP(regs);
	if (number < 0)
		return;
	scan->syscall = syscall_id(number, compat);
	if (is_output(task, FIRST_ARGUMENT(regs, compat)))
		scan->sleep |= SLEEP_ON_OUTPUT;
}

SEC("iter/task")
int boxtop_scan(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct seq_file *output = context->meta->seq;
	struct scan_scratch *scratch = element(&scan_scratch, 0);

	if (!task || !scratch)
		return 0;
	u32 state = state_of(task, true);
	bool uninterruptible = (state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE;
	if (state && !uninterruptible && controls.scan_idle_ns && slept_through(task, controls.scan_idle_ns))
		return 0;

	struct scan_record *scan = &scratch->scan;
	u64 frames = 0;
	read_thread(&scan->thread, RECORD_SCAN, task, true);
	if (scan->thread.flags & THREAD_ENDED_WARD)
		return 0;
	scan->thread.accounts[ACCOUNT_WAIT_NS] += unfinished_wait_ns(task, true);
	scan->resident_pages = resident_pages(BPF_CORE_READ(task, mm));
	scan->open_files_limit = BPF_CORE_READ(task, signal, rlim[RLIMIT_NOFILE].rlim_cur);
	scan->user_ip = scan->user_sp = scan->user_fp = 0;
	scan->syscall = SYSCALL_NONE;
	scan->sleep = 0;
	if (state) {
		scan->sleep = SLEEP_ASLEEP | (uninterruptible ? SLEEP_UNINTERRUPTIBLE : 0);
		if (BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait))
			scan->sleep |= SLEEP_IOWAIT;
		if (bpf_core_field_exists(task->in_memstall) && BPF_CORE_READ_BITFIELD_PROBED(task, in_memstall))
			scan->sleep |= SLEEP_MEMSTALL;
		// A stopped thread still has the number of the syscall that it left.
		if (state & (TASK_INTERRUPTIBLE | TASK_UNINTERRUPTIBLE) && !(scan->thread.flags & THREAD_KERNEL))
			read_syscall(scan, task);
		if (uninterruptible || controls.scan_all_stacks)
			frames = frames_in(bpf_get_task_stack(task, scratch->frames, sizeof(scratch->frames), 0));
	}
	barrier_var(frames);
	frames &= MAX_FRAMES;
	scan->kernel_frames = frames;
	// After an overflow the kernel discards this thread's output and calls us for it again.
	if (bpf_seq_write(output, scan, sizeof(*scan) + frames * 8) || !controls.scan_filters)
		return 0;
	if (read_filters(&scratch->filters, &scan->thread, &scratch->last_filter) &&
	    bpf_seq_write(output, &scratch->filters, sizeof(scratch->filters)))
		scratch->last_filter = 0;
	return 0;
}
