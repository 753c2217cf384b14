//! What the engine offers a trace protocol.
//!
//! A trace holds only what the code cannot tell: whether conditional branches were taken (*outcomes*), and where
//! indirect ones led (*targets*). The engine reads the code, walks it, and caches the paths that repeat.
//!
//! # Writing a decoder
//!
//! 1. Implement [`Rules`], which say what the trace holds for each kind of instruction.
//! 2. In each method of [`Decoder`](crate::Decoder), put the cache, the code and the sink into a [`Workspace`].
//!    Dropping it hands the sink its counts.
//! 3. Give the pushed bytes to a [`Carry`], which keeps a packet that is cut in two and counts offsets.
//! 4. Parse each packet, and tell a [`BranchWalker`] what it says. Stop when the sink
//!    [is full](crate::Sink::is_full).
//! 5. Implement [`TraceProtocol`](crate::TraceProtocol), so that recordings and analyses can make the decoder.
//!
//! Here are the first four steps, for a made-up processor and a trace whose packets have two bytes:
//!
//! ```
//! use unspool_flow::engine::{Batch, BranchWalker, Carry, Consumed, Exit, Needs, Outcomes, Rules, Workspace};
//! use unspool_flow::{BranchKind, Cache, Depth, Effect, GapCause, Image, Instruction, InstructionError, Isa, Tally};
//!
//! /// An instruction is one byte: 0 does nothing, and any other is a conditional jump back by so many.
//! struct ByteRules;
//!
//! impl Rules for ByteRules {
//!     fn decode(&self, bytes: &[u8], address: u64, _: Isa) -> Result<Instruction, InstructionError> {
//!         let effect = match *bytes.first().ok_or(InstructionError::Truncated)? {
//!             0 => Effect::None,
//!             back => {
//!                 let target = Some(address.wrapping_sub(back.into()));
//!                 Effect::Branch { kind: BranchKind::Jump, conditional: true, target }
//!             }
//!         };
//!         Ok(Instruction::new(1, effect))
//!     }
//!
//!     fn exit(&self, effect: Effect, _: u64) -> Exit {
//!         let needs = if effect == Effect::None { Needs::Nothing } else { Needs::Outcome };
//!         Exit { needs, pushes: false }
//!     }
//! }
//!
//! let (mut cache, mut code, mut tally) = (Cache::new(), Image::new(), Tally::new());
//! code.map(0x40, [0, 0, 2]);
//! let mut carry = Carry::default();
//! let mut walker = BranchWalker::new(ByteRules, Isa::X86_64, Depth::Flow);
//!
//! // `A` gives an address, and `O` eight outcomes. The pieces cut the packets in two.
//! for piece in [b'A', 0x40, b'O', 0xff, b'O', 0xff, b'O', 0xfe].chunks(3) {
//!     let workspace = &mut Workspace { cache: &mut cache, code: &mut code, sink: &mut tally };
//!     carry.push(piece, |bytes, offset| {
//!         let mut at = 0;
//!         while let Some(&[header, payload]) = bytes[at..].first_chunk() {
//!             walker.offset = offset + at as u64;
//!             match header {
//!                 b'A' => walker.resume(payload.into(), workspace),
//!                 b'O' => {
//!                     let outcomes = Outcomes::new(payload.into(), 8);
//!                     walker.follow(Batch { outcomes, target: None }, workspace);
//!                 }
//!                 _ => walker.lose(GapCause::BadPacket, workspace),
//!             }
//!             at += 2;
//!             if workspace.sink.is_full() {
//!                 return Consumed::StoppedAt(at);
//!             }
//!         }
//!         Consumed::UpTo(at)
//!     });
//! }
//!
//! assert_eq!(tally.blocks().map(|(_, times)| times).sum::<u64>(), 24);
//! assert_eq!((cache.statistics().hits, cache.statistics().misses), (1, 2));
//! ```
//!
//! # Writing a walker
//!
//! Intel PT and CoreSight have rules for interrupts, speculation and errata that a [`BranchWalker`] does not know.
//! Each has its own walker, made of the same parts:
//!
//! | To | Use |
//! | --- | --- |
//! | take a block at a time, as the *plain walker* | [`Workspace::basic_block_at`], then [`BasicBlock::executed`] |
//! | stop a walk that uses no trace | [`WalkGuard`] |
//! | follow compressed returns | [`ReturnStack`] |
//! | take a whole [`Batch`] with one lookup | [`FastWalker`], and [`PackedOutcomes`] to avoid unpacking |
//! | take hundreds at a time, whatever packets they came in | [`Tokens`], then [`Workspace::follow_tokens`] |
//! | report lost flow | [`GapTracker`] |
//! | follow time, threads and address spaces | [`ContextTracker`] |
//!
//! Write the plain walker first. It takes whatever the fast walker leaves, and it is the reference that tests hold
//! the fast walker equal to.

mod basic_block;
mod batch;
mod branch_walker;
pub(crate) mod cache;
mod carry;
mod context_tracker;
mod counts;
mod fast_walker;
mod gap_tracker;
mod graph;
mod ids;
mod interworking;
mod learn;
mod outcomes;
mod path_table;
mod returns;
mod rules;
mod shared_code;
pub(crate) mod taken;
mod token_walk;
mod tokens;
mod walk_guard;
mod workspace;

pub use basic_block::BasicBlock;
pub use batch::{Batch, PackedOutcomes};
pub use branch_walker::BranchWalker;
pub use carry::{Carry, Consumed, Piece};
pub use context_tracker::ContextTracker;
pub use fast_walker::{COUNTED, FastWalker, IN_ORDER, SKIPPED};
pub use gap_tracker::GapTracker;
pub use interworking::{pointee, pointer};
pub use outcomes::Outcomes;
pub use returns::ReturnStack;
pub use rules::{Exit, Needs, Rules};
pub use token_walk::{Followed, TokenWalk};
pub use tokens::{TokenCount, TokenWriter, Tokens};
pub use walk_guard::WalkGuard;
pub use workspace::Workspace;

/// Makes room in a list of the cache. It grows fourfold, since each copy touches fresh memory, and unused room costs none.
#[inline]
pub(crate) fn reserve<T>(list: &mut Vec<T>, room: usize) {
    if list.capacity() - list.len() < room {
        list.reserve_exact((list.len() * 3).max(room).max(1 << 9));
    }
}

/// Lengthens such a list to `len`.
#[inline(never)]
pub(crate) fn grow<T>(list: &mut Vec<T>, len: usize, value: impl FnMut() -> T) {
    reserve(list, len - list.len());
    list.resize_with(len, value);
}
