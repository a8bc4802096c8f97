//! Registers and a copy of a stack, and the ways to step outwards that need no table.

use gimli::Register;

const COUNT: usize = if cfg!(target_arch = "x86_64") { 17 } else { 33 };
/// arm64 signs return addresses in their top bits.
const ADDRESS_MASK: u64 = if cfg!(target_arch = "x86_64") { u64::MAX } else { (1 << 48) - 1 };

/// By their DWARF numbers.
#[derive(Clone, Debug)]
pub struct Registers {
    values: [u64; COUNT],
    known: u64,
}

impl Registers {
    pub const SP: Register = if cfg!(target_arch = "x86_64") { gimli::X86_64::RSP } else { gimli::AArch64::SP };
    const FP: Register = if cfg!(target_arch = "x86_64") { gimli::X86_64::RBP } else { gimli::AArch64::X29 };
    const IP: Register = Register(COUNT as u16 - 1);
    /// What to ask perf for: every general register, and not x86's flags and segments.
    pub const PERF_MASK: u64 = if cfg!(target_arch = "x86_64") { 0xff_01ff } else { (1 << 33) - 1 };

    pub fn new(ip: u64, sp: u64, fp: Option<u64>) -> Self {
        let mut registers = Self { values: [0; COUNT], known: 0 };
        registers.set_ip(ip);
        registers.set(Self::SP, Some(sp));
        registers.set(Self::FP, fp);
        registers
    }

    /// From the values of [`Self::PERF_MASK`], in perf's order.
    pub fn from_perf(mut next: impl FnMut() -> Option<u64>) -> Option<Self> {
        const X86_ORDER: [usize; 17] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15];
        let mut values = [0; COUNT];
        for position in 0..COUNT {
            let number = X86_ORDER.get(position).filter(|_| cfg!(target_arch = "x86_64")).unwrap_or(&position);
            values[*number] = next()?;
        }
        Some(Self { values, known: u64::MAX })
    }

    pub fn has(register: Register) -> bool {
        usize::from(register.0) < COUNT
    }

    pub fn get(&self, register: Register) -> Option<u64> {
        self.values.get(usize::from(register.0)).copied().filter(|_| self.known & (1 << register.0) != 0)
    }

    pub fn set(&mut self, register: Register, value: Option<u64>) {
        self.values[usize::from(register.0)] = value.unwrap_or(0);
        self.known = self.known & !(1 << register.0) | u64::from(value.is_some()) << register.0;
    }

    pub fn ip(&self) -> u64 {
        self.get(Self::IP).unwrap_or(0)
    }

    pub fn set_ip(&mut self, ip: u64) {
        self.set(Self::IP, Some(ip & ADDRESS_MASK));
    }

    pub fn sp(&self) -> u64 {
        self.get(Self::SP).unwrap_or(0)
    }

    /// For code with no unwind table, such as Go's and that of most JIT compilers.
    pub fn by_frame_pointer(&self, memory: &Memory) -> Option<Step> {
        let fp = self.get(Self::FP).filter(|fp| *fp >= self.sp() && fp % 8 == 0)?;
        let saved_fp = memory.word(fp)?;
        let registers = Self::new(memory.word(fp + 8)?, fp + 16, Some(saved_fp));
        Some(Step::Caller { registers, was_interrupted: false })
    }

    /// For a frame of one unused word under its return address.
    pub fn past_padding(&self, memory: &Memory) -> Option<Step> {
        let mut registers = self.clone();
        registers.set_ip(memory.word(self.sp().checked_add(8)?)?);
        registers.set(Self::SP, Some(self.sp() + 16));
        Some(Step::Caller { registers, was_interrupted: false })
    }
}

/// A thread's stack, from its stack pointer up.
#[derive(Clone, Debug)]
pub struct Memory {
    pub start: u64,
    pub bytes: Vec<u8>,
}

impl Memory {
    pub fn word(&self, address: u64) -> Option<u64> {
        address.checked_add(16)?;
        let rest = self.bytes.get(usize::try_from(address.checked_sub(self.start)?).ok()?..)?;
        rest.first_chunk().copied().map(u64::from_ne_bytes)
    }
}

pub enum Step {
    /// A caller that `was_interrupted` by a signal is at an instruction, not after a call.
    Caller {
        registers: Registers,
        was_interrupted: bool,
    },
    Outermost,
    Lost,
}
