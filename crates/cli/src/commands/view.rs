//! `unspool view`

use std::io::Write;
use std::ops::ControlFlow;
use std::process::ExitCode;

use anyhow::Context;
use unspool::printable_path;
use unspool_viewer::{Server, Settings};

use crate::args::{Frames, Input, SourceMoves};
use crate::flags::with_flags;
use crate::report;
use crate::session::{Session, print};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  unspool view perf.data
  unspool view perf.data --no-open --port 8000   # then, elsewhere: ssh -L 8000:127.0.0.1:8000 HOST")]
pub(crate) struct Args {
    /// Only print the URL, and start no browser
    #[arg(long)]
    no_open: bool,
    /// The port to listen on, at 127.0.0.1 [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
    #[command(flatten)]
    frames: Frames,
    #[command(flatten)]
    sources: SourceMoves,
    #[command(flatten)]
    input: Input,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let session = Session::open(&args.input)?;
    let port = args.port.unwrap_or(0);
    let server = Server::bind(port).with_context(|| {
        format!("cannot listen on port {port}; choose another with --port, or leave that out")
    })?;
    print(|out| writeln!(out, "{}", server.url()))?;
    report::note("the page works until you press Ctrl-C here");
    if !args.no_open {
        let url = server.url();
        // Some browsers keep the program that started them waiting.
        std::thread::spawn(move || {
            open::that(url).map_err(|error| {
                report::warning(format_args!("cannot start a browser: {error}; open the URL"))
            })
        });
    }

    let settings = Settings {
        title: printable_path(&args.input.path),
        stacks: args.frames.options(true),
        sources: args.sources.map(),
        reword: with_flags,
    };
    let status = server.serve(&session.recording, settings, |summary| {
        // The page explains an empty recording too, so only --strict ends the command.
        _ = session.end(summary, summary.has_flow).map_err(report::error);
        match session.status(!summary.gaps.is_empty()) {
            ExitCode::SUCCESS => ControlFlow::Continue(()),
            failure => ControlFlow::Break(failure),
        }
    });
    status.context("cannot serve the page")
}
