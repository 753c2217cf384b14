//! The table of paths: what a batch does, from a given node.
//!
//! A path's key holds the node at which the path before it ended, so each search would wait for the last. The hot
//! loop therefore first tries a *prediction*, which it can fetch from the trace alone, and only compares the key.

use super::ids::{BlockId, Flags, NodeId, PathId, PathStart, Tag};
use super::reserve;
use super::returns::{INLINE_PUSHES, ReturnStack, StackEffect};

/// All that decides a path, but for the callers that it returns to.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, packed(4))]
pub(super) struct Key {
    /// With a stop bit, or raw if `start` says so.
    pub(super) outcomes: u64,
    /// The target that follows the outcomes, or 0.
    pub(super) target: u64,
    pub(super) start: PathStart,
}

/// 2^64 divided by the golden ratio, the multiplier of Fibonacci hashing.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

impl Key {
    /// The key by which the path is searched for.
    #[inline(always)]
    fn for_search(self) -> Key {
        Key { start: PathStart::new(self.start.node(), self.start.flags().without(Flags::IRREGULAR)), ..self }
    }

    #[inline(always)]
    fn hash(&self) -> u64 {
        let batch = (self.outcomes ^ self.target << 23).wrapping_mul(0xd6e8_feb8_6659_fd93).rotate_left(29);
        let product = u128::from(batch ^ u64::from(self.start.bits()) << 32) * u128::from(GOLDEN_RATIO);
        (product >> 64) as u64 ^ product as u64
    }

    /// The braces copy the fields, to which a packed struct allows no reference.
    #[inline(always)]
    pub(super) fn equals(&self, other: &Key) -> bool {
        self.start == other.start && { self.outcomes } == { other.outcomes } && { self.target } == {
            other.target
        }
    }
}

/// How much of its batch a path leaves for the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rest {
    pub(super) outcomes: u8,
    /// Whether the target, or the end of tracing, is still to come.
    pub(super) has_end: bool,
    /// With [`Flags::DEFERRED`]: whether the next branch that takes trace is one whose target can be deferred.
    pub(super) awaits_target: bool,
}

impl Rest {
    #[inline(always)]
    pub(super) fn is_nothing(self) -> bool {
        self.outcomes == 0 && !self.has_end
    }
}

/// All that the hot loop needs of a path. Without return compression, that is its first 32 bytes.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub(super) struct Entry {
    pub(super) key: Key,
    /// Where it ends.
    pub(super) next_node: NodeId,
    /// How often it ran since counts were last flushed.
    pub(super) count: u64,
    pub(super) stack: StackEffect,
    pub(super) rest: Rest,
}

impl Entry {
    /// Whether this is the path for a key and a stack.
    #[inline(always)]
    fn answers(&self, key: &Key, returns: &ReturnStack) -> bool {
        self.key.for_search().equals(key) && returns.fits(&self.stack)
    }
}

/// Where a path's lists start. They end where the next path's start.
#[derive(Clone, Copy, Default)]
struct ListStarts {
    blocks: u32,
    more_pushes: u32,
}

/// Where the prediction for a batch is kept: a hash of what the trace says.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PredictionSlot(u64);

impl PredictionSlot {
    /// `origin` is any number that tells where the batch starts.
    #[inline(always)]
    pub(super) fn new(origin: u64, outcomes: u64, target: u64) -> PredictionSlot {
        PredictionSlot((outcomes ^ origin.rotate_left(17) ^ target << 37).wrapping_mul(GOLDEN_RATIO))
    }

    #[inline(always)]
    fn index(self) -> usize {
        (self.0 >> (u64::BITS - PREDICTION_BITS)) as usize
    }

    #[inline(always)]
    fn tag(self) -> Tag {
        Tag::of(self.0 << PREDICTION_BITS)
    }
}

const PREDICTION_BITS: u32 = 16;
/// Most paths never run again. So only the first are kept at once: one for so many bytes of the cache's limit.
const BYTES_PER_FIRST_PATH: usize = 24 << 10;
/// A later path must be seen twice, and once more for each further so many times as many that are kept.
const FIRSTS_PER_SIGHTING: usize = 5;
/// The entries of so many paths fill a second-level cache.
const DISTANT_PATHS: usize = 1 << 12;
const SIGHTINGS: usize = 1 << 18;
/// Paths with one key differ in their callers. A search would slow down if they had no limit.
const MOST_WITH_ONE_KEY: usize = 16;

/// Where a search has ended with no path.
#[derive(Clone, Copy)]
pub(super) struct Vacancy {
    hash: u64,
    with_same_key: usize,
}

pub(crate) struct PathTable {
    /// A hash table with linear probing. A slot is a [`Tag`]ged id plus one, or 0 if it is empty.
    slots: Vec<u32>,
    /// [`Tag`]ged ids. Any value is harmless, since the key is compared.
    predictions: Box<[u32; 1 << PREDICTION_BITS]>,
    /// How often keys were looked for in vain: five bits of a hash, and a count in the lowest three.
    sightings: Vec<u8>,
    /// In the order of first use, which keeps neighbours in a trace close in memory.
    pub(super) entries: Vec<Entry>,
    /// One more than there are entries.
    starts: Vec<ListStarts>,
    blocks: Vec<BlockId>,
    /// The return addresses that do not fit in their paths' entries.
    more_pushes: Vec<u64>,
}

impl PathTable {
    pub(super) fn new() -> PathTable {
        PathTable {
            slots: vec![0; 1 << 10],
            predictions: vec![0; 1 << PREDICTION_BITS].try_into().expect("the length is the array's"),
            sightings: Vec::new(),
            entries: Vec::new(),
            starts: vec![ListStarts::default()],
            blocks: Vec::new(),
            more_pushes: Vec::new(),
        }
    }

