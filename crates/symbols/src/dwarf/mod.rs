//! Source lines, functions and inlined calls from DWARF. Each part is read when it is first asked for.

mod code;
mod declaration;
mod line_table;
mod ranges;
mod scopes;
mod sections;
mod split;
mod units;

use std::sync::{Arc, OnceLock};

use unspool_base::Bytes;

pub use self::declaration::{Declaration, Distinction};
use self::line_table::LineTable;
use self::sections::DebugSections;
pub(crate) use self::sections::SectionAddresses;
pub(crate) use self::split::SplitFiles;
use self::units::Units;
use crate::binary::{Frame, LineRow, SourceLine};
use crate::missing::Missing;

/// One copy of a function that the compiler put inside another (DWARF 5, section 3.3.8).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InlinedCall {
    /// The function that was copied.
    pub function: Arc<Declaration>,
    /// Tells this copy from the others in its binary.
    pub instance: u64,
    /// Whether the copy is entered at the position that was asked about.
    pub is_entry: bool,
}

pub(crate) struct Dwarf {
    parsed: Parsed,
    lines: OnceLock<LineTable>,
}

struct Files {
    own: DebugSections,
    /// What `dwz` moved out of `own`.
    shared: Option<DebugSections>,
    split: SplitFiles,
}

impl Files {
    fn dwarf(&self) -> gimli::Dwarf<sections::Reader<'_>> {
        self.own.dwarf(self.shared.as_ref())
    }
}

type LazyUnits<'a> = OnceLock<Units<'a>>;

self_cell::self_cell! {
    struct Parsed {
        owner: Files,
        #[not_covariant]
        dependent: LazyUnits,
    }
}

impl Dwarf {
    pub(crate) fn load(
        file: &Bytes,
        supplement: Option<&Bytes>,
        addresses: Option<&SectionAddresses>,
        split: SplitFiles,
    ) -> Option<Dwarf> {
        let own = DebugSections::read(file, addresses)?;
        let shared = supplement.and_then(|file| DebugSections::read(file, None));
        let parsed = Parsed::new(Files { own, shared, split }, |_| OnceLock::new());
        Some(Dwarf { parsed, lines: OnceLock::new() })
    }

    fn lines(&self) -> &LineTable {
        self.lines.get_or_init(|| LineTable::read(self.parsed.borrow_owner()))
    }

    fn with_units<T>(&self, read: impl FnOnce(&Units<'_>) -> T) -> T {
        self.parsed.with_dependent(|files, units| read(units.get_or_init(|| Units::new(files))))
    }

    pub(crate) fn release_pages(&self) {
        self.parsed.borrow_owner().own.release();
    }

    /// The limit that has cost it something so far, if one has.
    pub(crate) fn omission(&self) -> Option<&'static str> {
        self.parsed.with_dependent(|files, units| {
            (files.own.omission)
                .or_else(|| files.shared.as_ref()?.omission)
                .or_else(|| self.lines.get()?.omission())
                .or_else(|| units.get()?.omission())
        })
    }

    pub(crate) fn missing_split_files(&self) -> Vec<Missing> {
        self.parsed.with_dependent(|_, units| units.get().map(Units::missing).unwrap_or_default())
    }

    pub(crate) fn line_rows(
        &self,
        position_of: impl Fn(u64) -> Option<u64>,
    ) -> impl Iterator<Item = LineRow> {
        self.lines().rows().filter_map(move |row| Some(LineRow { start: position_of(row.start)?, ..row }))
    }

    pub(crate) fn source_line(&self, address: u64) -> Option<SourceLine> {
        self.lines().find(address)
    }

    /// Innermost first.
    pub(crate) fn frames(&self, address: u64) -> Vec<Frame> {
        let mut source = self.source_line(address);
        let mut frames = Vec::new();
        self.with_units(|units| {
            let Some((unit, code)) = units.inlining_at(address) else { return };
            for body in code.bodies_at(address).collect::<Vec<_>>().into_iter().rev() {
                let function = units.declaration(body.function).map(|it| it.name.to_string());
                frames.push(Frame { function, source: source.take() });
                source = body.call.and_then(|(file, line)| unit.source_line(file, line));
            }
        });
        if frames.is_empty() && source.is_some() {
            frames.push(Frame { function: None, source });
        }
        frames
    }

    /// Outermost first.
    pub(crate) fn inlined_calls(&self, address: u64) -> Vec<InlinedCall> {
        self.with_units(|units| {
            let Some((unit, code)) = units.inlining_at(address) else { return Vec::new() };
            let calls = code.bodies_at(address).skip(1).filter_map(|body| {
                Some(InlinedCall {
                    function: units.declaration(body.function)?,
                    instance: u64::from(unit.index) << 32 | u64::from(body.index),
                    is_entry: body.entry == address,
                })
            });
            calls.collect()
        })
    }

    /// The function whose own code, or code that was inlined into it, is at `address`.
    pub(crate) fn declaration(&self, address: u64) -> Option<Arc<Declaration>> {
        self.with_units(|units| {
            let (_, code) = units.code_at(address).find(|(_, code)| code.covers(address))?;
            units.declaration(code.bodies_at(address).next()?.function)
        })
    }

    /// Where the unit of an inlined call has whole copies of its function.
    pub(crate) fn copies_in_unit(&self, call: &InlinedCall) -> Vec<u64> {
        let (unit, body) = ((call.instance >> 32) as u32, call.instance as u32);
        self.with_units(|units| units.code(unit).map(|code| code.copies_of(body)).unwrap_or_default())
    }
}
