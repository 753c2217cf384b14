//! Lays out and links a `.ko` file's code, as the kernel does when it loads the module.

use std::ops::Range;
use std::path::Path;

use foldhash::HashMap;
use object::elf;

use crate::aliases::Declared;
use crate::binary::{Binary, Code, Description, Extent, LineRows, SourceLine};
use crate::debug_file::DebugInfo;
use crate::dwarf::Dwarf;
use crate::elf::{Header, Machine, Relocation, Section, Tables};
use crate::elf_names::declare;
use crate::patch_sites::{self, Site};
use crate::problem::Problem;
use crate::table::SymbolTable;

const MAX_CODE_SIZE: u64 = 256 << 20;

/// The address that DWARF is given for the module's start. Code at 0 would pass for discarded code.
const DWARF_BASE: u64 = 1 << 32;

/// The run-time addresses of the kernel's and the modules' functions, with the `[module]` of each.
#[derive(Default)]
pub(crate) struct Linker(HashMap<Box<[u8]>, Vec<Definition>>);

struct Definition {
    /// Empty for the kernel itself.
    module: Box<[u8]>,
    address: u64,
}

impl Linker {
    pub(crate) fn define(&mut self, name: &[u8], module: &[u8], address: u64) {
        self.0.entry(name.into()).or_default().push(Definition { module: module.into(), address });
    }

    /// `None` unless the name has exactly one definition in the accepted modules.
    fn find(&self, name: &[u8], accept: impl Fn(&[u8]) -> bool) -> Option<u64> {
        let mut found = self.0.get(name)?.iter().filter(|it| accept(&it.module));
        match (found.next(), found.next()) {
            (Some(only), None) => Some(only.address),
            _ => None,
        }
    }

    fn import(&self, name: &[u8]) -> Option<u64> {
        self.find(name, <[u8]>::is_empty).or_else(|| self.find(name, |_| true))
    }
}

pub(crate) fn load(
    path: &Path,
    header: Header,
    debug: DebugInfo,
    recorded_path: &Path,
    base: u64,
    linker: &Linker,
) -> Result<Binary, Problem> {
    let machine = header.machine;
    if !matches!(machine.number, elf::EM_X86_64 | elf::EM_AARCH64) {
        return Err(Problem::unusable("is not for x86-64 or AArch64, so it cannot be relocated"));
    }
    let tables = Tables::parse(debug.own_bytes());
    let offsets = lay_out(&tables, machine, &listed_offsets(&tables, recorded_path, base, linker));
    if !header.segments.is_empty() || offsets.iter().all(Option::is_none) {
        return Err(Problem::unusable("has no module code whose address is known"));
    }
    let sites = patch_sites::in_module(&tables, machine)?;
    let code = Link { tables: &tables, machine, offsets: &offsets, base, linker }.code(&sites)?;
    let placed = tables.sections.iter().zip(&offsets);
    let addresses =
        placed.filter_map(|(it, offset)| Some((it.name.to_vec(), DWARF_BASE + (*offset)?))).collect();
    let module = Module { machine, base, offsets, debug: debug.relocated(addresses) };
    let mut binary = Binary::new(path, code, Some(header), module);
    binary.has_patch_sites = !sites.is_empty();
    Ok(binary)
}

/// The `[name]` under which the kernel lists the module of this file.
pub(crate) fn listed_name(recorded_path: &Path) -> String {
    let file_name = recorded_path.file_name().unwrap_or_default().to_string_lossy();
    let name = file_name.split('.').next().unwrap_or_default().trim_matches(['[', ']']);
    format!("[{}]", name.replace('-', "_"))
}

