//! Both trace technologies behind the same verbs, so that nothing which runs jobs tells them apart.

use unspool_coresight::{self as coresight, Register};
use unspool_flow::{Block, Cache, Code, Depth, Image, Sink, Time};
use unspool_pt as pt;
// An offset and the time there serve CoreSight just as well.
pub(super) use unspool_pt::Chunk;

use super::stream::Stretch;

/// The format of a stream's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// Intel Processor Trace.
    IntelPt,
    /// One of Arm's.
    CoreSight(coresight::Protocol),
}

impl Protocol {
    /// Reads a name such as `pt` or `etmv4`, in any letter case.
    pub fn from_name(name: &str) -> Option<Protocol> {
        match name.trim().to_ascii_lowercase().as_str() {
            "pt" | "intel-pt" | "intel_pt" => Some(Protocol::IntelPt),
            name => coresight::Protocol::from_name(name).map(Protocol::CoreSight),
        }
    }

    /// The name used in listings.
    pub fn name(self) -> &'static str {
        match self {
            Protocol::IntelPt => "intel-pt",
            Protocol::CoreSight(protocol) => protocol.name(),
        }
    }
}

/// How to decode a stream.
#[derive(Clone, Debug)]
pub(super) enum Codec {
    Pt(pt::Config),
    CoreSight(coresight::Config),
}

/// How far after a sync point a CoreSight timestamp is looked for. The architectures put one there.
const TIMESTAMP_REACH: usize = 4 << 10;

impl Codec {
    pub(super) fn protocol(&self) -> Protocol {
        match self {
            Codec::Pt(_) => Protocol::IntelPt,
            Codec::CoreSight(config) => Protocol::CoreSight(config.protocol),
        }
    }

    pub(super) fn settings(&self) -> Vec<(String, String)> {
        let mut settings = Vec::new();
        let mut add = |name: &str, value: String| settings.push((name.to_owned(), value));
        match self {
            Codec::Pt(config) => {
                add("return_compression", config.return_compression.to_string());
                if let Some((tsc, crystal)) = config.timing.tsc_per_crystal {
                    add("tsc_per_crystal", format!("{tsc}/{crystal}"));
                    add("mtc_period", config.timing.mtc_shift.to_string());
                }
                if let Some(ratio) = config.timing.nominal_ratio {
                    add("nominal_ratio", ratio.to_string());
                }
                let errata: Vec<_> =
                    config.errata.iter().map(|it| format!("{it:?}").to_uppercase()).collect();
                if !errata.is_empty() {
                    add("errata", errata.join(","));
                }
            }
            Codec::CoreSight(config) => {
                for &register in Register::ALL.iter().filter(|&&register| config.register(register) != 0) {
                    add(register.name(), format!("{:#x}", config.register(register)));
                }
            }
        }
        settings
    }

    /// Whether a CoreSight source is set to give timestamps among its instructions.
    pub(super) fn has_timestamps(&self) -> bool {
        let Codec::CoreSight(config) = self else { return false };
        config.register(Register::TRCCONFIGR) & 1 << 11 != 0
            || config.register(Register::ETMCR) & 1 << 28 != 0
    }

    /// The same, made fit for one stretch and one purpose.
    pub(super) fn for_stretch(&self, stretch: &Stretch, reads_code: bool) -> Codec {
        let mut codec = self.clone();
        let depth = match &mut codec {
            Codec::Pt(config) => {
                config.timing.reference = stretch.reference.unwrap_or(0);
                &mut config.depth
            }
            Codec::CoreSight(config) => &mut config.depth,
        };
        if !reads_code {
            *depth = Depth::Events;
        }
        codec
    }

    /// The first chunk that starts within `bytes`, which start at `offset`.
    pub(super) fn find_chunk(&self, bytes: &[u8], offset: u64) -> Option<Chunk> {
        match self {
            Codec::Pt(config) => Chunk::find(bytes, offset, config),
            Codec::CoreSight(config) => {
                let start = config.find_sync(bytes)?;
                Some(Chunk::new(offset + start as u64, self.first_ticks(&bytes[start..])))
            }
        }
    }

    /// The first time that a decoder reports from `bytes`, if that comes soon.
    pub(super) fn first_ticks(&self, bytes: &[u8]) -> Option<u64> {
        match self {
            Codec::Pt(config) => {
                let chunk = Chunk::find(bytes, 0, config)?;
                chunk.ticks.filter(|_| pt::sync::forward(bytes, 0) == Ok(chunk.offset as usize))
            }
            Codec::CoreSight(config) if self.has_timestamps() => {
                let mut config = config.clone();
                config.depth = Depth::Events;
                let (bytes, mut first) = (&bytes[..bytes.len().min(TIMESTAMP_REACH)], FirstTime(None));
                coresight::Decoder::new(config).push(bytes, &mut Cache::new(), &mut Image::new(), &mut first);
                first.0
            }
            Codec::CoreSight(_) => None,
        }
    }

    pub(super) fn into_decoder(self, start: u64, next: Option<Chunk>) -> Decoder {
        match self {
            Codec::Pt(config) => Decoder::Pt(Box::new(pt::Decoder::for_chunk(config, start, next))),
            Codec::CoreSight(config) => Decoder::CoreSight(Box::new(coresight::Decoder::for_chunk(
                config,
                start,
                next.map(|next| next.offset),
            ))),
        }
    }
}

struct FirstTime(Option<u64>);

impl Sink for FirstTime {
    fn block(&mut self, _: &Block) {}

    fn wants_time(&self) -> bool {
        true
    }

    fn time(&mut self, time: Time) {
        self.0 = self.0.or(time.ticks);
    }

    fn is_full(&self) -> bool {
        self.0.is_some()
    }
}

pub(super) enum Decoder {
    Pt(Box<pt::Decoder>),
    CoreSight(Box<coresight::Decoder>),
}

/// Both decoders have the same verbs.
macro_rules! either {
    ($decoder:expr, $name:ident => $call:expr) => {
        match $decoder {
            Decoder::Pt($name) => $call,
            Decoder::CoreSight($name) => $call,
        }
    };
}

impl Decoder {
    pub(super) fn push(
        &mut self,
        bytes: &[u8],
        cache: &mut Cache,
        code: &mut dyn Code,
        sink: &mut dyn Sink,
    ) -> usize {
        either!(self, decoder => decoder.push(bytes, cache, code, sink))
    }

    pub(super) fn is_done(&self) -> bool {
        either!(self, decoder => decoder.is_done())
    }

    pub(super) fn finish(&mut self, cache: &mut Cache, code: &mut dyn Code, sink: &mut dyn Sink) {
        either!(self, decoder => decoder.finish(cache, code, sink));
    }
}
