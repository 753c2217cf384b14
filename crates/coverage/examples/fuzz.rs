//! Finds a password, one byte at a time, from Intel PT coverage.
//!
//! `Target` stands in for a traced process: it writes the trace that a processor would. The rest is what a real
//! fuzzer does.

use std::collections::HashMap;

use unspool_coverage::{Coverage, pt};

const PAGE: u64 = 4096;

/// For each byte of the password: `cmp byte [rdi + index], byte; je next; syscall`.
struct Target(&'static [u8]);

impl Target {
    const START: u64 = 0x40_0ff0;

    fn run(&self, input: &[u8]) -> Vec<u8> {
        let matched = self.0.iter().zip(input).take_while(|(wanted, given)| wanted == given).count();
        let outcomes = "T".repeat(matched) + if matched < self.0.len() { "N" } else { "" };
        pt::TraceBuilder::new().sync(None).enable(Target::START).tnt(&outcomes).disable(None).build()
    }

    fn dump_page(&self, page: u64) -> Vec<u8> {
        let checks =
            self.0.iter().zip(0..).flat_map(|(&byte, index)| [0x80, 0x7f, index, byte, 0x74, 2, 0x0f, 5]);
        let code: Vec<u8> = checks.chain([0x0f, 5]).collect();
        let byte_at = |address: u64| code.get(address.checked_sub(Target::START)? as usize).copied();
        (page * PAGE..(page + 1) * PAGE).map(|address| byte_at(address).unwrap_or(0xcc)).collect()
    }
}

fn main() {
    let target = Target(b"unspool");
    let mut coverage = Coverage::pt(pt::Config::default());
    let mut pages: HashMap<u64, Vec<u8>> = HashMap::new();
    let (mut map, mut seen) = (vec![0; 1 << 12], vec![false; 1 << 12]);

    let mut finds_more = |input: &[u8]| {
        let trace = target.run(input);
        let run = loop {
            let run = coverage
                .decode(&trace, |address| pages.get(&(address / PAGE))?.get((address % PAGE) as usize..));
            if run.missing_code().is_empty() {
                break run;
            }
            for address in run.missing_code() {
                pages.insert(address / PAGE, target.dump_page(address / PAGE));
            }
        };
        map.fill(0);
        run.add_to_map(&mut map);
        map.iter()
            .zip(&mut seen)
            .filter(|(hits, _)| **hits > 0)
            .fold(false, |more, (_, seen)| more | !std::mem::replace(seen, true))
    };

    let mut best = Vec::new();
    finds_more(&best);
    while let Some(better) =
        (0..=u8::MAX).map(|byte| [&best[..], &[byte]].concat()).find(|input| finds_more(input))
    {
        best = better;
    }
    println!("the password is {}", best.escape_ascii());
    assert_eq!(best, target.0);
}

#[test]
fn the_password_is_found() {
    main();
}
