//! From what a sampler saw of a thread to the sites of its user stack.

use std::fs;
use std::sync::Arc;
use std::time::Instant;

use boxtop_model::profile::{Frame, FrameKind};

use super::library::{Library, Reader, Site};
use super::process::Process;
use super::unwind::{Memory, Registers, Step};

const MAX_DEPTH: usize = 1024;
const SLEEPER_STACK_BYTES: usize = 128 << 10;
/// `add $8, %rsp; ret`: how Python's perf trampolines end where they keep no frame pointer.
const TRAMPOLINE_END: [u8; 5] = [0x48, 0x83, 0xc4, 0x08, 0xc3];
const THREAD_STARTS: [&str; 14] = [
    "_start",
    "main",
    "__libc_start_main",
    "__libc_start_call_main",
    "libc_start_main_stage2",
    "start_thread",
    "clone",
    "__clone",
    "clone3",
    "__clone3",
    "runtime.goexit",
    "runtime.mstart",
    "runtime.mcall",
    "runtime.rt0_go",
];

#[derive(Clone, Default)]
pub struct Walk {
    /// Innermost first.
    pub sites: Vec<Site>,
    /// The unwind table said that the last has no caller.
    pub reached_the_end: bool,
}

/// Whether these frames, outermost first, begin where a thread does.
pub fn starts_a_thread(frames: &[Arc<Frame>]) -> bool {
    let is_in_libc = |frame: &Frame| {
        frame.module.as_ref().is_some_and(|module| {
            ["libc.so", "libc-2", "ld-musl"].iter().any(|name| module.file_name().starts_with(name))
        })
    };
    match frames {
        [first, ..] if THREAD_STARTS.contains(&first.name.trim_end_matches(".abi0")) => true,
        // A stripped C library has no names for the functions that call `main` and a thread's function.
        [first, second, ..] => is_in_libc(first) && first.name.contains("+0x") && !is_in_libc(second),
        _ => false,
    }
}

pub struct Walker<'a> {
    pub library: &'a mut Library,
    pub process: &'a mut Process,
    pub reader: Reader,
    pub now: Instant,
}

impl Walker<'_> {
    /// A return address may be just past the end of its function, so the byte before it is looked up.
    fn site(&mut self, address: u64, is_return: bool) -> Option<Site> {
        self.library.site(&self.reader, self.process, address.wrapping_sub(is_return.into()), self.now)
    }

    /// Where code keeps no frame pointer the chain runs on into data, so it ends at the first address that is not code.
    pub fn by_addresses(&mut self, addresses: &[u64]) -> Walk {
        let sites = addresses.iter().enumerate().map_while(|(depth, address)| self.site(*address, depth > 0)).collect();
        Walk { sites, reached_the_end: addresses.is_empty() }.or_unknown()
    }

    pub fn by_tables(&mut self, mut registers: Registers, memory: &Memory) -> Walk {
        let (mut walk, mut is_return) = (Walk::default(), false);
        while walk.sites.len() < MAX_DEPTH
            && let Some(site) = self.site(registers.ip(), is_return)
        {
            let step = self.step(&site, &registers, memory, is_return);
            let is_signal_frame = matches!(step, Some(Step::Caller { was_interrupted: true, .. }));
            walk.sites.push(if is_signal_frame {
                Site::Named(Frame::new("[signal]", FrameKind::Marker, None))
            } else {
                site
            });
            match step {
                // A leaf on arm64, and an interrupted frame on another stack, need not lie further up.
                Some(Step::Caller { registers: caller, was_interrupted })
                    if caller.sp() > registers.sp() || !is_return || was_interrupted =>
                {
                    (registers, is_return) = (caller, !was_interrupted);
                }
                step => {
                    walk.reached_the_end = matches!(step, Some(Step::Outermost));
                    break;
                }
            }
        }
        walk.or_unknown()
    }

    fn step(&mut self, site: &Site, registers: &Registers, memory: &Memory, is_return: bool) -> Option<Step> {
        let by_site = match site {
            Site::Code(binary, address, region) => {
                let table = self.library.unwind_table(&self.reader, binary, region);
                table.and_then(|table| table.step(*address, registers, memory))
            }
            Site::Generated(_, _, region) if is_return => {
                if region.holds_trampolines.get().is_none()
                    && let Some(code) = self.read_memory(registers.ip(), TRAMPOLINE_END.len())
                {
                    region.holds_trampolines.get_or_init(|| code == TRAMPOLINE_END);
                }
                region.holds_trampolines.get().filter(|holds| **holds).and_then(|_| registers.past_padding(memory))
            }
            _ => None,
        };
        by_site.or_else(|| registers.by_frame_pointer(memory))
    }

    fn read_memory(&mut self, start: u64, size: usize) -> Option<Vec<u8>> {
        let access = self.reader.access;
        self.library.reading(&self.reader, 0, |_| access.memory(start, size))
    }

    /// `None` if the thread has left the place where it was seen, so that its stack is another by now.
    pub fn while_asleep(&mut self, registers: &Registers) -> Option<Walk> {
        let path = format!("/proc/{}/syscall", self.reader.access.tid);
        let place = format!(" {:#x} {:#x}\n", registers.sp(), registers.ip());
        let state = |walker: &mut Self| {
            walker
                .library
                .reading(&walker.reader, 0, |_| fs::read_to_string(&path).ok().filter(|state| state.ends_with(&place)))
        };
        let before = state(self)?;
        let bytes = self.read_memory(registers.sp(), SLEEPER_STACK_BYTES)?;
        (state(self)? == before).then(|| self.by_tables(registers.clone(), &Memory { start: registers.sp(), bytes }))
    }
}

impl Walk {
    fn or_unknown(mut self) -> Self {
        if self.sites.is_empty() && !self.reached_the_end {
            self.sites.push(Site::Named(Frame::new("[unknown]", FrameKind::Marker, None)));
        }
        self
    }
}
