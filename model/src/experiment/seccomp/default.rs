//! A profile of the kind that container engines apply by default: a long allow list, with three calls
//! whose arguments are inspected.

use std::collections::BTreeSet;

use super::compile::syscall_numbers;
use super::{Action, Condition, ENOSYS, Operator, Profile, Rule};
use crate::syscall::Abi;

/// Left off the allow list, by what they reach.
const DENIED: [&str; 8] = [
    // Mounts and namespaces.
    "mount umount umount2 pivot_root fsopen fsconfig fsmount fspick move_mount open_tree open_tree_attr mount_setattr \
     setns unshare sethostname setdomainname",
    // The running kernel.
    "init_module finit_module delete_module kexec_load kexec_file_load reboot swapon swapoff acct syslog vhangup \
     quotactl quotactl_fd fanotify_init lsm_get_self_attr lsm_set_self_attr lsm_list_modules",
    // The clock and the hardware.
    "settimeofday stime clock_settime clock_settime64 ioperm iopl pciconfig_iobase pciconfig_read pciconfig_write",
    // Placement of memory.
    "mbind get_mempolicy set_mempolicy set_mempolicy_home_node migrate_pages move_pages",
    // Other processes, and files past the container's root.
    "kcmp pidfd_getfd process_madvise open_by_handle_at",
    // The keyring, which no namespace divides.
    "add_key keyctl request_key",
    // Large surfaces of attack.
    "bpf perf_event_open userfaultfd io_uring_setup io_uring_enter io_uring_register",
    // Obsolete.
    "_sysctl sysfs uselib ustat nfsservctl lookup_dcookie create_module get_kernel_syms query_module vm86 vm86old",
];
const INSPECTED: [&str; 4] = ["socket", "personality", "clone", "clone3"];
const AF_VSOCK: u64 = 40;
/// Linux, 32-bit Linux, both with a 2.6 version number, and the query.
const PERSONALITIES: [u64; 5] = [0, 8, 0x2_0000, 0x2_0008, 0xffff_ffff];
const NEW_NAMESPACES: u64 = 0x7e02_0000;

impl Default for Profile {
    fn default() -> Self {
        let rule = |name: &str, action, errno_ret, args| Rule {
            name: Some(name.to_owned()),
            names: None,
            action,
            errno_ret,
            errno: None,
            args,
            includes: None,
            excludes: None,
        };
        let allow_if = |name, op, value| {
            rule(name, Action::Allow, None, Some(vec![Condition { index: 0, value, value_two: 0, op }]))
        };
        let unlisted: BTreeSet<_> = DENIED.iter().flat_map(|names| names.split_whitespace()).chain(INSPECTED).collect();
        let known = [Abi::X86_64, Abi::X86, Abi::Arm64, Abi::Arm].map(syscall_numbers);
        let known: BTreeSet<_> = known.into_iter().flat_map(|numbers| numbers.into_keys()).collect();
        let mut rules: Vec<_> = known.difference(&unlisted).map(|name| rule(name, Action::Allow, None, None)).collect();
        rules.push(allow_if("socket", Operator::NotEqual, AF_VSOCK));
        rules.extend(PERSONALITIES.map(|value| allow_if("personality", Operator::Equal, value)));
        rules.push(allow_if("clone", Operator::Masked, NEW_NAMESPACES));
        // A filter cannot read its flags, so libc is sent back to clone.
        rules.push(rule("clone3", Action::Errno, Some(ENOSYS), None));
        Self {
            default_action: Action::Errno,
            default_errno_ret: None,
            default_errno: None,
            architectures: Some(["SCMP_ARCH_X86", "SCMP_ARCH_ARM"].map(str::to_owned).into()),
            arch_map: None,
            flags: None,
            syscalls: Some(rules),
        }
    }
}
