//! The names and source lines of a linked ELF file: an executable, a library or a vmlinux.

use object::elf;
use unspool_flow::Isa;

use crate::aliases::{Binding, Declared, Kind, sort_aliases};
use crate::binary::{Description, LineRows, SourceLine};
use crate::compressed;
use crate::debug_file::DebugInfo;
use crate::dwarf::Dwarf;
use crate::elf::{ElfSymbol, Machine, Section, Segment, Tables};
use crate::firmware::Data;
use crate::plt;
use crate::table::SymbolTable;

/// How positions follow from the file's addresses.
pub(crate) enum Placement {
    /// Positions are file offsets.
    InFile(Vec<Segment>),
    /// Positions are addresses plus this.
    Slid(u64),
}

pub(crate) struct LinkedElf {
    pub(crate) machine: Machine,
    pub(crate) placement: Placement,
    pub(crate) debug: DebugInfo,
}

impl Description for LinkedElf {
    fn symbols(&self) -> SymbolTable {
        let own = Tables::parse(self.debug.own_bytes());
        let separate = if own.symtab.is_empty() { self.debug.separate_file() } else { None };
        let embedded = if separate.is_none() { own.section(".gnu_debugdata") } else { None };
        let embedded = embedded.and_then(|section| compressed::expand(section.data).ok()?);
        let separate = separate.map(|bytes| &**bytes).or(embedded.as_deref());
        let separate = separate.map(Tables::parse).unwrap_or_default();

        let mut symbols = Vec::new();
        for (tables, list) in [(&own, &own.symtab), (&separate, &separate.symtab), (&own, &own.dynsym)] {
            symbols.extend(list.iter().filter_map(|symbol| {
                let section = tables.sections.get(symbol.section?)?;
                declare(symbol, section, self.machine)
            }));
        }
        sort_aliases(&mut symbols);
        symbols.extend(plt::stubs(&own, self.machine, &symbols));
        symbols.retain_mut(|it| self.position_of(it.start).map(|start| it.start = start).is_some());
        let mut table = SymbolTable::linked(symbols);
        table.omission = table.omission.or(own.omission).or(separate.omission);
        table
    }

    fn data(&self) -> Data {
        Data::read(&Tables::parse(self.debug.own_bytes()), self.machine)
    }

    fn loaded_dwarf(&self) -> Option<&Dwarf> {
        self.debug.loaded_dwarf()
    }

    fn address_of(&self, position: u64) -> Option<u64> {
        match &self.placement {
            Placement::InFile(segments) => (segments.iter())
                .find(|it| (it.offset..it.offset + it.size).contains(&position))
                .map(|it| it.address.wrapping_add(position - it.offset)),
            Placement::Slid(slide) => Some(position.wrapping_sub(*slide)),
        }
    }

    fn position_of(&self, address: u64) -> Option<u64> {
        match &self.placement {
            Placement::InFile(segments) => (segments.iter())
                .find(|it| address.wrapping_sub(it.address) < it.size)
                .map(|it| it.offset + address.wrapping_sub(it.address)),
            Placement::Slid(slide) => Some(address.wrapping_add(*slide)),
        }
    }

    fn line_rows(&self) -> LineRows<'_> {
        Box::new(self.debug.dwarf().into_iter().flat_map(|dwarf| dwarf.line_rows(|it| self.position_of(it))))
    }

    fn source_line(&self, position: u64) -> Option<SourceLine> {
        self.debug.dwarf()?.source_line(self.address_of(position)?)
    }

    fn dwarf_at(&self, position: u64) -> Option<(&Dwarf, u64)> {
        self.debug.dwarf().zip(self.address_of(position))
    }
}

/// `None` unless the symbol names code.
pub(crate) fn declare<'a>(
    symbol: &ElfSymbol<'a>,
    section: &Section,
    machine: Machine,
) -> Option<Declared<'a>> {
    let is_function = matches!(symbol.kind, elf::STT_FUNC | elf::STT_GNU_IFUNC);
    let is_label =
        matches!(symbol.kind, elf::STT_NOTYPE | elf::STT_OBJECT) && section.has(elf::SHF_EXECINSTR);
    let is_mapping_symbol = matches!(machine.number, elf::EM_ARM | elf::EM_AARCH64)
        && matches!(
            symbol.name,
            [b'$', b'a' | b'd' | b't' | b'x'] | [b'$', b'a' | b'd' | b't' | b'x', b'.', ..]
        );
    if !(is_function || is_label) || is_mapping_symbol || symbol.name.is_empty() {
        return None;
    }
    // Bit 0 of a function's value marks T32 ("Symbol values" in ELF for the Arm Architecture).
    let thumb_bit = u64::from(is_function && machine.number == elf::EM_ARM);
    let start = symbol.value & !thumb_bit;
    // A label such as `_etext` lies at its section's end, where it would displace the next section's first.
    let room = section.size.checked_sub(start.checked_sub(section.address)?).filter(|&room| room > 0)?;
    let binding = match symbol.binding {
        elf::STB_WEAK => Binding::Weak,
        elf::STB_LOCAL => Binding::Local,
        _ => Binding::Global,
    };
    let isa = (thumb_bit == 1).then_some(if start == symbol.value { Isa::A32 } else { Isa::T32 });
    let kind = match symbol.size {
        _ if is_function => Kind::Function,
        0 => Kind::Label,
        _ => Kind::Unstated,
    };
    let (name, is_old_version) = without_version(symbol.name);
    Some(Declared {
        name: name.into(),
        start,
        size: symbol.size,
        room,
        binding,
        kind,
        is_old_version: is_old_version || symbol.is_old_version,
        object: symbol.object,
        owner: 0,
        isa,
    })
}

/// In `.symtab`, GNU ld writes `name@@VERSION` for the default version and `name@VERSION` for an older one.
fn without_version(name: &[u8]) -> (&[u8], bool) {
    let Some((bare, suffix)) = memchr::memchr(b'@', name).map(|at| name.split_at(at)) else {
        return (name, false);
    };
    let version = suffix.strip_prefix(b"@@").unwrap_or(&suffix[1..]);
    let is_version = version.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(byte));
    if bare.is_empty() || !is_version || version == b"plt" {
        return (name, false);
    }
    (bare, !suffix.starts_with(b"@@"))
}