/// The offsets from `base` that kallsyms shows for sections, through a function in each.
fn listed_offsets(tables: &Tables, recorded_path: &Path, base: u64, linker: &Linker) -> HashMap<usize, u64> {
    let module = listed_name(recorded_path);
    let functions = || tables.symtab.iter().filter(|symbol| symbol.kind == elf::STT_FUNC);
    let mut uses = HashMap::<_, usize>::default();
    functions().for_each(|symbol| *uses.entry(symbol.name).or_default() += 1);
    let listed = functions().filter(|symbol| uses[symbol.name] == 1).filter_map(|symbol| {
        let address = linker.find(symbol.name, |owner| owner == module.as_bytes())?;
        Some((symbol.section?, address.checked_sub(symbol.value)?.checked_sub(base)?))
    });
    listed.collect()
}

/// Each section's offset from the module's start, if it holds code that stays loaded at a known place.
///
/// The kernel puts such sections first, in the file's order, each at its own alignment.
fn lay_out(tables: &Tables, machine: Machine, listed: &HashMap<usize, u64>) -> Vec<Option<u64>> {
    let mut next = Some(0_u64);
    let place = |(index, section): (usize, &Section)| {
        // The loader sizes these itself, so only kallsyms can place what follows them.
        if machine.number == elf::EM_AARCH64 && matches!(section.name, b".plt" | b".text.ftrace_trampoline") {
            next = None;
            return None;
        }
        if !section.has(elf::SHF_ALLOC | elf::SHF_EXECINSTR) || section.name.starts_with(b".init") {
            return None;
        }
        let aligned = next.and_then(|next| next.checked_next_multiple_of(section.alignment.max(1)));
        let offset = listed.get(&index).copied().or(aligned);
        next = offset.and_then(|offset| offset.checked_add(section.size)).filter(|&end| end <= MAX_CODE_SIZE);
        next.and(offset)
    };
    tables.sections.iter().enumerate().map(place).collect()
}

struct Link<'a> {
    tables: &'a Tables<'a>,
    machine: Machine,
    offsets: &'a [Option<u64>],
    base: u64,
    linker: &'a Linker,
}

impl Link<'_> {
    fn code(&self, patched: &[Site]) -> Result<Code, Problem> {
        let extent = |index: usize| {
            let start = (*self.offsets.get(index)?)? as usize;
            Some(start..start + self.tables.sections[index].data.len())
        };
        let extents = || (0..self.offsets.len()).filter_map(|index| Some((index, extent(index)?)));
        let size = extents().map(|(_, extent)| extent.end).max().unwrap_or(0);
        let (mut image, mut known) = (vec![0; size], vec![false; size]);
        for (index, extent) in extents() {
            image[extent.clone()].copy_from_slice(self.tables.sections[index].data);
            known[extent].fill(true);
        }

        for section in self.tables.sections.iter().filter(|section| section.kind == elf::SHT_RELA) {
            let Some(extent) = extent(section.info) else { continue };
            let damaged = || Problem::unusable("has damaged relocations");
            let address = self.base.wrapping_add(extent.start as u64);
            for relocation in self.tables.relocations(section).ok_or_else(damaged)? {
                let unknown =
                    self.apply(&relocation, &mut image[extent.clone()], address).ok_or_else(damaged)?;
                known[extent.clone()][unknown].fill(false);
            }
        }

        for Site { section, offsets } in patched {
            let Some(extent) = extent(*section) else { continue };
            let within = |offset: u64| offset.min(extent.len() as u64) as usize;
            known[extent.clone()][within(offsets.start)..within(offsets.end)].fill(false);
        }

        let mut known_extents = Vec::new();
        let mut start = 0;
        for alike in known.chunk_by(|a, b| a == b) {
            let range = start..start + alike.len();
            start = range.end;
            if alike[0] {
                known_extents.push(Extent { position: self.base.wrapping_add(range.start as u64), range });
            }
        }
        Ok(Code::from_extents(image.into(), known_extents))
    }

    /// Relocates a branch or a relative operand in the section `code`, which is at `address`. Returns the
    /// bytes of a branch whose target is unknown, or `None` if the relocation lies outside the section.
    fn apply(&self, relocation: &Relocation, code: &mut [u8], address: u64) -> Option<Range<usize>> {
        // The displacement's width and lowest bit in the word, and the log of its unit.
        let (bits, lowest, unit) = match (self.machine.number, relocation.kind) {
            (elf::EM_X86_64, elf::R_X86_64_PC32 | elf::R_X86_64_PLT32) => (32, 0, 0),
            (elf::EM_AARCH64, elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26) => (26, 0, 2),
            (elf::EM_AARCH64, elf::R_AARCH64_CONDBR19) => (19, 5, 2),
            (elf::EM_AARCH64, elf::R_AARCH64_TSTBR14) => (14, 5, 2),
            _ => return Some(0..0),
        };
        let at = usize::try_from(relocation.offset).ok()?;
        let (before, rest) = code.split_at_mut_checked(at)?;
        let word = rest.first_chunk_mut::<4>()?;

        let place = address.wrapping_add(relocation.offset);
        let distance = self.target(relocation).map(|target| target.wrapping_sub(place) as i64 >> unit);
        // The kernel sends a branch that is out of reach through a stub, whose address we do not know.
        if let Some(distance) = distance.filter(|distance| matches!(distance >> (bits - 1), 0 | -1)) {
            let mask = (u32::MAX >> (32 - bits)) << lowest;
            *word = (u32::from_le_bytes(*word) & !mask | (distance as u32) << lowest & mask).to_le_bytes();
            return Some(0..0);
        }
        Some(match (self.machine.number, before.last()) {
            // After this ModRM byte comes the address of data, which has no bearing on flow.
            (elf::EM_X86_64, Some(modrm)) if modrm & 0xc7 == 0x05 => 0..0,
            (elf::EM_X86_64, Some(_opcode)) => at - 1..at + 4,
            _ => at..at + 4,
        })
    }

    fn target(&self, relocation: &Relocation) -> Option<u64> {
        let symbol = self.tables.symtab.get(relocation.symbol)?;
        let address = if symbol.undefined {
            self.linker.import(symbol.name)?
        } else {
            self.base.wrapping_add((*self.offsets.get(symbol.section?)?)?).wrapping_add(symbol.value)
        };
        Some(address.wrapping_add_signed(relocation.addend?))
    }
}

