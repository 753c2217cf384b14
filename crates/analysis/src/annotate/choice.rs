//! Finds the functions that a pattern means, and the blocks that ran in each.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use unspool_flow::{BranchKind, CodeId, Isa};
use unspool_recording::Recording;

use crate::block_costs::BlockCost;
use crate::functions::{
    Catalog, Function, FunctionId, Functions, Namer, NoSuchFunction, Position, select_functions,
};

pub(super) struct Choice<'a> {
    pub(super) functions: Vec<Chosen<'a>>,
    pub(super) is_inlined: bool,
}

pub(super) struct Chosen<'a> {
    pub(super) function: Function,
    /// What [`Namer::site`] gives for its instructions. A block can run on into other code.
    pub(super) region: FunctionId,
    pub(super) blocks: Vec<&'a BlockCost>,
    /// Where it is, if it never ran.
    pub(super) entry: Option<CodeAt>,
}

/// An instruction in memory.
#[derive(Clone, Copy)]
pub(super) struct CodeAt {
    pub(super) code: CodeId,
    pub(super) isa: Isa,
    pub(super) address: u64,
}

type ByFunction<T> = BTreeMap<FunctionId, T>;

pub(super) fn choose<'a>(
    recording: &Recording,
    catalog: &Catalog,
    namer: &mut Namer<'_>,
    blocks: &'a [BlockCost],
    pattern: &str,
) -> Result<Choice<'a>, NoSuchFunction> {
    let function = |id, functions: &mut Functions| functions.get(catalog, id).clone();
    let mut functions = Functions::default();
    let mut select = |ids: &mut dyn Iterator<Item = &FunctionId>| {
        let (ids, all): (Vec<_>, Vec<_>) = ids.map(|&id| (id, function(id, &mut functions))).unzip();
        select_functions(pattern, &all).map(|found| Vec::from_iter(found.into_iter().map(|index| ids[index])))
    };
    let mut functions = Functions::default();
    let mut chosen =
        |id, region, blocks, entry| Chosen { function: function(id, &mut functions), region, blocks, entry };

    let ran = by_function(namer, blocks);
    let nameless = nameless_entries(namer, blocks);
    let not_run = match select(&mut ran.keys().chain(nameless.keys())) {
        Ok(ids) => {
            let functions = ids.into_iter().map(|id| match nameless.get(&id) {
                Some((region, entries)) => chosen(id, *region, reachable(entries, &ran[region]), None),
                None => chosen(id, id, ran[&id].clone(), None),
            });
            return Ok(Choice { functions: functions.collect(), is_inlined: false });
        }
        Err(error) => error,
    };
    let hosts = hosts_of_inlined(namer, blocks);
    if let Ok(ids) = select(&mut hosts.keys()) {
        let ids: BTreeSet<_> = ids.iter().flat_map(|id| &hosts[id]).collect();
        let functions = ids.into_iter().map(|&id| chosen(id, id, ran[&id].clone(), None));
        return Ok(Choice { functions: functions.collect(), is_inlined: true });
    }
    let entries = all_entries(recording, namer, blocks);
    // What ran makes the better suggestion.
    let ids = select(&mut entries.keys())
        .map_err(|it| if not_run.suggestions.is_empty() { it } else { not_run })?;
    let functions = ids.into_iter().map(|id| chosen(id, id, Vec::new(), Some(entries[&id])));
    Ok(Choice { functions: functions.collect(), is_inlined: false })
}

fn by_function<'a>(namer: &mut Namer<'_>, blocks: &'a [BlockCost]) -> ByFunction<Vec<&'a BlockCost>> {
    let mut ran = ByFunction::<Vec<_>>::new();
    for cost in blocks {
        let block = &cost.block;
        let mut function_at = |address| namer.site(block.code(), address).function;
        let mut ids = vec![function_at(block.start())];
        if function_at(block.last()) != ids[0] {
            ids = BTreeSet::from_iter(block.addresses().map(function_at)).into_iter().collect();
        }
        ids.into_iter().for_each(|id| ran.entry(id).or_default().push(cost));
    }
    ran
}

