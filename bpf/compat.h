// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// What differs between kernels and architectures. Each tests for a field or a helper, never a version.
#pragma once
#include "kernel.h"
#include "records.h"

// A pointer that the verifier knows the type of is read in place, which is several times faster than a helper.
// Functions that serve both kinds take a constant named `typed`.
#define READ(pointer, field) (typed ? (pointer)->field : BPF_CORE_READ(pointer, field))
#define HAS_TYPED_CURRENT bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_get_current_task_btf)
#define HAS_SCHED_INFO bpf_core_field_exists(((struct task_struct *)0)->sched_info)
#define HAS_RUN_QUEUES bpf_core_field_exists(((struct sched_entity *)0)->cfs_rq)

static __always_inline u64 read_word(const void *address)
{
	u64 word;

	bpf_probe_read_kernel(&word, sizeof(word), address);
	return word;
}

// The verifier allows no arithmetic on a pointer whose type it knows; this makes it forget.
static __always_inline u64 as_number(u64 pointer)
{
	return read_word(&pointer);
}

static __always_inline u32 state_of(struct task_struct *task, const bool typed)
{
	if (bpf_core_field_exists(task->__state))
		return READ(task, __state);
	return BPF_CORE_READ((struct task_struct___old *)task, state);
}

static __always_inline struct rq *run_queue_of(struct task_struct *task, const bool typed)
{
	struct cfs_rq *queue = READ(task, se.cfs_rq);

	return READ(queue, rq);
}

// The registers saved when the task entered the kernel. `task` must be typed wherever the helper exists.
static __always_inline struct pt_regs *user_registers(struct task_struct *task)
{
	const u64 stack_size = 16 * 1024;

	if (bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_task_pt_regs))
		return (struct pt_regs *)bpf_task_pt_regs(task);
	return BPF_CORE_READ(task, stack) + stack_size - bpf_core_type_size(struct pt_regs);
}

static __always_inline u64 resident_pages(struct mm_struct *mm)
{
	// File, anonymous and shared pages; the third counter is swap.
	if (bpf_core_type_exists(struct mm_rss_stat)) {
		const long *counts = (void *)&((struct mm_struct___old *)mm)->rss_stat;

		return read_word(counts) + read_word(counts + 1) + read_word(counts + 3);
	}
	return BPF_CORE_READ(mm, rss_stat[0].count) + BPF_CORE_READ(mm, rss_stat[1].count) +
	       BPF_CORE_READ(mm, rss_stat[3].count);
}

#if defined(__TARGET_ARCH_x86)

// The start of a timer program's context, which is the stable user-space layout.
struct interrupted { u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs; };

#define SYSCALL_NUMBER(regs) ((int)READ(regs, orig_ax))
#define FIRST_ARGUMENT(regs, compat) ((compat) ? BPF_CORE_READ(regs, bx) : BPF_CORE_READ(regs, di))
#define USER_IP(regs) BPF_CORE_READ(regs, ip)
#define USER_FP(regs) BPF_CORE_READ(regs, bp)
// TS_COMPAT is set for each call: a 64-bit process can use int 0x80.
#define IN_COMPAT_SYSCALL(task) (READ(task, thread_info.status) & 0x2)
#define INTERRUPTED_IP(at) ((at)->ip)
#define INTERRUPTED_USER(at) ((at)->cs & 3)
// Interrupts are off on the way out of a syscall, so one that was due then lands on the return address.
#define INTERRUPTED_SYSCALL_RETURN(at) ((at)->ip == (at)->cx)

#else

struct interrupted { u64 regs[31], sp, pc, pstate; };

#define SYSCALL_NUMBER(regs) READ(regs, syscallno)
#define FIRST_ARGUMENT(regs, compat) BPF_CORE_READ(regs, orig_x0)
#define USER_IP(regs) BPF_CORE_READ(regs, pc)
#define USER_FP(saved) BPF_CORE_READ(saved, regs[29])
#define IN_COMPAT_SYSCALL(task) (READ(task, thread_info.flags) & (1 << 22))
#define INTERRUPTED_IP(at) ((at)->pc)
#define INTERRUPTED_USER(at) (((at)->pstate & 0xf) == 0)
#define INTERRUPTED_SYSCALL_RETURN(at) false

#endif

// The number is the caller's to choose, so it is bounded here.
static __always_inline u32 syscall_id(u32 number, bool compat)
{
	return (number < SYSCALL_INVALID ? number : SYSCALL_INVALID) | (compat ? SYSCALL_COMPAT : 0);
}
