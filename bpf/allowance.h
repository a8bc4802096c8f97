// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Sets the cost at which a CPU's hooks wake the governor.
#pragma once
#include "maps.h"

#define NO_ALARM (~0ull)

static __always_inline void set_alarm(struct cpu_state *cpu)
{
	u64 left_ns = cpu->most_hurried_ns > cpu->hurried_ns ? cpu->most_hurried_ns - cpu->hurried_ns : 0;
	u64 hurried_at = cpu->ticked_spent_ns + (left_ns > controls.hurry_ns ? left_ns : controls.hurry_ns);

	cpu->alarm_ns = hurried_at < cpu->most_spent_ns ? hurried_at : cpu->most_spent_ns;
}

static __always_inline void allow(struct cpu_state *cpu, u64 allowance_ns, u64 in_hurry_ns)
{
	cpu->most_spent_ns = cpu->spent_ns + allowance_ns;
	cpu->most_hurried_ns = cpu->hurried_ns + in_hurry_ns;
	set_alarm(cpu);
}

static __always_inline void note_tick(struct cpu_state *cpu)
{
	u64 spent_ns = cpu->spent_ns - cpu->ticked_spent_ns;

	cpu->ticks++;
	cpu->ticked_spent_ns += spent_ns;
	if (spent_ns > controls.hurry_ns)
		cpu->hurried_ns += spent_ns;
	if (cpu->alarm_ns != NO_ALARM)
		set_alarm(cpu);
}
