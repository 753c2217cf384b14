//! The options that every command shares.

use std::collections::BTreeSet;
use std::iter::StepBy;
use std::num::{NonZeroU64, NonZeroUsize};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{ArgMatches, ValueEnum, ValueHint};
use unspool::coresight::{self, frames};
use unspool::pt::CpuModel;
use unspool::{CodeFile, Options, Protocol, Selection, TimeUnit, flow};

use super::values::{self, TimeRange};

#[derive(clap::Args, Clone)]
pub(crate) struct Input {
    /// A perf.data file or directory, an Arm snapshot directory, a raw trace, - for standard input, a FIFO, a serial device, or tcp://HOST:PORT
    #[arg(value_name = "INPUT")]
    pub(crate) path: PathBuf,
    #[command(flatten)]
    pub(crate) reading: Reading,
}

// The input of a command that adds recordings up.
#[derive(clap::Args)]
pub(crate) struct Inputs {
    /// perf.data files or directories, Arm snapshot directories, raw traces, or - for standard input
    #[arg(value_name = "INPUT", required = true)]
    pub(crate) paths: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) reading: Reading,
}

#[derive(clap::Args, Clone)]
pub(crate) struct Reading {
    /// The most threads that decode [default: all cores]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Exit with status 3 if there was any gap
    #[arg(long)]
    pub(crate) strict: bool,
    /// After damage or missing code, go on at the next known address or sync point
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    resync: Resync,

    #[command(flatten)]
    code: CodeFiles,
    /// Decode a raw trace even if most of it does not fit the code
    #[arg(long, help_heading = CODE)]
    pub(crate) allow_mismatch: bool,
    /// Look for the recording's binaries under DIR
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = CODE)]
    symfs: Option<PathBuf>,
    /// perf's build-id cache [default: $PERF_BUILDID_DIR, or ~/.debug]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = CODE)]
    buildid_dir: Option<PathBuf>,
    /// The recorded kernel's image
    #[arg(long, value_name = "FILE", help_heading = CODE)]
    vmlinux: Option<PathBuf>,
    /// A copy of the recorded machine's /proc/kallsyms
    #[arg(long, value_name = "FILE", help_heading = CODE)]
    kallsyms: Option<PathBuf>,
    /// The recorded kernel's memory: a copy, or /proc/kcore on the machine that recorded
    #[arg(long, value_name = "FILE", help_heading = CODE)]
    kcore: Option<PathBuf>,

    /// Only these processes
    #[arg(long, value_delimiter = ',', value_parser = values::number::<u32>, help_heading = SELECT)]
    pid: Vec<u32>,
    /// Only these threads
    #[arg(long, value_delimiter = ',', value_parser = values::number::<u32>, help_heading = SELECT)]
    tid: Vec<u32>,
    /// Only these CPUs, such as 0,2-3
    #[arg(long, value_delimiter = ',', value_parser = values::cpus, help_heading = SELECT)]
    cpu: Vec<StepBy<RangeInclusive<u32>>>,
    /// Only from FROM until before TO, as listings print times; either may be left out
    #[arg(long, value_name = "FROM..TO", value_parser = values::time_range, help_heading = SELECT)]
    pub(crate) time: Option<TimeRange>,
    /// Only these buffers of an Arm snapshot
    #[arg(long, value_name = "NAME", help_heading = SELECT)]
    buffer: Vec<String>,
    /// Only these CoreSight sources
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = values::number::<u8>, help_heading = SELECT)]
    trace_id: Vec<u8>,

    #[arg(long, value_parser = values::protocol, help_heading = RAW, help = format!("The trace's protocol: {}", values::protocol_names()))]
    protocol: Option<Protocol>,
    /// The protocol of an Arm trace ID, as in 1=itm,2=etmv3 [default: recognised]
    #[arg(long, value_name = "ID=PROTOCOL", value_delimiter = ',', value_parser = values::id_protocol, help_heading = RAW)]
    id_protocol: Vec<(u8, coresight::Protocol)>,
    /// Unroll a ring buffer whose write pointer, and so its oldest byte, is at OFFSET
    #[arg(long, value_name = "OFFSET", value_parser = values::number::<u64>, help_heading = RAW)]
    head: Option<u64>,
    /// The speed of a serial device [default: as it is set]
    #[arg(long, value_name = "RATE", value_parser = clap::value_parser!(u32).range(1..), help_heading = RAW)]
    pub(crate) baud: Option<u32>,
    /// The Intel processor, for its errata; a recording names its own
    #[arg(long, value_name = "FAMILY/MODEL[/STEPPING]", help_heading = RAW)]
    cpu_model: Option<CpuModel>,
    /// An address filter that the Intel PT trace was recorded with
    #[arg(long, value_name = "FIRST-LAST", value_parser = values::address_range, help_heading = RAW)]
    traced_range: Vec<RangeInclusive<u64>>,
    /// The rate of the trace's timestamps or cycle counts, such as 72MHz, for times in nanoseconds
    #[arg(long, value_name = "HZ", value_parser = values::frequency, help_heading = RAW)]
    clock: Option<NonZeroU64>,
    /// The Arm core, such as cortex-m7, for the usual values of its trace registers
    #[arg(long, value_name = "NAME", help_heading = RAW)]
    core: Option<String>,
    /// Set a register of the Arm trace unit
    #[arg(long, value_name = "NAME=VALUE", help_heading = RAW)]
    reg: Vec<String>,
    /// How the Arm trace is framed [default: recognised]
    #[arg(long, value_enum, ignore_case = true, help_heading = RAW)]
    framing: Option<Framing>,
}

