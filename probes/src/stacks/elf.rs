//! Reads an ELF file in small, bounded pieces. It is never mapped: its owner could truncate it under us.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader, Sym};
use object::{NativeEndian, Pod, pod};

use crate::records::until_nul;

const ENDIAN: NativeEndian = NativeEndian;
const MAX_HEADERS: usize = 512;
const MAX_NOTE_BYTES: u64 = 1024;
const MAX_SECTION_NAME_BYTES: u64 = 16 << 10;
/// About five million symbols.
const MAX_SYMBOL_BYTES: u64 = 128 << 20;
const MAX_NAME_BYTES: u64 = 4096;
const SYMBOLS_A_READ: u64 = 2048;
/// Version 1; a 4-byte relative pointer; a 4-byte count; a table of 4-byte offsets. Every linker writes this.
const USUAL_EH_FRAME_HDR: [u8; 4] = [1, 0x1b, 0x03, 0x3b];

/// Bytes of the file, and the address that the linker gave them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    pub offset: u64,
    pub size: u64,
    pub address: u64,
}

#[derive(Clone, Copy)]
pub struct SymbolTable {
    symbols: Extent,
    names: Extent,
}

impl SymbolTable {
    pub fn bytes(&self) -> u64 {
        self.symbols.size.min(MAX_SYMBOL_BYTES)
    }
}

#[derive(Clone, Copy)]
pub struct Symbol {
    pub start: u64,
    pub size: u64,
    pub is_local: bool,
    name: u32,
}

pub struct Elf {
    file: File,
    /// Where the image starts in the file.
    base: u64,
    pub is_64: bool,
    /// The executable segments.
    pub code: Vec<Extent>,
    pub build_id: Option<String>,
    pub symbols: Option<SymbolTable>,
    pub exported_symbols: Option<SymbolTable>,
    pub eh_frame: Option<Extent>,
    pub go_table: Option<Extent>,
    pub text_address: Option<u64>,
    eh_frame_hdr: Option<Extent>,
    debug_link: Option<Extent>,
}

impl Elf {
    pub fn parse(file: File, base: u64) -> Option<Self> {
        let mut elf = Self {
            file,
            base,
            is_64: true,
            code: Vec::new(),
            build_id: None,
            symbols: None,
            exported_symbols: None,
            eh_frame: None,
            go_table: None,
            text_address: None,
            eh_frame_hdr: None,
            debug_link: None,
        };
        elf.read_headers::<FileHeader64<_>>().or_else(|| elf.read_headers::<FileHeader32<_>>())?;
        Some(elf)
    }

    fn read_headers<H: FileHeader<Endian = NativeEndian>>(&mut self) -> Option<()> {
        let header = self.array::<H>(0, 1).pop().filter(|header| header.is_supported() && header.endian().is_ok())?;
        self.is_64 = header.is_type_64();
        let count = |count: u16| usize::from(count).min(MAX_HEADERS) as u64;
        for segment in self.array::<H::ProgramHeader>(header.e_phoff(ENDIAN).into(), count(header.e_phnum(ENDIAN))) {
            let (offset, size) = segment.file_range(ENDIAN);
            let extent = Extent { offset, size, address: segment.p_vaddr(ENDIAN).into() };
            match segment.p_type(ENDIAN) {
                elf::PT_LOAD if segment.p_flags(ENDIAN).contains(elf::PF_X) => {
                    // A debug file keeps the size in memory only.
                    self.code.push(Extent { size: segment.p_memsz(ENDIAN).into(), ..extent });
                }
                elf::PT_GNU_EH_FRAME => self.eh_frame_hdr = Some(extent),
                elf::PT_NOTE => self.read_build_id::<H>(extent, segment.p_align(ENDIAN)),
                _ => {}
            }
        }

        let sections = self.array::<H::SectionHeader>(header.e_shoff(ENDIAN).into(), count(header.e_shnum(ENDIAN)));
        let extent = |section: &H::SectionHeader| {
            let (offset, size) = section.file_range(ENDIAN)?;
            Some(Extent { offset, size, address: section.sh_addr(ENDIAN).into() })
        };
        let numbered = |index: u32| extent(sections.get(index as usize)?);
        let names = numbered(header.e_shstrndx(ENDIAN).0.into());
        let names = names.map(|names| self.bytes(names, MAX_SECTION_NAME_BYTES)).unwrap_or_default();
        for section in &sections {
            let Some(extent) = extent(section) else { continue };
            let table = || Some(SymbolTable { symbols: extent, names: numbered(section.sh_link(ENDIAN))? });
            let name = until_nul(names.get(section.sh_name(ENDIAN) as usize..).unwrap_or_default());
            match (section.sh_type(ENDIAN), name) {
                (elf::SHT_SYMTAB, _) => self.symbols = table(),
                (elf::SHT_DYNSYM, _) => self.exported_symbols = table(),
                (elf::SHT_NOTE, _) => self.read_build_id::<H>(extent, section.sh_addralign(ENDIAN)),
                (_, b".eh_frame") => self.eh_frame = Some(extent),
                (_, b".text") => self.text_address = Some(extent.address),
                (_, b".gnu_debuglink") => self.debug_link = Some(extent),
                (_, b".gopclntab" | b".data.rel.ro.gopclntab") => self.go_table = Some(extent),
                _ => {}
            }
        }
        Some(())
    }

