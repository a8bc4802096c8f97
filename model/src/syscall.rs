//! Syscall and errno names, for every ABI that a supported kernel runs.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Abi {
    X86_64,
    X86,
    Arm64,
    Arm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Syscall {
    pub abi: Abi,
    pub number: u16,
}

impl Syscall {
    /// A thread may pass any number; all past the tables are counted as this one.
    pub const INVALID_NUMBER: u16 = 1023;
    pub const FIRST: Self = Self { abi: Abi::X86_64, number: 0 };
    pub const LAST: Self = Self { abi: Abi::Arm, number: u16::MAX };

    pub fn named(abi: Abi, name: &str) -> Option<Self> {
        (0..Self::INVALID_NUMBER).map(|number| Self { abi, number }).find(|call| call.known_name() == Some(name))
    }

    pub fn known_name(self) -> Option<&'static str> {
        let number = usize::from(self.number);
        let name = match self.abi {
            Abi::X86_64 => syscalls::x86_64::Sysno::new(number)?.name(),
            Abi::X86 => syscalls::x86::Sysno::new(number)?.name(),
            Abi::Arm64 => syscalls::aarch64::Sysno::new(number)?.name(),
            Abi::Arm => syscalls::arm::Sysno::new(number)?.name(),
        };
        Some(name.trim_start_matches("r#"))
    }

    pub fn name(self) -> Cow<'static, str> {
        match self.known_name() {
            Some(name) => name.into(),
            None if self.number == Self::INVALID_NUMBER => "invalid".into(),
            None => self.number.to_string().into(),
        }
    }

    pub fn is_32_bit(self) -> bool {
        matches!(self.abi, Abi::X86 | Abi::Arm)
    }
}

impl fmt::Display for Syscall {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.name())
    }
}

/// Stands for the errnos of a process that failed in too many ways.
pub const OTHER_ERRNO: u16 = 0;

pub fn errno_name(errno: u16) -> Cow<'static, str> {
    if errno == OTHER_ERRNO {
        return "other".into();
    }
    syscalls::Errno::new(errno.into()).name().map_or_else(|| errno.to_string().into(), Cow::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_number_has_a_name_for_each_abi() {
        let names = [Abi::X86_64, Abi::X86, Abi::Arm64].map(|abi| Syscall { abi, number: 20 }.name());
        assert_eq!(names, ["writev", "getpid", "epoll_create1"]);
    }

    #[test]
    fn unknown_numbers_stay_numbers() {
        assert_eq!(Syscall { abi: Abi::X86_64, number: 999 }.name(), "999");
        assert_eq!([errno_name(11), errno_name(4000)], ["EAGAIN", "4000"]);
    }
}
