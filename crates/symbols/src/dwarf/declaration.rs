//! What a function is called, and where the source defines it.

use std::sync::Arc;

use gimli::AttributeValue;
use unspool_base::printable;

use super::sections::{Entry, number};
use super::units::{EntryId, MAX_LINKS, Unit, Units};
use crate::binary::SourceLine;
use crate::demangle::{MAX_LENGTH, demangle, is_rust};

/// How many scopes a name can have.
const MAX_SCOPES: usize = 64;

/// A function of the source, as DWARF describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Declaration {
    /// With its scope, and with no parameters.
    pub name: Arc<str>,
    /// The name of its symbol, where that is another. GCC gives none for a function that is local to its file.
    pub linkage_name: Option<Arc<str>>,
    /// As in `<u8>`, where `name` lacks them, as Rust's older linkage names do.
    pub generic_arguments: Option<Arc<str>>,
    /// Where it is defined.
    pub source: Option<SourceLine>,
    /// Whether other files can refer to it.
    pub is_external: bool,
    /// Tells it from other functions with the same name and linkage name.
    pub distinction: Distinction,
}

/// See [`Declaration::distinction`]. Its order is that of the source.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Distinction {
    line: Option<(Arc<str>, u32)>,
    column: u64,
    rank: u32,
    /// Only where nothing can show that a function of another unit is the same one.
    unit: Option<u32>,
}

/// The attributes of a function or a scope, which a definition shares with its declaration (DWARF 5, section 2.13.2).
#[derive(Default)]
struct Attributes {
    name: Option<String>,
    linkage_name: Option<String>,
    file: Option<Arc<str>>,
    line: Option<u64>,
    column: Option<u64>,
    is_external: bool,
    is_namespace: bool,
    /// The last entry that was read, which is the one that lies in the scope.
    declared: Option<EntryId>,
}

impl Attributes {
    fn read(units: &Units<'_>, id: EntryId) -> Attributes {
        let mut all = Attributes::default();
        let mut next = Some(id);
        for _ in 0..MAX_LINKS {
            let Some((unit, entry)) = next.and_then(|id| units.entry(id)) else { break };
            all.add(unit, &entry);
            all.declared = next;
            let links = [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification];
            next = links.into_iter().find_map(|name| units.follow(unit, &entry, name));
        }
        all
    }

    fn add<'a>(&mut self, unit: &Unit<'a>, entry: &Entry<'_, 'a>) {
        let text = |name| {
            let bytes = unit.get().attr_string(entry.attr_value(name).ok()??).ok()?.slice();
            Some(printable(String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_LENGTH)])).into_owned())
        };
        self.name = self.name.take().or_else(|| text(gimli::DW_AT_name));
        self.linkage_name = (self.linkage_name.take())
            .or_else(|| text(gimli::DW_AT_linkage_name))
            .or_else(|| text(gimli::DW_AT_MIPS_linkage_name));
        self.file = self.file.take().or_else(|| unit.file_name(number(entry, gimli::DW_AT_decl_file)?));
        self.line = self.line.or(number(entry, gimli::DW_AT_decl_line));
        self.column = self.column.or(number(entry, gimli::DW_AT_decl_column));
        self.is_external |= entry.attr_value(gimli::DW_AT_external) == Ok(Some(AttributeValue::Flag(true)));
        self.is_namespace |= entry.tag() == gimli::DW_TAG_namespace;
    }

    fn parent(&self, units: &Units<'_>) -> Option<Attributes> {
        let id = self.declared?;
        Some(Attributes::read(units, EntryId { offset: units.scope(id)?.parent?, ..id }))
    }

    fn demangled(&self) -> Option<String> {
        demangle(self.linkage_name.as_ref()?)
    }

    /// Joins the names of the scopes, spelled as a demangler spells them.
    fn scoped_name(&self, units: &Units<'_>) -> Option<String> {
        let mut name = self.name.clone()?;
        let mut scope = self.parent(units);
        for _ in 0..MAX_SCOPES {
            let Some(outer) = scope.filter(|_| name.len() < MAX_LENGTH) else { break };
            if let Some(whole) = outer.demangled() {
                return Some(format!("{whole}::{name}"));
            }
            let part = match &outer.name {
                Some(part) => part,
                None if outer.is_namespace => "(anonymous namespace)",
                None if name.starts_with("operator()") => "{lambda}",
                None => "{unnamed type}",
            };
            name = format!("{part}::{name}");
            scope = outer.parent(units);
        }
        Some(name)
    }
}

impl Declaration {
    /// `None` if the entry has no name.
    pub(super) fn read(units: &Units<'_>, id: EntryId) -> Option<Declaration> {
        let mut own = Attributes::read(units, id);
        let name = own.demangled().or_else(|| own.scoped_name(units)).or_else(|| own.linkage_name.clone())?;
        // GCC gives a lambda's place only on its type.
        if own.line.is_none()
            && let Some(outer) = own.parent(units).filter(|outer| outer.name.is_none() && !outer.is_namespace)
        {
            (own.file, own.line, own.column) = (outer.file, outer.line, outer.column);
        }
        let line = own.line.and_then(|line| u32::try_from(line).ok()).filter(|&line| line > 0);
        let line = own.file.as_deref().map(normalize).zip(line);
        let column = own.column.unwrap_or(0);
        let distinction = match &own.linkage_name {
            Some(linkage_name) if own.is_external || is_rust(linkage_name) => Distinction::default(),
            Some(_) => Distinction { line: line.clone(), column, ..Distinction::default() },
            None => {
                let declared = own.declared?;
                let rank = units.scope(declared).map_or(0, |scope| scope.rank);
                // With line tables only, LLVM gives neither scope nor place, and only C's names say enough alone.
                let is_vague = line.is_none() && !own.is_external && !units.is_c(declared.unit);
                Distinction { line: line.clone(), column, rank, unit: is_vague.then_some(declared.unit) }
            }
        };
        let is_generic = own.linkage_name.as_deref().is_some_and(is_rust) && !name.ends_with('>');
        let generic_arguments =
            own.name.filter(|_| is_generic).and_then(|it| Some(it[it.find('<')?..].into()));
        Some(Declaration {
            linkage_name: own.linkage_name.filter(|it| *it != name).map(Into::into),
            name: name.into(),
            generic_arguments,
            source: line.map(|(file, line)| SourceLine { file, line }),
            is_external: own.is_external,
            distinction,
        })
    }

    /// Whether two units mean one function.
    pub(crate) fn is_same(&self, other: &Declaration) -> bool {
        self.name == other.name
            && (self.is_external && other.is_external || self.distinction == other.distinction)
    }
}

/// Without `.` and `..`, since units reach one header by different paths.
fn normalize(path: &str) -> Arc<str> {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match (part, parts.last()) {
            (".", _) | ("", Some(_)) => {}
            ("..", Some(&last)) if !matches!(last, "" | "..") => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    parts.join("/").into()
}
