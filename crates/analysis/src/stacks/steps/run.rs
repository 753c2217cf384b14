//! The actions of many paths as one list, so that no loop is as short, and as hard to predict, as one path.

use unspool_flow::Stamp;

use super::digests::{Packed, Store, Use};

/// So many uses of each piece are copied without asking how many it has.
const USUAL: usize = 6;

/// Pieces that ran one after another. Positions count instructions from their start.
#[derive(Default)]
pub(super) struct Run {
    pub(super) pieces: Vec<Packed>,
    /// Room for uses, of which the first `use_count` are the pieces'.
    uses: Vec<Use>,
    use_count: usize,
    /// For each stamp: the positions of the branches on either side of it that take trace.
    pub(super) places: Vec<(u32, u32)>,
    pub(super) instructions: u32,
}

impl Run {
    /// Whether no piece halts, and flow runs on from each.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        self.pieces.iter().fold(true, |all, piece| all & piece.has_next & (piece.until_halt == 0))
    }

    #[inline]
    pub(super) fn uses(&self) -> &[Use] {
        &self.uses[..self.use_count]
    }

    /// The position of the first branch that takes trace.
    pub(super) fn first_branch(&self, store: &Store) -> Option<u32> {
        let first = self.pieces.iter().position(|piece| piece.branches > 0)?;
        let before: u32 = self.pieces[..first].iter().map(|piece| u32::from(piece.instructions)).sum();
        Some(before + store.until_branch(self.pieces[first], 0))
    }

    /// Lists the uses of the pieces, and places `stamps` among them.
    #[inline]
    pub(super) fn join(&mut self, store: &Store, stamps: &[Stamp]) {
        let most = self.pieces.iter().map(|piece| usize::from(piece.uses)).sum::<usize>() + USUAL;
        if self.uses.len() < most {
            self.uses.resize(most, Use::default());
        }
        let (mut instructions, mut count) = (0, 0);
        for &piece in &self.pieces {
            let (from, to) = (store.uses_from(piece), &mut self.uses[count..]);
            match (from.first_chunk::<USUAL>(), to.first_chunk_mut()) {
                (Some(from), Some(to)) if usize::from(piece.uses) <= USUAL => {
                    *to = from.map(|used| used.after(instructions));
                }
                _ => to.iter_mut().zip(store.uses(piece)).for_each(|(to, used)| *to = used.after(instructions)),
            }
            count += usize::from(piece.uses);
            instructions += u32::from(piece.instructions);
        }
        (self.instructions, self.use_count) = (instructions, count);
        self.place(store, stamps);
    }

    #[inline]
    fn place(&mut self, store: &Store, stamps: &[Stamp]) {
        self.places.clear();
        let mut pieces = self.pieces.iter();
        // The piece in hand, what comes before it, and the position of the last branch before it.
        let (mut piece, mut instructions, mut branches, mut last_branch) = (Packed::default(), 0, 0, 0);
        for stamp in stamps {
            while stamp.branches >= branches + u32::from(piece.branches) {
                instructions += u32::from(piece.instructions);
                branches += u32::from(piece.branches);
                last_branch = if piece.branches > 0 { instructions } else { last_branch };
                piece = *pieces.next().expect("a branch follows each stamp");
            }
            let index = stamp.branches - branches;
            let at = |index| instructions + store.until_branch(piece, index);
            self.places.push((index.checked_sub(1).map_or(last_branch, at), at(index)));
        }
    }
}
