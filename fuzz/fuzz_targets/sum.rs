//! Sums and drafts, as they pass between processes.

#![no_main]

use unspool::analysis::{Draft, Sum};
use unspool::{Error, ErrorKind};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // A draft is parsed only if the checksum after its first line is right.
    let (header, body) = input.split_at(memchr::memchr(b'\n', input).map_or(0, |end| end + 1));
    if let Some(body) = body.get(size_of::<u32>()..) {
        let _ = Draft::from_bytes(&[header, &crc32fast::hash(body).to_le_bytes(), body].concat());
    }

    let (Ok(mut sum), Ok(other)) = (Sum::from_bytes(input), Sum::from_bytes(input)) else { return };
    sum.merge(other).expect("it is of the same analysis");
    let bytes = sum.to_bytes();
    let sum = || Sum::from_bytes(&bytes).expect("a sum reads back");
    let reopen = &mut |_| Err(Error::new(ErrorKind::Usage, "there are no recordings"));
    let _ = (sum().into_profile(reopen), sum().into_tree(reopen), sum().into_execution(reopen));
});
