// SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only
// Syscall hooks that do nothing: the least that any tracer costs.
#define SEC(name) __attribute__((section(name), used))

SEC("tp_btf/sys_enter") int empty_enter(void *context)
{
	return 0;
}

SEC("tp_btf/sys_exit") int empty_exit(void *context)
{
	return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
