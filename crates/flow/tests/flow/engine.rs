//! The engine's parts against naive models, on an instruction set made up for the purpose.

use std::collections::{HashMap, VecDeque};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use unspool_flow::engine::{
    Batch, BranchWalker, COUNTED, Exit, FastWalker, IN_ORDER, Needs, Outcomes, ReturnStack, Rules, WalkGuard,
    Workspace,
};
use unspool_flow::{
    Block, BlockMemo, BranchKind, Cache, Depth, Effect, GapCause, Image, Instruction, InstructionError, Isa,
    Item, Path, Sink, Tally,
};

/// Two bytes an instruction: an opcode, and the index of the target.
struct Toy;

const PLAIN: u8 = 0;
const BRANCH: u8 = 1;
const CALL: u8 = 2;
const RETURN: u8 = 3;
const COMPUTED_CALL: u8 = 4;

impl Rules for Toy {
    fn decode(&self, bytes: &[u8], _: u64, _: Isa) -> Result<Instruction, InstructionError> {
        let &[opcode, index] = bytes.first_chunk().ok_or(InstructionError::Truncated)?;
        let branch = |kind, target| Effect::Branch { kind, conditional: opcode == BRANCH, target };
        let effect = match opcode {
            PLAIN => Effect::None,
            BRANCH => branch(BranchKind::Jump, Some(2 * u64::from(index))),
            CALL => branch(BranchKind::Call, Some(2 * u64::from(index))),
            RETURN => branch(BranchKind::Return, None),
            COMPUTED_CALL => branch(BranchKind::Call, None),
            _ => return Err(InstructionError::Invalid),
        };
        Ok(Instruction::new(2, effect))
    }

    fn exit(&self, effect: Effect, _: u64) -> Exit {
        let needs = match effect {
            Effect::Branch { conditional: true, .. } => Needs::Outcome,
            Effect::Branch { kind: BranchKind::Return, .. } => Needs::OutcomeOrTarget,
            Effect::Branch { target: None, .. } => Needs::Target,
            _ => Needs::Nothing,
        };
        Exit { needs, pushes: matches!(effect, Effect::Branch { kind: BranchKind::Call, .. }) }
    }
}

fn image(code: Vec<u8>) -> Image {
    let mut image = Image::new();
    image.map(0, code);
    image
}

/// Collects blocks through a memo, so that a stale one would show.
#[derive(Default)]
struct Blocks(Vec<Block>, BlockMemo<Block>);

impl Sink for Blocks {
    fn block(&mut self, block: &Block) {
        self.0.push(*block);
    }

    fn path(&mut self, path: &Path<'_>) {
        self.1.for_each(path, |block| *block, |block| self.0.push(*block));
    }
}

/// Runs the code from 0, a block for each choice, and gives the evidence, the blocks and the open calls.
fn execute(code: &mut Image, size: u64, choices: &[u8]) -> (Vec<Batch>, Vec<Block>, Vec<u64>) {
    let workspace = &mut Workspace { cache: &mut Cache::new(), code, sink: &mut Blocks::default() };
    let (mut address, mut stack, mut blocks) = (0, VecDeque::new(), Vec::new());
    let (mut batches, mut proven, mut outcomes) = (Vec::new(), (0, Vec::new()), Outcomes::EMPTY);
    for &choice in choices {
        let basic_block = workspace.basic_block_at(address, Isa::A64, &Toy).unwrap();
        let (needs, anywhere) = (basic_block.exit.needs, u64::from(choice) % size * 2);
        let caller = if needs == Needs::OutcomeOrTarget { stack.pop_front() } else { None };
        let (outcome, target) = match (needs, caller) {
            (Needs::Nothing, _) => (None, None),
            (Needs::Outcome, _) => (Some(choice % 2 == 0), None),
            (_, Some(_)) if choice > 20 => (Some(true), None),
            _ => (None, Some(anywhere)),
        };
        let taken = outcome != Some(false);
        address = target.or(caller).unwrap_or(basic_block.successor(taken));
        blocks.push(basic_block.executed(taken, Some(address)));
        if basic_block.exit.pushes {
            stack.push_front(basic_block.instructions.end());
            stack.truncate(ReturnStack::DEPTH);
        }
        outcomes.append(outcome.map_or(0, u64::from), outcome.is_some().into());
        if target.is_some() || outcome.is_some() && (choice < 8 || outcomes.len() == Outcomes::CAPACITY) {
            batches.push(Batch { outcomes, target });
            (proven, outcomes) = ((blocks.len(), stack.clone().into()), Outcomes::EMPTY);
        }
    }
    blocks.truncate(proven.0);
    (batches, blocks, proven.1)
}

