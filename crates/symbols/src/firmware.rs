//! What a linked file says of its data: its variables, and the vector table of an M-profile core.

use object::elf;
use unspool_base::printable;

use crate::demangle::demangle;
use crate::elf::{Machine, Section, Tables};

/// The stack pointer, 15 system exceptions and 496 interrupts ("The vector table", Arm DDI 0403).
const MAX_VECTORS: usize = 512;
/// VTOR has no bits below this.
const VECTOR_TABLE_ALIGNMENT: u64 = 128;
/// Symbols can share their text, so a small file can name far more bytes than it holds.
const MAX_NAME_BYTES: usize = 1 << 26;

/// A named piece of data.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Variable {
    /// Demangled.
    pub name: String,
    /// Where the file puts its first byte.
    pub address: u64,
    /// How many bytes it has.
    pub size: u64,
    /// Whether it is no constant.
    pub is_writable: bool,
}

#[derive(Default)]
pub(crate) struct Data {
    /// By address.
    pub(crate) variables: Vec<Variable>,
    pub(crate) vectors: Vec<Option<u64>>,
}

impl Data {
    pub(crate) fn read(tables: &Tables<'_>, machine: Machine) -> Data {
        let mut room = MAX_NAME_BYTES;
        let has = |section: Option<usize>, flags| {
            section.and_then(|index| tables.sections.get(index)).is_some_and(|it| it.has(flags))
        };
        let objects = tables.symtab.iter().filter(|it| it.kind == elf::STT_OBJECT && it.size > 0);
        let variables = objects.filter(|it| has(it.section, elf::SHF_ALLOC)).map_while(|symbol| {
            room = room.checked_sub(symbol.name.len())?;
            let name = String::from_utf8_lossy(symbol.name);
            let name = printable(demangle(&name).unwrap_or_else(|| name.to_string())).into_owned();
            let is_writable = has(symbol.section, elf::SHF_WRITE);
            Some(Variable { name, address: symbol.value, size: symbol.size, is_writable })
        });
        let mut variables: Vec<_> = variables.collect();
        variables.sort_by_key(|variable| variable.address);
        variables.dedup_by_key(|variable| variable.address);
        let vectors = (machine.number == elf::EM_ARM).then(|| vector_table(tables, &variables)).flatten();
        Data { variables, vectors: vectors.unwrap_or_default() }
    }
}

/// Each toolchain has its own name for the table, so it is known by its content. Of several, any may be in use.
fn vector_table(tables: &Tables<'_>, variables: &[Variable]) -> Option<Vec<Option<u64>>> {
    let is_code = |it: &&Section<'_>| it.has(elf::SHF_ALLOC | elf::SHF_EXECINSTR);
    let in_code = |index: Option<usize>| index.and_then(|index| tables.sections.get(index)).filter(is_code);
    let functions =
        tables.symtab.iter().filter(|it| it.kind == elf::STT_FUNC && in_code(it.section).is_some());
    let mut handlers: Vec<u64> = functions.map(|it| it.value).filter(|value| value & 1 == 1).collect();
    handlers.sort_unstable();

    let mut sections: Vec<_> =
        tables.sections.iter().filter(|it| it.has(elf::SHF_ALLOC) && !it.data.is_empty()).collect();
    sections.sort_by_key(|section| section.address);
    // cortex-m-rt, Zephyr and others put a table together from several arrays, so no symbol's size bounds it.
    let table_at = |address: u64| {
        let section = sections[..sections.partition_point(|it| it.address <= address)].last()?;
        let bytes = section.data.get(usize::try_from(address - section.address).ok()?..)?;
        vectors(bytes, &handlers)
    };
    let starts = sections.iter().map(|it| it.address).chain(variables.iter().map(|it| it.address));
    let mut found = starts.filter(|start| start % VECTOR_TABLE_ALIGNMENT == 0).filter_map(table_at);
    let first = found.next()?;
    found.all(|other| other == first).then_some(first)
}

/// The handlers of the table that `bytes` start with, if they do. `handlers` has the T32 functions, in order.
fn vectors(bytes: &[u8], handlers: &[u64]) -> Option<Vec<Option<u64>>> {
    let mut words =
        bytes.as_chunks().0.iter().take(MAX_VECTORS).map(|&word| u64::from(u32::from_le_bytes(word)));
    words.next().filter(|&stack_top| stack_top != 0 && stack_top % 4 == 0)?;
    let mut table = vec![None];
    for (number, word) in (1..).zip(words) {
        match number {
            _ if handlers.binary_search(&word).is_ok() => table.push(Some(word & !1)),
            1 => return None,
            // Vendors keep checksums and the like in the reserved entries.
            7..=10 | 13 => table.push(None),
            _ if word == 0 => table.push(None),
            _ => break,
        }
    }
    // Every core has a HardFault.
    table.get(3).is_some().then_some(table)
}
