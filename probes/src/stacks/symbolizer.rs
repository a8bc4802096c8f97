//! Turns batches of happenings into named stacks, within bounded memory.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use boxtop_model::Syscall;
use boxtop_model::profile::{Event, Frame, FrameKind, Stack, Weight};
use rustc_hash::FxHashMap;

use super::KernelNames;
use super::access::Access;
use super::allowance::Allowance;
use super::events::{Happening, Observation, Owner, UserStack};
use super::library::{Library, Reader, Site};
use super::process::{Process, name_frame};
use super::walk::{Walk, Walker, starts_a_thread};
use super::watch::Watch;

/// For the processes' mappings, and again for the functions' names.
const CACHE_BYTES: usize = 3 << 19;
const LIVE_CACHE_BYTES: usize = 128 << 20;
const TRIM_EVERY: Duration = Duration::from_secs(3);
const BARE_KEPT: Duration = Duration::from_secs(10);
const MAX_KERNEL_ADDRESSES: usize = 4096;
const MAX_SLEEPS: usize = 16 << 10;

/// The stacks of some batches.
#[derive(Default)]
pub struct Harvest {
    pub stacks: Vec<(Owner, Event, Stack, Weight)>,
    /// Observations passed over to stay within the allowance. The others weigh more for it.
    pub skipped: u64,
}

/// An observation whose addresses are still to be named.
struct Placed {
    observation: Observation,
    process: Arc<Frame>,
    walk: Walk,
}

pub struct Symbolizer {
    library: Library,
    processes: FxHashMap<u32, Process>,
    kernel_names: KernelNames,
    kernel_frames: FxHashMap<u64, Arc<Frame>>,
    idle_frames: FxHashMap<Option<Syscall>, Arc<Frame>>,
    /// The stack last found at a process's instruction and stack pointer, for a sleep that ends before it is read.
    sleeps: FxHashMap<(u32, u64, u64), Walk>,
    /// Stacks that a sample still holds, so that the next shares them.
    interned: HashSet<Stack>,
    cut_short: Arc<Frame>,
    cache_bytes: usize,
    trimmed: Instant,
}

impl Symbolizer {
    pub fn new(is_live: bool, kernel_names: KernelNames, watch: Arc<Watch>) -> Self {
        Self {
            library: Library::new(Allowance::new(!is_live), watch),
            processes: FxHashMap::default(),
            kernel_names,
            kernel_frames: FxHashMap::default(),
            idle_frames: FxHashMap::default(),
            sleeps: FxHashMap::default(),
            interned: HashSet::new(),
            cut_short: Frame::cut_short(),
            cache_bytes: if is_live { LIVE_CACHE_BYTES } else { CACHE_BYTES },
            trimmed: Instant::now(),
        }
    }

    pub fn digest(&mut self, batch: Vec<Happening>) -> Harvest {
        let now = Instant::now();
        let stride = self.library.allowance.stride();
        let (mut harvest, mut placed, mut exited) = (Harvest::default(), Vec::new(), HashSet::new());
        // Before a process's last exec, `/proc` shows another program than the one that was seen.
        let exec = |(index, happening): (usize, &Happening)| match happening {
            Happening::Execed { pid } | Happening::ExecedInView { pid, .. } => Some((*pid, index)),
            _ => None,
        };
        let last_execs: FxHashMap<_, _> = batch.iter().enumerate().filter_map(exec).collect();
        for (index, happening) in batch.into_iter().enumerate() {
            match happening {
                Happening::Forked { parent, child } => {
                    let process = self.process(parent, now).child(parent, now);
                    self.processes.insert(child, process);
                    exited.remove(&child);
                }
                Happening::Execed { pid } => self.process(pid, now).exec(false, now),
                Happening::ExecedInView { pid, name } => {
                    let process = self.process(pid, now);
                    process.exec(true, now);
                    process.name = name_frame(&name);
                }
                Happening::Renamed { pid, name } => self.process(pid, now).name = name_frame(&name),
                Happening::Mapped { pid, mapping } => self.process(pid, now).map(mapping),
                Happening::Exited { pid } => _ = exited.insert(pid),
                Happening::Gap => self.processes.values_mut().for_each(Process::doubt),
                Happening::Seen(_) if fastrand::u64(..stride) > 0 => harvest.skipped += 1,
                Happening::Seen(mut observation) => {
                    observation.weight.amount *= stride;
                    let is_current = |pid| last_execs.get(&pid).is_none_or(|last| *last < index);
                    placed.push(self.place(observation, is_current, now));
                }
            }
        }
        self.library.look_up();
        harvest.stacks = placed.into_iter().map(|placed| self.name(placed)).collect();
        exited.iter().for_each(|pid| drop(self.processes.remove(pid)));
        if now - self.trimmed >= TRIM_EVERY {
            self.trim(now);
        }
        harvest
    }

    fn process(&mut self, pid: u32, now: Instant) -> &mut Process {
        self.processes.entry(pid).or_insert_with(|| Process::new(now))
    }

    fn read(&mut self, reader: &Reader, now: Instant) -> bool {
        let process = self.processes.entry(reader.access.pid).or_insert_with(|| Process::new(now));
        self.library.reading(reader, 0, |_| process.read(&reader.access, now).then_some(())).is_some()
    }

