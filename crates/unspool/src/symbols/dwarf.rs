//! Source lines and inlined frames from DWARF.

use std::borrow::Cow;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};
use gimli::{EndianArcSlice, RunTimeEndian, SectionId};
use object::{
    CompressedData, CompressionFormat, Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget,
};

use super::binary::{Frame, LineRow, SourceLine};
use super::demangle::demangle;
use super::line_table::LineTable;
use super::printable::printable;

/// The most that one compressed section may expand to.
const MAX_SECTION_SIZE: u64 = 4 << 30;
/// Real sections expand some tenfold. This bounds what a damaged size can allocate.
const MAX_RATIO: u64 = 4096;

/// Where a relocatable file's code that was not loaded is put, so that it overlaps none that was.
const NOT_LOADED: u64 = 1 << 62;

/// The addresses of a relocatable file's loaded sections, by name.
pub(super) type SectionAddresses = HashMap<Vec<u8>, u64>;

pub(super) type Reader = EndianArcSlice<RunTimeEndian>;

pub(super) struct Dwarf {
    lines: LineTable,
    /// Locked, since `addr2line` parses lazily through cells that threads cannot share.
    frames: Option<Mutex<(addr2line::Context<Reader>, FileNames)>>,
}

impl Dwarf {
    pub(super) fn load(
        file: &[u8],
        supplement: Option<&[u8]>,
        addresses: Option<&SectionAddresses>,
    ) -> Option<Dwarf> {
        let mut sections = read_sections(file, addresses)?;
        sections.sup = supplement.and_then(|file| read_sections(file, None)).map(Arc::new);
        let lines = LineTable::read(&sections);
        let context = addr2line::Context::from_dwarf(sections).ok();
        Some(Dwarf { lines, frames: context.map(|context| Mutex::new((context, FileNames::default()))) })
    }

    pub(super) fn line_rows(&self, position_of: impl Fn(u64) -> Option<u64>) -> Vec<LineRow> {
        let rows = self.lines.rows.iter();
        rows.filter_map(|row| Some(LineRow { start: position_of(row.start)?, ..row.clone() })).collect()
    }

    pub(super) fn source_line(&self, address: u64) -> Option<SourceLine> {
        self.lines.find(address).cloned()
    }

    pub(super) fn frames(&self, address: u64) -> Option<Vec<Frame>> {
        // `addr2line` cannot tell discarded code from what it overlaps, and it adds 1 to the address.
        if !(self.lines.discarded_end..u64::MAX).contains(&address) {
            return None;
        }
        let (context, files) = &mut *self.frames.as_ref()?.lock().ok()?;
        let mut frames = context.find_frames(address).skip_all_loads().ok()?;
        let frames = std::iter::from_fn(|| frames.next().ok()?).map(|frame| {
            let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            Frame {
                function: name.map(|name| demangle(&name).unwrap_or_else(|| printable(name).into_owned())),
                source: frame.location.and_then(|location| files.source_line(location)),
            }
        });
        Some(frames.collect())
    }
}

/// Lets all lines of a file share its name.
#[derive(Default)]
struct FileNames(HashSet<Arc<str>>);

impl FileNames {
    fn source_line(&mut self, location: addr2line::Location) -> Option<SourceLine> {
        let (name, line) = (printable(location.file?), location.line?);
        let name = &*name;
        if !self.0.contains(name) {
            self.0.insert(name.into());
        }
        Some(SourceLine { file: Arc::clone(self.0.get(name)?), line })
    }
}

fn read_sections(file: &[u8], addresses: Option<&SectionAddresses>) -> Option<gimli::Dwarf<Reader>> {
    let file = object::File::parse(file).ok()?;
    let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let read = |id: SectionId| {
        // These are large, and describe only variables and types.
        if matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists | SectionId::DebugTypes) {
            return None;
        }
        let section = file.section_by_name(id.name())?;
        let mut data = expand(section.compressed_data().ok()?)?;
        if let Some(addresses) = addresses {
            for (offset, relocation) in section.relocations() {
                relocate(&file, addresses, data.to_mut(), offset, &relocation);
            }
        }
        Some(Arc::from(data))
    };
    gimli::Dwarf::load(|id| Ok::<_, Infallible>(Reader::new(read(id).unwrap_or_default(), endian))).ok()
}

fn expand(stored: CompressedData<'_>) -> Option<Cow<'_, [u8]>> {
    if stored.uncompressed_size > MAX_SECTION_SIZE.min((stored.data.len() as u64).saturating_mul(MAX_RATIO)) {
        return None;
    }
    if stored.format != CompressionFormat::Zstandard {
        return stored.decompress().ok();
    }
    // `object` would expand all that the stream holds before it looked at the stated size.
    let mut data = Vec::new();
    data.try_reserve_exact(usize::try_from(stored.uncompressed_size).ok()?).ok()?;
    zstd::bulk::Decompressor::new().ok()?.decompress_to_buffer(stored.data, &mut data).ok()?;
    Some(data.into())
}

fn relocate(
    file: &object::File,
    addresses: &SectionAddresses,
    data: &mut [u8],
    offset: u64,
    relocation: &object::Relocation,
) -> Option<()> {
    let (RelocationKind::Absolute, RelocationTarget::Symbol(index)) =
        (relocation.kind(), relocation.target())
    else {
        return None;
    };
    let symbol = file.symbol_by_index(index).ok()?;
    let section = file.section_by_index(symbol.section_index()?).ok()?;
    let base = match section.name_bytes().ok()? {
        name if name.starts_with(b".debug") => 0,
        name => addresses.get(name).copied().unwrap_or(NOT_LOADED),
    };
    let value = base.wrapping_add(symbol.address()).wrapping_add_signed(relocation.addend()).to_le_bytes();
    let value = value.get(..usize::from(relocation.size() / 8))?;
    data.get_mut(usize::try_from(offset).ok()?..)?.get_mut(..value.len())?.copy_from_slice(value);
    Some(())
}
