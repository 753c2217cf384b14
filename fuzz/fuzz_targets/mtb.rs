//! The Micro Trace Buffer.

#![no_main]

use std::hint::black_box;

use unspool::flow::{Part, TraceProtocol};
use unspool::mtb::Mtb;
use unspool_fuzz::decoder::Case;
use unspool_fuzz::{Settings, split};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [settings, code, trace] = split(input);
    let mut settings = Settings(settings);
    let mut case = Case::new(&mut settings, code, trace);
    let mut part = Part::default();
    part.events_only = settings.flag();
    case.check_pieces(|| Mtb.decoder(part));
    Mtb.packet_reader().unwrap().push(trace, &mut |_, packet| _ = black_box(packet.to_string()));
});
