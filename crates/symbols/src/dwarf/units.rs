//! The compilation units of a binary: which has the code at an address, and where references between them lead.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use foldhash::HashMap;
use gimli::{AttributeValue, DebugInfoOffset, UnitHeader, UnitOffset, UnitRef};

use super::Files;
use super::code::Code;
use super::declaration::Declaration;
use super::line_table::file_name;
use super::ranges::{RangeReader, is_linked};
use super::scopes::{Scope, Scopes};
use super::sections::{Entry, Reader};
use super::split::SplitUnit;
use crate::binary::SourceLine;
use crate::missing::Missing;

/// How many references in a row are followed. They can form a loop.
pub(super) const MAX_LINKS: usize = 16;
const MAX_UNITS: usize = 1 << 20;
/// Of all units together.
const MAX_RANGES: usize = 1 << 24;
/// Every unit that has a copy of a C++ inline function can claim the one that the linker kept.
const MAX_OVERLAPS: usize = 1 << 12;

/// A debugging information entry of any unit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct EntryId {
    pub(super) unit: u32,
    pub(super) offset: UnitOffset,
}

pub(super) struct Unit<'a> {
    pub(super) index: u32,
    dwarf: Arc<gimli::Dwarf<Reader<'a>>>,
    /// With split DWARF this is the skeleton, which keeps the line table (DWARF 5, section 3.1.2).
    own: gimli::Unit<Reader<'a>>,
    split: Result<Option<SplitUnit<'a>>, Missing>,
    /// Whether its inlined calls were asked for, so that a missing file has cost something.
    is_wanted: AtomicBool,
    file_names: Mutex<HashMap<u64, Option<Arc<str>>>>,
    scopes: OnceLock<Scopes>,
    code: OnceLock<Code>,
}

impl<'a> Unit<'a> {
    /// What holds its entries. LLVM describes inlined calls in a skeleton too, if it is asked to.
    pub(super) fn get(&self) -> UnitRef<'_, Reader<'a>> {
        match &self.split {
            Ok(Some(split)) => split.unit.unit_ref(&split.dwarf),
            _ => self.own.unit_ref(&self.dwarf),
        }
    }

    pub(super) fn id_of(&self, offset: UnitOffset) -> EntryId {
        EntryId { unit: self.index, offset }
    }

    pub(super) fn file_name(&self, index: u64) -> Option<Arc<str>> {
        let header = self.own.line_program.as_ref()?.header();
        let mut names = self.file_names.lock().unwrap_or_else(PoisonError::into_inner);
        names.entry(index).or_insert_with(|| file_name(&self.dwarf, &self.own, header, index)).clone()
    }

    pub(super) fn source_line(&self, file: u64, line: u64) -> Option<SourceLine> {
        Some(SourceLine { file: self.file_name(file)?, line: line.try_into().ok().filter(|&it| it > 0)? })
    }
}

struct Slot<'a> {
    header: UnitHeader<Reader<'a>>,
    unit: OnceLock<Option<Box<Unit<'a>>>>,
}

struct Claim {
    addresses: Range<u64>,
    unit: u32,
    /// The highest end of this claim and those before it.
    reach: u64,
}

pub(super) struct Units<'a> {
    files: &'a Files,
    dwarf: Arc<gimli::Dwarf<Reader<'a>>>,
    /// The binary's own, and then from `first_shared` those of its supplement.
    slots: Vec<Slot<'a>>,
    first_shared: usize,
    /// By address.
    claims: Vec<Claim>,
    is_cut_short: bool,
    declarations: Mutex<HashMap<EntryId, Option<Arc<Declaration>>>>,
}

impl<'a> Units<'a> {
    pub(super) fn new(files: &'a Files) -> Units<'a> {
        let slots_of = |dwarf: &gimli::Dwarf<Reader<'a>>| {
            let mut headers = dwarf.units();
            let headers = files.own.pass(std::iter::from_fn(move || headers.next().ok()?).take(MAX_UNITS));
            headers.map(|header| Slot { header, unit: OnceLock::new() })
        };
        let dwarf = Arc::new(files.dwarf());
        let mut slots: Vec<_> = slots_of(&dwarf).collect();
        let first_shared = slots.len();
        slots.extend(dwarf.sup().into_iter().flat_map(slots_of));
        let (claims, is_cut_short, declarations) = (Vec::new(), first_shared == MAX_UNITS, Mutex::default());
        let mut units = Units { files, dwarf, slots, first_shared, claims, is_cut_short, declarations };
        units.read_claims();
        units
    }

