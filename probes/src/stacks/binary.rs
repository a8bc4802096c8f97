//! One executable or library, shared by every process that maps it.

use std::cell::{Cell, OnceCell, RefCell};
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use boxtop_model::profile::{Frame, FrameKind, Module};

use super::access::path_of;
use super::allowance::Allowance;
use super::demangle::demangle;
use super::elf::{Elf, Extent, Symbol, SymbolTable};
use super::go;
use super::names::{Names, inside};
use super::unwind_table::UnwindTable;
use crate::root::Root;

const DEBUG_FOLDER: &str = "/usr/lib/debug";
/// Symbols that may claim one address. Real files have a few aliases; a hostile one would take quadratic time.
const MAX_CLAIMS_PER_ADDRESS: usize = 64;
const MAX_ALIASES: usize = 8;

/// Tells files apart, even one rebuilt in place, but not the containers that share an image's layer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FileKey {
    path: PathBuf,
    inode: u64,
    size: u64,
    changed: (i64, i64),
    device: u64,
}

impl FileKey {
    pub fn of(file: &File, path: &Path) -> Option<Self> {
        let found = file.metadata().ok()?;
        // Each overlay mount is a device of its own. It is needed only where times are too coarse to be unique.
        let device = if found.ctime_nsec() == 0 { found.dev() } else { 0 };
        let changed = (found.ctime(), found.ctime_nsec());
        Some(Self { path: path.to_owned(), inode: found.ino(), size: found.len(), changed, device })
    }

    pub fn bytes(&self) -> usize {
        self.path.as_os_str().len()
    }
}

pub struct Binary {
    pub module: Arc<Module>,
    /// Empty if it is no ELF file.
    code: Vec<Extent>,
    pub names: RefCell<Names>,
    pub unwind_table: OnceCell<Option<UnwindTable>>,
    /// The size of its symbol table, once that has been found.
    pub symbol_bytes: Cell<u64>,
}

impl Binary {
    pub fn new(path: &Path, elf: Option<&Elf>) -> Self {
        Self {
            module: Module::new(path.as_os_str().as_bytes(), elf.and_then(|elf| elf.build_id.as_deref())),
            code: elf.map(|elf| elf.code.clone()).unwrap_or_default(),
            names: RefCell::default(),
            unwind_table: OnceCell::new(),
            symbol_bytes: Cell::new(0),
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.code[..]) + self.names.borrow().bytes()
    }

    /// The address that its symbols use for this byte of the file.
    pub fn address(&self, offset: u64) -> Option<u64> {
        let segment = self.code.iter().find(|segment| offset.wrapping_sub(segment.offset) < segment.size)?;
        Some(segment.address.wrapping_add(offset.wrapping_sub(segment.offset)))
    }

    pub fn unnamed(&self, address: u64) -> Arc<Frame> {
        let segment = self.code.iter().find(|segment| address.wrapping_sub(segment.address) < segment.size);
        let offset =
            segment.map_or(address, |segment| address.wrapping_sub(segment.address).wrapping_add(segment.offset));
        file_and_offset(&self.module, offset)
    }

    /// Names every wanted address in one pass over the symbols, unless that cannot be afforded now.
    pub fn look_up(&self, elf: &Elf, path: &Path, root: impl FnOnce() -> Option<Root>, allowance: &mut Allowance) {
        let debug = if elf.symbols.is_some() { None } else { debug_file(elf, path, root()) };
        let source = debug.as_ref().unwrap_or(elf);
        let table = source.symbols.or(source.exported_symbols);
        self.symbol_bytes.set(table.map_or(0, |table| table.bytes()));
        if !allowance.allows_reading(self.symbol_bytes.get()) {
            return;
        }
        let mut names = self.names.borrow_mut();
        let wanted = names.take_wanted();
        let claims = table.map(|table| claims(source, table, &wanted)).unwrap_or_default();
        for (index, &address) in wanted.iter().enumerate() {
            if names.get(address).is_some() {
                continue;
            }
            let named = table.and_then(|table| {
                let claim = &claims[index];
                let bounds = match claim.covering.first() {
                    Some(symbol) => symbol.start..symbol.start.saturating_add(symbol.size),
                    None => elf
                        .function_bounds(address)
                        .filter(|bounds| Some(bounds.start) == claim.label.map(|label| label.start))?,
                };
                let symbols = if claim.covering.is_empty() { claim.label.as_slice() } else { &claim.covering };
                Some((bounds, best_name(source, table, symbols)?))
            });
            let (bounds, frame) = match named.or_else(|| go::function(elf, address)) {
                Some((bounds, name)) => {
                    (bounds, Frame::new(demangle(&name), FrameKind::User, Some(self.module.clone())))
                }
                None => {
                    let bounds = elf.function_bounds(address).unwrap_or(address..address.saturating_add(1));
                    (bounds.clone(), self.unnamed(bounds.start))
                }
            };
            names.insert_around(address, bounds, frame);
        }
    }
}