    fn read_build_id<H: FileHeader<Endian = NativeEndian>>(&mut self, notes: Extent, alignment: H::Word) {
        if self.build_id.is_some() {
            return;
        }
        let bytes = self.bytes(notes, MAX_NOTE_BYTES);
        let Ok(mut notes) = NoteIterator::<H>::new(ENDIAN, alignment, &bytes) else { return };
        while let Ok(Some(note)) = notes.next() {
            if note.name() == b"GNU" && note.n_type(ENDIAN) == elf::NT_GNU_BUILD_ID && note.desc().len() > 1 {
                self.build_id = Some(note.desc().iter().take(64).map(|byte| format!("{byte:02x}")).collect());
            }
        }
    }

    /// As much of the extent as there is, up to `limit`.
    pub fn bytes(&self, extent: Extent, limit: u64) -> Vec<u8> {
        self.read(extent.offset, extent.size.min(limit))
    }

    /// Less where the file ends or fails.
    pub fn read(&self, offset: u64, size: u64) -> Vec<u8> {
        let mut bytes = vec![0; size as usize];
        let read = self.file.read_at(&mut bytes, self.base.saturating_add(offset)).unwrap_or(0);
        bytes.truncate(read);
        bytes
    }

    pub fn array<T: Pod>(&self, offset: u64, count: u64) -> Vec<T> {
        whole_items(&self.read(offset, count * size_of::<T>() as u64)).to_vec()
    }

    /// Text that ends in a zero byte.
    pub fn text(&self, offset: u64) -> Vec<u8> {
        until_nul(&self.read(offset, MAX_NAME_BYTES)).to_vec()
    }

    /// The name of its separate debug file.
    pub fn debug_link(&self) -> Option<Vec<u8>> {
        Some(self.text(self.debug_link?.offset)).filter(|name| !name.is_empty() && !name.contains(&b'/'))
    }

    pub fn for_each_function(&self, table: SymbolTable, visit: impl FnMut(Symbol)) {
        if self.is_64 { self.scan::<elf::Sym64<_>>(table, visit) } else { self.scan::<elf::Sym32<_>>(table, visit) }
    }

    fn scan<S: Sym<Endian = NativeEndian>>(&self, table: SymbolTable, mut visit: impl FnMut(Symbol)) {
        let step = SYMBOLS_A_READ * size_of::<S>() as u64;
        for done in (0..table.bytes()).step_by(step as usize) {
            let bytes = self.read(table.symbols.offset.saturating_add(done), step.min(table.bytes() - done));
            for symbol in whole_items::<S>(&bytes) {
                let (start, size) = (symbol.st_value(ENDIAN).into(), symbol.st_size(ENDIAN).into());
                // Assembly often leaves the type out.
                let is_code = match symbol.st_type() {
                    elf::STT_FUNC | elf::STT_GNU_IFUNC => true,
                    kind => kind == elf::STT_NOTYPE && (size > 0 || !symbol.is_local()),
                };
                if is_code && !symbol.is_undefined(ENDIAN) {
                    visit(Symbol { start, size, is_local: symbol.is_local(), name: symbol.st_name(ENDIAN) });
                }
            }
            if bytes.is_empty() {
                break;
            }
        }
    }

    pub fn name(&self, table: SymbolTable, symbol: Symbol) -> Vec<u8> {
        let inside = u64::from(symbol.name) < table.names.size;
        if inside { self.text(table.names.offset.saturating_add(symbol.name.into())) } else { Vec::new() }
    }

    /// The bounds of the function at `address` by the unwind table, which stripping leaves in place.
    pub fn function_bounds(&self, address: u64) -> Option<Range<u64>> {
        let index = self.eh_frame_hdr?;
        let pair = |offset: u64| self.pair(index.offset.wrapping_add(offset));
        let [encodings, _] = pair(0)?;
        let [count, _] = pair(8).filter(|_| encodings.to_ne_bytes() == USUAL_EH_FRAME_HDR)?;
        let entry = |number: u64| pair(12 + 8 * number).map(|pair| pair.map(|word| i64::from(word as i32) as u64));
        let number = last_at_most(count.into(), address, |number| Some(index.address.wrapping_add(entry(number)?[0])))?;
        let [start, description] = entry(number)?;
        // An entry has its length and a link before its start, which is relative to itself, and its size.
        let field = description.wrapping_add(8);
        let [relative_start, size] = pair(field)?;
        let is_usual = field.wrapping_add_signed((relative_start as i32).into()) == start;
        let start = index.address.wrapping_add(start);
        Some(start..start.saturating_add(size.into())).filter(|bounds| is_usual && bounds.contains(&address))
    }

    pub fn pair(&self, offset: u64) -> Option<[u32; 2]> {
        self.array::<u32>(offset, 2).try_into().ok()
    }
}

/// A binary search of a table that stays in the file.
pub fn last_at_most(count: u64, wanted: u64, key: impl Fn(u64) -> Option<u64>) -> Option<u64> {
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = low.midpoint(high);
        if key(middle)? <= wanted { low = middle + 1 } else { high = middle }
    }
    low.checked_sub(1)
}

fn whole_items<T: Pod>(bytes: &[u8]) -> &[T] {
    pod::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(items, _)| items)
}
