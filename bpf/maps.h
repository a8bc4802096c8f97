// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// The maps and settings that every program shares. Their sizes follow the CPUs, never the cgroups or threads.
#pragma once
#include "records.h"

#define GOLDEN_RATIO 0x9e3779b97f4a7c15ull

const volatile u32 ring_bytes;
const volatile u32 counter_count;
// Bit n: hierarchy n is mounted.
const volatile u32 mounted_hierarchies;

struct controls controls;
// Cleared by the reader, so that a filling ring wakes it once.
u32 reader_woken;
// Set by the reader while nothing is starting, and it has no reason to look before the end of its slot.
u32 reader_dozes;

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} records SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, struct cpu_state);
} cpu_states SEC(".maps");

static __always_inline void *element(void *map, u32 index)
{
	return bpf_map_lookup_elem(map, &index);
}

// Allows one event for each `gap_ns` on average, with `savings` saved up. Races between CPUs allow a few more.
static __always_inline bool keeps_pace(u64 *next_ns, u64 now_ns, u64 gap_ns, u64 savings)
{
	if (now_ns < *next_ns)
		return false;
	*next_ns = (now_ns - *next_ns > savings * gap_ns ? now_ns - savings * gap_ns : *next_ns) + gap_ns;
	return true;
}

// The reader wakes after this program, so any record that it sends is there by then.
static __always_inline void wake_reader(void)
{
	u64 wake = RECORD_WAKE;

	bpf_ringbuf_output(&records, &wake, sizeof(wake), BPF_RB_FORCE_WAKEUP);
}

// A wake-up costs more than a record, so the reader is left to its own schedule until the ring fills.
static __always_inline bool send(void *record, u64 size)
{
	u64 wake = BPF_RB_NO_WAKEUP;

	if (!reader_woken && bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) > ring_bytes / 8) {
		reader_woken = true;
		wake = BPF_RB_FORCE_WAKEUP;
	}
	if (bpf_ringbuf_output(&records, record, size, wake) == 0)
		return true;
	if (wake == BPF_RB_FORCE_WAKEUP)
		reader_woken = false;
	return false;
}
