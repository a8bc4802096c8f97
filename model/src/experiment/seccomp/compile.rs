//! Lays a profile out as libseccomp does by default: by architecture, then one test after another.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{Action, Condition, ENOSYS, Machine, Operator, Profile};
use crate::Syscall;
use crate::syscall::Abi;

/// Code, jump if true, jump if false, constant.
pub type Instruction = (u16, u8, u8, u32);

pub(super) const LOAD: u16 = 0x20;
pub(super) const AND: u16 = 0x54;
pub(super) const JUMP: u16 = 0x05;
pub(super) const IF_EQUAL: u16 = 0x15;
pub(super) const IF_ABOVE: u16 = 0x25;
pub(super) const IF_AT_LEAST: u16 = 0x35;
pub(super) const RETURN: u16 = 0x06;

pub(super) const KILL_PROCESS: u32 = 0x8000_0000;
pub(super) const ERRNO: u32 = 0x0005_0000;

// Offsets in `struct seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;
const X32_CALLS: u32 = 0x4000_0000;
const MOST_INSTRUCTIONS: usize = 4096;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Filter {
    pub instructions: Vec<Instruction>,
    /// `SECCOMP_FILTER_FLAG_*`.
    pub flags: u32,
}

/// What a profile says of one syscall.
#[derive(Default)]
struct Treatment {
    /// As in libseccomp, the first rule with no condition overrides all others.
    always: Option<u32>,
    cases: Vec<Instruction>,
}

pub(super) fn audit_code(abi: Abi) -> u32 {
    match abi {
        Abi::X86_64 => 0xc000_003e,
        Abi::X86 => 0x4000_0003,
        Abi::Arm64 => 0xc000_00b7,
        Abi::Arm => 0x4000_0028,
    }
}

/// By the names that profiles use.
pub(super) fn syscall_numbers(abi: Abi) -> HashMap<&'static str, u16> {
    let entry = |number| match (Syscall { abi, number }).known_name()? {
        "fstatat" => Some(("newfstatat", number)),
        name => Some((name, number)),
    };
    (0..Syscall::INVALID_NUMBER).filter_map(entry).collect()
}

impl Profile {
    pub fn compile(&self, machine: Machine) -> Result<Filter, String> {
        let (compat, compat_name) =
            if machine.abi == Abi::Arm64 { (Abi::Arm, "SCMP_ARCH_ARM") } else { (Abi::X86, "SCMP_ARCH_X86") };
        let families = self.arch_map.iter().flatten().map(|family| &family.sub_architectures);
        let mut listed = families.chain([&self.architectures]).flatten().flatten();
        let mut instructions = vec![(LOAD, 0, 0, ARCHITECTURE)];
        for abi in [machine.abi].into_iter().chain(listed.any(|name| name == compat_name).then_some(compat)) {
            instructions.extend(when_equal(audit_code(abi), self.section(abi, machine)?));
        }
        instructions.push((RETURN, 0, 0, KILL_PROCESS));
        if instructions.len() > MOST_INSTRUCTIONS {
            return Err(format!(
                "it needs {} instructions, and the kernel takes {MOST_INSTRUCTIONS}",
                instructions.len()
            ));
        }
        Ok(Filter { instructions, flags: self.flags.iter().flatten().fold(0, |flags, flag| flags | *flag as u32) })
    }

    fn section(&self, abi: Abi, machine: Machine) -> Result<Vec<Instruction>, String> {
        let default = self.default_action.code(self.default_errno_ret, &self.default_errno)?;
        let numbers = syscall_numbers(abi);
        let wide = matches!(abi, Abi::X86_64 | Abi::Arm64);
        let mut treatments = BTreeMap::<u16, Treatment>::new();
        let mut newest = 0;
        for rule in self.syscalls.iter().flatten().filter(|rule| rule.applies(machine)) {
            let code = rule.action.code(rule.errno_ret, &rule.errno)?;
            let conditions = rule.args.as_deref().unwrap_or_default();
            let cases = cases(conditions, code, wide)?;
            if rule.name.is_none() && rule.names.is_none() {
                return Err("a rule has no `names`".to_owned());
            }
            // Profiles name the syscalls of every architecture, so a name that is unknown here is no mistake.
            for number in rule.names.iter().flatten().chain(&rule.name).filter_map(|name| numbers.get(&**name)) {
                newest = newest.max(*number);
                match treatments.entry(*number).or_default() {
                    _ if code == default => {}
                    treatment if conditions.is_empty() => treatment.always = treatment.always.or(Some(code)),
                    treatment if treatment.cases.len() + cases.len() > MOST_INSTRUCTIONS => {
                        return Err(format!(
                            "it needs more than the {MOST_INSTRUCTIONS} instructions that the kernel takes"
                        ));
                    }
                    treatment => treatment.cases.extend(&cases),
                }
            }
        }
        let mut section = vec![(LOAD, 0, 0, NUMBER)];
        for (number, Treatment { always, cases }) in treatments {
            let body = match always {
                Some(code) => vec![(RETURN, 0, 0, code)],
                None if cases.is_empty() => continue,
                None => [cases, vec![(RETURN, 0, 0, default)]].concat(),
            };
            section.extend(when_equal(number.into(), body));
        }
        // As in runc, calls newer than an allow list seem absent, so that libc falls back. x32 calls always do.
        let lenient = matches!(self.default_action, Action::Allow | Action::Log | Action::Trace);
        let first_absent = if lenient { X32_CALLS } else { u32::from(newest) + 1 };
        let absent = (RETURN, 0, 0, ERRNO | u32::from(ENOSYS));
        section.extend([(IF_AT_LEAST, 0, 1, first_absent), absent, (RETURN, 0, 0, default)]);
        Ok(section)
    }
}

