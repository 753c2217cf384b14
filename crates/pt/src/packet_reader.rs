//! The packets of a trace that is still arriving.

use unspool_flow::engine::{Carry, Consumed, Piece};
use unspool_flow::{PacketReader, TracePacket};

use crate::packet::Parser;
use crate::{Errata, LastIp, ListedPacket, Packet, PacketError, sync};

/// Gives what [`Packets`](crate::Packets) gives from its first PSB on, however the bytes are cut.
pub(crate) struct Reader {
    carry: Carry,
    state: State,
}

struct State {
    errata: Errata,
    parser: Parser,
    last_ip: LastIp,
    /// The offset from which a PSB is looked for, unless packets are being read.
    search_from: Option<u64>,
}

impl Reader {
    pub(crate) fn new(errata: Errata) -> Reader {
        let state =
            State { errata, parser: Parser::new(errata), last_ip: LastIp::new(), search_from: Some(0) };
        Reader { carry: Carry::default(), state }
    }
}

impl State {
    fn read(
        &mut self,
        piece: Piece<'_>,
        is_last: bool,
        visit: &mut dyn FnMut(u64, &dyn TracePacket),
    ) -> Consumed {
        let Piece { bytes, offset, start: mut at, .. } = piece;
        loop {
            if let Some(from) = self.search_from {
                let found = sync::forward(bytes, from.saturating_sub(offset) as usize).ok();
                match found {
                    Some(psb) if is_last || sync::is_certain(bytes, psb) => {
                        (at, self.search_from) = (psb, None)
                    }
                    _ => return Consumed::UpTo(found.unwrap_or(bytes.len()).max(at)),
                }
            }
            let packet = match self.parser.parse(&bytes[at..]) {
                Err(PacketError::Truncated) if !is_last || at == bytes.len() => return Consumed::UpTo(at),
                parsed => parsed,
            };
            if let Ok((Packet::Psb, _)) = packet {
                self.last_ip = LastIp::new();
            }
            let address = packet.ok().and_then(|(packet, _)| self.last_ip.update(packet.ip()?));
            visit(offset + at as u64, &ListedPacket { packet: packet.map(|(packet, _)| packet), address });
            match packet {
                Ok((_, len)) => at += len,
                Err(_) => {
                    self.parser = Parser::new(self.errata);
                    self.search_from = Some(offset + sync::search_start(at) as u64);
                }
            }
        }
    }
}

impl PacketReader for Reader {
    fn push(&mut self, bytes: &[u8], visit: &mut dyn FnMut(u64, &dyn TracePacket)) {
        self.carry
            .push_with_look_behind(bytes, sync::LOOK_BEHIND, |piece| self.state.read(piece, false, visit));
    }

    fn finish(&mut self, visit: &mut dyn FnMut(u64, &dyn TracePacket)) {
        self.state.read(self.carry.held(), true, visit);
        self.carry.discard();
        self.state.search_from = Some(self.carry.offset());
    }
}
