//! Packets of a trace that comes in pieces.

use std::borrow::Cow;
use std::ops::{ControlFlow, Range};

use unspool_flow::{Trace, TracePacket, TraceProtocol};
use unspool_pt::{Config, TraceBuilder};
use unspool_testkit::random::Random;

struct Whole<'a>(&'a [u8]);

impl Trace for Whole<'_> {
    fn read(&self, offsets: Range<u64>) -> Cow<'_, [u8]> {
        self.0[offsets.start as usize..offsets.end as usize].into()
    }
}

#[test]
fn any_cut_of_a_damaged_trace_gives_the_packets_of_the_whole() {
    let line = |offset: u64, packet: &dyn TracePacket| format!("{offset} {packet} {:?}", packet.address());
    for seed in 0..300 {
        let (mut random, mut builder) = (Random::new(seed), TraceBuilder::new());
        for _ in 0..40 {
            match random.below(6) {
                0 => builder.sync(Some(0x1000)),
                1 => builder.tip(0x1000 + random.below(0x2_0000)),
                2 => builder.bytes(&[*random.pick(&[0x02, 0x82, 0xd9, 0x19, 0x2d])]),
                3 => builder.bytes(&[random.any() as u8]),
                _ => builder.tnt("TNT"),
            };
        }
        let (trace, config) = (builder.build(), Config::default());
        let (mut wanted, mut found) = (Vec::new(), Vec::new());
        let _ = config.for_each_packet(&Whole(&trace), 0..trace.len() as u64, &mut |offset, packet| {
            wanted.push(line(offset, packet));
            ControlFlow::Continue(())
        });
        let mut reader = config.packet_reader().unwrap();
        let add = &mut |offset, packet: &dyn TracePacket| found.push(line(offset, packet));
        trace.chunks(1 + random.below(40) as usize).for_each(|piece| reader.push(piece, add));
        reader.finish(add);
        assert_eq!(found, wanted, "seed {seed}");
    }
}
