//! Keeping in step with frames that come without syncs, as on an SWO pin.

use super::frame::{self, Frame, LEN, Part};
use super::phase;

/// Frames are handed on in batches of this size. As many bytes before and after a batch as [`CONTEXT`] help to judge it.
const BATCH: usize = 2048;
const CONTEXT: usize = 1024;
/// What it takes to believe that a capture starts inside a frame.
const FIRST_DOUBT: u32 = 24;
/// Within so many frames of a slip, an ID that has not come before is taken for a part of the damage.
const NEW_ID_REACH: usize = 3;

/// Stands for what is left out. Its ID is reserved, so a deformatter reports the loss.
const BAD_FRAME: Frame = [0xe1; LEN];
/// Makes a deformatter forget whose data it was reading.
const PADDING_FRAME: Frame = [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];

/// Finds the frames in a capture that may start inside one, and may have gained or lost bytes on its way.
///
/// What it gives is for a [`Deformatter`](super::Deformatter) of [`Framing::Memory`](super::Framing::Memory). Damage
/// becomes one bad frame. The frame on either side of a slip is left out too, since either may hold the place.
///
/// ```
/// use unspool_coresight::frames::{Aligner, Formatter, Framing};
///
/// let mut formatter = Formatter::new(Framing::Memory);
/// formatter.write(1, &b"\x01t\x01i\x01c\x01k\x01\n".repeat(50));
/// let frames = formatter.finish();
///
/// let (mut aligner, mut found) = (Aligner::default(), Vec::new());
/// aligner.push(&frames[5..], &mut found);
/// aligner.flush(&mut found);
/// assert_eq!(found, frames[16..]);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Aligner {
    /// Some context, then the bytes that wait.
    bytes: Vec<u8>,
    /// Where those that wait start.
    next: usize,
    progress: Progress,
    /// The ID in force at `next`.
    id: Option<u8>,
    usual: Features,
    /// Whether the phase rests on so few frames that the next are judged, however they look.
    is_in_doubt: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Progress {
    #[default]
    NoFrameYet,
    InStep,
    /// Bytes have been left out since the last frame.
    Lost,
}

/// What frames have that those of another phase would have differently.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Features {
    /// A bit for each ID that is named.
    ids: u128,
    has_late_id: bool,
    has_stray_flag: bool,
    has_dirty_padding: bool,
}

impl Features {
    fn add(&mut self, frame: &Frame, id: &mut Option<u8>) {
        if frame::is_filler(frame) || (!frame::names_id(frame) && *id != Some(frame::NULL_ID)) {
            return;
        }
        frame::parts(frame, id, |part| match part {
            Part::Id { id, late_after } => {
                self.ids |= 1 << id;
                self.has_late_id |= late_after.is_some();
            }
            Part::StrayFlag => self.has_stray_flag = true,
            Part::Padding(byte) => self.has_dirty_padding |= byte != 0,
            Part::Data(..) => {}
        });
    }
}

impl Aligner {
    /// Takes more of the capture, and appends to `frames` those that are certain by now. The last 3 KiB may wait.
    pub fn push(&mut self, bytes: &[u8], frames: &mut Vec<u8>) {
        let mut rest = bytes;
        while !rest.is_empty() {
            let room = self.next + BATCH + CONTEXT - self.bytes.len();
            let (piece, after) = rest.split_at(room.min(rest.len()));
            self.bytes.extend_from_slice(piece);
            rest = after;
            if piece.len() == room && !self.pass_usual(BATCH, frames) {
                self.judge(self.next + BATCH, frames);
            }
        }
    }

    /// Appends the whole frames that wait, for when the capture ends or stalls. More of it may follow.
    pub fn flush(&mut self, frames: &mut Vec<u8>) {
        let whole = (self.bytes.len() - self.next) / LEN * LEN;
        if whole > 0 && !self.pass_usual(whole, frames) {
            self.judge(self.bytes.len() + 1 - LEN, frames);
        }
    }

