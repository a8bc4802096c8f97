//! The kernel's vulnerability files in plain words.

use serde::Serialize;
use strum::Display;

use crate::text::clean;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    #[strum(to_string = "mitigated")]
    Mitigated,
    #[strum(to_string = "mitigated for tasks that opt in")]
    PerTask,
    #[strum(to_string = "partly mitigated")]
    Partial,
    #[strum(to_string = "vulnerable")]
    Vulnerable,
    #[strum(to_string = "state unknown")]
    Unknown,
    #[strum(to_string = "not affected")]
    NotAffected,
}

#[derive(Clone, Debug, Serialize)]
pub struct Mitigation {
    /// The file's name.
    pub name: String,
    pub title: String,
    pub status: Status,
    /// What the flaw allows; `None` for one that is newer than boxtop.
    pub flaw: Option<&'static str>,
    /// What its mitigation slows down here, if anything.
    pub cost: Option<&'static str>,
    /// The file's line.
    pub kernel_says: String,
}

const SYSCALLS: &str = "every syscall and interrupt";
const RETURNS: &str = "function returns in the kernel, and so syscall-heavy work";

/// File, title, flaw, and what mitigating it in software slows.
#[rustfmt::skip]
const KNOWN: &[(&str, &str, &str, Option<&str>)] = &[
    ("gather_data_sampling", "Downfall", "vector gather instructions leak other programs' registers", Some("code that uses AVX gather instructions")),
    ("ghostwrite", "GhostWrite", "faulty vector instructions write to any physical memory", Some("vector code")),
    ("indirect_target_selection", "Indirect target selection", "a program steers the kernel's indirect branches despite eIBRS", Some(RETURNS)),
    ("itlb_multihit", "iTLB multihit", "a guest can hang the host by changing page sizes", Some("VMs that run code from huge pages")),
    ("l1tf", "Foreshadow", "a program or guest reads the L1 cache through absent pages", Some("each entry into a VM")),
    ("mds", "Microarchitectural data sampling", "the CPU's internal buffers leak other programs' data", Some(SYSCALLS)),
    ("meltdown", "Meltdown", "a program reads kernel memory", Some(SYSCALLS)),
    ("mmio_stale_data", "MMIO stale data", "device accesses leak what is left in the CPU's buffers", Some("syscalls and entries into a VM")),
    ("old_microcode", "Old microcode", "the CPU's microcode lacks published fixes", None),
    ("reg_file_data_sampling", "Register file data sampling", "Atom cores leak stale register values", Some(SYSCALLS)),
    ("retbleed", "Retbleed", "a program steers the kernel's returns to leak its memory", Some(RETURNS)),
    ("spec_rstack_overflow", "Inception", "a program poisons return prediction to leak kernel memory", Some(RETURNS)),
    ("spec_store_bypass", "Speculative store bypass", "code in a process, such as a script, reads data that was just overwritten", Some("the own code of each task under SSBD")),
    ("spectre_v1", "Spectre v1", "a mispredicted bounds check leaks memory", Some("copies to and from the kernel, slightly")),
    ("spectre_v2", "Spectre v2", "a program steers the indirect branches of the kernel or of another program", Some("indirect calls in the kernel; with STIBP or IBPB, also those of programs")),
    ("srbds", "CrossTalk", "random numbers leak between cores", Some("RDRAND and RDSEED")),
    ("tsa", "Transient scheduler attacks", "instruction timing leaks other programs' data", Some(SYSCALLS)),
    ("tsx_async_abort", "TSX asynchronous abort", "aborted transactions leak the CPU's internal buffers", Some(SYSCALLS)),
    ("vmscape", "VMScape", "a guest steers the branches of its VMM", Some("VM exits that reach the VMM")),
];

/// Mitigations that cost nothing as the machine runs: the feature is off, or the hardware does the work.
const FREE: [&str; 7] = [
    "Mitigation: TSX disabled",
    "Mitigation: VMX disabled",
    "Mitigation: VMX unsupported",
    "Mitigation: PTE Inversion",
    "Mitigation: SMT disabled",
    "Mitigation: Enhanced IBRS",
    "Mitigation: CSV2",
];

