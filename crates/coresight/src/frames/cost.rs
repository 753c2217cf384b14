//! How unlikely it is that a frame starts at an offset.
//!
//! A frame has no signature, so each of the 16 phases is read as frames, and each frame is given a cost: about the bits
//! that it would take to describe. The true phase is the cheapest. It names few IDs and no reserved one, its padding is
//! zero, and its data is sound ITM or repeats as instruction trace does.

use super::frame::{self, Frame, LEN, NULL_ID, Part};
use crate::itm;
use crate::parse::Parsed;

/// A data byte among sound ITM packets, one that came after the same two bytes before, and any other.
const ITM_DATA: u32 = 1;
const REPEATED_DATA: u32 = 2;
const NEW_DATA: u32 = 8;
/// A byte that is in no frame, or is padding other than zero. It costs more than any data does.
pub(super) const JUNK: u32 = 9;
/// An ID, beside what its rarity costs.
const ID: u32 = 1;
/// A formatter mostly names a source at the start of a frame, and all the more if it was idle or repeats the ID.
const INNER_ID: u32 = 3;
const LATE_ID: u32 = 3;
/// An ID that is named less often than once in 2 to this power is likely noise, and costs more.
const RARITY_OF_NOISE: u32 = 6;
const RARE_ID: u32 = 24;
const STRAY_FLAG: u32 = 24;
const RESERVED_ID: u32 = 300;
/// So many sound ITM packets in a row are rarely chance.
const ITM_STREAK: u8 = 16;

#[derive(Clone, Copy, Default)]
struct Cost {
    structure: u32,
    data: u32,
}

/// The cost of the frame at each offset that has room for one.
pub(super) fn frame_costs(bytes: &[u8]) -> Vec<u32> {
    let phases: [Vec<Cost>; LEN] = std::array::from_fn(|phase| {
        let frames = bytes.get(phase..).unwrap_or_default().as_chunks().0;
        let mut model = Model::new(frames);
        frames.iter().map(|frame| model.cost(frame)).collect()
    });
    let mean =
        |costs: &Vec<Cost>| costs.iter().map(|cost| cost.data as f32).sum::<f32>() / costs.len() as f32;
    let means = phases.each_ref().map(mean);
    // Phases an even count apart have the same IDs, and take different bytes for the flags. One that hides a counter
    // there looks a little cheaper than the true one, so a small lead in data is no evidence.
    let scales: [f32; LEN] = std::array::from_fn(|phase| {
        let least = means.iter().skip(phase % 2).step_by(2).copied().fold(f32::INFINITY, f32::min);
        (least / means[phase]).max(0.75)
    });
    let cost = |at: usize| {
        let Cost { structure, data } = phases[at % LEN][at / LEN];
        structure + (data as f32 * scales[at % LEN]).round() as u32
    };
    (0..(bytes.len() + 1).saturating_sub(LEN)).map(cost).collect()
}

/// What is known of the frames of one phase.
struct Model {
    id_costs: [u32; 128],
    id: Option<u8>,
    /// By ID. That of padding stands for data before any ID.
    sources: [Source; 128],
    /// Triples of data bytes that came before, by a hash.
    triples: [u32; 1 << Model::HASH_BITS],
}

#[derive(Clone, Copy, Default)]
struct Source {
    /// The last three bytes.
    recent: u32,
    /// The start of an ITM packet, and its length so far.
    packet: [u8; 8],
    len: u8,
    /// How many sound ITM packets have come in a row.
    streak: u8,
}

impl Model {
    const HASH_BITS: u32 = 10;

    fn new(frames: &[Frame]) -> Model {
        let mut counts = [0u32; 128];
        frames.iter().flat_map(frame::ids).for_each(|id| counts[usize::from(id)] += 1);
        let total = counts.iter().sum::<u32>().max(1);
        let rarities = counts.map(|count| (total / count.max(1)).ilog2());
        let id_costs = rarities.map(|rarity| ID + rarity + u32::from(rarity >= RARITY_OF_NOISE) * RARE_ID);
        // A short capture has no room for a whole streak.
        let source = Source { streak: ITM_STREAK - 3, ..Source::default() };
        Model { id_costs, id: None, sources: [source; 128], triples: [u32::MAX; 1 << Model::HASH_BITS] }
    }

    fn cost(&mut self, frame: &Frame) -> Cost {
        let mut cost = Cost::default();
        if frame::is_filler(frame) || frame::is_barrier(frame) {
            return cost;
        }
        if !frame::ids(frame).all(frame::is_legal) {
            self.id = None;
            return Cost { structure: RESERVED_ID, data: 0 };
        }
        frame::parts(frame, &mut self.id, |part| match part {
            Part::Id { id, at, is_late } => {
                let place = u32::from(at > 0 && id != NULL_ID) * INNER_ID + u32::from(is_late) * LATE_ID;
                // Padding is not named twice in a frame.
                cost.structure += u32::from(is_late && id == NULL_ID) * JUNK;
                cost.structure += self.id_costs[usize::from(id)] + place;
            }
            Part::StrayFlag => cost.structure += STRAY_FLAG,
            Part::Padding(byte) => cost.structure += u32::from(byte != 0) * JUNK,
            Part::Data(id, byte) => {
                let source = &mut self.sources[usize::from(id.unwrap_or(NULL_ID))];
                source.add(byte);
                let slot = source.recent.wrapping_mul(0x9e37_79b1) >> (u32::BITS - Model::HASH_BITS);
                let earlier = std::mem::replace(&mut self.triples[slot as usize], source.recent);
                cost.data += match earlier == source.recent {
                    _ if source.streak >= ITM_STREAK => ITM_DATA,
                    true => REPEATED_DATA,
                    false => NEW_DATA,
                };
            }
        });
        if !frame::names_id(frame) && cost.structure > 0 {
            // This is no padding, so the ID that said so was read out of phase.
            self.id = None;
        }
        cost
    }
}

impl Source {
    fn add(&mut self, byte: u8) {
        self.recent = (self.recent << 8 | u32::from(byte)) & 0xff_ffff;
        self.packet[usize::from(self.len)] = byte;
        self.len += 1;
        match itm::parse(&self.packet[..usize::from(self.len)]) {
            Parsed::Incomplete if usize::from(self.len) < self.packet.len() => return,
            Parsed::Packet(packet, _) if packet.is_usual() => self.streak = self.streak.saturating_add(1),
            _ => self.streak = 0,
        }
        self.len = 0;
    }
}
