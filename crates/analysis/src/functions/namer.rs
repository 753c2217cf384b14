//! Finds the function at an address.

use std::sync::Arc;

use foldhash::HashMap;
use unspool_flow::{CodeId, Dwt};
use unspool_recording::{Location, Module, Recording};
use unspool_symbols::{Binary, Symbol, demangle};

use super::function::{Definition, Identity};
use super::role::interpret;
use super::{Catalog, FunctionId, InlinedCall, Position, Role, Site};

/// How many of the outermost inlined calls at an address get frames.
const MAX_INLINED: usize = 32;

/// Names code for one thread.
pub(crate) struct Namer<'a> {
    recording: &'a Recording,
    catalog: &'a Catalog,
    /// By module, and the position and name of the symbol: the site of its first byte. Processes can have different
    /// names for one position in anonymous memory.
    symbols: HashMap<(usize, u64, &'a str), Site>,
    /// By module and [`InlinedCall::instance`].
    inlined: HashMap<(usize, u64), FunctionId>,
}

impl<'a> Namer<'a> {
    pub(crate) fn new(recording: &'a Recording, catalog: &'a Catalog) -> Self {
        Namer { recording, catalog, symbols: HashMap::default(), inlined: HashMap::default() }
    }

    pub(crate) fn starts_symbol(&self, code: CodeId, address: u64) -> bool {
        self.recording.locate(code, address).and_then(|at| at.symbol()).is_some_and(|it| it.offset == 0)
    }

    pub(crate) fn site(&mut self, code: CodeId, address: u64) -> Site {
        let Some(location) = self.recording.locate(code, address) else {
            return site(self.catalog.id("[unknown]", ""), Position::Unknown, Role::Plain);
        };
        let (module, symbol) = (location.module(), location.symbol());
        let start = symbol.map_or(u64::MAX, |symbol| location.position().wrapping_sub(symbol.offset));
        let key = (module.index(), start, symbol.map_or("", |symbol| symbol.name));
        let first = *self.symbols.entry(key).or_insert_with(|| first_site(self.catalog, location));
        if symbol.is_some_and(|symbol| symbol.offset > 0) {
            Site { position: Position::Inside, ..first }
        } else {
            first
        }
    }

    /// Names code with no symbol after the address at which it is entered.
    pub(crate) fn as_entry(&self, site: Site, code: CodeId, address: u64) -> Site {
        let location = (site.position == Position::Unknown).then(|| self.recording.locate(code, address));
        let Some(location) = location.flatten() else { return site };
        let module = location.module();
        let name =
            format!("{}+{:#x}", module.short_name(), location.file_address().unwrap_or(location.position()));
        Site { function: self.catalog.id(&name, module.name()), ..site }
    }

    /// The handler of an M-profile exception, or with 0 Thread mode. The runs of different exceptions are kept apart.
    pub(crate) fn handler(&mut self, code: CodeId, number: u16) -> Site {
        let name = if number == 0 { "[thread mode]".into() } else { Dwt::exception_name(number) };
        let handler = self.recording.handler(number);
        let location = handler.and_then(|handler| self.recording.locate(code, handler.address));
        let function = match (handler, location, location.and_then(|location| location.symbol())) {
            (Some(handler), _, Some(_)) if !handler.is_shared => self.site(code, handler.address).function,
            (_, Some(location), Some(symbol)) => {
                self.catalog.id(&format!("{} [{name}]", symbol.name), location.module().name())
            }
            _ => self.catalog.id(&name, ""),
        };
        site(function, Position::Entry, Role::Plain)
    }

    /// The inlined calls that hold the instruction at `address`, outermost first.
    pub(crate) fn inlined_at(&mut self, code: CodeId, address: u64) -> Vec<InlinedCall> {
        let Some(location) = self.recording.locate(code, address) else { return Vec::new() };
        let Some(names) = location.names() else { return Vec::new() };
        let (module, position) = (location.module(), location.position());
        let calls = names.inlined_calls(position).into_iter().take(MAX_INLINED).map(|call| {
            let function =
                *self.inlined.entry((module.index(), call.instance)).or_insert_with(|| {
                    match names.out_of_line_copy(position, &call) {
                        Some(symbol) => symbol_site(self.catalog, module, names, &symbol).function,
                        None => only_inlined(self.catalog, module, &call),
                    }
                });
            InlinedCall { function, instance: call.instance, is_entry: call.is_entry }
        });
        calls.collect()
    }
}

fn site(function: FunctionId, position: Position, role: Role) -> Site {
    Site { function, region: function, position, role }
}

/// The site of the first byte of the symbol at `location`, or of all the module's code that has none.
fn first_site(catalog: &Catalog, location: Location<'_>) -> Site {
    let module = location.module();
    if let Some(names) = location.names()
        && let Some(symbol) = names.symbol(location.position())
    {
        if !symbol.is_cold_part() {
            return symbol_site(catalog, module, names, &symbol);
        }
        let owner = names.owner_of_cold_part(&symbol).unwrap_or(symbol);
        return site(symbol_site(catalog, module, names, &owner).function, Position::Inside, Role::Plain);
    }
    match location.symbol() {
        // The recording or a perf map names it.
        Some(symbol) => {
            let (name, role) = interpret(symbol.name);
            site(catalog.id(&name, module.name()), Position::Entry, role)
        }
        None => {
            let name = format!("[{}]", module.short_name().trim_matches(['[', ']']));
            site(catalog.id(&name, module.name()), Position::Unknown, Role::Plain)
        }
    }
}

fn symbol_site(catalog: &Catalog, module: Module<'_>, names: &Binary, symbol: &Symbol<'_>) -> Site {
    define_symbol(catalog, module.name(), module.shared_binary(), names, symbol)
}

/// `code` is the binary of the module with this name, and `names` has the symbol.
pub(super) fn define_symbol(
    catalog: &Catalog,
    module: &str,
    code: Option<&Arc<Binary>>,
    names: &Binary,
    symbol: &Symbol<'_>,
) -> Site {
    let (name, role) = interpret(symbol.name);
    let linkage_name = (symbol.linkage_name != symbol.name).then(|| symbol.linkage_name.into());
    let mut identity = Identity { linkage_name, ..Identity::default() };
    let mut definition = Definition::default();
    // A linker makes as many stubs for one target as it needs.
    if !matches!(role, Role::Stub | Role::Binder)
        && let Some(rank) = names.rank(symbol)
    {
        identity.rank = rank;
        let aliases =
            names.aliases(symbol).map(|alias| demangle(alias).map_or_else(|| alias.into(), Arc::from));
        definition = Definition {
            aliases: aliases.filter(|alias| **alias != *name).collect(),
            address: Some(names.address_of(symbol.start).unwrap_or(symbol.start)),
            code: code.map(|binary| (Arc::clone(binary), symbol.start)),
            declaration: None,
        };
    }
    site(catalog.define(&name, module, identity, definition), Position::Entry, role)
}

fn only_inlined(catalog: &Catalog, module: Module<'_>, call: &unspool_symbols::InlinedCall) -> FunctionId {
    let function = &call.function;
    let inlined = Some(function.distinction.clone());
    let identity = Identity { linkage_name: function.linkage_name.clone(), rank: 0, inlined };
    let definition = Definition { declaration: Some(Arc::clone(function)), ..Definition::default() };
    catalog.define(&function.name, module.name(), identity, definition)
}
