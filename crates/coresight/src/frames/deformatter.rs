//! Finding frames in a buffer, however it is cut into pieces.

use unspool_flow::GapCause;

use super::frame::{self, Frame, NULL_ID};
use super::{DSTREAM_BLOCK, DSTREAM_PAYLOAD, FULL_SYNC, Framing};

/// Splits a buffer into the streams of its sources.
///
/// It is a few words in size and owns no heap, so a clone serves as a checkpoint: give the clone the buffer
/// from its [`offset`](Deformatter::offset) on. A frame that the buffer ends in is never handed out, since
/// its last byte holds bits of the others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deformatter {
    framing: Framing,
    offset: u64,
    id: u8,
    partial: Frame,
    filled: u8,
    /// How many bytes of 0xff have come, from a place where only a sync can have one.
    ones: u64,
    /// Whether it is known where frames start.
    aligned: bool,
    /// Whether no good frame has come since the last loss.
    losing: bool,
}

/// How far a [`Deformatter`] got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// How many bytes it took: all of them, unless it stopped at a loss.
    pub consumed: usize,
    /// The loss that follows the data handed out so far.
    pub loss: Option<Loss>,
}

/// A place where any stream can lack bytes, so that its decoder must wait for a sync point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss {
    /// The offset in the buffer just past the frame or sync that showed it.
    pub offset: u64,
    /// [`GapCause::BadFrame`], or [`GapCause::LostTrace`] where the recorder marked a loss.
    pub cause: GapCause,
}

impl Deformatter {
    /// A deformatter at the start of a buffer. It drops data until a frame names an ID.
    pub fn new(framing: Framing) -> Deformatter {
        Deformatter {
            framing,
            offset: 0,
            id: NULL_ID,
            partial: [0; frame::LEN],
            filled: 0,
            ones: 0,
            aligned: framing == Framing::Memory,
            losing: false,
        }
    }

    /// How many bytes it has taken.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Starts again, for another buffer.
    pub fn reset(&mut self) {
        *self = Deformatter::new(self.framing);
    }

    /// Appends the bytes of source `id` to `stream`, up to the end of `input` or the next loss. An unformatted
    /// buffer is all one stream, whatever the ID.
    pub fn extract(&mut self, id: u8, input: &[u8], stream: &mut Vec<u8>) -> Progress {
        let everything = self.framing == Framing::Unformatted;
        self.push(input, |from, bytes| {
            if from == id || everything {
                stream.extend_from_slice(bytes);
            }
        })
    }

    /// Calls `data` with each sequence of bytes and its source's ID, up to the end of `input` or the next loss.
    /// Padding, and the formatter's own flush and trigger marks, are left out. Unformatted bytes have the ID 0.
    pub fn push(&mut self, input: &[u8], mut data: impl FnMut(u8, &[u8])) -> Progress {
        let mut rest = input;
        let mut cause = None;
        while !rest.is_empty() && cause.is_none() {
            let (len, is_trace) = self.next_section(rest.len());
            let mut section = &rest[..len];
            if !is_trace {
                section = &[];
            } else if self.framing == Framing::Unformatted {
                data(self.id, std::mem::take(&mut section));
            } else {
                cause = self.frames(&mut section, &mut data);
            }
            let taken = len - section.len();
            self.offset += taken as u64;
            rest = &rest[taken..];
        }
        let loss = cause.map(|cause| Loss { offset: self.offset, cause });
        Progress { consumed: input.len() - rest.len(), loss }
    }

    /// How many of the next bytes are alike in being trace or not, and which they are.
    fn next_section(&self, available: usize) -> (usize, bool) {
        if self.framing != Framing::Dstream {
            return (available, true);
        }
        let at = (self.offset % DSTREAM_BLOCK as u64) as usize;
        let end = if at < DSTREAM_PAYLOAD { DSTREAM_PAYLOAD } else { DSTREAM_BLOCK };
        (available.min(end - at), at < DSTREAM_PAYLOAD)
    }

    fn frames(&mut self, input: &mut &[u8], data: &mut impl FnMut(u8, &[u8])) -> Option<GapCause> {
        loop {
            if self.aligned && self.filled == 0 && self.ones == 0 && !self.losing {
                self.whole_frames(input, data);
            }
            let &byte = input.split_off_first()?;
            let cause = match self.framing {
                Framing::Memory => self.frame_byte(byte, data),
                _ => self.port_byte(byte, data),
            };
            if cause.is_some() && !std::mem::replace(&mut self.losing, true) {
                return cause;
            }
        }
    }

    /// Takes good frames, and the full syncs between them. A sync inside a frame reads as an illegal ID.
    #[inline]
    fn whole_frames(&mut self, input: &mut &[u8], data: &mut impl FnMut(u8, &[u8])) {
        let (mut rest, mut id) = (*input, self.id);
        let mut row = [0; size_of::<frame::Row>()];
        while let Some((frame, after)) = rest.split_first_chunk() {
            if let count @ 1.. = frame::unpack_row(rest, &mut row) {
                if frame::is_source(id) {
                    data(id, &row[..count * (frame::LEN - 1)]);
                }
                rest = &rest[count * frame::LEN..];
            } else if frame::unpack(frame, &mut id, data) {
                rest = after;
            } else if self.framing != Framing::Memory && rest.starts_with(&FULL_SYNC) {
                rest = &rest[FULL_SYNC.len()..];
            } else {
                break;
            }
        }
        *input = rest;
        self.id = id;
    }

    fn port_byte(&mut self, byte: u8, data: &mut impl FnMut(u8, &[u8])) -> Option<GapCause> {
        if byte == 0xff && (self.ones > 0 || self.filled.is_multiple_of(2)) {
            self.ones += 1;
            return None;
        }
        let ones = std::mem::take(&mut self.ones);
        match (ones, byte) {
            (3.., 0x7f) if !self.aligned => {
                self.aligned = true;
                None
            }
            _ if !self.aligned => None,
            (0, _) => self.frame_byte(byte, data),
            (1, 0x7f) => None,
            (3, 0x7f) if self.filled == 0 => None,
            // A full sync out of step. With two ones, its first was taken for data.
            (_, 0x7f) => {
                self.filled = 0;
                Some(GapCause::BadFrame)
            }
            // No sync after all: the ones overwrote frames, and the next full sync shows if they slipped too.
            _ => {
                let filled = (u64::from(self.filled) + ones + 1) % frame::LEN as u64;
                self.partial = [0xff; frame::LEN];
                self.filled = filled as u8;
                Some(GapCause::BadFrame)
            }
        }
    }

    fn frame_byte(&mut self, byte: u8, data: &mut impl FnMut(u8, &[u8])) -> Option<GapCause> {
        self.partial[usize::from(self.filled)] = byte;
        self.filled = (self.filled + 1) % frame::LEN as u8;
        if self.filled != 0 || (self.framing == Framing::Memory && frame::is_filler(&self.partial)) {
            None
        } else if frame::unpack(&self.partial, &mut self.id, data) {
            self.losing = false;
            None
        } else if frame::is_barrier(&self.partial) {
            self.id = NULL_ID;
            Some(GapCause::LostTrace)
        } else {
            // The ID stays, since a lone source may not name itself again for megabytes.
            Some(GapCause::BadFrame)
        }
    }
}
