//! Telling from their bytes how a raw Arm trace is framed, and which of its sources is an ITM.
//!
//! Nothing in the trace says either. Each reading is tried, and the one that gives the most sound packets wins.

use std::collections::BTreeMap;

use unspool_base::{Error, Warning, WarningKind};
use unspool_coresight::frames::{Aligner, Deformatter, Framing};
use unspool_coresight::{Config, PacketKind, PacketReader, Profile, Protocol};

use crate::{Overrides, demux};

/// So much of the start of a trace, or of a source, decides.
pub(super) const SAMPLE_BYTES: usize = 16 << 10;
/// Most bytes can start some packet, so a bad one outweighs this many bytes of good ones.
const BAD_PACKET_BYTES: f64 = 16.0;
/// The fit above which a reading is believed. Below its negative, one is ruled out.
const GOOD_FIT: f64 = 0.25;
const PERFECT_FIT: f64 = 0.9;
/// The longest ITM packet that is usual. A capture can start inside it.
const ITM_PACKET_BYTES: u64 = 5;

/// An answer, and whether more bytes are unlikely to change it.
pub(super) struct Verdict<T> {
    pub(super) value: T,
    pub(super) is_sure: bool,
}

/// What the sources of a raw Arm trace may be.
pub(super) struct Sources {
    /// The protocol that the caller named for the whole trace.
    named: Option<Protocol>,
    /// What a source is if it is no ITM, where the caller has said.
    other: Option<Config>,
    /// `None` if the core has no ITM.
    itm: Option<Config>,
    by_id: BTreeMap<u8, Config>,
    selected_ids: Vec<u8>,
}

impl Sources {
    pub(super) fn new(
        named: Option<Protocol>,
        preset: Option<Config>,
        overrides: &Overrides,
    ) -> Result<Sources, Error> {
        let other =
            named.filter(|&protocol| protocol != Protocol::Itm).or(preset.as_ref().map(|it| it.protocol));
        let is_microcontroller = preset.as_ref().is_none_or(|preset| preset.core.profile == Profile::M);
        let has_itm = named == Some(Protocol::Itm)
            || (is_microcontroller && other.is_none_or(Protocol::traces_instructions));
        let itm = has_itm.then_some(Protocol::Itm);
        let all: Vec<_> =
            overrides.id_protocols.iter().map(|&(_, protocol)| protocol).chain(other).chain(itm).collect();
        let set_up = |protocol| overrides.apply_among(of_core(protocol, preset.as_ref()), &all);
        let by_id = overrides.id_protocols.iter().map(|&(id, protocol)| Ok((id, set_up(protocol)?)));
        Ok(Sources {
            named,
            other: other.map(set_up).transpose()?,
            itm: itm.map(set_up).transpose()?,
            by_id: by_id.collect::<Result<_, Error>>()?,
            selected_ids: overrides.trace_ids.clone(),
        })
    }

    /// The framing of a trace that starts with these bytes.
    pub(super) fn framing(&self, bytes: &[u8]) -> Verdict<Framing> {
        if let value @ (Framing::Port | Framing::Dstream) = Framing::recognise(bytes) {
            return Verdict { value, is_sure: true };
        }
        let sample = &bytes[..bytes.len().min(SAMPLE_BYTES)];
        let (mut aligner, mut frames) = (Aligner::default(), Vec::new());
        aligner.push(sample, &mut frames);
        aligner.flush(&mut frames);
        let is_mostly_frames = frames.len() * 2 >= sample.len();

        // Few bytes fit by chance, so each stream counts as if a frame of nothing followed.
        let weigh = |streams: &[(Option<u8>, &[u8])]| {
            let fits = streams.iter().map(|&(id, bytes)| self.best_fit(id, bytes) * bytes.len() as f64);
            fits.sum::<f64>() / streams.iter().map(|(_, bytes)| bytes.len() + 16).sum::<usize>().max(1) as f64
        };
        let streams = split(if is_mostly_frames { &frames } else { &[] });
        let with_frames = weigh(&Vec::from_iter(streams.iter().map(|(&id, bytes)| (Some(id), &bytes[..]))));
        let without = weigh(&[(None, sample)]);
        // The frames of a lone ETM read much as its own bytes do, so a narrow lead needs a nearly perfect fit. Frames
        // never read as sound ITM.
        let is_clear = || {
            self.best_fit(None, sample) > PERFECT_FIT
                || self.itm.as_ref().is_some_and(|itm| fit(itm, sample) > 2.0 * GOOD_FIT)
        };
        let is_sure = without > with_frames.max(GOOD_FIT) && (without > 2.0 * with_frames || is_clear());
        if !is_sure && with_frames > GOOD_FIT {
            return Verdict { value: Framing::Memory, is_sure: true };
        }
        let has_frames = !is_sure && is_mostly_frames && Framing::recognise(&frames) == Framing::Memory;
        Verdict { value: if has_frames { Framing::Memory } else { Framing::Unformatted }, is_sure }
    }

