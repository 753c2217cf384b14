//! Running OpenCSD's `trc_pkt_lister` on a constructed trace.

use std::fs;
use std::process::Command;

use unspool_coresight::{Config, Profile, Protocol, Register};
use unspool_flow::{EventKind, Image};

use crate::support::{Log, decode};

/// Runs of instructions as `(start, end, count)`, joined where they meet; and exceptions' numbers.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Outline {
    ranges: Vec<(u64, u64, usize)>,
    pub(crate) exceptions: Vec<u16>,
}

impl Outline {
    fn add(&mut self, start: u64, end: u64, count: usize) {
        match self.ranges.last_mut() {
            Some(last) if last.1 == start => *last = (last.0, end, last.2 + count),
            _ => self.ranges.push((start, end, count)),
        }
    }
}

/// What we and OpenCSD find in a trace of `code` at 0x1000.
pub(crate) fn outlines(config: &Config, code: &[u8], trace: &[u8]) -> [Outline; 2] {
    [
        ours(&decode(trace, config, Image::new().map(0x1000, code.to_vec()))),
        theirs(&listing(config, code, trace, &["-decode_only"])),
    ]
}

fn ours(log: &Log) -> Outline {
    let mut outline = Outline::default();
    log.blocks().for_each(|block| outline.add(block.start(), block.end(), block.instruction_count()));
    for event in log.events() {
        if let EventKind::Exception { number, .. } = event.kind {
            outline.exceptions.push(number);
        }
    }
    outline
}

pub(crate) fn listing(config: &Config, code: &[u8], trace: &[u8], options: &[&str]) -> String {
    let directory = tempfile::tempdir().unwrap();
    let write = |name: &str, content: &[u8]| fs::write(directory.path().join(name), content).unwrap();
    let (unit, application_core) = match config.protocol {
        Protocol::Etm3 => ("ETM3.5", "Cortex-A7"),
        Protocol::Ptm => ("PTM1.1", "Cortex-A15"),
        Protocol::Stm => ("STM", "Cortex-A53"),
        _ => ("ETM4", "Cortex-A53"),
    };
    let model = if config.core.profile == Profile::M { "Cortex-M4" } else { application_core };
    let registers = Register::ALL.iter().filter(|register| register.belongs_to(config.protocol));
    let registers: String = registers
        .map(|&register| format!("{}={:#x}\n", register.name(), config.register(register)))
        .collect();
    // OpenCSD reads four bytes for every instruction.
    write("code.bin", &[code, &[0; 4][..]].concat());
    write("trace.bin", trace);
    write(
        "snapshot.ini",
        b"[snapshot]\nversion=1.0\n[device_list]\na=cpu.ini\nb=etm.ini\n[trace]\nmetadata=trace.ini\n",
    );
    let cpu =
        format!("[device]\nname=cpu\nclass=core\ntype={model}\n[dump]\nfile=code.bin\naddress=0x1000\n");
    write("cpu.ini", cpu.as_bytes());
    write(
        "etm.ini",
        format!("[device]\nname=etm\nclass=trace_source\ntype={unit}\n[regs]\n{registers}").as_bytes(),
    );
    let traced_core = if config.protocol.traces_instructions() { "cpu=etm" } else { "" };
    let buffers = "[trace_buffers]\nbuffers=buffer\n[buffer]\nname=etb\nfile=trace.bin\nformat=source_data";
    write(
        "trace.ini",
        format!("{buffers}\n[source_buffers]\netm=etb\n[core_trace_sources]\n{traced_core}\n").as_bytes(),
    );
    let mut lister = Command::new("trc_pkt_lister");
    let output =
        lister.args(["-ss_dir", ".", "-logstdout"]).args(options).current_dir(&directory).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

fn theirs(listing: &str) -> Outline {
    let mut outline = Outline::default();
    for line in listing.lines() {
        let number = |before: &str, radix| {
            let rest = line.split_once(before)?.1;
            u64::from_str_radix(rest.split(|c: char| !c.is_ascii_hexdigit()).next()?, radix).ok()
        };
        if let Some(start) = number("exec range=0x", 16) {
            outline.add(start, number(":[0x", 16).unwrap(), number("num_i(", 10).unwrap() as usize);
        }
        outline.exceptions.extend(number("excep num (0x", 16).map(|number| number as u16));
    }
    outline
}