pub fn file_and_offset(module: &Arc<Module>, offset: u64) -> Arc<Frame> {
    Frame::new(format!("{}+{offset:#x}", module.file_name()), FrameKind::User, Some(module.clone()))
}

/// The symbols that could name an address.
#[derive(Clone, Default)]
struct Claim {
    /// The aliases of the innermost symbol that holds it.
    covering: Vec<Symbol>,
    /// The nearest symbol before it that has no size.
    label: Option<Symbol>,
}

fn claims(elf: &Elf, table: SymbolTable, wanted: &[u64]) -> Vec<Claim> {
    let mut claims = vec![Claim::default(); wanted.len()];
    let mut patience = MAX_CLAIMS_PER_ADDRESS * wanted.len();
    let span = wanted.first().copied().unwrap_or(0)..=wanted.last().copied().unwrap_or(0);
    elf.for_each_function(table, |symbol| {
        let bounds: Range<u64> = symbol.start..symbol.start.saturating_add(symbol.size);
        if symbol.start > *span.end() {
            return;
        }
        if symbol.size == 0 {
            let label = &mut claims[inside(wanted, &bounds).start].label;
            *label = label.filter(|label| label.start >= symbol.start).or(Some(symbol));
        } else if bounds.end > *span.start() {
            for index in inside(wanted, &bounds).take(patience) {
                patience -= 1;
                let covering = &mut claims[index].covering;
                covering.retain(|other| other.start >= symbol.start);
                if covering.first().is_none_or(|other| other.start == symbol.start) && covering.len() < MAX_ALIASES {
                    covering.push(symbol);
                }
            }
        }
    });
    for index in 1..claims.len() {
        claims[index].label = claims[index].label.or(claims[index - 1].label);
    }
    claims
}

/// Of `__GI___libc_write`, `__write` and `write`, the one that a programmer knows. The vDSO keeps its prefix.
fn best_name(elf: &Elf, table: SymbolTable, aliases: &[Symbol]) -> Option<Vec<u8>> {
    let names = aliases.iter().map(|symbol| (symbol.is_local, elf.name(table, *symbol)));
    let underscores = |name: &[u8]| name.iter().take_while(|byte| **byte == b'_').count();
    let best = names
        .filter(|(_, name)| !name.is_empty())
        .min_by_key(|(is_local, name)| (*is_local, !name.starts_with(b"__vdso_"), underscores(name), name.len()));
    best.map(|(_, name)| name)
}

/// Looks where gdb does, in the workload's root, and by build id on the host too.
fn debug_file(elf: &Elf, path: &Path, root: Option<Root>) -> Option<Elf> {
    let layout = |elf: &Elf| elf.code.iter().map(|segment| (segment.address, segment.size)).collect::<Vec<_>>();
    let open = |root: &Root, path: &Path| {
        let debug = Elf::parse(root.file(path)?, 0)?;
        let is_same_build = debug.build_id == elf.build_id && (elf.build_id.is_some() || layout(&debug) == layout(elf));
        (is_same_build && debug.symbols.is_some()).then_some(debug)
    };
    let by_id = elf
        .build_id
        .as_ref()
        .map(|id| PathBuf::from(format!("{DEBUG_FOLDER}/.build-id/{}/{}.debug", &id[..2], &id[2..])));
    let by_link = elf.debug_link().zip(path.parent()).into_iter().flat_map(|(name, folder)| {
        let mirror = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
        [folder.to_owned(), folder.join(".debug"), mirror].map(|folder| folder.join(path_of(&name)))
    });
    let inside = root.and_then(|root| by_id.clone().into_iter().chain(by_link).find_map(|path| open(&root, &path)));
    inside.or_else(|| open(&Root::host()?, &by_id?))
}
