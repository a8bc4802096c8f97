// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// One object, so that all programs share its maps.
#include "lifecycle.h"
#include "sampler.h"
#include "scan.h"
#include "switches.h"
#include "syscalls.h"
#include "vm_exits.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

// Rust types are generated only for what the object's BTF mentions.
const struct {
	struct free_record free;
	struct cgroup_record cgroup;
	enum limit limit;
	enum account account;
	enum syscall_bits syscall_bits;
	enum record_kind record_kind;
	enum hierarchy hierarchy;
	enum thread_flag thread_flag;
	enum sleep_flag sleep_flag;
	enum sample_mode sample_mode;
	enum tally_kind tally_kind;
	enum tally_key tally_key;
	enum drop_reason drop_reason;
	enum gate_action gate_action;
	enum gate_result gate_result;
} shared_types;
