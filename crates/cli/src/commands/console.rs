//! `unspool console`

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::bail;
use unspool::flow::Delivery;
use unspool::{Block, Event, EventKind, Listing, Sink};

use crate::args::{Input, number};
use crate::listing::Lister;
use crate::report;
use crate::session::print;
use crate::text::TerminalText;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  unspool console swo.bin
  unspool console tcp://localhost:3443 --port 1
  unspool console /dev/ttyUSB0 --baud 2000000")]
pub(crate) struct Args {
    /// The ITM port, or the STM channel
    #[arg(long, value_name = "N", default_value = "0", value_parser = number::<u16>)]
    port: u16,
    /// Only the writes of this STM master [default: all]
    #[arg(long, value_name = "N", value_parser = number::<u16>)]
    master: Option<u16>,
    #[command(flatten)]
    input: Input,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut lister = Lister::new(&args.input);
    lister.needs_code = false;
    lister.options.selection.messages_only = true;
    let mut terminal = io::stdout().is_terminal().then(TerminalText::default);
    let (mut ports, mut has_printed) = (BTreeSet::new(), false);
    let (session, summary) = lister.run(|part, out| {
        part.list(Writes::default, |writes| {
            for write in writes.iter().filter(|write| args.master.is_none_or(|master| master == write.master))
            {
                if write.port != args.port {
                    ports.insert(write.port);
                    continue;
                }
                has_printed = true;
                let bytes = &write.value.to_le_bytes()[..write.len];
                match &mut terminal {
                    Some(terminal) => terminal.write(bytes, out)?,
                    None => out.write_all(bytes)?,
                }
            }
            Ok(())
        })
    })?;
    if let Some(terminal) = terminal {
        print(|out| terminal.finish(out))?;
    }
    let recording = &session.recording;
    if !recording.streams().iter().any(|stream| recording.is_selected(stream)) {
        bail!(
            "the selected trace has no source that reads as an ITM or STM; name it with --protocol or --id-protocol"
        );
    }
    if !has_printed {
        report::note(format_args!("nothing was written to port {}{}", args.port, other_ports(&ports)));
    }
    session.end(&summary, summary.events > 0)
}

fn other_ports(ports: &BTreeSet<u16>) -> String {
    const MOST_NAMED: usize = 8;
    let named: Vec<_> = ports.iter().take(MOST_NAMED).map(u16::to_string).collect();
    match ports.len() {
        0 => ", or to any other; the firmware must enable the port in ITM_TER".into(),
        1..=MOST_NAMED => format!("; try --port with {}", named.join(", ")),
        _ => format!("; try --port with {} or another that `unspool events` lists", named.join(", ")),
    }
}

struct PortWrite {
    master: u16,
    port: u16,
    value: u64,
    /// In bytes, of which the lowest was written first.
    len: usize,
}

#[derive(Default)]
struct Writes(Vec<PortWrite>);

impl Sink for Writes {
    fn block(&mut self, _: &Block) {}

    fn delivery(&self) -> Delivery {
        Delivery::Skipped
    }

    fn event(&mut self, event: &Event) {
        if let EventKind::SoftwareWrite { master, channel, value, bits, .. } = event.kind {
            self.0.push(PortWrite {
                master,
                port: channel,
                value,
                len: usize::from(bits.div_ceil(8)).min(8),
            });
        }
    }
}

impl Listing for Writes {
    type Item = PortWrite;

    fn items(&mut self) -> &mut Vec<PortWrite> {
        &mut self.0
    }
}