impl Mitigation {
    pub fn new(name: &str, line: &str) -> Self {
        let known = KNOWN.iter().find(|(file, ..)| *file == name);
        let state = line.trim().trim_start_matches("KVM: ");
        let status = Status::of(state);
        let is_active = matches!(status, Status::Mitigated | Status::PerTask | Status::Partial);
        Self {
            name: clean(name),
            title: clean(known.map_or(name, |(_, title, ..)| title)),
            status,
            flaw: known.map(|(_, _, flaw, _)| *flaw),
            cost: known.and_then(|(.., cost)| *cost).filter(|_| is_active && !FREE.contains(&state)),
            kernel_says: clean(line.trim()),
        }
    }
}

/// Short names of the techniques in these lines that tax every syscall, costliest first.
pub fn costly_techniques<'a>(lines: impl Iterator<Item = &'a String> + Clone) -> impl Iterator<Item = &'static str> {
    let is_used = move |words| lines.clone().any(|line| line.starts_with("Mitigation") && line.contains(words));
    let known = [("PTI", "PTI"), ("etpoline", "retpolines"), ("Clear CPU buffers", "buffer clearing")];
    known.into_iter().filter_map(move |(words, name)| is_used(words).then_some(name))
}

impl Status {
    fn of(line: &str) -> Self {
        let line = line.to_lowercase();
        let says = |words: &[&str]| words.iter().any(|word| line.contains(word));
        if line.starts_with("not affected") {
            Self::NotAffected
        } else if line.starts_with("mitigation: vulnerable") || line.starts_with("mitigation: none") {
            Self::Vulnerable
        } else if line.starts_with("mitigation") {
            if says(&["vulnerable", "but not"]) {
                Self::Partial
            } else if says(&["via prctl"]) {
                Self::PerTask
            } else {
                Self::Mitigated
            }
        } else if line.starts_with("vulnerable") || line == "processor vulnerable" {
            // These do the work without gaining all of the protection.
            if says(&["attempted", ": safe ret", "retpoline", "lfence", "eibrs with"]) {
                Self::Partial
            } else {
                Self::Vulnerable
            }
        } else {
            Self::Unknown
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_the_status_and_whether_it_costs() {
        for (name, line, status, costs) in [
            ("meltdown", "Mitigation: PTI", Status::Mitigated, true),
            ("meltdown", "Not affected", Status::NotAffected, false),
            ("mds", "Mitigation: Clear CPU buffers; SMT vulnerable", Status::Partial, true),
            ("mds", "Vulnerable: Clear CPU buffers attempted, no microcode", Status::Partial, true),
            ("mds", "Vulnerable; SMT vulnerable", Status::Vulnerable, false),
            ("itlb_multihit", "KVM: Mitigation: VMX disabled", Status::Mitigated, false),
            ("itlb_multihit", "Processor vulnerable", Status::Vulnerable, false),
            ("indirect_target_selection", "Mitigation: Vulnerable, KVM: Not affected", Status::Vulnerable, false),
            ("spec_rstack_overflow", "Vulnerable: Microcode, no safe RET", Status::Vulnerable, false),
            ("spec_store_bypass", "Mitigation: Speculative Store Bypass disabled via prctl", Status::PerTask, true),
            ("spectre_v2", "Mitigation: CSV2, but not BHB", Status::Partial, true),
            ("spectre_v2", "Vulnerable; STIBP: disabled; PBRSB-eIBRS: Not affected", Status::Vulnerable, false),
            ("srbds", "Unknown: Dependent on hypervisor status", Status::Unknown, false),
        ] {
            let mitigation = Mitigation::new(name, line);
            assert_eq!((mitigation.status, mitigation.cost.is_some()), (status, costs), "{line}");
        }
    }

    #[test]
    fn a_flaw_newer_than_boxtop_keeps_the_kernels_words() {
        let mitigation = Mitigation::new("next_year", "Mitigation: Something\x1b[2J");
        assert_eq!((&*mitigation.title, mitigation.status, mitigation.flaw), ("next_year", Status::Mitigated, None));
        assert_eq!(mitigation.kernel_says, "Mitigation: Something\\u{1b}[2J");
    }
}
