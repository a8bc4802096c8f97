// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Wards are threads that a storm of forks made, and that user space has not been told of. What they do counts under
// their guardian, the nearest ancestor that it knows. One that is sampled, scanned or moved stops being a ward.
#pragma once
#include "compat.h"
#include "maps.h"

// Above a guardian's pid: the ward runs another program than its guardian; it has exited and been added up.
#define WARD_EXECED (1u << 31)
#define WARD_ENDED (1u << 30)
#define GUARDIAN_PID(guardian) ((guardian) & (WARD_ENDED - 1))
// The hook that frees a slot is sometimes missed.
#define ABANDONED_NS 30000000000ull

struct ward {
	// Tells it from others that map to this slot; 0 while the slot is free.
	u64 start_ns;
	u32 guardian;
	// The low bits of its CPU time when it ended.
	u32 ended_cpu_ns;
};

const volatile u32 ward_mask;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, u32);
	__type(value, struct ward);
} wards SEC(".maps");

static __always_inline struct ward *ward_slot(u32 tid)
{
	return element(&wards, tid & ward_mask);
}

static __always_inline struct ward *ward_of(u32 tid, struct task_struct *task, const bool typed)
{
	struct ward *ward = ward_slot(tid);

	return ward && ward->start_ns && ward->start_ns == READ(task, start_time) ? ward : NULL;
}

// False if its slot is taken.
static __always_inline bool make_ward(struct task_struct *task, u32 guardian)
{
	struct ward *ward = ward_slot(task->pid);

	if (!ward || (ward->start_ns && !(ward->guardian & WARD_ENDED && task->start_time - ward->start_ns > ABANDONED_NS)))
		return false;
	*ward = (struct ward){ .start_ns = task->start_time, .guardian = guardian };
	return true;
}

// Its guardian, or 0 if it was no ward. One that has ended stays a ward, or its time would count twice.
static __always_inline u32 release_ward(u32 tid, struct task_struct *task, const bool typed)
{
	struct ward *ward = ward_of(tid, task, typed);

	if (!ward)
		return 0;
	u32 guardian = ward->guardian;
	barrier();
	if (!(guardian & WARD_ENDED))
		ward->start_ns = 0;
	return guardian;
}

// The timer calls this too, so no sum waits for longer than a tick.
static __always_inline void send_wards(struct cpu_state *cpu)
{
	if (cpu->wards.kind && send(&cpu->wards, sizeof(cpu->wards)))
		cpu->wards.kind = 0;
}

// Adds to the CPU's sum, which holds wards of one kind at a time.
static __always_inline void add_to_wards(struct cpu_state *cpu, struct wards_record *ward)
{
	struct wards_record *sum = &cpu->wards;
	u64 differs = 0;

	// Threads are freed in a softirq, which may have interrupted the exit of another.
	if (cpu->adding_ward) {
		cpu->dropped[DROP_LIFECYCLE] += !send(ward, sizeof(*ward));
		return;
	}
	*(volatile u8 *)&cpu->adding_ward = true;
	barrier();
	for (u32 word = 0; word < __builtin_offsetof(struct wards_record, processes) / 8; word++)
		differs |= ((u64 *)sum)[word] ^ ((u64 *)ward)[word];
	if (differs) {
		send_wards(cpu);
		cpu->dropped[DROP_LIFECYCLE] += sum->kind != 0;
		*sum = *ward;
	} else {
		sum->processes += ward->processes;
		for (u32 account = 0; account < ACCOUNTS; account++)
			sum->accounts[account] += ward->accounts[account];
	}
	barrier();
	*(volatile u8 *)&cpu->adding_ward = false;
}
