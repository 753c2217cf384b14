//! A copy of `/proc/kallsyms`: one `ADDRESS TYPE NAME [MODULE]` a line.

use std::ops::Range;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use unspool_sideband::Anchor;

use crate::aliases::{Binding, Declared};
use crate::problem::Problem;
use crate::table::SymbolTable;
use crate::text::{self, hex, take_word};

/// How far the last symbol of the kernel or of a module reaches, if nothing says where that ends.
const LAST_SYMBOL_ROOM: u64 = 4096;

pub(crate) struct KernelSymbol<'a> {
    pub(crate) address: u64,
    pub(crate) name: &'a [u8],
    /// Empty for the kernel itself, else as in `[ext4]` or `[bpf]`.
    pub(crate) module: &'a [u8],
    kind: u8,
}

impl KernelSymbol<'_> {
    pub(crate) fn is_code(&self) -> bool {
        matches!(self.kind, b't' | b'T' | b'w' | b'W')
    }

    pub(crate) fn is_global(&self) -> bool {
        self.kind.is_ascii_uppercase()
    }
}

pub(crate) struct Kallsyms {
    pub(crate) path: PathBuf,
    text: Vec<u8>,
    /// Moves the kernel's own symbols to where the recorded boot had them.
    pub(crate) slide: u64,
    /// Modules load at other addresses on each boot, so their symbols count only for the recorded one.
    is_of_recorded_boot: bool,
}

impl Kallsyms {
    pub(crate) fn open(path: &Path, anchor: Option<&Anchor>) -> Result<Kallsyms, Problem> {
        let (path, text) = (path.to_owned(), text::read(path)?);
        let mut kallsyms = Kallsyms { path, text, slide: 0, is_of_recorded_boot: true };
        if kallsyms.symbols().next().is_none() {
            return Err(Problem::unusable("lists no addresses (copy /proc/kallsyms as root)"));
        }
        if let Some(Anchor { symbol: name, address, .. }) = anchor {
            let listed = kallsyms.symbols().find(|it| it.name == name.as_bytes() && it.module.is_empty());
            let listed = listed.ok_or_else(|| Problem::unusable(format!("does not list {name}")))?;
            kallsyms.slide = address.wrapping_sub(listed.address);
            kallsyms.is_of_recorded_boot = kallsyms.slide == 0;
        }
        Ok(kallsyms)
    }

    pub(crate) fn without_modules(self) -> Kallsyms {
        Kallsyms { is_of_recorded_boot: false, ..self }
    }

    pub(crate) fn symbols(&self) -> impl Iterator<Item = KernelSymbol<'_>> {
        text::lines(&self.text).filter_map(|mut line| {
            let address = hex(take_word(&mut line)).filter(|&address| address != 0)?;
            let (&[kind], name @ [_, ..]) = (take_word(&mut line), take_word(&mut line)) else { return None };
            let symbol = KernelSymbol { address: address.wrapping_add(self.slide), name, module: line, kind };
            (symbol.module.is_empty() || self.is_of_recorded_boot).then_some(symbol)
        })
    }

    /// `modules` is a copy of `/proc/modules`, or empty.
    pub(crate) fn table(&self, modules: &[u8]) -> SymbolTable {
        let listed: HashMap<_, _> = text::lines(modules).filter_map(listed_module).collect();
        // Arm's mapping symbols start with `$`.
        let mut symbols: Vec<_> = self.symbols().filter(|symbol| symbol.name[0] != b'$').collect();
        symbols.sort_by_key(|symbol| symbol.address);

        let mut later = symbols.iter().peekable();
        let mut owners = HashMap::default();
        let code = symbols.iter().filter(|symbol| symbol.is_code()).map(|symbol| {
            while later.next_if(|other| other.address <= symbol.address).is_some() {}
            let next = later.peek();
            let end = next.filter(|next| next.module == symbol.module).map(|next| next.address);
            let end = end.or_else(|| listed.get(symbol.module).map(|addresses| addresses.end));
            let room = end.and_then(|end| end.checked_sub(symbol.address)).unwrap_or(LAST_SYMBOL_ROOM);
            let binding = match symbol.kind {
                b'T' => Binding::Global,
                b't' => Binding::Local,
                _ => Binding::Weak,
            };
            let count = owners.len() as u32;
            let owner = *owners.entry(symbol.module).or_insert(count);
            Declared {
                name: symbol.name.into(),
                start: symbol.address,
                room,
                binding,
                owner,
                ..Declared::default()
            }
        });
        SymbolTable::linked(code.collect())
    }
}

/// Reads a line of `/proc/modules`, `NAME SIZE USERS DEPENDENTS STATE ADDRESS`, as `[NAME]` and its addresses.
pub(crate) fn listed_module(mut line: &[u8]) -> Option<(Vec<u8>, Range<u64>)> {
    let [name, size, _, _, _, address] = std::array::from_fn(|_| take_word(&mut line));
    let (start, size) = (hex(address)?, str::from_utf8(size).ok()?.parse().ok()?);
    Some(([b"[", name, b"]"].concat(), start..start.checked_add(size)?))
}
