//! The functions at given addresses or in a binary, for an analysis that needs no stacks.

use std::sync::Arc;

use unspool_base::printable_path;
use unspool_flow::CodeId;
use unspool_recording::Recording;
use unspool_symbols::{Binary, Symbol};

use super::catalog::{Catalog, Functions};
use super::function::Function;
use super::namer::{Namer, define_symbol};

/// The functions that an instruction lies in.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FunctionsAt {
    /// The one that is not inlined.
    pub function: Function,
    /// Outermost first, if they were asked for.
    pub inlined: Vec<InlinedFunction>,
}

/// One copy of a function that is inlined.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InlinedFunction {
    /// The function.
    pub function: Function,
    /// Tells this copy from the others in its module.
    pub instance: u64,
    /// Whether the copy is entered at this instruction.
    pub is_entry: bool,
}

/// The functions at each of some addresses, told apart and named as in profiles. Each address comes with the `code` of
/// its block. Finding the `inlined` ones reads DWARF.
pub fn functions_at(
    recording: &Recording,
    places: impl IntoIterator<Item = (CodeId, u64)>,
    inlined: bool,
) -> Vec<FunctionsAt> {
    let catalog = Catalog::default();
    let mut namer = Namer::new(recording, &catalog);
    let mut functions = Functions::default();
    let look_up = |(code, address)| {
        let function = functions.get(&catalog, namer.site(code, address).function).clone();
        let calls = if inlined { namer.inlined_at(code, address) } else { Vec::new() };
        let inlined = calls.iter().map(|call| InlinedFunction {
            function: functions.get(&catalog, call.function).clone(),
            instance: call.instance,
            is_entry: call.is_entry,
        });
        FunctionsAt { function, inlined: inlined.collect() }
    };
    places.into_iter().map(look_up).collect()
}

/// The functions of a binary, whether they ran or not, each with its symbol. Stubs and cold parts are left out.
pub fn functions_in(binary: &Arc<Binary>) -> Vec<(Function, Symbol<'_>)> {
    let (catalog, module) = (Catalog::default(), printable_path(binary.path()));
    let mut functions = Functions::default();
    let define = |symbol| {
        let site = define_symbol(&catalog, &module, Some(binary), binary, &symbol);
        (!site.role.is_stub()).then(|| (functions.get(&catalog, site.function).clone(), symbol))
    };
    binary.symbols().filter(|symbol| !symbol.is_cold_part()).filter_map(define).collect()
}
