//! Intel HEX.

#![no_main]

use std::io::Write;

use unspool::symbols::Binary;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&form, rest)) = input.split_first() else { return };
    // Hardly any mutation of text keeps its checksum, so half of the inputs are made into records.
    let text = if form & 1 == 0 {
        rest.to_vec()
    } else {
        rest.chunks(3 + usize::from(form >> 1)).flat_map(record).collect()
    };
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&text).unwrap();
    let Ok(binary) = Binary::open_hex(file.path()) else { return };
    let ranges = binary.ranges();
    assert!(ranges.windows(2).all(|pair| pair[0].end < pair[1].start));
    assert!(ranges.iter().all(|range| binary.bytes_at(range.start).len() as u64 == range.end - range.start));
});

/// The line for an offset, a type and data.
fn record(fields: &[u8]) -> Vec<u8> {
    let mut bytes = [&[fields.len().saturating_sub(3) as u8], fields].concat();
    bytes.push(bytes.iter().fold(0, |sum: u8, &byte| sum.wrapping_sub(byte)));
    format!(":{}\n", bytes.iter().map(|byte| format!("{byte:02X}")).collect::<String>()).into_bytes()
}
