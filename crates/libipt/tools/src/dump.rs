//! `ptdump`

use std::io::{self, Write};

use unspool_libipt_decoders::{Calibration, Config, Error, PacketDecoder, Parsed, Seek, Time};
use unspool_pt::{LastIp, NoIp, Packet};

use crate::Stop;
use crate::arguments::{Arguments, FilePart};
use crate::output::Output;
use crate::recording::{Recording, open};
use crate::text::{self, packet::Line};

#[derive(Default)]
struct Options {
    no_sync: bool,
    quiet: bool,
    no_pad: bool,
    no_timing: bool,
    no_cyc: bool,
    no_offset: bool,
    raw: bool,
    last_ip: bool,
    exec_mode: bool,
    time: bool,
    rate: bool,
    deltas: bool,
    no_calibration: bool,
    no_wall_clock: bool,
}

pub(crate) fn run(mut args: Arguments, out: &mut Output) -> Result<(), Stop> {
    let (mut options, mut recording, mut trace) = (Options::default(), Recording::new(), None);
    while let Some(argument) = args.next()? {
        match &*argument {
            "--help" | "-h" => return Ok(write!(out, "{}", text::DUMP_HELP)?),
            "--version" => return Ok(writeln!(out, "ptdump{}", text::VERSION)?),
            "--no-sync" => options.no_sync = true,
            "--quiet" => options.quiet = true,
            "--no-pad" => options.no_pad = true,
            "--no-timing" => options.no_timing = true,
            "--no-cyc" => options.no_cyc = true,
            "--no-offset" => options.no_offset = true,
            "--raw" => options.raw = true,
            "--lastip" => options.last_ip = true,
            "--exec-mode" => options.exec_mode = true,
            "--time" => options.time = true,
            "--tcal" => options.rate = true,
            "--time-delta" => options.deltas = true,
            "--no-tcal" => options.no_calibration = true,
            "--no-wall-clock" => options.no_wall_clock = true,
            "--keep-tcal-on-ovf" => recording.config.options.keep_calibration = true,
            // Scripts give ptxed the same options, and packets need no code.
            "--pevent:kcore" => _ = args.value(&argument)?,
            option if option.starts_with('-') => recording.option(option, &mut args)?,
            _ if trace.is_some() => return Err(Stop::Usage("name only one trace".into())),
            file => trace = Some(FilePart::parse(file)),
        }
    }
    if options.time && options.rate {
        return Err(Stop::Usage("--time and --tcal share a column, so give only one".into()));
    }
    let trace = trace.ok_or_else(|| Stop::Usage("name a trace".into()))?;
    let file = open(&trace.path)?;
    let trace = &file[trace.within(file.len())?];
    if let Err(error) = recording.start(out) {
        writeln!(out, "[0: failed to determine errata: {error}]")?;
    }
    if options.quiet {
        recording.print_flags = Default::default();
    }
    let config = Config { trace, ..recording.config.clone() };
    Ok(Lister { options, config, recording: &recording, out, tracked: Tracked::default() }.list()?)
}

struct Lister<'a> {
    options: Options,
    config: Config<'a>,
    recording: &'a Recording,
    out: &'a mut Output,
    tracked: Tracked,
}

/// What the packets since the last synchronisation add up to.
#[derive(Default)]
struct Tracked {
    last_ip: LastIp,
    in_psb_plus: bool,
    time: Time,
    calibration: Calibration,
    /// The time or the rate that was last shown.
    shown: u64,
}

