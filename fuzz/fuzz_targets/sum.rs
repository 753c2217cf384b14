//! Sums, as they pass between processes.

#![no_main]

use unspool::analysis::Sum;
use unspool::{Error, ErrorKind};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (Ok(mut sum), Ok(other)) = (Sum::from_bytes(input), Sum::from_bytes(input)) else { return };
    sum.merge(other).expect("it is of the same analysis");
    let bytes = sum.to_bytes();
    let sum = || Sum::from_bytes(&bytes).expect("a sum reads back");
    let reopen = &mut |_| Err(Error::new(ErrorKind::Usage, "there are no recordings"));
    let _ = (sum().into_profile(reopen), sum().into_tree(reopen), sum().into_execution(reopen));
});
