//! How unlikely it is that a frame starts at an offset.
//!
//! A frame has no signature, so each of the 16 phases is read as frames, and each frame is given a cost: about the bits
//! that it would take to describe. The true phase is the cheapest. A phase that is an odd count away names many IDs, and
//! reserved ones. One that is an even count away has the same IDs, but takes a byte of data for the flags. That scrambles
//! bit 0 of half the data, so the common bytes of trace become less common.
//!
//! Where in its frame an ID stands says little: ETBs and TMCs repeat an ID at any place.

use super::frame::{self, Frame, LEN, NULL_ID, Part};
use crate::itm;
use crate::parse::Parsed;

/// A data byte costs what its rarity says, up to this.
const RAREST_DATA: f32 = 7.5;
/// It also costs this, so that zeros are cheaper as padding than as data.
const ANY_DATA: f32 = 0.75;
/// The share of its rarity that it costs among sound ITM packets, or after the same two bytes as before.
const EXPECTED_DATA: f32 = 0.3;
/// A byte that is in no frame, or is padding other than zero. It costs more than any data does.
pub(super) const JUNK: u32 = 9;
/// An ID, beside what its rarity costs.
const ID: u32 = 1;
/// An ID that is named less often than once in 2 to this power is likely noise, and costs more.
const RARITY_OF_NOISE: u32 = 6;
const RARE_ID: u32 = 24;
/// An ID that ends padding, or is repeated, other than at the start of a frame. These settle ties.
const LATE_ID_AFTER_PADDING: u32 = 3;
const LATE_REPEATED_ID: u32 = 1;
const STRAY_FLAG: u32 = 24;
const RESERVED_ID: u32 = 300;
/// So many sound ITM packets in a row are rarely chance.
const ITM_STREAK: u8 = 16;

/// The cost of the frame at each offset that has room for one.
pub(super) fn frame_costs(bytes: &[u8]) -> Vec<u32> {
    let mut costs = vec![0; (bytes.len() + 1).saturating_sub(LEN)];
    for phase in 0..LEN.min(costs.len()) {
        let frames = bytes[phase..].as_chunks().0;
        let mut model = Model::new(frames);
        for (cost, frame) in costs[phase..].iter_mut().step_by(LEN).zip(frames) {
            *cost = model.cost(frame);
        }
    }
    costs
}

/// What is known of the frames of one phase.
struct Model {
    id_costs: [u32; 128],
    data_costs: [f32; 256],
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
    const HASH_BITS: u32 = 12;

    fn new(frames: &[Frame]) -> Model {
        let (mut ids, mut data, mut id) = ([0u32; 128], [0.5f32; 256], None);
        for frame in frames {
            frame::ids(frame).for_each(|id| ids[usize::from(id)] += 1);
            if !frame::ids(frame).all(frame::is_legal) {
                id = None;
                continue;
            }
            frame::parts(frame, &mut id, |part| {
                if let Part::Data(_, byte) = part {
                    data[usize::from(byte)] += 1.0;
                }
            });
        }
        let (all_ids, all_data) = (ids.iter().sum::<u32>().max(1), data.iter().sum::<f32>());
        let rarities = ids.map(|count| (all_ids / count.max(1)).ilog2());
        Model {
            id_costs: rarities.map(|rarity| ID + rarity + u32::from(rarity >= RARITY_OF_NOISE) * RARE_ID),
            data_costs: data.map(|count| (all_data / count).log2().min(RAREST_DATA)),
            id: None,
            // A short capture has no room for a whole streak.
            sources: [Source { streak: ITM_STREAK - 3, ..Source::default() }; 128],
            triples: [u32::MAX; 1 << Model::HASH_BITS],
        }
    }

    fn cost(&mut self, frame: &Frame) -> u32 {
        if frame::is_filler(frame) || frame::is_barrier(frame) {
            return 0;
        }
        if !frame::ids(frame).all(frame::is_legal) {
            self.id = None;
            return RESERVED_ID;
        }
        let (mut structure, mut data) = (0, 0.0);
        frame::parts(frame, &mut self.id, |part| match part {
            Part::Id { id, late_after } => {
                structure += self.id_costs[usize::from(id)];
                structure += match late_after {
                    None => 0,
                    // Padding is not named twice in a frame.
                    Some(NULL_ID) => LATE_ID_AFTER_PADDING + u32::from(id == NULL_ID) * JUNK,
                    Some(_) => LATE_REPEATED_ID,
                };
            }
            Part::StrayFlag => structure += STRAY_FLAG,
            Part::Padding(byte) => structure += u32::from(byte != 0) * JUNK,
            Part::Data(id, byte) => {
                let source = &mut self.sources[usize::from(id.unwrap_or(NULL_ID))];
                source.add(byte);
                let slot = source.recent.wrapping_mul(0x9e37_79b1) >> (u32::BITS - Model::HASH_BITS);
                let earlier = std::mem::replace(&mut self.triples[slot as usize], source.recent);
                let is_expected = earlier == source.recent || source.streak >= ITM_STREAK;
                data += ANY_DATA
                    + self.data_costs[usize::from(byte)] * if is_expected { EXPECTED_DATA } else { 1.0 };
            }
        });
        if !frame::names_id(frame) && structure > 0 {
            // This is no padding, so the ID that said so was read out of phase.
            self.id = None;
        }
        structure + f32::round(data) as u32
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