fn follow<const DELIVERY: u8>(batches: &[Batch], workspace: &mut Workspace<'_>) -> Vec<u64> {
    let mut returns = ReturnStack::new();
    let mut fast = FastWalker::<DELIVERY>::new(workspace, &Toy, &mut returns, 0, Isa::A64);
    batches.iter().for_each(|&batch| fast.follow(batch).unwrap());
    fast.finish();
    std::iter::from_fn(|| returns.pop()).collect()
}

fn walk(batches: &[Batch], depth: Depth, cache: &mut Cache, code: &mut Image) -> Vec<Item> {
    let mut items = Vec::new();
    let mut workspace = Workspace { cache, code, sink: &mut items };
    let mut walker = BranchWalker::new(Toy, Isa::A64, depth);
    walker.resume(0, &mut workspace);
    batches.iter().for_each(|&batch| walker.follow(batch, &mut workspace));
    walker.end_gap(None, &mut workspace);
    drop(workspace);
    items
}

#[test]
fn counts_arrive_when_the_workspace_is_dropped_unless_they_are_deferred() {
    let code = &mut image(vec![BRANCH, 0]);
    let batches = [Batch { outcomes: Outcomes::new(0b111, 3), target: None }; 2];
    let total = |tally: &Tally| tally.blocks().map(|(_, times)| times).sum::<u64>();
    let (cache, tally) = (&mut Cache::new(), &mut Tally::new());
    follow::<COUNTED>(&batches, &mut Workspace { cache, code, sink: tally });
    assert_eq!(total(tally), 6);
    assert_eq!((cache.statistics().hits, cache.statistics().misses), (1, 1));

    cache.defer_counts();
    follow::<COUNTED>(&batches, &mut Workspace { cache, code, sink: tally });
    assert_eq!(total(tally), 6);
    cache.flush_counts(tally);
    assert_eq!(total(tally), 12);
}

#[test]
fn two_protocols_share_a_cache_but_not_its_blocks() {
    struct NoBranches;

    impl Rules for NoBranches {
        fn decode(&self, bytes: &[u8], address: u64, isa: Isa) -> Result<Instruction, InstructionError> {
            Toy.decode(bytes, address, isa).map(|found| Instruction::new(found.len, Effect::None))
        }

        fn exit(&self, effect: Effect, end: u64) -> Exit {
            Toy.exit(effect, end)
        }
    }

    let code = &mut image(vec![BRANCH, 0, PLAIN, 0]);
    let mut workspace = Workspace { cache: &mut Cache::new(), code, sink: &mut Blocks::default() };
    assert_eq!(workspace.basic_block_at(0, Isa::A64, &Toy).unwrap().instructions.end(), 2);
    assert_eq!(workspace.basic_block_at(0, Isa::A64, &NoBranches).unwrap().instructions.end(), 4);
}

#[test]
fn a_basic_block_ends_where_the_code_does_and_fails_only_at_its_start() {
    let code = &mut image([vec![PLAIN; 80], vec![9, 9, PLAIN, 0, PLAIN]].concat());
    let mut workspace = Workspace { cache: &mut Cache::new(), code, sink: &mut Blocks::default() };
    let mut count =
        |at| workspace.basic_block_at(at, Isa::A64, &Toy).map(|found| found.instructions.instruction_count());
    assert_eq!([0, 64, 82].map(&mut count), [Ok(Block::MAX_INSTRUCTIONS), Ok(8), Ok(1)]);
    assert_eq!([80, 84].map(&mut count), [Err(GapCause::BadInstruction), Err(GapCause::MissingCode)]);
}