    fn read_claims(&mut self) {
        let mut reader = RangeReader::new(MAX_RANGES);
        let mut claims = Vec::new();
        let mut has_claims = vec![false; self.first_shared];
        for (index, slot) in self.files.own.pass((0..).zip(&self.slots[..self.first_shared])) {
            let Ok(unit) = self.dwarf.unit(slot.header) else { continue };
            let mut entries = unit.entries();
            let Ok(Some((_, root))) = entries.next_dfs() else { continue };
            for addresses in reader.read(unit.unit_ref(&self.dwarf), root) {
                has_claims[index as usize] = true;
                claims.push(Claim { addresses, unit: index, reach: 0 });
            }
        }
        // Before DWARF 3, only `.debug_aranges` can describe a unit whose code is in several pieces.
        let mut sets = self.dwarf.debug_aranges.headers();
        while let Ok(Some(set)) = sets.next() {
            let unit = self.locate(set.debug_info_offset(), false);
            let Some(unit) = unit.filter(|&unit| !has_claims[unit as usize]) else { continue };
            let mut entries = set.entries();
            let ranges =
                std::iter::from_fn(|| entries.next().ok()?).map(|it| it.range().begin..it.range().end);
            let room = MAX_RANGES.saturating_sub(claims.len());
            claims.extend(ranges.filter(is_linked).take(room).map(|addresses| Claim {
                addresses,
                unit,
                reach: 0,
            }));
        }
        // The search goes backwards, and a linker keeps the first copy of a function.
        claims.sort_unstable_by_key(|claim| (claim.addresses.start, Reverse(claim.unit)));
        let mut reach = 0;
        for claim in &mut claims {
            reach = claim.addresses.end.max(reach);
            claim.reach = reach;
        }
        self.claims = claims;
        self.is_cut_short |= reader.is_exhausted();
    }

    /// The last unit that starts at or before `offset`.
    fn locate(&self, offset: DebugInfoOffset, is_shared: bool) -> Option<u32> {
        let (own, shared) = self.slots.split_at(self.first_shared);
        let (first, slots) = if is_shared { (own.len(), shared) } else { (0, own) };
        let after = slots.partition_point(|slot| slot.header.offset().as_debug_info_offset() <= Some(offset));
        Some((first + after.checked_sub(1)?) as u32)
    }