/// The functions that have no symbol, and are named after the address at which flow comes to them: each with its region,
/// and that address wherever it was loaded.
fn nameless_entries(
    namer: &mut Namer<'_>,
    blocks: &[BlockCost],
) -> ByFunction<(FunctionId, Vec<(CodeId, u64)>)> {
    let starts: HashSet<_> = blocks.iter().map(|cost| (cost.block.code(), cost.block.start())).collect();
    let mut entries = ByFunction::new();
    for BlockCost { block, .. } in blocks {
        let code = block.code();
        let Some(branch) = block.branch().filter(|it| it.taken && it.kind != BranchKind::Return) else {
            continue;
        };
        let Some(to) = branch.to.filter(|&to| starts.contains(&(code, to))) else { continue };
        let site = namer.site(code, to);
        if site.position == Position::Unknown
            && (branch.kind == BranchKind::Call || namer.site(code, branch.from).region != site.region)
        {
            let id = namer.as_entry(site, code, to).function;
            entries.entry(id).or_insert((site.region, Vec::new())).1.push((code, to));
        }
    }
    entries
}

/// Those of `blocks` that flow came to from some entries, other than by calls and returns.
fn reachable<'a>(entries: &[(CodeId, u64)], blocks: &[&'a BlockCost]) -> Vec<&'a BlockCost> {
    let mut unseen = HashMap::<_, Vec<_>>::default();
    blocks
        .iter()
        .for_each(|&cost| unseen.entry((cost.block.code(), cost.block.start())).or_default().push(cost));
    let (mut starts, mut found) = (entries.to_vec(), Vec::new());
    while let Some(start) = starts.pop() {
        for cost in unseen.remove(&start).unwrap_or_default() {
            let next = match cost.block.branch() {
                Some(branch) if branch.kind == BranchKind::Jump || !branch.taken => branch.to,
                Some(branch) if branch.kind == BranchKind::Return => None,
                _ => Some(cost.block.end()),
            };
            starts.extend(next.map(|next| (start.0, next)));
            found.push(cost);
        }
    }
    found
}

/// For each inlined function that ran, the functions that it ran in.
fn hosts_of_inlined(namer: &mut Namer<'_>, blocks: &[BlockCost]) -> ByFunction<BTreeSet<FunctionId>> {
    let mut hosts = ByFunction::<BTreeSet<_>>::new();
    for BlockCost { block, .. } in blocks {
        for address in block.addresses() {
            for call in namer.inlined_at(block.code(), address) {
                hosts.entry(call.function).or_default().insert(namer.site(block.code(), address).function);
            }
        }
    }
    hosts
}

/// The first instruction of each function of the binaries that ran.
fn all_entries(recording: &Recording, namer: &mut Namer<'_>, blocks: &[BlockCost]) -> ByFunction<CodeAt> {
    let mut blocks: Vec<_> = blocks.iter().map(|cost| &cost.block).collect();
    blocks.sort_unstable_by_key(|block| (block.start(), block.code()));
    let (mut modules, mut entries) = (HashSet::default(), ByFunction::new());
    for block in blocks {
        let code = block.code();
        let Some(at) = recording.locate(code, block.start()) else { continue };
        let Some(names) = at.names().filter(|_| modules.insert(at.module().index())) else { continue };
        for symbol in names.symbols().filter(|symbol| !symbol.is_cold_part()) {
            let address = block.start().wrapping_add(symbol.start.wrapping_sub(at.position()));
            let is_mapped = recording.locate(code, address).is_some_and(|it| {
                (it.module().index(), it.position()) == (at.module().index(), symbol.start)
            });
            if is_mapped {
                let entry = CodeAt { code, isa: symbol.isa.unwrap_or(block.isa()), address };
                entries.entry(namer.site(code, address).function).or_insert(entry);
            }
        }
    }
    entries
}