#[test]
fn the_fast_walker_stops_at_evidence_that_does_not_fit() {
    let (code, sink) = (&mut image(vec![BRANCH, 0, COMPUTED_CALL, 0]), &mut Blocks::default());
    let (cache, returns) = (&mut Cache::new(), &mut ReturnStack::new());
    let mut workspace = Workspace { cache, code, sink };
    let mut fast = FastWalker::<IN_ORDER>::new(&mut workspace, &Toy, returns, 0, Isa::A64);
    assert_eq!(fast.follow(Batch { outcomes: Outcomes::EMPTY, target: Some(0) }), Err(0));
    assert_eq!(fast.follow(Batch { outcomes: Outcomes::from_stop_bit(0b1_10111), target: None }), Err(3));
    assert_eq!(fast.finish(), 2);
    drop(workspace);
    assert_eq!(sink.0.len(), 2);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn outcomes_are_a_queue(bits in prop::collection::vec(any::<bool>(), 0..=63)) {
        let mut outcomes = Outcomes::EMPTY;
        bits.iter().for_each(|&bit| outcomes.append(bit.into(), 1));
        assert_eq!(outcomes.len() as usize, bits.len());
        assert_eq!(std::iter::from_fn(|| outcomes.pop()).collect::<Vec<_>>(), bits);
    }

    #[test]
    fn the_guard_stops_each_circle_soon_but_not_before_it_closes(lead in 0..300_u64, circle in 1..300_u64) {
        let mut guard = WalkGuard::new();
        let address = |step: u64| if step < lead { step } else { lead + (step - lead) % circle };
        let steps = (0..).take_while(|&step| guard.enter(address(step)).is_ok()).count() as u64;
        assert!((lead + circle..=3 * (lead + circle)).contains(&steps));
    }

    #[test]
    fn cached_paths_do_what_single_blocks_do(
        instructions in prop::collection::vec((PLAIN..=COMPUTED_CALL, any::<u8>()), 1..20),
        choices in prop::collection::vec(any::<u8>(), 0..1500),
        limit in prop_oneof![Just(Cache::DEFAULT_LIMIT), 0..10_000_usize],
    ) {
        let size = instructions.len() as u8 + 1;
        // A direct call leads forward, so that every circle takes evidence.
        let encode = |(&(opcode, any), index): (&(u8, u8), u8)| {
            [opcode, if opcode == CALL { index + any % (size - index) } else { any % size }]
        };
        let code = &mut image(instructions.iter().zip(1..).flat_map(encode).chain([RETURN, 0]).collect());
        let (batches, blocks, stack) = execute(code, size.into(), &choices);

        let (cache, mut ordered, mut tally) = (&mut Cache::with_limit(limit), Blocks::default(), Tally::new());
        assert_eq!(follow::<IN_ORDER>(&batches, &mut Workspace { cache, code, sink: &mut ordered }), stack);
        assert_eq!(ordered.0, blocks);
        assert_eq!(follow::<COUNTED>(&batches, &mut Workspace { cache, code, sink: &mut tally }), stack);
        let mut expected = Tally::new();
        blocks.iter().for_each(|block| expected.block(block));
        assert_eq!(tally.blocks().collect::<HashMap<_, _>>(), expected.blocks().collect());
        assert_eq!(tally.edges(), expected.edges());
        let statistics = cache.statistics();
        assert!(statistics.total() >= 2 * batches.len() as u64);
        if limit == Cache::DEFAULT_LIMIT {
            assert!(statistics.hits >= statistics.misses);
        }

        for depth in [Depth::Flow, Depth::PlainFlow] {
            let before = cache.statistics().total();
            let items = walk(&batches, depth, cache, code);
            assert!(items.into_iter().eq(blocks.iter().copied().map(Item::Block)));
            assert_eq!(cache.statistics().total() > before, depth == Depth::Flow && !batches.is_empty());
        }
    }

    #[test]
    fn the_branch_walker_makes_the_same_gaps_on_both_paths(
        instructions in prop::collection::vec((PLAIN..=COMPUTED_CALL + 1, 0..24_u8), 1..20),
        noise in prop::collection::vec((1..64_u64, prop::option::of(0..24_u64)), 0..60),
    ) {
        // The first batch fits the branch at 0, so the fast path always runs.
        let rest = instructions.iter().flat_map(|&(opcode, index)| [opcode, index]);
        let code = &mut image([BRANCH, 1].into_iter().chain(rest).collect());
        let batch = |(bits, target): (u64, Option<u64>)| {
            Batch { outcomes: Outcomes::from_stop_bit(bits), target: target.map(|index| 2 * index) }
        };
        let batches: Vec<Batch> = [(0b11, None)].into_iter().chain(noise).map(batch).collect();
        let cache = &mut Cache::new();
        assert_eq!(walk(&batches, Depth::Flow, cache, code), walk(&batches, Depth::PlainFlow, cache, code));
        assert!(cache.statistics().total() > 0);
    }
}

#[test]
fn the_caches_of_a_group_read_each_basic_block_once() {
    let reads = std::cell::Cell::new(0);
    let mut code = unspool_flow::CodeFn::new(|_, buffer: &mut [u8]| {
        reads.set(reads.get() + 1);
        buffer.fill(0);
        buffer.len()
    });
    let group = unspool_flow::CacheGroup::new(4);
    let mut read_in = |mut cache: Cache| {
        let workspace = &mut Workspace { cache: &mut cache, code: &mut code, sink: &mut Vec::new() };
        let mut at = |address| workspace.basic_block_at(address, Isa::A64, &Toy).unwrap().instructions;
        ((0..3000).map(|index| at(4 * index)).collect::<Vec<_>>(), reads.replace(0))
    };
    let [alone, first, second] = [Cache::new(), group.cache(), group.cache()].map(&mut read_in);
    assert_eq!(first, alone);
    assert_eq!(second, (alone.0, 0));
}
