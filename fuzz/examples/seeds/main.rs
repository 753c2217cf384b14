//! Writes the first inputs of each target, from unspool's own encoders, to `corpus/TARGET`.

mod arm;
mod recordings;

use std::path::Path;
use std::{fs, io};

use unspool::analysis::{Draft, StackOptions, Sum};
use unspool::coresight::frames::Framing;
use unspool::coresight::{Config, Protocol};
use unspool::mtb::Packet;
use unspool::symbols::Binary;
use unspool::{Options, Part, Recording, Stream};
use unspool_fuzz::decoder::Case;
use unspool_fuzz::{coresight, join, pt};
use unspool_testkit::jitdump::longs;
use unspool_testkit::perf::{PerfFile, Setup};
use unspool_testkit::pt::{Scenario, Simulation};

fn main() -> io::Result<()> {
    let (mut pt_hits, mut arm_hits) = (0, 0);
    for seed in 0..24 {
        let run = simulation(seed);
        let clock = [[0, 0, 0, 0, 0, 3], [100, 0, 0, 0, 2, 0], [0, 0, 1, 24, 1, 0]].concat();
        let input = join(&[&[Case::settings(run.address), clock].concat(), &run.code, &run.trace]);
        write("pt", &input)?;
        pt_hits += pt::check_paths(&input).hits;
        write("fast_path", &[&[0], &input[..]].concat())?;
        write("libipt", &libipt(&run))?;
        write(
            "coverage_c",
            &join(&[&[&run.address.to_le_bytes()[..], &[0, 0, 64]].concat(), &run.code, &run.trace]),
        )?;
        sums(&run).iter().try_for_each(|sum| write("sum", sum))?;
        write("instructions", &run.code[..run.code.len().min(32)])?;

        let (etm4, older) = (arm::etm4(seed), arm::older(seed));
        let older_target = if older.config.protocol == Protocol::Ptm { "ptm" } else { "etm3" };
        for (target, run) in [("etm4", &etm4), (older_target, &older)] {
            let input = join(&[&coresight::settings(arm::ADDRESS, &run.config), &run.code, &run.trace]);
            write(target, &input)?;
            arm_hits += coresight::check_paths(&input).hits;
            write("fast_path", &[&[1], &input[..]].concat())?;
            write("snapshot", &recordings::snapshot(run))?;
        }
        let settings = [&arm::ADDRESS.to_le_bytes()[..], &[[1, 1, 1, 2][seed as usize % 4], 0, 64]].concat();
        write("coverage_c", &join(&[&settings, &etm4.code, &etm4.trace]))?;
        write(
            "alignment",
            &[&[seed as u8, seed as u8], &etm4.framed(Framing::Memory)[seed as usize % 16..]].concat(),
        )?;
        write("frames", &etm4.framed([Framing::Memory, Framing::Port, Framing::Dstream][seed as usize % 3]))?;
    }
    assert!(pt_hits > 0 && arm_hits > 0, "the seeds of fast_path do not reach the fast paths");
    for (protocol, trace) in [(Protocol::Itm, arm::ITM), (Protocol::Stm, arm::STM)] {
        write(protocol.name(), &join(&[&coresight::settings(0, &Config::new(protocol)), &[], trace]))?;
    }
    let sample =
        |name| fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../samples/cortex-m").join(name));
    let (firmware, swo) = (sample("firmware.elf")?, sample("swo.bin")?);
    write("dwt", &join(&[&[], &firmware, &swo[..700], &swo[1500..1800]]))?;
    write("dwt", &join(&[&[], &[], &swo[..200]]))?;
    write("mtb", &mtb())?;
    write("intel_hex", b"\0:020000040800F2\n:0400000000BFFDD16F\n:00000001FF\n")?;
    recordings::perf_data().iter().try_for_each(|input| write("perf_data", input))?;
    recordings::programs()?.iter().try_for_each(|input| write("elf", input))?;
    let fields = "start=0&end=9000&grain=0.5&top=0&bottom=9&tracks=0&most=99&from=5&to=300000&track=0&depth=3&position=9914\
        &around=9920&text=handle*&name=handle_get&module=/opt/sample/requests";
    for question in
        "timeline instructions profile flame call steps lines source search durations compare".split(' ')
    {
        write("viewer", format!("{question}?{fields}").as_bytes())?;
    }
    write("jitdump", &recordings::jit())?;
    recordings::kernels().iter().try_for_each(|input| write("kernel", input))
}

/// A loop, and an exception that returns to it.
fn mtb() -> Vec<u8> {
    const EXC_RETURN: u32 = 0xffff_fff8;
    let code = [0xbf00u16, 0xd1fd, 0xe7fc, 0xbf00, 0x4770].map(u16::to_le_bytes).concat();
    let packets = [
        Packet::branch(0x104, 0x100),
        Packet::exception(0x102, 0x106),
        Packet::branch(0x108, EXC_RETURN),
        Packet::exception(EXC_RETURN, 0x102),
        Packet::branch(0x102, 0x100),
    ];
    join(&[&Case::settings(0x100), &code, &packets.map(Packet::to_bytes).concat()])
}

fn simulation(seed: u64) -> Simulation {
    Scenario { instructions: 400, functions: 3, ..Scenario::random(seed) }.run()
}

fn sums(run: &Simulation) -> [Vec<u8>; 5] {
    let mut stream = Stream::new("cpu", run.config.clone());
    stream.push(run.trace.clone());
    let binary = Binary::with_functions("program".as_ref(), run.code.clone().into(), [("f", 0..50)]);
    let builder = Recording::builder(&Options::default()).stream(stream).code(binary, run.address);
    let (recording, options) = (&builder.build().expect("the trace is whole"), StackOptions::default());
    [
        Sum::of_profile(recording, 0, options).0.to_bytes(),
        Sum::of_tree(recording, 0, options).0.to_bytes(),
        Sum::of_execution(recording, 0, Part::WHOLE).0.to_bytes(),
        Draft::of_profile(recording, Part::WHOLE, options).0.to_bytes(),
        Draft::of_tree(recording, Part::WHOLE, options).0.to_bytes(),
    ]
}

/// Runs each of the five decoders, and prints the sideband.
fn libipt(run: &Simulation) -> Vec<u8> {
    const TID_TIME_CPU_IDENTIFIER: u64 = 0x1_0086;
    let sideband = longs(&[0, TID_TIME_CPU_IDENTIFIER, 1 << 63, 1 << 32, 0, 1]);
    let settings = [&run.address.to_le_bytes()[..], &[2], &sideband].concat();
    let calls = [
        (0, 0),
        (2, 99),
        (3, 0),
        (5, 99),
        (6, 0),
        (9, 5),
        (7, 5),
        (8, 0),
        (10, 0),
        (14, 255),
        (15, 0),
        (17, 255),
        (19, 0),
    ];
    let script: Vec<u8> = calls.into_iter().flat_map(|(call, repeats)| [call, 200, repeats]).collect();
    let mut file = PerfFile::new(Setup::default());
    file.exec("app").mmap(run.address..run.address + 0x1000, 0, "/app").itrace_start();
    file.at(10).fork(2, 2).switch_to(2, 2).aux(0, 16, 1).switch_out().exit();
    join(&[&settings, &script, &run.code, &run.trace, &file.to_records()])
}

fn write(target: &str, input: &[u8]) -> io::Result<()> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&directory)?;
    let number = fs::read_dir(&directory)?.count();
    fs::write(directory.join(format!("seed-{number}")), input)
}
