//! One file's code, names and source lines, each read when it is first asked for.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use unspool_base::Bytes;

use crate::build_id::BuildId;
use crate::dwarf::Dwarf;
use crate::elf::{Header, Machine, Segment};
use crate::firmware::{Data, Variable};
use crate::kcore::Kcore;
use crate::missing::Missing;
use crate::problem::Attempt;
use crate::table::{Symbol, SymbolTable};

/// A line of source text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct SourceLine {
    /// The path that the compiler was given.
    pub file: Arc<str>,
    /// From 1.
    pub line: u32,
}

impl SourceLine {
    /// A line of a file.
    pub fn new(file: Arc<str>, line: u32) -> SourceLine {
        SourceLine { file, line }
    }
}

/// A function, inlined or not, and the line that it has reached.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// Its name, demangled.
    pub function: Option<String>,
    /// The line of the instruction, or of the call that was inlined there.
    pub source: Option<SourceLine>,
}

/// One row of a line table (DWARF 5, section 6.2).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LineRow {
    /// The position of its first instruction.
    pub start: u64,
    /// 0 where optimised code starts several lines at one instruction, for all but the last.
    pub size: u64,
    /// The line that its instructions came from.
    pub source: SourceLine,
    /// Whether a statement starts here.
    pub is_statement: bool,
}

/// Rows that are made as they are asked for.
pub(crate) type LineRows<'a> = Box<dyn Iterator<Item = LineRow> + 'a>;

/// What a kind of file knows of its code.
pub(crate) trait Description: Send + Sync {
    /// Builds the table, by position.
    fn symbols(&self) -> SymbolTable;

    fn address_of(&self, position: u64) -> Option<u64>;

    fn position_of(&self, address: u64) -> Option<u64>;

    fn data(&self) -> Data {
        Data::default()
    }

    fn line_rows(&self) -> LineRows<'_> {
        Box::new(std::iter::empty())
    }

    fn source_line(&self, _position: u64) -> Option<SourceLine> {
        None
    }

    /// The DWARF that describes `position`, and the address that it has for that.
    fn dwarf_at(&self, _position: u64) -> Option<(&Dwarf, u64)> {
        None
    }

    /// Its DWARF, if that has been asked for.
    fn loaded_dwarf(&self) -> Option<&Dwarf> {
        None
    }
}

/// Bytes at consecutive positions.
pub(crate) struct Extent {
    pub(crate) position: u64,
    pub(crate) range: Range<usize>,
}

/// Code bytes by position.
pub(crate) enum Code {
    Extents { bytes: Bytes, extents: Vec<Extent> },
    Kcore(Box<Kcore>),
}

impl Code {
    pub(crate) fn none() -> Code {
        Code::whole(Vec::new().into())
    }

    /// Positions are file offsets.
    pub(crate) fn whole(bytes: Bytes) -> Code {
        Code::Extents { extents: vec![Extent { position: 0, range: 0..bytes.len() }], bytes }
    }

    /// Positions are the segments' addresses plus `slide`. There is no code at the addresses in `holes`.
    pub(crate) fn loaded(bytes: Bytes, segments: &[Segment], slide: u64, mut holes: Vec<Range<u64>>) -> Code {
        holes.sort_unstable_by_key(|hole| hole.start);
        let mut segments = segments.to_vec();
        segments.sort_by_key(|segment| segment.address);
        let mut holes = holes.into_iter().peekable();
        let mut extents = Vec::new();
        let mut next = 0;
        for segment in segments {
            let end = segment.address.saturating_add(segment.size);
            let offset = |address: u64| (segment.offset + (address - segment.address)) as usize;
            next = next.max(segment.address);
            while next < end {
                let hole = holes.next_if(|hole| hole.start < end).unwrap_or(end..end);
                if next < hole.start {
                    extents.push(Extent {
                        position: next.wrapping_add(slide),
                        range: offset(next)..offset(hole.start),
                    });
                }
                next = next.max(hole.end);
            }
        }
        Code::from_extents(bytes, extents)
    }

    pub(crate) fn from_extents(bytes: Bytes, mut extents: Vec<Extent>) -> Code {
        extents.retain(|extent| !extent.range.is_empty());
        extents.sort_by_key(|extent| extent.position);
        // An instruction can straddle two extents that touch.
        extents.dedup_by(|next, extent| {
            let touches = next.position - extent.position == extent.range.len() as u64
                && next.range.start == extent.range.end;
            if touches {
                extent.range.end = next.range.end;
            }
            touches
        });
        Code::Extents { bytes, extents }
    }

    fn at(&self, position: u64) -> Option<&[u8]> {
        match self {
            Code::Extents { bytes, extents } => {
                let extent =
                    extents[..extents.partition_point(|extent| extent.position <= position)].last()?;
                bytes.get(extent.range.clone())?.get(usize::try_from(position - extent.position).ok()?..)
            }
            Code::Kcore(kcore) => kcore.at(position),
        }
    }
}

/// Code, names and source lines by position. The [crate documentation](crate) says what a position is.
pub struct Binary {
    path: PathBuf,
    code: Code,
    header: Option<Header>,
    description: Option<Box<dyn Description>>,
    symbols: OnceLock<SymbolTable>,
    data: OnceLock<Data>,
    pub(crate) refused: Vec<Attempt>,
    pub(crate) is_verified: bool,
    pub(crate) has_patch_sites: bool,
}

impl Binary {
    pub(crate) fn new(
        path: &Path,
        code: Code,
        header: Option<Header>,
        description: impl Description + 'static,
    ) -> Binary {
        Binary { header, description: Some(Box::new(description)), ..Binary::nameless(path, code) }
    }

