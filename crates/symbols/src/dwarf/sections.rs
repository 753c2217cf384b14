//! The bytes of DWARF's sections: in place in the mapped file, unless they must be expanded or relocated.

use std::convert::Infallible;
use std::ops::Range;

use foldhash::HashMap;
use gimli::{AttributeValue, DwarfPackage, EndianSlice, RunTimeEndian, SectionId};
use object::{CompressionFormat, Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget};
use unspool_base::Bytes;

/// The most that one compressed section may expand to.
const MAX_EXPANDED: u64 = 4 << 30;
/// Large real sections expand some tenfold. This bounds what a damaged size can allocate.
const MAX_RATIO: u64 = 256;
/// Small ones can be very repetitive, so any may expand to this.
const FREE_SIZE: u64 = 16 << 20;
/// The most that is copied to be relocated, which only a kernel module's sections are.
const MAX_RELOCATED: u64 = 1 << 30;
const TOO_LARGE: &str =
    "a DWARF section is past the limit of its size in memory, so source lines are left out";

/// Where a relocatable file's code that was not loaded is put, so that it overlaps none that was.
const NOT_LOADED: u64 = 1 << 62;

/// The addresses of a relocatable file's loaded sections, by name.
pub(crate) type SectionAddresses = HashMap<Vec<u8>, u64>;

pub(crate) type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

pub(super) type Entry<'unit, 'a> = gimli::DebuggingInformationEntry<'unit, 'unit, Reader<'a>>;

/// An attribute that is a constant.
pub(super) fn number(entry: &Entry<'_, '_>, name: gimli::DwAt) -> Option<u64> {
    match entry.attr_value(name).ok()?? {
        AttributeValue::FileIndex(index) => Some(index),
        value => value.udata_value(),
    }
}

/// The sections that describe code. The others are large, and describe only variables, types and macros.
const NEEDED: [SectionId; 10] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

/// A package's index gives each unit a part of these too (DWARF 5, section 7.3.5.3), and `gimli` checks that part.
const INDEXED: [SectionId; 3] = [SectionId::DebugCuIndex, SectionId::DebugLoc, SectionId::DebugLocLists];

pub(crate) struct DebugSections {
    parts: Vec<(SectionId, Bytes, Range<usize>)>,
    endian: RunTimeEndian,
    /// The limit that a section was past, if one was.
    pub(crate) omission: Option<&'static str>,
}

impl DebugSections {
    pub(crate) fn read(bytes: &Bytes, addresses: Option<&SectionAddresses>) -> Option<DebugSections> {
        let file = object::File::parse(&**bytes).ok()?;
        let sections = NEEDED.iter().filter_map(|&id| Some((id, file.section_by_name(id.name())?)));
        Some(DebugSections::load(bytes, &file, sections, addresses))
    }

    /// Reads a `.dwo` or a `.dwp` file.
    pub(super) fn read_split(bytes: &Bytes) -> Option<DebugSections> {
        let file = object::File::parse(&**bytes).ok()?;
        let sections = NEEDED.iter().chain(&INDEXED).filter_map(|&id| {
            let name = id.dwo_name()?;
            // GCC puts each type unit in a section of the same name, before that of the compilation unit.
            Some((id, file.sections().filter(|section| section.name() == Ok(name)).last()?))
        });
        Some(DebugSections::load(bytes, &file, sections, None))
    }

    fn load<'a, 'file>(
        bytes: &Bytes,
        file: &'file object::File<'a>,
        sections: impl Iterator<Item = (SectionId, object::Section<'a, 'file>)>,
        addresses: Option<&SectionAddresses>,
    ) -> DebugSections {
        let mut omission = None;
        let read = |(id, section): (SectionId, object::Section)| {
            let (place, stored) = (section.compressed_file_range().ok()?, section.compressed_data().ok()?);
            // An empty section can state any offset.
            if stored.data.is_empty() {
                return None;
            }
            let addresses = if section.relocations().next().is_some() { addresses } else { None };
            let limit = match place.format {
                CompressionFormat::None if addresses.is_none() => {
                    return Some((
                        id,
                        bytes.clone(),
                        place.offset as usize..place.offset as usize + stored.data.len(),
                    ));
                }
                CompressionFormat::None => MAX_RELOCATED,
                _ => place.compressed_size.saturating_mul(MAX_RATIO).clamp(FREE_SIZE, MAX_EXPANDED),
            };
            if place.uncompressed_size > limit {
                omission = Some(TOO_LARGE);
                return None;
            }
            let mut data = expand(stored)?;
            if let Some(addresses) = addresses {
                for (offset, relocation) in section.relocations() {
                    relocate(file, addresses, &mut data, offset, &relocation);
                }
            }
            let len = data.len();
            Some((id, data.into(), 0..len))
        };
        let parts = sections.filter_map(read).collect();
        let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        DebugSections { parts, endian, omission }
    }

    /// Passes over `units`, and releases the pages of the file on the way and at the end. Reading a little of every
    /// unit maps nearly all of it.
    pub(super) fn pass<I: Iterator>(&self, mut units: I) -> impl Iterator<Item = I::Item> {
        const UNITS_PER_RELEASE: usize = 256;
        (1..).map_while(move |number: usize| {
            let unit = units.next();
            if unit.is_none() || number.is_multiple_of(UNITS_PER_RELEASE) {
                self.release();
            }
            unit
        })
    }

    pub(super) fn release(&self) {
        // Sections that are in place share the whole file.
        if let Some((_, bytes, _)) = self.parts.iter().find(|(_, bytes, range)| range.len() < bytes.len()) {
            bytes.release(0..bytes.len());
        }
    }

    fn reader(&self, id: SectionId) -> Reader<'_> {
        let part = self.parts.iter().find(|part| part.0 == id);
        Reader::new(part.map_or(&[], |(_, bytes, range)| &bytes[range.clone()]), self.endian)
    }

    pub(crate) fn dwarf<'a>(&'a self, supplement: Option<&'a DebugSections>) -> gimli::Dwarf<Reader<'a>> {
        let Ok(mut dwarf) = gimli::Dwarf::load(|id| Ok::<_, Infallible>(self.reader(id)));
        if let Some(supplement) = supplement {
            dwarf.set_sup(supplement.dwarf(None));
        }
        dwarf
    }

    /// `None` unless the file is a package of split units with a sound index.
    pub(super) fn package(&self) -> Option<DwarfPackage<Reader<'_>>> {
        if self.reader(SectionId::DebugCuIndex).is_empty() {
            return None;
        }
        DwarfPackage::load(|id| Ok::<_, gimli::Error>(self.reader(id)), Reader::new(&[], self.endian)).ok()
    }
}

fn expand(stored: object::CompressedData<'_>) -> Option<Vec<u8>> {
    if stored.format != CompressionFormat::Zstandard {
        return Some(stored.decompress().ok()?.into_owned());
    }
    // `object` would expand all that the stream holds before it looked at the stated size.
    let mut data = Vec::new();
    data.try_reserve_exact(usize::try_from(stored.uncompressed_size).ok()?).ok()?;
    zstd::bulk::Decompressor::new().ok()?.decompress_to_buffer(stored.data, &mut data).ok()?;
    Some(data)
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
