//! The binaries that samples have met, and the look-ups that wait for the end of a batch.

use std::cell::RefCell;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use boxtop_model::profile::{Frame, FrameKind, Module};
use rustc_hash::FxHashMap;

use super::access::Access;
use super::allowance::Allowance;
use super::binary::{Binary, FileKey, file_and_offset};
use super::elf::Elf;
use super::events::Owner;
use super::gvisor;
use super::maps::Mapping;
use super::perf_map::PerfMap;
use super::process::{Process, Region};
use super::unwind_table::UnwindTable;
use super::watch::Watch;

const RETRY_OPENING: Duration = Duration::from_millis(200);
const BINARY_BYTES: usize = 512;
const MAX_UNWIND_BYTES: usize = 512 << 20;

/// Where an address lies, which is all that naming it needs of the process.
#[derive(Clone)]
pub enum Site {
    Code(Rc<Binary>, u64, Rc<Region>),
    /// Code with no ELF file.
    Generated(Rc<RefCell<PerfMap>>, u64, Rc<Region>),
    Named(Arc<Frame>),
}

impl Site {
    pub fn frame(&self) -> Arc<Frame> {
        match self {
            Self::Code(binary, address, _) => {
                binary.names.borrow_mut().get(*address).cloned().unwrap_or_else(|| binary.unnamed(*address))
            }
            Self::Generated(map, address, region) => {
                map.borrow_mut().names.get(*address).cloned().unwrap_or_else(|| {
                    let path = &region.mapping.path;
                    let memory_file = path.as_os_str().as_bytes().strip_prefix(b"/memfd:");
                    let name =
                        memory_file.map_or(b"[anonymous code]".to_vec(), |name| [b"[memfd:", name, b"]"].concat());
                    Frame::new(name, FrameKind::Jit, None)
                })
            }
            Self::Named(frame) => frame.clone(),
        }
    }
}

/// On whose behalf files are read.
#[derive(Clone, Copy)]
pub struct Reader {
    pub owner: Owner,
    pub access: Access,
}

pub struct Library {
    pub allowance: Allowance,
    pub watch: Arc<Watch>,
    binaries: FxHashMap<FileKey, Rc<Binary>>,
    /// By the address of the binary or the map.
    symbol_jobs: FxHashMap<usize, Vec<(Reader, Rc<Region>)>>,
    perf_map_jobs: FxHashMap<usize, (Reader, Rc<RefCell<PerfMap>>)>,
    unwind_bytes: usize,
}

/// Every 64-bit process has the same vDSO, so ours serves.
fn open(access: &Access, mapping: &Mapping) -> Option<(FileKey, Option<Elf>)> {
    if mapping.is_vdso() {
        // SAFETY: getauxval has no preconditions.
        let base = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) };
        let memory = File::open("/proc/self/mem").ok().filter(|_| mapping.start > u32::MAX.into())?;
        return Some((FileKey::default(), Elf::parse(memory, base)));
    }
    let file = access.mapped_file(mapping)?;
    Some((FileKey::of(&file, &mapping.path)?, Elf::parse(file, 0)))
}

impl Library {
    pub fn new(allowance: Allowance, watch: Arc<Watch>) -> Self {
        let (binaries, symbol_jobs, perf_map_jobs) = Default::default();
        Self { allowance, watch, binaries, symbol_jobs, perf_map_jobs, unwind_bytes: 0 }
    }

    /// Runs `read` if it can be afforded and the owner has never held us up.
    pub fn reading<T>(
        &mut self,
        reader: &Reader,
        bytes: u64,
        read: impl FnOnce(&mut Allowance) -> Option<T>,
    ) -> Option<T> {
        self.allowance.allows_reading(bytes).then(|| self.watch.during(reader.owner, || read(&mut self.allowance)))?
    }

    fn binary(&mut self, reader: &Reader, region: &Region, now: Instant) -> Option<Rc<Binary>> {
        let may_try = || region.failed_to_open.get().is_none_or(|time| now - time > RETRY_OPENING);
        if region.binary.get().is_none() && (region.mapping.inode != 0 || region.mapping.is_vdso()) && may_try() {
            let Some((key, elf)) = self.reading(reader, 0, |_| open(&reader.access, &region.mapping)) else {
                region.failed_to_open.set(Some(now));
                return None;
            };
            let binary =
                self.binaries.entry(key).or_insert_with(|| Rc::new(Binary::new(&region.mapping.path, elf.as_ref())));
            region.binary.get_or_init(|| binary.clone());
        }
        region.binary.get().cloned()
    }

