//! The host's modes, from what the kernel prints.

use std::collections::BTreeMap;

use super::{Mode, Modes, StoreBypass};

/// What else the host tells, where the vulnerability files mislead or are silent.
#[derive(Clone, Debug, Default)]
pub struct Clues<'a> {
    /// `/proc/self/status`.
    pub own_status: &'a str,
    /// The CPU has SMT, and no sibling thread is online.
    pub smt_switched_off: bool,
    pub intel: bool,
    pub arm64: bool,
}

/// Items that only a kernel which reports STIBP and IBPB prints.
const ITEMS: [&str; 4] = ["IBPB: ", "STIBP: ", "PBRSB-eIBRS: ", "BHI: "];
/// How arm64 begins its line. It has neither control.
const ARM64_HEADS: [&str; 3] =
    ["Mitigation: CSV2", "Mitigation: Branch predictor hardening", "Vulnerable: Unprivileged eBPF enabled"];

impl Modes {
    pub fn parse(vulnerabilities: &BTreeMap<String, String>) -> Self {
        let line = |file| vulnerabilities.get(file).map_or("", |line| line.trim());
        let store_bypass = match line("spec_store_bypass") {
            "Not affected" => StoreBypass::NotAffected,
            "Vulnerable" => StoreBypass::Off,
            "Mitigation: Speculative Store Bypass disabled" => StoreBypass::On,
            "Mitigation: Speculative Store Bypass disabled via prctl" => StoreBypass::Prctl,
            "Mitigation: Speculative Store Bypass disabled via prctl and seccomp" => StoreBypass::Seccomp,
            _ => StoreBypass::Unknown,
        };
        let spectre_v2 = line("spectre_v2").trim_end_matches(" - vulnerable module loaded");
        let item = |name| spectre_v2.split([';', ',']).find_map(|item| item.trim().strip_prefix(name));
        // IBPB goes unmentioned on a CPU without it; STIBP under Intel's eIBRS, or while SMT is off.
        let silence_means_off = ITEMS.into_iter().any(|name| item(name).is_some())
            || matches!(spectre_v2, "Not affected" | "Vulnerable")
            || ARM64_HEADS.iter().any(|head| spectre_v2.starts_with(head));
        let mode = |name| match item(name) {
            Some("disabled") => Mode::Off,
            Some("conditional") => Mode::Conditional,
            Some("forced" | "always-on") => Mode::On,
            None if silence_means_off => Mode::Off,
            _ => Mode::Unknown,
        };
        Self { store_bypass, stibp: mode("STIBP: "), ibpb: mode("IBPB: ") }
    }

    pub fn settle(vulnerabilities: &BTreeMap<String, String>, clues: &Clues) -> Self {
        let mut modes = Self::parse(vulnerabilities);
        let status = |key| clues.own_status.lines().find_map(|line| line.strip_prefix(key)).map_or("", str::trim);
        if clues.arm64 {
            // With `ssbd=force-on` the file still says "via prctl", and every task is "not vulnerable".
            if modes.store_bypass == StoreBypass::Prctl && status("Speculation_Store_Bypass:") == "not vulnerable" {
                modes.store_bypass = StoreBypass::On;
            }
            return Self { stibp: Mode::Off, ibpb: Mode::Off, ..modes };
        }
        // This warning replaces the whole line, so what a task is told has to do.
        if vulnerabilities.get("spectre_v2").is_some_and(|line| line.starts_with("Vulnerable: eIBRS")) {
            let tasks = match status("SpeculationIndirectBranch:") {
                "always enabled" => Mode::Off,
                "always disabled" => Mode::On,
                state if state.starts_with("conditional") => Mode::Conditional,
                _ => Mode::Unknown,
            };
            if clues.intel || tasks == Mode::Off {
                (modes.stibp, modes.ibpb) = (Mode::Off, tasks);
            }
        }
        // The line keeps saying "forced" or "always-on", but the kernel has cleared the bit.
        if clues.smt_switched_off {
            modes.stibp = Mode::Off;
        }
        modes
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn file(name: &str, line: &str) -> BTreeMap<String, String> {
        [(name.to_owned(), line.to_owned())].into()
    }

    #[test]
    fn spectre_v2_lines_give_their_modes() {
        for row in include_str!("spectre_v2.tsv").lines().skip(1) {
            let [stibp, ibpb, line] = row.split('\t').collect::<Vec<_>>()[..] else { panic!("{row}") };
            let modes = Modes::parse(&file("spectre_v2", line));
            assert_eq!([modes.stibp.to_string(), modes.ibpb.to_string()], [stibp, ibpb], "{line}");
        }
    }

    #[test]
    fn store_bypass_lines_are_matched_whole() {
        for (line, mode) in [
            ("Not affected", StoreBypass::NotAffected),
            ("Vulnerable", StoreBypass::Off),
            ("Mitigation: Speculative Store Bypass disabled\n", StoreBypass::On),
            ("Mitigation: Speculative Store Bypass disabled via prctl", StoreBypass::Prctl),
            ("Mitigation: Speculative Store Bypass disabled via prctl and seccomp", StoreBypass::Seccomp),
            ("Mitigation: Speculative Store Bypass disabled via something new", StoreBypass::Unknown),
            ("Mitigation: Kernel entry/exit barrier (eieio)", StoreBypass::Unknown),
            ("Unknown", StoreBypass::Unknown),
        ] {
            assert_eq!(Modes::parse(&file("spec_store_bypass", line)).store_bypass, mode, "{line}");
        }
    }

    #[test]
    fn a_hidden_line_is_settled_only_as_far_as_tasks_are_told() {
        let hidden = file("spectre_v2", "Vulnerable: eIBRS with unprivileged eBPF");
        let settle = |state, intel| {
            let own_status = &format!("Name:\tx\nSpeculationIndirectBranch:\t{state}\n");
            let modes = Modes::settle(&hidden, &Clues { own_status, intel, ..Clues::default() });
            (modes.stibp, modes.ibpb)
        };
        assert_eq!(settle("conditional enabled", true), (Mode::Off, Mode::Conditional));
        assert_eq!(settle("conditional enabled", false), (Mode::Unknown, Mode::Unknown));
        assert_eq!(settle("always enabled", false), (Mode::Off, Mode::Off));
    }

    #[test]
    fn arm64_forced_on_is_not_taken_for_prctl() {
        let line = file("spec_store_bypass", "Mitigation: Speculative Store Bypass disabled via prctl");
        let clues = Clues { own_status: "Speculation_Store_Bypass:\tnot vulnerable", arm64: true, ..Clues::default() };
        assert_eq!(
            Modes::settle(&line, &clues),
            Modes { store_bypass: StoreBypass::On, stibp: Mode::Off, ibpb: Mode::Off }
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn items_are_read_after_any_head(head in "[^;,]{0,40}", separator in "[;,] ") {
            let line = format!("Mitigation: {head}{separator}IBPB: always-on{separator}STIBP: conditional");
            let modes = Modes::parse(&file("spectre_v2", &line));
            prop_assert_eq!((modes.stibp, modes.ibpb), (Mode::Conditional, Mode::On));
        }
    }
}