    fn unit(&self, index: u32) -> Option<&Unit<'a>> {
        let slot = self.slots.get(index as usize)?;
        let open = || {
            let is_shared = index as usize >= self.first_shared;
            let dwarf = Arc::clone(if is_shared { self.dwarf.sup.as_ref()? } else { &self.dwarf });
            let own = dwarf.unit(slot.header).ok()?;
            Some(Box::new(Unit {
                index,
                split: self.files.split.find(
                    &self.files.own,
                    own.unit_ref(&dwarf),
                    index as usize,
                    self.slots.len(),
                ),
                dwarf,
                own,
                is_wanted: AtomicBool::new(false),
                file_names: Mutex::default(),
                scopes: OnceLock::new(),
                code: OnceLock::new(),
            }))
        };
        slot.unit.get_or_init(open).as_deref()
    }

    pub(super) fn code(&self, index: u32) -> Option<&Code> {
        let unit = self.unit(index)?;
        Some(unit.code.get_or_init(|| Code::read(self, unit)))
    }

    /// The units that claim `address`, the likeliest first.
    pub(super) fn code_at(&self, address: u64) -> impl Iterator<Item = (&Unit<'a>, &Code)> {
        let before = &self.claims[..self.claims.partition_point(|claim| claim.addresses.start <= address)];
        (before.iter().rev().take(MAX_OVERLAPS))
            .take_while(move |claim| claim.reach > address)
            .filter(move |claim| claim.addresses.end > address)
            .filter_map(|claim| self.unit(claim.unit).zip(self.code(claim.unit)))
    }

    /// The unit that describes the inlined calls at `address`.
    pub(super) fn inlining_at(&self, address: u64) -> Option<(&Unit<'a>, &Code)> {
        self.code_at(address).find(|(unit, code)| {
            if unit.split.is_err() {
                unit.is_wanted.store(true, Ordering::Relaxed);
            }
            code.covers(address)
        })
    }

    pub(super) fn entry(&self, id: EntryId) -> Option<(&Unit<'a>, Entry<'_, 'a>)> {
        let unit = self.unit(id.unit)?;
        Some((unit, unit.get().unit.entry(id.offset).ok()?))
    }

    pub(super) fn is_c(&self, index: u32) -> bool {
        let language = self.unit(index).and_then(|unit| {
            unit.get().unit.entries().next_dfs().ok()??.1.attr_value(gimli::DW_AT_language).ok()?
        });
        let dialects = [
            gimli::DW_LANG_C,
            gimli::DW_LANG_C89,
            gimli::DW_LANG_C99,
            gimli::DW_LANG_C11,
            gimli::DW_LANG_C17,
        ];
        matches!(language, Some(AttributeValue::Language(language)) if dialects.contains(&language))
    }

    pub(super) fn scope(&self, id: EntryId) -> Option<&Scope> {
        let unit = self.unit(id.unit)?;
        unit.scopes.get_or_init(|| Scopes::read(unit)).get(id.offset)
    }

    /// The entry that an attribute refers to (DWARF 5, section 7.5.5).
    pub(super) fn follow(
        &self,
        unit: &Unit<'a>,
        entry: &Entry<'_, 'a>,
        name: gimli::DwAt,
    ) -> Option<EntryId> {
        let (offset, is_shared) = match entry.attr_value(name).ok()?? {
            AttributeValue::UnitRef(offset) => return Some(unit.id_of(offset)),
            AttributeValue::DebugInfoRef(offset) if matches!(unit.split, Ok(Some(_))) => {
                return Some(unit.id_of(offset.to_unit_offset(&unit.get().header)?));
            }
            AttributeValue::DebugInfoRef(offset) => (offset, unit.index as usize >= self.first_shared),
            AttributeValue::DebugInfoRefSup(offset) => (offset, true),
            _ => return None,
        };
        let unit = self.locate(offset, is_shared)?;
        Some(EntryId { unit, offset: offset.to_unit_offset(&self.slots[unit as usize].header)? })
    }

    /// The entry that describes what all copies of a function have in common (section 3.3.8.1).
    pub(super) fn abstract_origin(&self, id: EntryId) -> EntryId {
        let next = |&id: &EntryId| {
            let (unit, entry) = self.entry(id)?;
            self.follow(unit, &entry, gimli::DW_AT_abstract_origin)
        };
        std::iter::successors(Some(id), next).take(MAX_LINKS).last().unwrap_or(id)
    }

    pub(super) fn declaration(&self, id: EntryId) -> Option<Arc<Declaration>> {
        let known = || self.declarations.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(declaration) = known().get(&id) {
            return declaration.clone();
        }
        let declaration = Declaration::read(self, id).map(Arc::new);
        known().entry(id).or_insert(declaration).clone()
    }

    fn opened(&self) -> impl Iterator<Item = &Unit<'a>> {
        self.slots.iter().filter_map(|slot| slot.unit.get()?.as_deref())
    }

    pub(super) fn omission(&self) -> Option<&'static str> {
        (self.is_cut_short || self.opened().any(|unit| unit.code.get().is_some_and(|code| code.is_cut_short)))
            .then_some(
                "its DWARF is past the limit of units or address ranges, so inlined functions are left out",
            )
    }

    pub(super) fn missing(&self) -> Vec<Missing> {
        let wanted = self.opened().filter(|unit| unit.is_wanted.load(Ordering::Relaxed));
        wanted.filter_map(|unit| unit.split.as_ref().err().cloned()).collect()
    }
}
