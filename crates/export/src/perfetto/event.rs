//! The packet of a `TrackEvent`. A timeline has millions, so they are encoded in place, where the other messages are built.

// `TrackEvent.Type`
pub(super) const SLICE_BEGIN: u64 = 1;
pub(super) const SLICE_END: u64 = 2;
pub(super) const INSTANT: u64 = 3;

// Wire types
const VARINT: u8 = 0;
const LENGTH_DELIMITED: u8 = 2;

/// The names of an event's arguments. Each is interned as its number here.
#[derive(Clone, Copy)]
pub(super) enum Argument {
    Instructions = 1,
    Entrance,
    Ending,
    Cause,
    Value,
    Cycles,
    Reason,
}

impl Argument {
    pub(super) const NAMES: [&str; 7] =
        ["instructions", "entrance", "ending", "cause", "value", "cycles", "reason"];
}

/// The interned name and category of a slice or an instant.
#[derive(Clone, Copy)]
pub(super) struct Label {
    pub(super) name: u64,
    pub(super) category: u64,
}

/// A packet that is being appended. It holds three arguments at most, whose texts are single words, so each of its
/// lengths takes one byte.
pub(super) struct EventPacket<'a> {
    out: &'a mut Vec<u8>,
    /// Where the packet and its event start.
    starts: [usize; 2],
}

impl<'a> EventPacket<'a> {
    #[inline(always)]
    pub(super) fn begin(
        out: &'a mut Vec<u8>,
        kind: u64,
        track: u64,
        time: u64,
        label: Option<Label>,
    ) -> Self {
        // `Trace.packet`: `timestamp`, `trusted_packet_sequence_id`, `sequence_flags` and `track_event`
        let packet = open(out, 1);
        number(out, 8, time);
        number(out, 10, super::messages::SEQUENCE.into());
        number(out, 13, super::messages::NEEDS_STATE.into());
        let event = open(out, 11);
        // `type`, `track_uuid`, `category_iids` and `name_iid`
        number(out, 9, kind);
        number(out, 11, track);
        if let Some(Label { name, category }) = label {
            number(out, 3, category);
            number(out, 10, name);
        }
        EventPacket { out, starts: [packet, event] }
    }

    /// `debug_annotations`, with `name_iid` and `uint_value`.
    #[inline(always)]
    pub(super) fn number(self, name: Argument, value: Option<u64>) -> Self {
        self.argument(name, value, |out, value| number(out, 3, value))
    }

    /// The same with `string_value`.
    #[inline(always)]
    pub(super) fn word(self, name: Argument, value: Option<&'static str>) -> Self {
        self.argument(name, value, |out, value| {
            let start = open(out, 6);
            out.extend_from_slice(value.as_bytes());
            close(out, start);
        })
    }

    #[inline(always)]
    fn argument<T>(self, name: Argument, value: Option<T>, write: impl FnOnce(&mut Vec<u8>, T)) -> Self {
        if let Some(value) = value {
            let start = open(self.out, 4);
            number(self.out, 1, name as u64);
            write(self.out, value);
            close(self.out, start);
        }
        self
    }

    #[inline(always)]
    pub(super) fn end(self) {
        self.starts.into_iter().for_each(|start| close(self.out, start));
    }
}

/// `field` is less than 16.
#[inline(always)]
fn number(out: &mut Vec<u8>, field: u8, mut value: u64) {
    if value < 0x80 {
        return out.extend_from_slice(&[field << 3 | VARINT, value as u8]);
    }
    out.push(field << 3 | VARINT);
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Begins a message or a string, and returns where its content starts.
#[inline(always)]
fn open(out: &mut Vec<u8>, field: u8) -> usize {
    out.extend_from_slice(&[field << 3 | LENGTH_DELIMITED, 0]);
    out.len()
}

#[inline(always)]
fn close(out: &mut [u8], start: usize) {
    debug_assert!(out.len() - start < 0x80);
    out[start - 1] = (out.len() - start) as u8;
}
