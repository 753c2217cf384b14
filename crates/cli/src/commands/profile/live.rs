//! The table of a trace that is still arriving.

use std::io;
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use indicatif::{DecimalBytes, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::{Args, print_report, report_of, write_report};
use crate::messages;
use crate::wire::Wire;

const PERIOD: Duration = Duration::from_millis(500);
/// Each table is made from all the trace so far. Waiting so many times as long as that took leaves the cores free.
const REST: u32 = 3;

/// Redraws the table until the input ends, and then prints it for good.
pub(super) fn run(mut args: Args, wire: Wire) -> Result<ExitCode> {
    const NO_ROOM: &str = "cannot keep the input in a temporary file; set TMPDIR to a directory with room";
    let mut wire = wire.until_interrupted()?;
    let copy = tempfile::NamedTempFile::new().context(NO_ROOM)?;
    args.inputs.paths = vec![copy.path().to_owned()];
    args.inputs.reading.baud = None;

    let screen = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout());
    screen.set_style(ProgressStyle::with_template("{msg}").expect("the template is valid"));
    let (sender, copied) = mpsc::channel();
    let mut file = copy.reopen().context(NO_ROOM)?;
    std::thread::spawn(move || sender.send(io::copy(&mut wire, &mut file)));
    let mut pause = PERIOD;
    let size = loop {
        match copied.recv_timeout(pause) {
            Err(RecvTimeoutError::Timeout) => {}
            ended => break ended?,
        }
        let (start, size) = (Instant::now(), copy.as_file().metadata()?.len());
        let mut table = Vec::new();
        // What is wrong with a trace that is cut short is told at its end, if it is still so.
        if let (Ok(report), _) = messages::capture(|| report_of(&args)) {
            write_report(&args, report, &mut table)?;
        }
        let table = String::from_utf8_lossy(&table);
        screen.set_message(format!(
            "{} of trace so far; Ctrl-C ends it\n{}",
            DecimalBytes(size),
            table.trim_end()
        ));
        pause = PERIOD.max(start.elapsed() * REST);
    };
    screen.finish_and_clear();
    ensure!(size.context("cannot copy the input")? > 0, "the input ended with no trace");
    print_report(&args)
}
