//! ETMv3's way to the fast walker. Of the atoms that it has for each instruction, only the last of a basic block
//! decides anything. The others are dropped here, which leaves tokens like those of PTM.

use unspool_flow::engine::BasicBlock;

use super::Parser;
use super::outline::{NodeId, Outline, Stop, Walk};
use super::p_header::PHeader;
use crate::walker::{MAX_TOKENS, Target, Token};

/// With no more atoms at hand than this, there is room for those of any P-header.
const ROOM: u32 = u64::BITS - PHeader::MAX_ATOMS;

/// A place among the packets.
#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    /// Where the next packet starts.
    pub(super) position: usize,
    /// How many of its atoms lie behind. That is never all.
    pub(super) atoms: u32,
    /// The cycles of the packets before it.
    pub(super) cycles: u64,
}

pub(super) struct Tokeniser<'a, R> {
    pub(super) parser: &'a mut Parser,
    pub(super) cycle_accurate: bool,
    pub(super) outline: &'a mut Outline,
    /// Gives the basic block at a pointer.
    pub(super) read_code: R,
}

impl<R: FnMut(u32) -> Option<BasicBlock>> Tokeniser<'_, R> {
    /// Makes tokens of P-headers and plain branch addresses, for as many whole basic blocks from `here` on as simply
    /// fit them. So nothing is reported that needs the tokens' offsets, and they have none.
    ///
    /// `bytes` start with a P-header, of which `done` atoms lie behind. The last atom before any other packet is left,
    /// since an exception may yet cancel it.
    pub(super) fn read(&mut self, bytes: &[u8], done: u32, here: u32, tokens: &mut Vec<Token>) -> Progress {
        let p_header = |position: usize| PHeader::of(*bytes.get(position)?, self.cycle_accurate);
        let (mut position, mut cycles) = (0, 0);
        let node = self.outline.node_at(here);
        let mut walk = Walk { node, bits: 0, count: done.wrapping_neg(), kept: Token::default() };
        tokens.clear();
        while tokens.len() < MAX_TOKENS {
            let (mut bits, mut count, mut is_full) = (walk.bits, walk.count, false);
            while !is_full && let Some(header) = p_header(position) {
                bits = bits << header.count | u64::from(header.bits);
                count = count.wrapping_add(header.count.into());
                cycles += u64::from(header.cycles);
                position += 1;
                is_full = count > ROOM;
            }
            (walk.bits, walk.count) = (bits, count);
            let branch = self.parser.plain_branch(&bytes[position..]);

            let stop = loop {
                match self.outline.walk(&mut walk, branch.is_none().into()) {
                    Stop::TokenIsFull => tokens.push(std::mem::take(&mut walk.kept)),
                    Stop::Unread(pointer) => match (self.read_code)(pointer) {
                        Some(basic_block) => self.outline.learn(walk.node, &basic_block),
                        None => break Stop::Misfit,
                    },
                    stop => break stop,
                }
            };
            match branch {
                Some(branch) if walk.node == NodeId::INDIRECT => {
                    tokens.push(Token {
                        target: Some(Target::new(branch.pointer.into(), branch.is_whole)),
                        ..std::mem::take(&mut walk.kept)
                    });
                    walk.node = self.outline.node_at(branch.pointer);
                    position += self.parser.take_branch(branch);
                }
                // With branch broadcasting, an address repeats what the code says.
                Some(branch) if walk.count == 0 && self.outline.node_at(branch.pointer) == walk.node => {
                    position += self.parser.take_branch(branch);
                }
                // No basic block has as many instructions as there is room for.
                None if is_full && stop == Stop::NeedsMore => {}
                _ => break,
            }
        }
        if walk.kept.count > 0 {
            tokens.push(walk.kept);
        }

        // Back to the packet that has the oldest atom at hand.
        let mut atoms = 0;
        while atoms < walk.count
            && let Some(header) = p_header(position - 1)
        {
            position -= 1;
            atoms += u32::from(header.count);
            cycles -= u64::from(header.cycles);
        }
        Progress { position, atoms: atoms - walk.count, cycles }
    }
}
