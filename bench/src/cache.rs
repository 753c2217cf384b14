//! The cache where it is least flattered: on a run that it has not seen, and when it is too small.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use object::{Object, ObjectSegment};
use unspool::flow::{Cache, Depth, Image, Tally};
use unspool::pt::{Config, Decoder};

use crate::race::self_timed_race;
use crate::table::{Table, versus};

pub fn fill(corpus: &Path, table: &Table<'_>) -> Result<()> {
    let read = |file| fs::read(corpus.join("generated").join(file));
    // The same program made both, from different input.
    let (trace, other_run) = (read("pt-sqlite/trace.pt")?, read("pt-overflow/trace.pt")?);
    let mut image = Image::new();
    for segment in object::File::parse(&*read("symfs/opt/x86_64/bin/sqlrun")?)?.segments() {
        image.map(segment.address(), segment.data()?.to_vec());
    }

    let add = |work: &str, trace: &[u8], measure: &dyn Fn(Depth) -> Duration| {
        table.row(work, || {
            let times = self_timed_race(|| Ok(measure(Depth::Flow)), || Ok(measure(Depth::PlainFlow)))?;
            Ok(versus("our plain walker", trace.len(), times))
        })
    };
    add("pt-overflow: edges, cache warm from pt-sqlite", &other_run, &|depth| {
        let mut cache = Cache::new();
        count(&trace, &image, &mut cache, depth);
        count(&other_run, &image, &mut cache, depth)
    })?;
    for kib in [4096, 256] {
        let work = format!("pt-sqlite: edges, cache of {kib} KiB");
        add(&work, &trace, &|depth| count(&trace, &image, &mut Cache::with_limit(kib << 10), depth))?;
    }
    Ok(())
}

fn count(trace: &[u8], image: &Image, cache: &mut Cache, depth: Depth) -> Duration {
    let (start, mut config, mut image, mut tally) =
        (Instant::now(), Config::default(), image.clone(), Tally::new());
    config.depth = depth;
    cache.defer_counts();
    let mut decoder = Decoder::new(config);
    decoder.push(trace, cache, &mut image, &mut tally);
    decoder.finish(cache, &mut image, &mut tally);
    cache.flush_counts(&mut tally);
    std::hint::black_box(tally);
    start.elapsed()
}