    pub(crate) fn nameless(path: &Path, code: Code) -> Binary {
        Binary {
            path: path.to_owned(),
            code,
            header: None,
            description: None,
            symbols: OnceLock::new(),
            data: OnceLock::new(),
            refused: Vec::new(),
            is_verified: true,
            has_patch_sites: false,
        }
    }

    /// The bytes from `position` to the end of their contiguous extent or page: empty if there are none.
    pub fn bytes_at(&self, position: u64) -> &[u8] {
        self.code.at(position).unwrap_or_default()
    }

    /// The positions that have bytes, in order. For the memory of a kernel, there are none to list.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let Code::Extents { extents, .. } = &self.code else { return Vec::new() };
        extents
            .iter()
            .map(|extent| extent.position..extent.position.saturating_add(extent.range.len() as u64))
            .collect()
    }

    /// The symbol that covers `position`. The first call builds the table.
    pub fn symbol(&self, position: u64) -> Option<Symbol<'_>> {
        self.table().find(position)
    }

    /// Every symbol, at offset 0. Their indices count up from 0.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        (0..).map_while(|index| self.table().get(index))
    }

    pub(crate) fn table(&self) -> &SymbolTable {
        self.symbols.get_or_init(|| self.new_table())
    }

    pub(crate) fn new_table(&self) -> SymbolTable {
        self.description.as_ref().map(|it| it.symbols()).unwrap_or_default()
    }

    /// The variables in an ELF file's symbol table, by address.
    pub fn variables(&self) -> &[Variable] {
        &self.data().variables
    }

    /// The address of each exception's handler, by number, if this is M-profile firmware with one vector table.
    pub fn vector_table(&self) -> &[Option<u64>] {
        &self.data().vectors
    }

    fn data(&self) -> &Data {
        self.data.get_or_init(|| self.description.as_ref().map(|it| it.data()).unwrap_or_default())
    }

    /// The innermost source line. The first call reads all line tables.
    pub fn source_line(&self, position: u64) -> Option<SourceLine> {
        self.description.as_ref()?.source_line(position)
    }

    /// Every row of the line tables that has a line and code, by position.
    pub fn line_rows(&self) -> Vec<LineRow> {
        let mut rows: Vec<_> = self.unsorted_line_rows().collect();
        rows.sort_by_key(|row| row.start);
        rows
    }

    /// The same rows one at a time, which spares the memory of a large binary's millions. Only the rows of one
    /// position are sure to be in order.
    pub fn unsorted_line_rows(&self) -> impl Iterator<Item = LineRow> {
        self.description.iter().flat_map(|it| it.line_rows())
    }

    /// Lets go of the pages that have been read of the file with its DWARF, which lowers the resident size after a pass
    /// over a large binary. They are mapped again when they are needed.
    pub fn release_pages(&self) {
        if let Some(dwarf) = self.loaded_dwarf() {
            dwarf.release_pages();
        }
    }

    /// The functions at `position`, innermost first. All but the last were inlined. Empty without debug
    /// information.
    pub fn inlined_frames(&self, position: u64) -> Vec<Frame> {
        self.dwarf_at(position).map(|(dwarf, address)| dwarf.frames(address)).unwrap_or_default()
    }

    pub(crate) fn dwarf_at(&self, position: u64) -> Option<(&Dwarf, u64)> {
        self.description.as_ref()?.dwarf_at(position)
    }

    pub(crate) fn loaded_dwarf(&self) -> Option<&Dwarf> {
        self.description.as_ref()?.loaded_dwarf()
    }

    /// The address that the file itself gives to `position`, as `objdump` shows it. For a module that is the
    /// distance from its start, and for a jitdump the address of the first load.
    pub fn address_of(&self, position: u64) -> Option<u64> {
        self.description.as_ref()?.address_of(position)
    }

    /// The inverse of [`Binary::address_of`].
    pub fn position_of(&self, address: u64) -> Option<u64> {
        self.description.as_ref()?.position_of(address)
    }

    /// Where the file was found.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The build id in an ELF file's notes.
    pub fn build_id(&self) -> Option<&BuildId> {
        self.header.as_ref()?.build_id.as_ref()
    }

    /// `None` unless this is an ELF file.
    pub fn machine(&self) -> Option<Machine> {
        Some(self.header.as_ref()?.machine)
    }

    /// An ELF file's loadable segments, executable or not, in the file's order.
    pub fn segments(&self) -> &[Segment] {
        self.header.as_ref().map_or(&[], |header| &header.segments)
    }

    /// Whether the recording holds it, or shows that it is the file that ran.
    pub fn is_verified(&self) -> bool {
        self.is_verified
    }

    /// Whether it lacks instructions that the kernel rewrites.
    pub fn has_patch_sites(&self) -> bool {
        self.has_patch_sites
    }

    /// The limits that have cost it names or lines so far.
    pub fn omissions(&self) -> impl Iterator<Item = &'static str> {
        let names = self.symbols.get().and_then(|table| table.omission);
        names.into_iter().chain(self.loaded_dwarf().and_then(Dwarf::omission))
    }

    /// The files of split DWARF whose lack has cost it inlined functions so far, one for each compilation unit.
    pub fn missing_split_dwarf(&self) -> Vec<Missing> {
        self.loaded_dwarf().map(Dwarf::missing_split_files).unwrap_or_default()
    }

    /// The files that were refused before this one was found.
    pub fn refused(&self) -> &[Attempt] {
        &self.refused
    }
}

impl fmt::Debug for Binary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Binary").field(&self.path).finish()
    }
}
