//! Questions to the viewer's server, about a sample.

#![no_main]

use std::sync::LazyLock;

use unspool::analysis::{SourceMap, StackOptions};
use unspool::{Options, Recording};
use unspool_viewer::{Refusal, Settings, Viewer};

static RECORDING: LazyLock<Recording> = LazyLock::new(|| {
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/../samples/x86-64");
    let mut options = Options::default();
    options.symfs = Some(format!("{sample}/symfs").into());
    let mut recording = Recording::open(format!("{sample}/perf.data"), &options).unwrap();
    recording.set_job_bytes(2048);
    recording
});

static VIEWER: LazyLock<Viewer<'static>> = LazyLock::new(|| {
    let (stacks, sources) = (StackOptions::default(), SourceMap::new());
    let viewer =
        Viewer::new(&RECORDING, Settings { title: String::new(), stacks, sources, reword: str::to_owned });
    viewer.index();
    viewer
});

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (name, query) = input.split_once('?').unwrap_or((input, ""));
    let answer = VIEWER.answer(name, query, &|| true);
    assert!(!matches!(answer, Err(Refusal::NotReady | Refusal::Unwanted)));
});