    /// The settings of the source whose trace starts with `sample`, or `None` if it is of no protocol that is known.
    pub(super) fn config(&self, id: Option<u8>, sample: &[u8]) -> Verdict<Option<Config>> {
        let sure = |config: Option<&Config>| Verdict { value: config.cloned(), is_sure: true };
        let (itm, other) = (self.itm.as_ref(), self.other.as_ref());
        match (id, self.named) {
            (Some(id), _) if self.by_id.contains_key(&id) => return sure(self.by_id.get(&id)),
            (None, Some(Protocol::Itm)) => return sure(itm),
            (None, Some(_)) => return sure(other),
            _ if itm.is_none() => return sure(other),
            _ => {}
        }
        let [as_itm, as_other] = [itm, other].map(|config| config.map_or(0.0, |config| fit(config, sample)));
        if as_itm > as_other.max(GOOD_FIT) {
            sure(itm)
        } else if as_other > as_itm.max(0.0) {
            sure(other)
        } else {
            let prefers_itm = other.is_none() || self.named == Some(Protocol::Itm);
            let is_itm = prefers_itm && as_itm > -GOOD_FIT;
            Verdict { value: if is_itm { itm } else { other }.cloned(), is_sure: false }
        }
    }

    /// The warning for the sources that [`Sources::config`] had no settings for, unless none of them is selected.
    pub(super) fn left_out(&self, mut ids: Vec<u8>) -> Option<Warning> {
        ids.retain(|id| self.selected_ids.is_empty() || self.selected_ids.contains(id));
        let message = format!(
            "the trace under ID {} is no ITM's, and is left out; name the core with `Options::core`, or the protocol \
             with `Options::id_protocols`",
            demux::id_list(ids)?
        );
        Some(Warning::new(WarningKind::UnknownSource, message))
    }

    fn best_fit(&self, id: Option<u8>, bytes: &[u8]) -> f64 {
        let configs = self.itm.iter().chain(&self.other).chain(id.and_then(|id| self.by_id.get(&id)));
        // A source that fits nothing may be of a protocol that was not named.
        configs.map(|config| fit(config, bytes)).fold(0.0, f64::max)
    }
}

/// A core has sources of several protocols, and its preset is for the one that traces instructions.
fn of_core(protocol: Protocol, preset: Option<&Config>) -> Config {
    let mut config = Config::new(protocol);
    match preset {
        Some(preset) if preset.protocol == protocol => config = preset.clone(),
        Some(preset) => config.core = preset.core,
        None => {}
    }
    config
}

fn split(mut frames: &[u8]) -> BTreeMap<u8, Vec<u8>> {
    let (mut deformatter, mut streams) = (Deformatter::new(Framing::Memory), BTreeMap::<u8, Vec<u8>>::new());
    while !frames.is_empty() {
        let progress = deformatter.push(frames, |id, bytes| streams.entry(id).or_default().extend(bytes));
        frames = &frames[progress.consumed..];
    }
    streams
}

/// How well bytes read as a protocol: 1 if all are sound packets, 0 if there is no sync point, and less for noise.
fn fit(config: &Config, bytes: &[u8]) -> f64 {
    let may_start_inside_packet = bytes.len() as f64 >= 2.0 * BAD_PACKET_BYTES;
    let mut score = 0.0;
    PacketReader::new(config).push(bytes, |packet| {
        score += match packet.kind {
            PacketKind::Skipped => 0.0,
            PacketKind::Itm(itm) if itm.is_usual() => packet.len as f64,
            PacketKind::Itm(_) if may_start_inside_packet && packet.offset < ITM_PACKET_BYTES => 0.0,
            PacketKind::Itm(_) => -BAD_PACKET_BYTES,
            kind if kind.is_bad() => -BAD_PACKET_BYTES,
            _ => packet.len as f64,
        }
    });
    score / bytes.len().max(1) as f64
}
