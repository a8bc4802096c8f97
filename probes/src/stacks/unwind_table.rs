//! A binary's `.eh_frame`: how to get from a frame's registers to its caller's.

use std::cell::RefCell;
use std::rc::Rc;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameOffset, Encoding, EndianSlice, EvaluationResult, Location,
    NativeEndian, Register, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value,
};
use rustc_hash::FxHashMap;

use super::elf::Elf;
use super::unwind::{Memory, Registers, Step};

const MAX_SECTION_BYTES: u64 = 64 << 20;
const MAX_ENTRY_BYTES: usize = 64 << 10;
const MAX_EXPRESSION_STEPS: u32 = 64;
const MAX_CACHED_RULES: usize = 16 << 10;

pub struct UnwindTable {
    section: Vec<u8>,
    bases: BaseAddresses,
    /// Each function's start and the offset of its entry, by start.
    index: Vec<(u64, usize)>,
    rules: RefCell<FxHashMap<u64, Option<Rc<Rule>>>>,
}

struct Rule {
    frame_address: CfaRule<usize>,
    registers: Vec<(Register, RegisterRule<usize>)>,
    return_address: Register,
    encoding: Encoding,
    is_signal_frame: bool,
}

fn eh_frame(section: &[u8]) -> EhFrame<EndianSlice<'_, NativeEndian>> {
    let mut eh_frame = EhFrame::new(section, NativeEndian::default());
    if cfg!(target_arch = "aarch64") {
        eh_frame.set_vendor(gimli::Vendor::AArch64);
    }
    eh_frame
}

impl UnwindTable {
    pub fn read(elf: &Elf) -> Option<Self> {
        let extent = elf.eh_frame.filter(|_| elf.is_64)?;
        let section = elf.bytes(extent, MAX_SECTION_BYTES);
        let bases = BaseAddresses::default().set_eh_frame(extent.address);
        let (mut index, mut common) = (Vec::new(), FxHashMap::default());
        let eh_frame = eh_frame(&section);
        let mut entries = eh_frame.entries(&bases);
        while let Ok(Some(entry)) = entries.next() {
            match entry {
                CieOrFde::Cie(cie) if cie.entry_len() <= MAX_ENTRY_BYTES => drop(common.insert(cie.offset(), cie)),
                CieOrFde::Fde(fde) if fde.entry_len() <= MAX_ENTRY_BYTES => {
                    let parsed =
                        fde.parse(|_, _, at| common.get(&at.0).cloned().ok_or(gimli::Error::NoUnwindInfoForAddress));
                    index.extend(parsed.ok().map(|fde| (fde.initial_address(), fde.offset())));
                }
                _ => {}
            }
        }
        index.sort_unstable();
        Some(Self { section, bases, index, rules: RefCell::default() })
    }

    pub fn bytes(&self) -> usize {
        self.section.len() + 16 * self.index.len() + 400 * self.rules.borrow().len()
    }

    /// `None` where the table says nothing of `address`.
    pub fn step(&self, address: u64, registers: &Registers, memory: &Memory) -> Option<Step> {
        let mut rules = self.rules.borrow_mut();
        if rules.len() >= MAX_CACHED_RULES {
            rules.clear();
        }
        let rule = rules.entry(address).or_insert_with(|| self.rule(address).map(Rc::new)).clone()?;
        Some(self.apply(&rule, registers, memory).unwrap_or(Step::Lost))
    }

    fn rule(&self, address: u64) -> Option<Rule> {
        let (_, offset) = self.index[self.index.partition_point(|(start, _)| *start <= address).checked_sub(1)?];
        let eh_frame = eh_frame(&self.section);
        let fde = eh_frame.fde_from_offset(&self.bases, EhFrameOffset(offset), EhFrame::cie_from_offset).ok()?;
        let mut context = UnwindContext::new();
        let row = fde.unwind_info_for_address(&eh_frame, &self.bases, &mut context, address).ok()?;
        Some(Rule {
            frame_address: row.cfa().clone(),
            registers: row.registers().filter(|(register, _)| Registers::has(*register)).cloned().collect(),
            return_address: fde.cie().return_address_register(),
            encoding: fde.cie().encoding(),
            is_signal_frame: fde.is_signal_trampoline(),
        })
    }

    fn apply(&self, rule: &Rule, registers: &Registers, memory: &Memory) -> Option<Step> {
        if rule.registers.contains(&(rule.return_address, RegisterRule::Undefined)) {
            return Some(Step::Outermost);
        }
        let evaluate = |expression, initial| self.evaluate(expression, rule.encoding, initial, registers, memory);
        let frame = match &rule.frame_address {
            CfaRule::RegisterAndOffset { register, offset } => registers.get(*register)?.wrapping_add_signed(*offset),
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let mut caller = registers.clone();
        caller.set(Registers::SP, Some(frame));
        for (register, how) in &rule.registers {
            // An epilogue has popped a register, and its slot is below the copy, before the table says so.
            let saved = |at: u64| if at < memory.start { registers.get(*register) } else { memory.word(at) };
            let value = match how {
                RegisterRule::SameValue => continue,
                RegisterRule::Offset(offset) => saved(frame.wrapping_add_signed(*offset)),
                RegisterRule::ValOffset(offset) => Some(frame.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => registers.get(*other),
                RegisterRule::Expression(expression) => evaluate(expression, Some(frame)).and_then(saved),
                RegisterRule::ValExpression(expression) => evaluate(expression, Some(frame)),
                _ => None,
            };
            caller.set(*register, value);
        }
        caller.set_ip(caller.get(rule.return_address)?);
        Some(Step::Caller { registers: caller, was_interrupted: rule.is_signal_frame })
    }

    fn evaluate(
        &self,
        expression: &UnwindExpression<usize>,
        encoding: Encoding,
        initial: Option<u64>,
        registers: &Registers,
        memory: &Memory,
    ) -> Option<u64> {
        let mut evaluation = expression.get(&eh_frame(&self.section)).ok()?.evaluation(encoding);
        evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
        initial.into_iter().for_each(|value| evaluation.set_initial_value(value));
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(registers.get(register)?))
                }
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(memory.word(address)?))
                }
                _ => return None,
            };
        }
        match evaluation.as_result().last()?.location {
            Location::Address { address } => Some(address),
            _ => None,
        }
    }
}
