//! Names of exit reasons: the kernel's own in lower case, so that they can be looked up.

use super::{ExitReason, Isa};

#[rustfmt::skip]
const VMX: &[(u16, &str)] = &[
    (0, "exception_nmi"), (1, "external_interrupt"), (2, "triple_fault"), (3, "init_signal"), (4, "sipi_signal"),
    (6, "other_smi"), (7, "interrupt_window"), (8, "nmi_window"), (9, "task_switch"), (10, "cpuid"), (12, "hlt"),
    (13, "invd"), (14, "invlpg"), (15, "rdpmc"), (16, "rdtsc"), (18, "vmcall"), (19, "vmclear"), (20, "vmlaunch"),
    (21, "vmptrld"), (22, "vmptrst"), (23, "vmread"), (24, "vmresume"), (25, "vmwrite"), (26, "vmoff"), (27, "vmon"),
    (28, "cr_access"), (29, "dr_access"), (30, "io_instruction"), (31, "msr_read"), (32, "msr_write"),
    (33, "invalid_state"), (34, "msr_load_fail"), (36, "mwait_instruction"), (37, "monitor_trap_flag"),
    (39, "monitor_instruction"), (40, "pause_instruction"), (41, "mce_during_vmentry"), (43, "tpr_below_threshold"),
    (44, "apic_access"), (45, "eoi_induced"), (46, "gdtr_idtr"), (47, "ldtr_tr"), (48, "ept_violation"),
    (49, "ept_misconfig"), (50, "invept"), (51, "rdtscp"), (52, "preemption_timer"), (53, "invvpid"), (54, "wbinvd"),
    (55, "xsetbv"), (56, "apic_write"), (57, "rdrand"), (58, "invpcid"), (59, "vmfunc"), (60, "encls"),
    (61, "rdseed"), (62, "pml_full"), (63, "xsaves"), (64, "xrstors"), (67, "umwait"), (68, "tpause"),
    (74, "bus_lock"), (75, "notify"), (76, "seamcall"), (77, "tdcall"), (84, "msr_read_imm"), (85, "msr_write_imm"),
];

#[rustfmt::skip]
const SVM: &[(u16, &str)] = &[
    (0x60, "interrupt"), (0x61, "nmi"), (0x62, "smi"), (0x63, "init"), (0x64, "vintr"), (0x65, "cr0_sel_write"),
    (0x66, "read_idtr"), (0x67, "read_gdtr"), (0x68, "read_ldtr"), (0x69, "read_tr"), (0x6a, "write_idtr"),
    (0x6b, "write_gdtr"), (0x6c, "write_ldtr"), (0x6d, "write_tr"), (0x6e, "rdtsc"), (0x6f, "rdpmc"), (0x70, "pushf"),
    (0x71, "popf"), (0x72, "cpuid"), (0x73, "rsm"), (0x74, "iret"), (0x75, "swint"), (0x76, "invd"), (0x77, "pause"),
    (0x78, "hlt"), (0x79, "invlpg"), (0x7a, "invlpga"), (0x7b, "io"), (0x7c, "msr"), (0x7d, "task_switch"),
    (0x7e, "ferr_freeze"), (0x7f, "shutdown"), (0x80, "vmrun"), (0x81, "hypercall"), (0x82, "vmload"),
    (0x83, "vmsave"), (0x84, "stgi"), (0x85, "clgi"), (0x86, "skinit"), (0x87, "rdtscp"), (0x88, "icebp"),
    (0x89, "wbinvd"), (0x8a, "monitor"), (0x8b, "mwait"), (0x8c, "mwait_cond"), (0x8d, "xsetbv"), (0x8e, "rdpru"),
    (0x8f, "write_efer_trap"), (0xa2, "invpcid"), (0xa5, "buslock"), (0xa6, "idle_hlt"), (0x400, "npf"),
    (0x401, "avic_incomplete_ipi"), (0x402, "avic_unaccelerated_access"), (0x403, "vmgexit"),
    (0x7fff, "invalid_guest_state"),
];

#[rustfmt::skip]
const ARM64: &[(u16, &str)] = &[
    (0x000, "irq"), (0x100, "serror"), (0x300, "illegal"), (0x200, "unknown_instruction"), (0x201, "wfx"),
    (0x203, "cp15_32"), (0x204, "cp15_64"), (0x205, "cp14_mr"), (0x206, "cp14_ls"), (0x207, "fp_asimd"),
    (0x208, "cp10_id"), (0x209, "pac"), (0x20c, "cp14_64"), (0x212, "hvc32"), (0x213, "smc32"), (0x215, "svc64"),
    (0x216, "hvc64"), (0x217, "smc64"), (0x218, "sys64"), (0x219, "sve"), (0x21a, "eret"), (0x21d, "sme"),
    (0x220, "iabt_low"), (0x224, "dabt_low"), (0x230, "breakpt_low"), (0x232, "softstp_low"), (0x234, "watchpt_low"),
    (0x238, "bkpt32"), (0x23c, "brk64"),
];

impl ExitReason {
    pub fn name(self) -> String {
        let (isa, table) = match self.isa {
            Isa::Vmx => ("vmx", VMX),
            Isa::Svm => ("svm", SVM),
            Isa::Arm64 => ("arm64", ARM64),
        };
        let register = self.code & 0xf;
        match (self.isa, self.code) {
            (Isa::Svm, 0x00..0x10) => format!("read_cr{register}"),
            (Isa::Svm, 0x10..0x20) => format!("write_cr{register}"),
            (Isa::Svm, 0x20..0x30) => format!("read_dr{register}"),
            (Isa::Svm, 0x30..0x40) => format!("write_dr{register}"),
            (Isa::Svm, 0x40..0x60) => format!("exception_{}", self.code - 0x40),
            (Isa::Svm, 0x90..0xa0) => format!("write_cr{register}_trap"),
            (_, code) => match table.iter().find(|(known, _)| *known == code) {
                Some((_, name)) => (*name).to_owned(),
                None => format!("{isa}_{code:#x}"),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn all(isa: Isa) -> impl Iterator<Item = ExitReason> {
        (0..=0x500).map(move |code| ExitReason { isa, code })
    }

    #[test]
    fn no_two_codes_share_a_name() {
        for isa in [Isa::Vmx, Isa::Svm, Isa::Arm64] {
            assert_eq!(all(isa).map(ExitReason::name).collect::<BTreeSet<_>>().len(), all(isa).count());
        }
    }

    #[test]
    fn only_waiting_for_an_interrupt_is_a_halt() {
        let halts = [Isa::Vmx, Isa::Svm, Isa::Arm64].into_iter().flat_map(all).filter(|reason| reason.is_halt());
        assert_eq!(halts.map(ExitReason::name).collect::<Vec<_>>(), ["hlt", "hlt", "idle_hlt", "wfx"]);
    }

    #[test]
    fn ranges_and_strangers_are_named() {
        let name = |isa, code| ExitReason { isa, code }.name();
        assert_eq!([name(Isa::Svm, 0x14), name(Isa::Svm, 0x4e)], ["write_cr4", "exception_14"]);
        assert_eq!(name(Isa::Vmx, 200), "vmx_0xc8");
    }
}