    fn place(&mut self, mut observation: Observation, is_current: impl Fn(u32) -> bool, now: Instant) -> Placed {
        let Observation { owner, pid, tid, .. } = observation;
        let user = std::mem::replace(&mut observation.user, UserStack::Addresses(Vec::new()));
        let addresses = match &user {
            UserStack::Addresses(addresses) => &addresses[..],
            UserStack::Copied(registers, _) | UserStack::Asleep(registers) => &[registers.ip()],
            UserStack::Idle(_) => &[],
        };
        let process = self.process(pid, now);
        process.last_seen = now;
        let reader = Reader { owner, access: Access { pid, tid, ancestors: process.ancestors } };
        let original = process.copy_of.filter(|original| process.is_unread() && is_current(*original));
        if !addresses.is_empty()
            && process.is_stale(addresses, now)
            && !(is_current(pid) && self.read(&reader, now))
            && let Some(original) = original
        {
            let access = Access { pid: original, tid: original, ..Access::default() };
            if !self.process(original, now).is_unread() || self.read(&Reader { owner, access }, now) {
                let copy = self.process(original, now).child(original, now);
                self.process(pid, now).copy(&copy);
            }
        }

        let process = self.processes.entry(pid).or_insert_with(|| Process::new(now));
        if process.name.is_none() {
            let name =
                || std::fs::read(format!("/proc/{pid}/comm")).ok().and_then(|name| name_frame(name.trim_ascii_end()));
            process.name = name_frame(&observation.name).or_else(name);
        }
        let name = process.name.clone().unwrap_or_else(|| Frame::new("[exited]", FrameKind::Process, None));
        let mut walker = Walker { library: &mut self.library, process, reader, now };
        let walk = match user {
            UserStack::Addresses(addresses) => walker.by_addresses(&addresses),
            UserStack::Idle(syscall) => {
                let name = || syscall.map_or("[asleep]".to_owned(), |syscall| format!("[asleep in {syscall}]"));
                let frame =
                    self.idle_frames.entry(syscall).or_insert_with(|| Frame::new(name(), FrameKind::Kernel, None));
                Walk { sites: vec![Site::Named(frame.clone())], reached_the_end: false }
            }
            UserStack::Copied(registers, memory) => walker.by_tables(*registers, &memory),
            UserStack::Asleep(registers) => {
                let place = (pid, registers.ip(), registers.sp());
                self.sleeps.extend(walker.while_asleep(&registers).map(|walk| (place, walk)));
                self.sleeps.get(&place).cloned().unwrap_or_else(|| walker.by_addresses(&[registers.ip()]))
            }
        };
        Placed { observation, process: name, walk }
    }

    fn name(&mut self, Placed { observation, process, walk }: Placed) -> (Owner, Event, Stack, Weight) {
        let user: Vec<_> = walk.sites.iter().rev().map(|site| site.frame()).collect();
        let cut_short = (!walk.reached_the_end && !starts_a_thread(&user)).then(|| self.cut_short.clone());
        let mut kernel = Vec::<Arc<Frame>>::with_capacity(observation.kernel.len());
        for (depth, address) in observation.kernel.iter().enumerate().rev() {
            let address = address.wrapping_sub((depth > 0).into());
            let frame =
                || Frame::new(kernel_name((self.kernel_names)(address), kernel.last()), FrameKind::Kernel, None);
            kernel.push(self.kernel_frames.entry(address).or_insert_with(frame).clone());
        }
        let stack = Stack::new([process].into_iter().chain(cut_short).chain(user).chain(kernel));
        let stack = self.interned.get(&stack).cloned().unwrap_or_else(|| {
            self.interned.insert(stack.clone());
            stack
        });
        (observation.owner, observation.event, stack, observation.weight)
    }

    fn trim(&mut self, now: Instant) {
        self.trimmed = now;
        self.interned.retain(Stack::is_shared);
        if self.kernel_frames.len() > MAX_KERNEL_ADDRESSES {
            self.kernel_frames.clear();
        }
        if self.sleeps.len() > MAX_SLEEPS {
            self.sleeps.clear();
        }
        self.processes.retain(|_, process| now - process.last_seen < BARE_KEPT || !process.is_bare());
        self.processes.shrink_to(2 * self.processes.len());
        if self.processes.values().map(Process::bytes).sum::<usize>() > self.cache_bytes {
            let mut by_age: Vec<_> = self.processes.drain().collect();
            by_age.sort_unstable_by_key(|(_, process)| now.saturating_duration_since(process.last_seen));
            let mut room = self.cache_bytes * 3 / 4;
            by_age.retain(|(_, process)| room.checked_sub(process.bytes()).map(|left| room = left).is_some());
            self.processes = by_age.into_iter().collect();
        }
        self.library.trim(self.cache_bytes);
    }
}

/// A compiled seccomp filter has no symbol, so it would take the name of whichever BPF program lies before it.
fn kernel_name(symbol: Option<String>, caller: Option<&Arc<Frame>>) -> String {
    let is_filter = symbol.as_ref().is_none_or(|name| name.starts_with("bpf_prog_"))
        && caller.is_some_and(|caller| caller.name.contains("seccomp") || &*caller.name == "__secure_computing");
    if is_filter { "[seccomp filter]".to_owned() } else { symbol.unwrap_or_else(|| "[kernel]".to_owned()) }
}