const CODE: &str = "Finding code";
const SELECT: &str = "Selecting";
const RAW: &str = "Raw traces";

#[derive(Clone, Copy, Default, ValueEnum)]
enum Resync {
    #[default]
    Ip,
    Psb,
}

#[derive(Clone, Copy, ValueEnum)]
enum Framing {
    Unformatted,
    Frames,
    Tpiu,
    Dstream,
}

impl Reading {
    /// What is selected of a recording whose times have this unit.
    pub(crate) fn selection(&self, unit: TimeUnit) -> Selection {
        let mut selection = self.options().selection;
        selection.time = self.time.as_ref().map(|time| time.in_unit(unit));
        selection
    }

    /// The library's options, without `--time`: only the opened recording knows the unit of that.
    pub(crate) fn options(&self) -> Options {
        let input = self.clone();
        let mut options = Options::default();
        options.code = input.code.0;
        options.symfs = input.symfs;
        options.buildid_dir = input.buildid_dir;
        options.vmlinux = input.vmlinux;
        options.kallsyms = input.kallsyms;
        options.kcore = input.kcore;
        options.protocol = input.protocol;
        options.id_protocols = input.id_protocol;
        options.head = input.head;
        options.cpu_model = input.cpu_model;
        options.traced_ranges = input.traced_range;
        options.clock = input.clock;
        options.core = input.core;
        options.registers = input.reg;
        options.framing = input.framing.map(|framing| match framing {
            Framing::Unformatted => frames::Framing::Unformatted,
            Framing::Frames => frames::Framing::Memory,
            Framing::Tpiu => frames::Framing::Port,
            Framing::Dstream => frames::Framing::Dstream,
        });
        options.resync = match input.resync {
            Resync::Ip => flow::Resync::Address,
            Resync::Psb => flow::Resync::SyncPoint,
        };
        options.selection.pids = input.pid;
        options.selection.tids = input.tid;
        options.selection.cpus = BTreeSet::from_iter(input.cpu.into_iter().flatten()).into_iter().collect();
        options.selection.buffers = input.buffer;
        options.selection.trace_ids = input.trace_id;
        options.jobs = input.jobs;
        options
    }
}

/// `--elf`, `--hex` and `--raw` in the order in which they were given, since later ones hide earlier ones.
#[derive(Clone)]
struct CodeFiles(Vec<CodeFile>);

#[derive(clap::Args)]
struct CodeFlags {
    /// Map an ELF file's segments, moved by BIAS
    #[arg(long, value_name = "FILE[@BIAS]", value_parser = OsStringValueParser::new().map(values::elf), value_hint = ValueHint::FilePath, help_heading = CODE)]
    elf: Vec<CodeFile>,
    /// Map the records of an Intel HEX file
    #[arg(long, value_name = "FILE", value_parser = OsStringValueParser::new().map(|path| CodeFile::Hex { path: path.into() }), value_hint = ValueHint::FilePath, help_heading = CODE)]
    hex: Vec<CodeFile>,
    /// Map bytes; later mappings hide earlier ones
    #[arg(long, value_name = "FILE[:OFFSET[:SIZE]]@ADDRESS", value_parser = OsStringValueParser::new().try_map(values::raw), value_hint = ValueHint::FilePath, help_heading = CODE)]
    raw: Vec<CodeFile>,
}

impl clap::Args for CodeFiles {
    fn augment_args(command: clap::Command) -> clap::Command {
        CodeFlags::augment_args(command)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        CodeFlags::augment_args_for_update(command)
    }
}

impl clap::FromArgMatches for CodeFiles {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let CodeFlags { elf, hex, raw } = CodeFlags::from_arg_matches(matches)?;
        let places =
            ["elf", "hex", "raw"].into_iter().flat_map(|flag| matches.indices_of(flag).into_iter().flatten());
        let mut files: Vec<_> = places.zip(elf.into_iter().chain(hex).chain(raw)).collect();
        files.sort_by_key(|&(place, _)| place);
        Ok(CodeFiles(files.into_iter().map(|(_, file)| file).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        CodeFiles::from_arg_matches(matches).map(|files| *self = files)
    }
}
