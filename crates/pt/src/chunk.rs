//! Cutting a trace into parts that decode independently.

use unspool_flow::Chunk;

use crate::{Clock, Config, Packet, Packets, sync};

/// A PSB+ that takes more bytes than this is not cut at.
const MAX_HEADER: usize = 512;

impl Config {
    /// The first time that a decoder reports from `trace`, if its first PSB+ gives one.
    pub fn first_ticks(&self, trace: &[u8]) -> Option<u64> {
        let chunk = self.find_chunk(trace, 0)?;
        chunk.ticks.filter(|_| sync::forward(trace, 0) == Ok(chunk.offset as usize))
    }

    /// The first chunk that starts within `trace`, which starts at `offset` of its stream: a PSB+ that states
    /// enough for decoding to start there.
    pub fn find_chunk(&self, trace: &[u8], offset: u64) -> Option<Chunk> {
        let mut packets = Packets::with_errata(trace, self.errata);
        loop {
            let start = packets.sync_forward().ok()?;
            packets.next();
            let (mut clock, mut has_mode) = (Clock::new(self.timing), false);
            for (_, packet) in packets.clone().take_while(|(at, _)| at - start < MAX_HEADER) {
                match packet {
                    Ok(Packet::PsbEnd) if has_mode => {
                        return Some(Chunk::new(offset + start as u64, clock.now().ticks));
                    }
                    Ok(Packet::ModeExec { .. }) => has_mode = true,
                    Ok(packet) if crate::signal::belongs_in_header(&packet) => clock.update(&packet),
                    _ => break,
                }
            }
        }
    }
}