/// Runs `body`, which must return, if the accumulator holds `value`.
fn when_equal(value: u32, body: Vec<Instruction>) -> Vec<Instruction> {
    let test = match u8::try_from(body.len()) {
        Ok(length) => vec![(IF_EQUAL, 0, length, value)],
        Err(_) => vec![(IF_EQUAL, 1, 0, value), (JUMP, 0, 0, body.len() as u32)],
    };
    [test, body].concat()
}

/// Returns `code` if the conditions hold, and otherwise falls through.
fn cases(conditions: &[Condition], code: u32, wide: bool) -> Result<Vec<Instruction>, String> {
    if let Some(condition) = conditions.iter().find(|condition| condition.index > 5) {
        return Err(format!("a rule tests argument {}, and they count from 0 to 5", condition.index));
    }
    // All must hold; but as in runc, where an argument is tested twice any one will do.
    let distinct = conditions.iter().map(|condition| condition.index).collect::<HashSet<_>>().len();
    let together = if distinct == conditions.len() { distinct.max(1) } else { 1 };
    let case = |conditions: &[Condition]| {
        let prepend = |rest: Vec<_>, condition: &Condition| [condition.test(rest.len() as u8, wide), rest].concat();
        conditions.iter().rev().fold(vec![(RETURN, 0, 0, code)], prepend)
    };
    Ok(conditions.chunks(together).flat_map(case).collect())
}

impl Condition {
    /// Falls through if it holds, and otherwise skips `rest` further instructions.
    fn test(&self, rest: u8, wide: bool) -> Vec<Instruction> {
        use Operator::*;
        let halves = |value: u64| ((value >> 32) as u32, value as u32);
        let ((high, low), (wanted_high, wanted_low)) = (halves(self.value), halves(self.value_two));
        let offset = ARGUMENTS + 8 * u32::from(self.index);
        let mut lower = vec![(LOAD, 0, 0, offset)];
        lower.extend(match self.op {
            Equal => vec![(IF_EQUAL, 0, rest, low)],
            NotEqual => vec![(IF_EQUAL, rest, 0, low)],
            Above => vec![(IF_ABOVE, 0, rest, low)],
            AtLeast => vec![(IF_AT_LEAST, 0, rest, low)],
            Below => vec![(IF_AT_LEAST, rest, 0, low)],
            AtMost => vec![(IF_ABOVE, rest, 0, low)],
            Masked => vec![(AND, 0, 0, low), (IF_EQUAL, 0, rest, wanted_low)],
        });
        if !wide {
            return lower;
        }
        // The upper half decides unless it is equal.
        let (holds, fails) = (lower.len() as u8, lower.len() as u8 + rest);
        let upper = match self.op {
            Equal => vec![(IF_EQUAL, 0, fails, high)],
            NotEqual => vec![(IF_EQUAL, 0, holds, high)],
            Above | AtLeast => vec![(IF_ABOVE, holds + 1, 0, high), (IF_EQUAL, 0, fails, high)],
            Below | AtMost => vec![(IF_ABOVE, fails + 1, 0, high), (IF_EQUAL, 0, holds, high)],
            Masked => vec![(AND, 0, 0, high), (IF_EQUAL, 0, fails, wanted_high)],
        };
        [vec![(LOAD, 0, 0, offset + 4)], upper, lower].concat()
    }
}