struct Module {
    machine: Machine,
    base: u64,
    offsets: Vec<Option<u64>>,
    debug: DebugInfo,
}

impl Module {
    fn dwarf_address(&self, position: u64) -> Option<u64> {
        Some(DWARF_BASE + self.address_of(position)?)
    }
}

impl Description for Module {
    fn symbols(&self) -> SymbolTable {
        let tables = Tables::parse(self.debug.own_bytes());
        let symbols = tables.symtab.iter().filter_map(|symbol| {
            let offset = (*self.offsets.get(symbol.section?)?)?;
            let declared = declare(symbol, tables.sections.get(symbol.section?)?, self.machine)?;
            Some(Declared { start: self.base.wrapping_add(offset).wrapping_add(declared.start), ..declared })
        });
        SymbolTable::linked(symbols.collect())
    }

    fn address_of(&self, position: u64) -> Option<u64> {
        position.checked_sub(self.base).filter(|&offset| offset < MAX_CODE_SIZE)
    }

    fn position_of(&self, address: u64) -> Option<u64> {
        if address < MAX_CODE_SIZE { self.base.checked_add(address) } else { None }
    }

    fn loaded_dwarf(&self) -> Option<&Dwarf> {
        self.debug.loaded_dwarf()
    }

    fn line_rows(&self) -> LineRows<'_> {
        let position_of = |address: u64| self.position_of(address.checked_sub(DWARF_BASE)?);
        Box::new(self.debug.dwarf().into_iter().flat_map(move |dwarf| dwarf.line_rows(position_of)))
    }

    fn source_line(&self, position: u64) -> Option<SourceLine> {
        self.debug.dwarf()?.source_line(self.dwarf_address(position)?)
    }

    fn dwarf_at(&self, position: u64) -> Option<(&Dwarf, u64)> {
        self.debug.dwarf().zip(self.dwarf_address(position))
    }
}
