//! Numbers the chains of inlined calls that instructions lie in.

use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;

use crate::functions::{FunctionId, InlinedCall};

/// Threads race for these numbers, so no output may depend on their values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct ChainId(u32);

impl ChainId {
    pub(super) const EMPTY: ChainId = ChainId(u32::MAX);
}

/// The innermost call of a chain.
#[derive(Clone, Copy, Debug)]
pub(super) struct ChainEnd {
    pub(super) function: FunctionId,
    pub(super) outer: ChainId,
    /// The length of the chain.
    pub(super) depth: u8,
}

/// Shared by all threads.
#[derive(Debug, Default)]
pub(super) struct Chains(Mutex<Numbered>);

#[derive(Debug, Default)]
struct Numbered {
    ends: Vec<ChainEnd>,
    ids: HashMap<(ChainId, FunctionId, u64), ChainId>,
}

impl Chains {
    /// The calls come outermost first.
    pub(super) fn id(&self, calls: &[InlinedCall]) -> ChainId {
        let Numbered { ends, ids } = &mut *self.lock();
        let mut outer = ChainId::EMPTY;
        for (depth, call) in (1..).zip(calls) {
            outer = *ids.entry((outer, call.function, call.instance)).or_insert_with(|| {
                ends.push(ChainEnd { function: call.function, outer, depth });
                ChainId(ends.len() as u32 - 1)
            });
        }
        outer
    }

    fn lock(&self) -> MutexGuard<'_, Numbered> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One thread's copy of the [`Chains`], which it can read without a lock.
#[derive(Debug)]
pub(super) struct ChainCopy<'a> {
    shared: &'a Chains,
    ends: Vec<ChainEnd>,
}

impl<'a> ChainCopy<'a> {
    pub(super) fn new(shared: &'a Chains) -> ChainCopy<'a> {
        ChainCopy { shared, ends: Vec::new() }
    }

    /// `None` for the empty chain.
    pub(super) fn end(&mut self, id: ChainId) -> Option<ChainEnd> {
        if id != ChainId::EMPTY && id.0 as usize >= self.ends.len() {
            self.ends.extend_from_slice(&self.shared.lock().ends[self.ends.len()..]);
        }
        self.ends.get(id.0 as usize).copied()
    }
}
