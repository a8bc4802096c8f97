// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Call stacks of a timer sample.
#pragma once
#include "maps.h"

#define YOUNG_NS 1000000000ull
// Wake-ups for young processes: one in this time on average, and so many saved up.
#define WAKE_GAP_NS 50000000ull
#define WAKE_SAVINGS 100

u64 last_young_process, next_wake_ns;

// A process's addresses get names only if its mappings are read while it lives, and a young one may not live long.
static __always_inline void wake_reader_if_young(struct thread_record *thread)
{
	// An exec changes the name.
	u64 process = thread->pid ^ *(u64 *)thread->name << 24, now = thread->time_ns;

	if (now - thread->process_start_ns > YOUNG_NS || thread->flags & THREAD_ENDED_WARD ||
	    process == last_young_process || !keeps_pace(&next_wake_ns, now, WAKE_GAP_NS, WAKE_SAVINGS))
		return;
	last_young_process = process;
	wake_reader();
}

static __always_inline u32 frames_in(long bytes)
{
	return bytes > 0 && bytes <= MAX_FRAMES * 8 ? (u64)bytes / 8 : 0;
}

// Fills `frames`, which has room for 2 * MAX_FRAMES + 1, innermost first. Returns how many it used.
static __always_inline u32 read_stacks(void *context, struct sample_record *sample, u64 *frames)
{
	u32 kernel = frames_in(bpf_get_stack(context, frames, MAX_FRAMES * 8, 0));

	barrier_var(kernel);
	kernel &= MAX_FRAMES;
	sample->kernel_frames = kernel;
	sample->user_frames = frames_in(bpf_get_stack(context, frames + kernel, MAX_FRAMES * 8, BPF_F_USER_STACK));
	u32 used = kernel + sample->user_frames;

	wake_reader_if_young(&sample->thread);
	return used;
}