    fn in_file(&mut self, reader: &Reader, region: &Rc<Region>, address: u64, now: Instant) -> Option<Site> {
        let binary = self.binary(reader, region, now)?;
        let address = binary.address(region.mapping.file_offset(address))?;
        if binary.names.borrow_mut().want(address) {
            // Any process that maps it will do, but the first may have gone.
            let ways = self.symbol_jobs.entry(Rc::as_ptr(&binary).addr()).or_default();
            if ways.last().is_none_or(|(_, last)| !Rc::ptr_eq(last, region)) {
                ways.truncate(1);
                ways.push((*reader, region.clone()));
            }
        }
        Some(Site::Code(binary, address, region.clone()))
    }

    /// `None` if the address is in no code of the process. Its name is ready after [`Self::look_up`].
    pub fn site(&mut self, reader: &Reader, process: &mut Process, address: u64, now: Instant) -> Option<Site> {
        let region = process.region(address)?.clone();
        let site = if gvisor::is_copy(&region.mapping) {
            let mut originals = process.originals_around(address).into_iter().flatten();
            originals.find_map(|original| self.in_file(reader, &original, address, now)).or_else(|| {
                if region.original.get().is_none() {
                    let found =
                        self.reading(reader, 0, |_| Some(gvisor::small_program(&reader.access, &region.mapping)))?;
                    region.original.get_or_init(|| found.map(Region::new));
                }
                self.in_file(reader, region.original.get()?.as_ref()?, address, now)
            })
        } else {
            self.in_file(reader, &region, address, now)
        };
        if site.is_some() {
            return site;
        }
        let path = region.mapping.path.as_os_str().as_bytes();
        let is_memory = [&b"/memfd:"[..], b"/dev/zero", b"/anon_hugepage"].iter().any(|start| path.starts_with(start));
        if region.mapping.is_vdso() || (region.mapping.inode != 0 && !is_memory) {
            let module = region.binary.get().map_or_else(|| Module::new(path, None), |binary| binary.module.clone());
            return Some(Site::Named(file_and_offset(&module, region.mapping.file_offset(address))));
        }
        let map = process.perf_map.get_or_insert_default();
        map.borrow_mut().want(address);
        self.perf_map_jobs.insert(Rc::as_ptr(map).addr(), (*reader, map.clone()));
        Some(Site::Generated(map.clone(), address, region))
    }

    pub fn unwind_table<'a>(
        &mut self,
        reader: &Reader,
        binary: &'a Binary,
        region: &Region,
    ) -> Option<&'a UnwindTable> {
        if binary.unwind_table.get().is_none() && self.unwind_bytes < MAX_UNWIND_BYTES {
            let table =
                self.reading(reader, 0, |_| Some(UnwindTable::read(&open(&reader.access, &region.mapping)?.1?)))?;
            self.unwind_bytes += table.as_ref().map_or(0, UnwindTable::bytes);
            binary.unwind_table.get_or_init(|| table);
        }
        binary.unwind_table.get()?.as_ref()
    }

    /// No file stays open afterwards: it would keep its file system from being unmounted.
    pub fn look_up(&mut self) {
        for ways in std::mem::take(&mut self.symbol_jobs).into_values() {
            ways.iter().rev().find_map(|(reader, region)| {
                let binary = region.binary.get()?;
                let (key, elf) =
                    self.reading(reader, binary.symbol_bytes.get(), |_| open(&reader.access, &region.mapping))?;
                let is_same_file = self.binaries.get(&key).is_some_and(|known| Rc::ptr_eq(known, binary));
                let elf = elf.filter(|elf| is_same_file || elf.build_id == binary.module.build_id)?;
                let root = || reader.access.root();
                self.reading(reader, 0, |allowance| {
                    binary.look_up(&elf, &region.mapping.path, root, allowance);
                    Some(())
                })
            });
        }
        for (reader, map) in std::mem::take(&mut self.perf_map_jobs).into_values() {
            self.reading(&reader, 0, |allowance| {
                map.borrow_mut().look_up(&reader.access, allowance);
                Some(())
            });
        }
    }

    /// Forgets what has gone unused for longest until at most `limit` bytes remain, or nothing that could go.
    pub fn trim(&mut self, limit: usize) {
        for _ in 0..2 {
            let bytes = |(key, binary): (&FileKey, &Rc<Binary>)| BINARY_BYTES + 2 * key.bytes() + binary.bytes();
            if self.binaries.iter().map(bytes).sum::<usize>() <= limit {
                break;
            }
            self.binaries.retain(|_, binary| {
                binary.names.borrow_mut().forget_unused();
                Rc::strong_count(binary) > 1 || binary.names.borrow().bytes() > 0
            });
        }
        self.unwind_bytes = self
            .binaries
            .values()
            .filter_map(|binary| binary.unwind_table.get()?.as_ref())
            .map(UnwindTable::bytes)
            .sum();
    }
}