impl Lister<'_> {
    fn list(&mut self) -> io::Result<()> {
        let mut decoder = PacketDecoder::new(self.config.clone());
        let mut synced = decoder.sync(if self.options.no_sync { Seek::To(0) } else { Seek::Forward });
        if let Err(error) = synced {
            self.diagnose(0, "sync error", error)?;
        }
        while let Ok(offset) = synced.and(decoder.offset()) {
            match decoder.next_packet() {
                Ok((Parsed::Known(packet), size)) => self.packet(packet, offset, size)?,
                Ok((Parsed::Unknown(_), _)) | Err(Error::END) => break,
                Err(error) => {
                    self.diagnose(offset, "error decoding packet", error)?;
                    synced = decoder.sync(Seek::Forward);
                    self.tracked = Tracked::default();
                }
            }
        }
        self.recording.session.print(u64::MAX, self.out, self.recording.print_flags);
        Ok(())
    }

    fn diagnose(&mut self, offset: u64, what: &str, why: impl std::fmt::Display) -> io::Result<()> {
        writeln!(self.out, "[{offset:x}: {what}: {why}]")
    }

    fn packet(&mut self, packet: Packet, offset: u64, size: usize) -> io::Result<()> {
        let is_timing =
            matches!(packet, Packet::Tsc(_) | Packet::Tma { .. } | Packet::Cbr(_) | Packet::Mtc(_));
        let is_cyc = matches!(packet, Packet::Cyc(_));
        if is_cyc && self.options.no_cyc {
            return Ok(());
        }
        let mut line = Line::of(packet);
        match packet {
            Packet::Psb => {
                self.tracked.in_psb_plus = true;
                self.tracked.last_ip = LastIp::new();
            }
            Packet::PsbEnd => self.tracked.in_psb_plus = false,
            Packet::Ovf => {
                self.tracked.in_psb_plus = false;
                self.tracked.last_ip = LastIp::new();
            }
            Packet::ModeExec { cs_l, cs_d, .. } if self.options.exec_mode => line.track_mode(cs_l, cs_d),
            _ => {}
        }
        if self.options.last_ip
            && let Some(ip) = packet.ip()
        {
            self.tracked.last_ip.update(ip);
            line.tracked = match self.tracked.last_ip.get() {
                Ok(address) => Some(("ip", format!("{address:016x}"))),
                Err(NoIp::Suppressed) => Some(("ip", "<suppressed>".into())),
                Err(NoIp::NotYet) => None,
            };
        }
        if self.options.time || self.options.rate || self.recording.has_sideband {
            self.keep_time(packet, offset)?;
            if is_timing || is_cyc {
                line.tracked = self.show_time(packet, offset)?;
                self.recording.session.print(self.tracked.time.now.tsc, self.out, self.recording.print_flags);
            }
        }
        let Options { quiet, no_pad, no_timing, no_offset, raw, .. } = self.options;
        if quiet || no_pad && packet == Packet::Pad || no_timing && (is_timing || is_cyc) {
            return Ok(());
        }
        let bytes = &self.config.trace[offset as usize..][..size];
        line.write(self.out, (!no_offset).then_some(offset), raw.then_some(bytes))
    }

    fn keep_time(&mut self, packet: Packet, offset: u64) -> io::Result<()> {
        if !self.options.no_calibration
            && let Err(error) =
                self.tracked.calibration.update(packet, self.tracked.in_psb_plus, &self.config)
        {
            self.diagnose(offset, "error calibrating time", error)?;
        }
        let rate = self.tracked.calibration.rate();
        let lacks_rate = matches!(packet, Packet::Cyc(_)) && rate.is_none();
        if lacks_rate && !self.options.no_calibration {
            self.diagnose(offset, "calibration error", Error::NO_TIME)?;
        }
        match self.tracked.time.update(packet, &self.config.clocks, rate) {
            Err(error) => self.diagnose(offset, "error updating time", error),
            Ok(()) if lacks_rate => self.diagnose(offset, "error updating time", "no calibration"),
            Ok(()) => Ok(()),
        }
    }

    fn show_time(&mut self, packet: Packet, offset: u64) -> io::Result<Option<(&'static str, String)>> {
        let now = self.tracked.time.now;
        let (name, value, format): (_, _, fn(u64, Option<u64>) -> String) = match packet {
            Packet::Tsc(_) | Packet::Cbr(_) | Packet::Mtc(_) if self.options.rate => {
                ("fcr", self.tracked.calibration.rate(), text::packet::rate)
            }
            Packet::Cbr(_) => return Ok(None),
            _ if self.options.time => (
                "tsc",
                (now.is_absolute || self.options.no_wall_clock).then_some(now.tsc),
                text::packet::time,
            ),
            _ => return Ok(None),
        };
        let Some(value) = value else {
            self.diagnose(offset, "error printing time", Error::NO_TIME)?;
            return Ok(Some((name, "<unavailable>".into())));
        };
        let earlier = std::mem::replace(&mut self.tracked.shown, value);
        Ok(Some((name, format(value, self.options.deltas.then_some(earlier)))))
    }
}