    pub(super) fn clear(&mut self) {
        self.slots.fill(0);
        self.entries.clear();
        self.starts.truncate(1);
        self.blocks.clear();
        self.more_pushes.clear();
    }

    pub(super) fn bytes(&self) -> usize {
        // An entry also has its share of `slots`, `starts` and the list of counted paths.
        self.entries.len() * (size_of::<Entry>() + 24)
            + size_of_val(&*self.blocks)
            + size_of_val(&*self.more_pushes)
    }

    /// The predicted path, which may be any other or out of bounds.
    #[inline(always)]
    pub(super) fn predicted(&self, slot: PredictionSlot) -> PathId {
        slot.tag().unpack(self.predictions[slot.index()])
    }

    /// Reads the entries that are predicted for `slots`, so that all are on their way before one is needed. That pays
    /// only if there are too many to stay near the processor.
    #[inline(always)]
    pub(super) fn fetch<const RETURNS: bool>(&self, slots: impl Iterator<Item = PredictionSlot>) {
        if self.entries.len() < if RETURNS { DISTANT_PATHS } else { 4 * DISTANT_PATHS } {
            return;
        }
        let entries = slots.filter_map(|slot| self.entries.get(self.predicted(slot).index()));
        let ends = |entry: &Entry| entry.count as u8 ^ if RETURNS { entry.rest.outcomes } else { 0 };
        std::hint::black_box(entries.fold(0, |read, entry| read ^ ends(entry)));
    }

    #[inline(always)]
    pub(super) fn predict(&mut self, slot: PredictionSlot, path: PathId) {
        self.predictions[slot.index()] = slot.tag().pack(path);
    }

    /// The predicted path, if that is right.
    #[inline(always)]
    pub(super) fn check(&self, slot: PredictionSlot, key: &Key, returns: &ReturnStack) -> Option<PathId> {
        let path = self.predicted(slot);
        self.entries.get(path.index()).is_some_and(|entry| entry.answers(key, returns)).then_some(path)
    }

    #[inline(always)]
    pub(super) fn find(&self, key: &Key, returns: &ReturnStack) -> Result<PathId, Vacancy> {
        let hash = key.hash();
        let mut with_same_key = 0;
        for position in hash as u32 as usize.. {
            let slot = self.slots[position & (self.slots.len() - 1)];
            if slot == 0 {
                break;
            }
            // A slot with another tag gives an id that is out of bounds.
            let path = Tag::of(hash).unpack(slot - 1);
            if let Some(entry) = self.entries.get(path.index()) {
                if entry.answers(key, returns) {
                    return Ok(path);
                }
                with_same_key += 1;
            }
        }
        Err(Vacancy { hash, with_same_key })
    }

    /// Notes that a path was looked for in vain, and returns whether it is now worth keeping in a cache with this limit.
    #[inline]
    pub(super) fn admits(&mut self, vacancy: Vacancy, limit: usize) -> bool {
        const COUNT: u8 = 7;
        let first_paths = limit / BYTES_PER_FIRST_PATH;
        if vacancy.with_same_key >= MOST_WITH_ONE_KEY {
            return false;
        } else if self.entries.len() < first_paths {
            return true;
        }
        self.sightings.resize(SIGHTINGS, 0);
        let sighting = &mut self.sightings[(vacancy.hash >> 32) as usize % SIGHTINGS];
        let tag = (vacancy.hash >> 24) as u8 & !COUNT;
        let earlier = if *sighting & !COUNT == tag { *sighting & COUNT } else { 0 };
        *sighting = tag | (earlier + 1).min(COUNT);
        earlier == COUNT
            || usize::from(earlier) > self.entries.len() / (FIRSTS_PER_SIGHTING * first_paths).max(1)
    }

    /// Adds a path, with its blocks and all its open calls.
    pub(super) fn insert(&mut self, entry: &Entry, blocks: &[BlockId], pushed: &[u64]) -> PathId {
        reserve(&mut self.entries, 1);
        reserve(&mut self.blocks, blocks.len());
        self.blocks.extend_from_slice(blocks);
        self.more_pushes.extend(pushed.iter().skip(INLINE_PUSHES));
        self.starts.push(ListStarts {
            blocks: self.blocks.len() as u32,
            more_pushes: self.more_pushes.len() as u32,
        });
        let path = PathId::new(self.entries.len());
        self.entries.push(*entry);
        if self.entries.len() * 2 > self.slots.len() {
            self.slots = vec![0; self.slots.len() * 2];
            (0..path.index()).for_each(|earlier| self.add_to_slots(PathId::new(earlier)));
        }
        self.add_to_slots(path);
        path
    }

    fn add_to_slots(&mut self, path: PathId) {
        let hash = self.entries[path.index()].key.for_search().hash();
        let mask = self.slots.len() - 1;
        let mut position = hash as usize & mask;
        while self.slots[position] != 0 {
            position = (position + 1) & mask;
        }
        self.slots[position] = Tag::of(hash).pack(path) + 1;
    }

    #[inline]
    pub(super) fn blocks_of(&self, path: PathId) -> &[BlockId] {
        let index = path.index();
        &self.blocks[self.starts[index].blocks as usize..self.starts[index + 1].blocks as usize]
    }

    /// The return addresses of a path that do not fit in its entry.
    #[inline]
    pub(super) fn more_pushes_of(&self, path: PathId) -> &[u64] {
        let index = path.index();
        &self.more_pushes
            [self.starts[index].more_pushes as usize..self.starts[index + 1].more_pushes as usize]
    }
}
