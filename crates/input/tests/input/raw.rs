//! Recognising the framing and the sources of a raw Arm trace.

use unspool_coresight::frames::{Formatter, Framing};
use unspool_input::{Input, Overrides};
use unspool_sideband::Timeline;

/// The trace ID and the protocol of each stream.
fn sources(trace: &[u8], core: Option<&str>) -> Vec<(Option<u8>, &'static str)> {
    let mut overrides = Overrides::default();
    overrides.core = core.map(String::from);
    overrides.messages_only = true;
    let input = Input::from_bytes(trace.to_vec()).unwrap();
    let streams = input.streams(&overrides, &Timeline::default(), &|_| None).unwrap().streams;
    streams.iter().map(|stream| (stream.trace_id(), stream.protocol().name())).collect()
}

#[test]
fn a_few_lines_of_text_are_told_from_frames_however_they_start_and_end() {
    let text = "the first whole line\nadc=4095 t=21.5 ok\n0123456789\n";
    for (len, core) in (14..=text.len()).flat_map(|len| [(len, None), (len, Some("cortex-m4"))]) {
        let writes = Vec::from_iter(text[..len].bytes().flat_map(|byte| [1, byte]));
        assert_eq!(sources(&writes, core), [(None, "itm")], "{len}");
        let cut = [&[0x00, 0x08], &writes[..], &[0x03, b'c', b'u']].concat();
        assert_eq!(sources(&cut, core), [(None, "itm")], "{len}, cut");
        let mut formatter = Formatter::new(Framing::Memory);
        formatter.write(1, &writes);
        assert_eq!(sources(&formatter.finish(), core), [(Some(1), "itm")], "{len}, in frames");
    }
}
