//! A fuzzer's work on traces from real processors, in this process.

use std::convert::Infallible;
use std::fs;
use std::hint::black_box;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use iptr_decoder::DecodeOptions;
use iptr_decoder::packet_handler::packet_counter::PacketCounter;
use iptr_edge_analyzer::EdgeAnalyzer;
use iptr_edge_analyzer::control_flow_handler::fuzz_bitmap::FuzzBitmapControlFlowHandler;
use iptr_edge_analyzer::memory_reader::ReadMemory;
use object::{Object, ObjectSegment};
use ptcov::{PtCoverageDecoderBuilder, PtCpu, PtCpuVendor, PtImage};
use unspool_coverage::{Coverage, GapCause, pt};

use crate::race::race;
use crate::table::{Table, versus};

const MAP_SIZE: usize = 1 << 16;
/// Both traces suit a Skylake, and have no compressed returns.
const CPU: pt::CpuModel = pt::CpuModel { family: 6, model: 94, stepping: 0 };

pub fn fill(corpus: &Path, table: &Table<'_>) -> Result<()> {
    for name in ["mruby", "qemu"] {
        let read = |file| {
            let path = corpus.join("pt-real").join(name).join(file);
            fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let (trace, elf) = (read("trace.pt")?, read("image.elf")?);
        let code = Segments::of(&elf)?;
        let row = |work: &str, peer: &str, bytes: usize, measure: &dyn Fn() -> Result<Times>| {
            table.row(&format!("{name}: {work}"), || Ok(versus(peer, bytes, measure()?)))
        };
        row("map, warm", "ptcov", trace.len(), &|| warm(&[&trace], &code))?;
        let runs = short_runs(&trace);
        let bytes = runs.iter().map(|run| run.len()).sum();
        row("map of each 17 to 30 KB, warm", "ptcov", bytes, &|| warm(&runs, &code))?;
        row("map, cold", "iptr-edge-analyzer", trace.len(), &|| cold(&trace, &code))?;
        row("packets", "iptr-decoder", trace.len(), &|| packets(&trace))?;
    }
    Ok(())
}

/// The trace cut at PSBs into pieces as long as most fuzzing runs, in which the fixed cost of a run shows.
fn short_runs(trace: &[u8]) -> Vec<&[u8]> {
    let mut lengths = (17_000..28_000).step_by(1000).cycle();
    let first = pt::sync::forward(trace, 0).ok();
    let cuts: Vec<usize> =
        std::iter::successors(first, |cut| pt::sync::forward(trace, cut + lengths.next()?).ok()).collect();
    cuts.windows(2).map(|pair| &trace[pair[0]..pair[1]]).filter(|run| run.len() <= 30_000).collect()
}

type Times = [std::time::Duration; 2];

fn warm(runs: &[&[u8]], code: &Segments<'_>) -> Result<Times> {
    let images: Vec<_> = code.0.iter().map(|&(address, bytes)| PtImage::new(bytes, address)).collect();
    let cpu = PtCpu::new(PtCpuVendor::Intel, CPU.family, CPU.model, CPU.stepping);
    let mut peer = PtCoverageDecoderBuilder::new().cpu(Some(cpu)).images(&images).build();
    let (mut ours, mut our_map, mut peer_map) = (coverage(), vec![0; MAP_SIZE], vec![0_u8; MAP_SIZE]);
    race(
        || runs.iter().try_for_each(|trace| fill_map(&mut ours, trace, code, &mut our_map)),
        || {
            runs.iter().try_for_each(|trace| {
                peer_map.fill(0);
                peer.coverage(trace, black_box(&mut peer_map)).map_err(|error| anyhow!("ptcov: {error:?}"))
            })
        },
    )
}

fn cold(trace: &[u8], code: &Segments<'_>) -> Result<Times> {
    let (mut our_map, mut peer_map) = (vec![0; MAP_SIZE], vec![0; MAP_SIZE]);
    race(
        || fill_map(&mut coverage(), trace, code, &mut our_map),
        || {
            peer_map.fill(0);
            let handler = FuzzBitmapControlFlowHandler::new(black_box(&mut peer_map[..]), None);
            iptr_decoder::decode(trace, DecodeOptions::default(), &mut EdgeAnalyzer::new(handler, code))
                .map_err(|error| anyhow!("iptr: {error:?}"))
        },
    )
}

fn packets(trace: &[u8]) -> Result<Times> {
    let (mut ours, mut peer) = (0, PacketCounter::new());
    let times = race(
        || {
            let mut packets = pt::Packets::new(black_box(trace));
            packets.sync_forward()?;
            ours = packets.filter(|(_, packet)| packet.is_ok()).count();
            Ok(())
        },
        || Ok(iptr_decoder::decode(black_box(trace), DecodeOptions::default(), &mut peer)?),
    )?;
    ensure!(ours == peer.packet_count(), "we count {ours} packets, and iptr {}", peer.packet_count());
    Ok(times)
}

fn coverage() -> Coverage {
    let mut config = pt::Config::default();
    (config.errata, config.return_compression) = (pt::Errata::of(CPU), false);
    Coverage::pt(config)
}

fn fill_map(coverage: &mut Coverage, trace: &[u8], code: &Segments<'_>, map: &mut [u8]) -> Result<()> {
    let run = coverage.decode(trace, |address| code.bytes_from(address));
    map.fill(0);
    run.add_to_map(black_box(map));
    ensure!(run.gaps().iter().all(|gap| gap.cause == GapCause::Overflow), "flow was lost: {:?}", run.gaps());
    Ok(())
}

/// Code, sorted by address.
struct Segments<'a>(Vec<(u64, &'a [u8])>);

impl<'a> Segments<'a> {
    fn of(elf: &'a [u8]) -> Result<Self> {
        let file = object::File::parse(elf)?;
        let segments = file.segments().map(|segment| Ok((segment.address(), segment.data()?)));
        let mut segments = segments.collect::<Result<Vec<_>>>()?;
        segments.sort_by_key(|&(address, _)| address);
        Ok(Segments(segments))
    }

    fn bytes_from(&self, address: u64) -> Option<&'a [u8]> {
        let &(start, bytes) = self.0[..self.0.partition_point(|&(start, _)| start <= address)].last()?;
        bytes.get((address - start) as usize..)
    }
}

impl ReadMemory for &Segments<'_> {
    type Error = Infallible;

    fn at_decode_begin(&mut self) -> Result<(), Infallible> {
        Ok(())
    }

    fn read_memory<T>(
        &mut self,
        address: u64,
        size: usize,
        callback: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, Infallible> {
        let bytes = self.bytes_from(address).unwrap_or_default();
        Ok(callback(&bytes[..size.min(bytes.len())]))
    }
}
