// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Each CPU's bounded table of event counts. An entry that has to make room goes to user space, so none is lost.
#pragma once
#include "allowance.h"
#include "thread.h"

#define TALLY_BITS 9
#define TALLY_SLOTS (1 << TALLY_BITS)
#define TALLY_WAYS 4
// Slots past the table, for when the ring is full too: these count by cgroup and forget the process.
#define SPILL_BITS 5
#define SPILL_SLOTS (1 << SPILL_BITS)

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, TALLY_SLOTS + SPILL_SLOTS);
	__type(key, u32);
	__type(value, struct tally);
} tallies SEC(".maps");

// What a thread began and has yet to finish. Threads may share a slot, so `mark` says whose it is.
struct in_flight {
	u64 mark;
	u64 since_ns;
};

const volatile u32 in_flight_mask;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, u32);
	__type(value, struct in_flight);
} in_flight SEC(".maps");

// Neighbouring tids get different cache lines.
static __always_inline struct in_flight *in_flight_of(u32 tid)
{
	return element(&in_flight, (tid * 5) & in_flight_mask);
}

// A mark is one store, so that two threads cannot mix theirs. The low 16 bits are the caller's.
static __always_inline u64 mark_of(u32 tid)
{
	return (u64)tid << 32 | (u16)controls.generation << 16;
}

// Counts a hook's cost, and says whether to count its event. If so, `end_hook` must follow.
static __always_inline bool begin_hook(struct cpu_state *cpu, u32 cost_ns)
{
	cpu->spent_ns += cost_ns;
	if (!cpu->counting)
		return false;
	if (cpu->spent_ns > cpu->alarm_ns) {
		u64 alarm = RECORD_ALARM;

		if (!bpf_ringbuf_output(&records, &alarm, sizeof(alarm), BPF_RB_FORCE_WAKEUP))
			cpu->alarm_ns = NO_ALARM;
	}
	*(volatile u8 *)&cpu->busy = true;
	barrier();
	return true;
}

static __always_inline int end_hook(struct cpu_state *cpu)
{
	barrier();
	*(volatile u8 *)&cpu->busy = false;
	return 0;
}

static __always_inline bool send_tally(struct cpu_state *cpu, struct tally *tally)
{
	cpu->spent_ns += controls.record_cost_ns;
	// The last quarter of the ring is for the records that have nowhere to spill to.
	if (bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) > ring_bytes / 4 * 3 || !send(tally, sizeof(*tally)))
		return false;
	tally->count = 0;
	tally->filled = 0;
	return true;
}

static __always_inline struct tally *claim(struct cpu_state *cpu, struct tally *tally, u64 key, u64 css_set)
{
	*tally = (struct tally){ .kind = RECORD_TALLY, .key = key, .css_set = css_set };
	read_cgroups(tally->cgroups, (void *)as_number(css_set), false);
	cpu->spent_ns += controls.record_cost_ns;
	cpu->touched = true;
	return tally;
}

static __always_inline u32 home_of(u64 key)
{
	return key * GOLDEN_RATIO >> (64 - TALLY_BITS);
}

static __noinline struct tally *find_room(struct cpu_state *cpu, u64 key, u64 css_set, u64 task)
{
	struct ward *ward = ward_of(key >> TALLY_PID_SHIFT, (void *)task, false);
	struct tally *tally;

	if (ward)
		key = (u64)GUARDIAN_PID(ward->guardian) << TALLY_PID_SHIFT | (u32)key;
	u32 home = home_of(key);
	for (u32 way = 0; way < TALLY_WAYS; way++) {
		tally = element(&tallies, (home + way) % TALLY_SLOTS);
		if (!tally || (tally->key == key && tally->css_set == css_set))
			return tally;
		if (!tally->key)
			goto vacant;
	}
	tally = element(&tallies, (home + cpu->victim++ % TALLY_WAYS) % TALLY_SLOTS);
	if (!tally || send_tally(cpu, tally))
		goto vacant;

	key = (u32)key;
	css_set = as_number(css_set);
	home = (key + css_set) * GOLDEN_RATIO >> (64 - SPILL_BITS);
	for (u32 way = 0; way < 2 * TALLY_WAYS; way++) {
		tally = element(&tallies, TALLY_SLOTS + (home + way) % SPILL_SLOTS);
		if (tally && (!tally->key || (tally->key == key && tally->css_set == css_set))) {
			cpu->dropped[DROP_PROCESS_OF_EVENT]++;
			if (tally->key)
				return tally;
			goto vacant;
		}
	}
	cpu->dropped[DROP_EVENTS]++;
	return NULL;
vacant:
	return tally ? claim(cpu, tally, key, css_set) : NULL;
}

static __always_inline struct tally *tally_of(struct cpu_state *cpu, struct task_struct *task, u32 kind, u32 id, const bool typed)
{
	u64 key = (u64)READ(task, tgid) << TALLY_PID_SHIFT | kind << TALLY_KIND_SHIFT | id, css_set = (u64)READ(task, cgroups);
	struct tally *tally = element(&tallies, home_of(key));

	if (tally && tally->key == key && tally->css_set == css_set)
		return tally;
	return find_room(cpu, key, css_set, (u64)task);
}

static __always_inline void add_duration(struct cpu_state *cpu, struct tally *tally, u64 ns, u8 weight)
{
	if (tally->filled >= TALLY_VALUES && !send_tally(cpu, tally)) {
		cpu->dropped[DROP_TIMINGS]++;
		return;
	}
	tally->values[tally->filled++ % TALLY_VALUES] = ns << 8 | weight;
}

// What the ring has no room for stays for the next flush.
static __always_inline void flush_tallies(struct cpu_state *cpu)
{
	if (!cpu->touched)
		return;
	cpu->touched = false;
	cpu->first_timed = 0;
	for (u32 slot = 0; slot < TALLY_SLOTS + SPILL_SLOTS; slot++) {
		struct tally *tally = element(&tallies, slot);

		if (!tally || !tally->key)
			continue;
		if (bpf_ringbuf_output(&records, tally, sizeof(*tally), BPF_RB_NO_WAKEUP))
			cpu->touched = true;
		else
			tally->key = 0;
	}
}
