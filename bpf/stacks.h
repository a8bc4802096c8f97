// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Call stacks of a timer sample.
#pragma once
#include "records.h"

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
	return kernel + sample->user_frames;
}

static __always_inline void wake_reader_for_new_process(struct thread_record *thread) {}