    /// Hands on `len` bytes if they and those after them have nothing new, which is far quicker to tell than the phase.
    fn pass_usual(&mut self, len: usize, frames: &mut Vec<u8>) -> bool {
        if self.progress != Progress::InStep || self.is_in_doubt {
            return false;
        }
        let (batch, after) = self.bytes[self.next..].split_at(len);
        let (mut features, mut id) = (self.usual, self.id);
        batch.as_chunks().0.iter().for_each(|frame| features.add(frame, &mut id));
        let id_after_batch = id;
        after.as_chunks().0.iter().for_each(|frame| features.add(frame, &mut id));
        if features != self.usual {
            return false;
        }
        frames.extend_from_slice(batch);
        self.id = id_after_batch;
        self.move_to(self.next + len);
        true
    }

    /// Works out the phase of all that it holds, and hands on the frames that start before `end`.
    fn judge(&mut self, end: usize, frames: &mut Vec<u8>) {
        // A short buffer of whole frames has little else to show for its phase.
        let is_whole = self.bytes.len() < CONTEXT && self.bytes.len().is_multiple_of(LEN);
        let doubt = if self.progress == Progress::InStep || is_whole { phase::SLIP } else { FIRST_DOUBT };
        let starts = phase::frame_starts(&self.bytes, self.next % LEN, doubt);
        let slips_between = |start: usize, next: usize| {
            !(next - start).is_multiple_of(LEN) && !phase::only_syncs(&self.bytes, start + LEN..next)
        };
        let is_near_slip = |index: usize, reach: usize| {
            let mut pairs =
                starts[index.saturating_sub(reach)..starts.len().min(index + reach + 1)].windows(2);
            pairs.any(|pair| slips_between(pair[0], pair[1]))
        };
        let names_new_id =
            |index: usize| frame::ids(&self.frame_at(starts[index])).any(|id| self.usual.ids >> id & 1 == 0);
        let is_certain = |index| !is_near_slip(index, if names_new_id(index) { NEW_ID_REACH } else { 1 });
        let waiting = self.next..end;
        let certain =
            (0..starts.len()).filter(|&index| waiting.contains(&starts[index]) && is_certain(index));
        let certain: Vec<usize> = certain.map(|index| starts[index]).collect();

        // A stall can bring so few frames that a slip among them does not show yet.
        self.is_in_doubt = end < self.next + CONTEXT;
        self.usual = Features { ids: self.usual.ids, ..Features::default() };
        for start in certain {
            self.leave_out(start, frames);
            let frame = self.frame_at(start);
            if frame::ids(&frame).all(frame::is_legal) {
                self.usual.add(&frame, &mut self.id);
            }
            frames.extend(frame);
            (self.next, self.progress) = (start + LEN, Progress::InStep);
        }
        // Syncs that `end` cuts are left out whole.
        let syncs = self.bytes[self.next..].chunks(4).take_while(|word| *word == super::FULL_SYNC).count();
        let end = end.max(self.next + 4 * syncs);
        self.leave_out(end, frames);
        self.move_to(end);
    }

    fn frame_at(&self, start: usize) -> Frame {
        *self.bytes[start..].first_chunk().expect("a frame starts only where it has room")
    }

    /// Reports as damage what lies between the last frame and `end`.
    fn leave_out(&mut self, end: usize, frames: &mut Vec<u8>) {
        if self.progress != Progress::InStep || phase::only_syncs(&self.bytes, self.next..end) {
            return;
        }
        (self.progress, self.is_in_doubt) = (Progress::Lost, true);
        frames.extend(BAD_FRAME);
        // A lone source may not name itself again for long. Among several, whose data follows is not known.
        if (0..128).filter(|&id| frame::is_source(id) && self.usual.ids >> id & 1 != 0).count() > 1 {
            frames.extend(PADDING_FRAME);
        }
        // Frames out of phase may have added to it.
        self.usual = Features::default();
    }

    fn move_to(&mut self, next: usize) {
        let unneeded = next.saturating_sub(CONTEXT);
        self.bytes.drain(..unneeded);
        self.next = next - unneeded;
    }
}
