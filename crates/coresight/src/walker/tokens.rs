//! Packets of plain flow, read ahead of the walkers.
//!
//! Speculation and cycle counts put other packets between the atoms of a batch. A protocol resolves those as it makes
//! tokens, and the batches are cut from the tokens. A token keeps its offset, so that the plain walker can take over at
//! any atom and report what it would have from the packets.

use unspool_flow::engine::{Batch, Outcomes, Workspace};

use super::fast::BatchReader;
use super::{Followed, Walker};

/// How many tokens are made at a time. They stay in the L1 cache, and a sink that fills up gets few blocks too many.
pub(crate) const MAX_TOKENS: usize = 384;

/// A longer row of atoms is cut after just so many, so that its batches do not depend on how it was packed.
const BATCH_ATOMS: u32 = 24;

/// What one packet says of plain flow. The fields apply in their order.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Token {
    pub(crate) offset: u64,
    /// The atoms: 1 for E, with the newest in bit 0.
    pub(crate) bits: u32,
    /// How many, up to [`Token::MAX_ATOMS`].
    pub(crate) count: u32,
    /// Only for a sink that wants time.
    pub(crate) cycles: Option<u32>,
    /// A pointer that suits the execution state.
    pub(crate) target: Option<Target>,
}

/// A pointer, by how its packet gave it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    /// With 32 bits or more.
    Whole(u64),
    /// As a change to an earlier address.
    Compressed(u64),
}

impl Target {
    #[inline(always)]
    pub(crate) fn new(pointer: u64, is_whole: bool) -> Target {
        if is_whole { Target::Whole(pointer) } else { Target::Compressed(pointer) }
    }

    #[inline(always)]
    pub(crate) fn pointer(self) -> u64 {
        let (Target::Whole(pointer) | Target::Compressed(pointer)) = self;
        pointer
    }
}

impl Token {
    /// Those of ETMv4's longest Atom Format 6 packet.
    pub(crate) const MAX_ATOMS: u32 = 24;

    /// Removes the newest `count` atoms, which it must have, and gives them as a token.
    pub(crate) fn split_off(&mut self, count: u32) -> Token {
        let newest = Token { bits: self.bits & ((1 << count) - 1), count, ..*self };
        self.bits >>= count;
        self.count -= count;
        newest
    }
}

/// The least that the plain walker takes of a token.
enum Piece {
    Atom(bool),
    /// What follows its atoms.
    End(Token),
}

/// A place among tokens.
#[derive(Clone, Copy)]
struct TokenCursor<'a> {
    tokens: &'a [Token],
    /// How many atoms of the first token lie behind.
    done: u32,
}

impl<'a> TokenCursor<'a> {
    fn new(tokens: &'a [Token]) -> Self {
        TokenCursor { tokens, done: 0 }
    }

    /// The next piece, with its offset.
    fn next_piece(&mut self) -> Option<(u64, Piece)> {
        let (token, rest) = self.tokens.split_first()?;
        if self.done == token.count {
            *self = TokenCursor::new(rest);
            return Some((token.offset, Piece::End(*token)));
        }
        self.done += 1;
        Some((token.offset, Piece::Atom(token.bits >> (token.count - self.done) & 1 != 0)))
    }

    /// Moves past so many atoms, which must be there, but not past the end of the token that has the last.
    fn skip_atoms(&mut self, count: u32) {
        self.done += count;
        while self.done > self.tokens[0].count {
            self.done -= self.tokens[0].count;
            self.tokens = &self.tokens[1..];
        }
    }
}

/// Reads tokens as batches.
struct TokenBatches<'a> {
    /// Before and after the batch that was peeked last.
    start: TokenCursor<'a>,
    end: TokenCursor<'a>,
    /// Of that batch.
    count: u32,
    cycles: Option<u32>,
}

impl BatchReader for TokenBatches<'_> {
    type Outcomes = Outcomes;

    /// The packets are consumed already.
    const CAN_PAUSE: bool = false;

    #[inline(always)]
    fn peek(&mut self) -> Option<Batch> {
        let TokenCursor { mut tokens, done } = self.start;
        let mut token = tokens.first()?;
        let mut count = token.count - done;
        let mut bits = u64::from(token.bits) & ((1 << count) - 1);
        while count <= BATCH_ATOMS
            && token.target.is_none() & token.cycles.is_none()
            && let Some(next) = tokens.get(1)
        {
            (token, tokens) = (next, &tokens[1..]);
            bits = bits << token.count | u64::from(token.bits);
            count += token.count;
        }
        let excess = count.saturating_sub(BATCH_ATOMS);
        let (end, cycles, target) = match excess {
            0 => (TokenCursor::new(&tokens[1..]), token.cycles, token.target.map(Target::pointer)),
            _ => (TokenCursor { tokens, done: token.count - excess }, None, None),
        };
        (self.end, self.count, self.cycles) = (end, count - excess, cycles);
        (count > 0).then(|| Batch { outcomes: Outcomes::new(bits >> excess, self.count), target })
    }

    #[inline(always)]
    fn advance(&mut self) -> Option<u32> {
        self.start = self.end;
        self.cycles
    }
}

/// When the trace says that an indirect branch went to the top of the return stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Inference {
    /// ETMv4: when more flow comes before an address.
    AtNextAtom,
    /// PTM: when the branch's own packet has no address.
    AtEndOfPacket,
}

impl Walker {
    /// Does all that `tokens` say, whose atoms are those of waypoints. The fast walker takes what it can.
    pub(crate) fn take_tokens(
        &mut self,
        tokens: &[Token],
        inference: Inference,
        workspace: &mut Workspace<'_>,
    ) {
        let mut cursor = TokenCursor::new(tokens);
        loop {
            if self.can_follow() {
                let mut batches = TokenBatches { start: cursor, end: cursor, count: 0, cycles: None };
                let followed = self.follow(&mut batches, workspace);
                cursor = batches.start;
                if let Followed::AllBut(left) = followed {
                    cursor.skip_atoms(batches.count - left);
                }
            }
            let Some((offset, piece)) = cursor.next_piece() else { return };
            self.offset = offset;
            match piece {
                Piece::Atom(taken) => self.atom(taken, workspace),
                Piece::End(Token { cycles, target, .. }) => {
                    if inference == Inference::AtEndOfPacket && target.is_none() {
                        self.infer_target(workspace);
                    }
                    if let Some(cycles) = cycles {
                        self.cycles(cycles.into(), workspace);
                    }
                    if let Some(target) = target {
                        self.address(target, workspace);
                    }
                }
            }
        }
    }
}
