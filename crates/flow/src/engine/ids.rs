//! The indices into a [`Cache`](crate::Cache), and the bits that are packed beside them.
//!
//! They all lose their meaning when the cache makes room. [`Cache::MAX_LIMIT`](crate::Cache::MAX_LIMIT) keeps each
//! within its field.

/// The index of a node in the control-flow graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct NodeId(u32);

impl NodeId {
    /// Stands for a target that the trace does not give. No node has it.
    pub(super) const UNKNOWN: NodeId = NodeId(u32::MAX);

    #[inline(always)]
    pub(super) fn new(index: usize) -> NodeId {
        NodeId(index as u32)
    }

    #[inline(always)]
    pub(super) fn index(self) -> usize {
        self.0 as usize
    }
}

/// Names one distinct executed [`Block`](crate::Block): a node, and which way its branch went.
///
/// Bit 0 is set if the branch was taken, and the bits above it are the [`NodeId`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BlockId(u32);

impl BlockId {
    #[inline(always)]
    pub(super) fn new(node: NodeId, taken: bool) -> BlockId {
        BlockId(node.0 << 1 | u32::from(taken))
    }

    #[inline(always)]
    pub(super) fn node(self) -> NodeId {
        NodeId(self.0 >> 1)
    }

    #[inline(always)]
    pub(super) fn is_taken(self) -> bool {
        self.0 & 1 != 0
    }

    /// A dense index, for tables with a value for each block.
    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// The index of a cached path. With its top bit set, it is instead that of a *loose* path: one that has just been
/// worked out, and is not kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PathId(u32);

impl PathId {
    /// No path has it.
    pub(super) const NONE: PathId = PathId(u32::MAX);
    const LOOSE: u32 = 1 << 31;

    #[inline(always)]
    pub(super) fn loose(index: usize) -> PathId {
        PathId(index as u32 | PathId::LOOSE)
    }

    /// Its index among the loose paths, if it is one.
    #[inline(always)]
    pub(super) fn loose_index(self) -> Option<usize> {
        self.0.checked_sub(PathId::LOOSE).map(|index| index as usize)
    }

    #[inline(always)]
    pub(super) fn new(index: usize) -> PathId {
        PathId(index as u32)
    }

    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// Nine bits of a hash, which tell most keys that share a slot apart.
///
/// A slot of the table of paths, or of its predictions, is one word:
///
/// ```text
///  31      23 22             0
/// |   tag    |     PathId     |
/// ```
///
/// XOR with the right tag leaves the id. With any other tag it leaves a number that is too large to be an id, so the
/// bounds check on the list of paths compares the tags too.
#[derive(Clone, Copy)]
pub(super) struct Tag(u32);

impl Tag {
    const ID_BITS: u32 = 23;

    /// Takes the top bits of `hash`.
    #[inline(always)]
    pub(super) fn of(hash: u64) -> Tag {
        Tag((hash >> 32) as u32 & u32::MAX << Tag::ID_BITS)
    }

    #[inline(always)]
    pub(super) fn pack(self, path: PathId) -> u32 {
        path.0 ^ self.0
    }

    /// The id in `slot`, which is out of bounds if the slot has another tag.
    #[inline(always)]
    pub(super) fn unpack(self, slot: u32) -> PathId {
        PathId(slot ^ self.0)
    }
}

/// The node at which a path starts, with flags that say how to read the rest of its key.
///
/// ```text
///      31           30          29       28         27        26     25     0
/// | HAS_TARGET | ENDS_TRACING | RAW | DEFERRED | IRREGULAR | RESUMES | NodeId |
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct PathStart(u32);

/// Some flags of a [`PathStart`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Flags(u32);

impl Flags {
    pub(super) const NONE: Flags = Flags(0);
    /// A target follows the outcomes.
    pub(super) const HAS_TARGET: Flags = Flags(1 << 31);
    /// Tracing stops after the outcomes, as flow goes to the target if there is one.
    pub(super) const ENDS_TRACING: Flags = Flags(1 << 30);
    /// The key holds the outcomes as [`PackedOutcomes::raw`](super::PackedOutcomes::raw) gives them.
    pub(super) const RAW: Flags = Flags(1 << 29);
    /// The target, if there is one, is that of the first branch. The outcomes follow it, as far as the next target.
    pub(super) const DEFERRED: Flags = Flags(1 << 28);
    /// The path uses only a part of its batch, or has more open calls than fit in its entry. A search ignores this
    /// flag and the hot loop does not, so that never meets such a path.
    pub(super) const IRREGULAR: Flags = Flags(1 << 27);
    /// The batch has no outcomes, and tracing starts again at its target. Its path has no blocks.
    pub(super) const RESUMES: Flags = Flags(1 << 26);

    #[inline(always)]
    pub(super) fn has(self, flags: Flags) -> bool {
        self.0 & flags.0 != 0
    }

    #[inline(always)]
    pub(super) fn with_if(self, flags: Flags, set: bool) -> Flags {
        Flags(self.0 | if set { flags.0 } else { 0 })
    }

    #[inline(always)]
    pub(super) fn without(self, flags: Flags) -> Flags {
        Flags(self.0 & !flags.0)
    }
}

impl PathStart {
    const NODE_MASK: u32 = Flags::RESUMES.0 - 1;

    #[inline(always)]
    pub(super) fn new(node: NodeId, flags: Flags) -> PathStart {
        PathStart(node.0 | flags.0)
    }

    #[inline(always)]
    pub(super) fn node(self) -> NodeId {
        NodeId(self.0 & PathStart::NODE_MASK)
    }

    #[inline(always)]
    pub(super) fn flags(self) -> Flags {
        Flags(self.0 & !PathStart::NODE_MASK)
    }

    /// The whole word, for hashing.
    #[inline(always)]
    pub(super) fn bits(self) -> u32 {
        self.0
    }
}
