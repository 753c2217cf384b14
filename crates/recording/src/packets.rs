//! The packets of a recording, whatever its protocol.

use std::ops::ControlFlow;

use unspool_flow::TracePacket;
use unspool_input::{Packet, Stream};

use crate::Recording;

/// A packet and its place.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PacketEntry<'a> {
    /// The stream that holds it.
    pub stream: &'a Stream,
    /// Its offset there.
    pub offset: u64,
    /// The packet.
    pub packet: Packet,
    /// The whole of an Intel PT address, which the packet may hold only part of.
    pub address: Option<u64>,
}

impl<'a> PacketEntry<'a> {
    pub(crate) fn new(stream: &'a Stream, offset: u64, packet: &dyn TracePacket) -> Self {
        PacketEntry { stream, offset, packet: packet.into(), address: packet.address() }
    }
}

impl Recording {
    /// Calls `visit` with each packet, a stream at a time, until it fails. No code is needed.
    ///
    /// A selection of threads or times leaves out only whole chunks of trace, since a packet names neither.
    pub fn for_each_packet<E>(
        &self,
        mut visit: impl FnMut(PacketEntry<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        for job in self.plan() {
            let stream = job.stream;
            let mut result = Ok(());
            let _ = stream.trace_protocol().for_each_packet(
                job.fragment,
                job.offsets(),
                &mut |offset, packet| {
                    result = visit(PacketEntry::new(stream, offset, packet));
                    if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
                },
            );
            result?;
            self.advance(job.size());
        }
        Ok(())
    }
}
