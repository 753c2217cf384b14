//! Puts a picture together.

use std::ops::Range;

use super::axis::{Point, Subdivision};
use super::bins::{Bin, Content, Longest, PackedRows, RowKey, Rows};
use super::call::CallPlace;
use super::painter::{Painter, Sheet};
use super::survey::Overview;
use super::view::{Bar, IpcBar, Lane, Picture, Subject, View};
use super::{Explorer, rows};
use crate::stacks::Watch;

/// A unit of time is cut into no more than two to the power of this.
const FRACTION_BITS: u32 = 20;
/// A view has at most so many cells, whatever its grain.
const MAX_CELLS: f64 = (1 << 20) as f64;

/// Turns points into the coordinates of bins, and those into places on the axis.
struct Scale {
    origin: u64,
    /// With this, coordinates count from the origin, and have so many bits for a fraction.
    subdivision: Option<(Subdivision, u32)>,
}

impl Scale {
    #[inline(always)]
    fn coordinate(&self, track: usize, point: Point) -> u64 {
        let Some((subdivision, bits)) = &self.subdivision else { return point.at };
        let whole = point.at.saturating_sub(self.origin).saturating_mul(1 << bits);
        whole.saturating_add(subdivision.fraction(track, point, *bits))
    }

    fn bits(&self) -> u32 {
        self.subdivision.as_ref().map_or(0, |&(_, bits)| bits)
    }

    fn places(&self, start: u64, end: u64) -> Range<f64> {
        let origin = if self.subdivision.is_some() { 0 } else { self.origin };
        let place =
            |coordinate: u64| coordinate.saturating_sub(origin) as f64 / (1_u64 << self.bits()) as f64;
        place(start)..place(end)
    }
}

/// Which rows a view wants.
struct Wanted {
    /// By track, unless all are.
    tracks: Option<Vec<bool>>,
    depths: Range<usize>,
}

impl Wanted {
    fn admits(&self, (track, row): RowKey) -> bool {
        row == rows::STREAM
            || self.tracks.as_ref().is_none_or(|tracks| tracks[track])
                && row.checked_sub(rows::CALLS).is_none_or(|depth| self.depths.contains(&depth))
    }

    fn copy<T: Content>(&self, from: &PackedRows<T>, to: &mut Rows<T>) {
        for (key, bins) in from.iter().filter(|&(key, _)| self.admits(key)) {
            bins.iter().for_each(|&bin| to.add(key, bin));
        }
    }
}

impl Explorer<'_> {
    /// What a view shows. It is the same whether it comes from memory or from decoding.
    pub fn picture(&self, view: &View, watch: Watch<'_>) -> Option<Picture> {
        let flags = |numbers: &Vec<usize>| {
            let mut flags = vec![false; self.slices.len()];
            numbers.iter().for_each(|&number| flags.get_mut(number).into_iter().for_each(|it| *it = true));
            flags
        };
        let wanted = Wanted { tracks: view.tracks.as_ref().map(flags), depths: view.depths.clone() };
        let start = view.span.start.max(0.0).min(self.length as f64);
        let end = view.span.end.max(start).min(self.length as f64);
        let units = self.origin.saturating_add(start as u64)..self.origin.saturating_add(end as u64);

        // A place must fit the 53 bits of a float.
        let bits = if self.axis.is_time {
            self.length.leading_zeros().saturating_sub(12).min(FRACTION_BITS)
        } else {
            0
        };
        let grain = view.grain.max((end - start) / MAX_CELLS);
        let finest = (grain.log2().floor() as i32).clamp(-(bits as i32), 62);
        let fits = |&power: &i32| self.cost(&units, power, &wanted) <= view.budget;
        let power = (finest..63).find(fits).unwrap_or(63);

        let (coarse, fine): (Vec<_>, Vec<_>) =
            self.overviews_in(&units, power, &wanted).partition(|overview| overview.shift() as i32 > power);
        let excerpt = self.excerpt(coarse.iter().map(|overview| overview.job).collect(), watch);
        let mut scale = Scale { origin: self.origin, subdivision: None };
        let (mut span, mut shift) = (units.clone(), power as u32);
        if power < 0 {
            let new = || Subdivision::new(units.start.saturating_sub(1)..=units.end);
            let mut subdivision = new();
            excerpt.play(new)?.into_iter().for_each(|share| subdivision.merge(share));
            scale.subdivision = Some((subdivision, bits));
            let coordinate = |place: f64| (place * (1_u64 << bits) as f64) as u64;
            (span, shift) = (coordinate(start)..coordinate(end), bits - power.unsigned_abs());
        }

        let new_sheet = || Sheet { things: Rows::within(&span, shift), ipc: Rows::within(&span, shift) };
        let place = |track, point| scale.coordinate(track, point);
        let mut sheet = new_sheet();
        for mut painter in excerpt.play(|| Painter::new(new_sheet(), self.axis, self.has_cycles(), place))? {
            wanted.copy(&painter.sheet.things.pack(), &mut sheet.things);
            wanted.copy(&painter.sheet.ipc.pack(), &mut sheet.ipc);
        }
        for overview in fine {
            let is_distant = overview.distant.shift <= shift;
            wanted.copy(if is_distant { &overview.distant } else { &overview.things }, &mut sheet.things);
            wanted.copy(&overview.ipc, &mut sheet.ipc);
        }
        for (key, things) in self.backdrop.within(cells(&units, power)).filter(|&(key, _)| wanted.admits(key))
        {
            for thing in things {
                let track = if key.1 == rows::STREAM { thing.label as usize } else { key.0 };
                let [start, end] = thing.ends.map(|point| place(track, point));
                sheet.things.add(key, Bin::one(start..end, thing.label, thing.detail));
            }
        }
        Some(self.finish(sheet, &scale, 2_f64.powi(power), power > finest))
    }

    /// Those that have anything for the cells of some units, if cells are two to this power wide.
    fn overviews_in(
        &self,
        units: &Range<u64>,
        power: i32,
        wanted: &Wanted,
    ) -> impl Iterator<Item = &Overview> {
        let cells = cells(units, power);
        self.overviews.iter().filter(move |Overview { span, things, ipc, .. }| {
            let mut keys = things.iter().map(|(key, _)| key).chain(ipc.iter().map(|(key, _)| key));
            *span.start() < cells.end && cells.start <= *span.end() && keys.any(|key| wanted.admits(key))
        })
    }

    /// How many bytes of trace a picture has to decode.
    fn cost(&self, units: &Range<u64>, power: i32, wanted: &Wanted) -> u64 {
        let coarse =
            self.overviews_in(units, power, wanted).filter(|overview| overview.shift() as i32 > power);
        let passes = if power < 0 { 2 } else { 1 };
        passes * coarse.map(|overview| self.index.jobs[overview.job].size()).sum::<u64>()
    }

    fn finish(&self, mut sheet: Sheet, scale: &Scale, grain: f64, is_coarse: bool) -> Picture {
        let mut picture =
            Picture { grain, is_coarse, rows: Vec::new(), streams: Vec::new(), ipc: Vec::new() };
        for (key @ (track, row), bins) in sheet.things.take() {
            let bars = bins.iter().map(|bin| self.bar(key, bin, scale)).collect();
            let lane = match row {
                rows::STREAM => {
                    picture.streams.push((track, bars));
                    continue;
                }
                rows::UNTRACED => Lane::Untraced,
                rows::WRITES => Lane::Writes,
                rows::INTERRUPTS => Lane::Interrupts,
                rows::GAPS => Lane::Gaps,
                rows::RUNS => Lane::Runs,
                _ => Lane::Calls(row - rows::CALLS),
            };
            picture.rows.push((track, lane, bars));
        }
        for ((track, _), bins) in sheet.ipc.take() {
            let bars = bins.iter().map(|bin| IpcBar {
                span: scale.places(bin.start, bin.end),
                instructions: bin.content.instructions,
                cycles: bin.content.cycles,
            });
            picture.ipc.push((track, bars.collect()));
        }
        picture
    }

    fn bar(&self, (track, row): RowKey, bin: &Bin<Longest>, scale: &Scale) -> Bar {
        let Longest { start, detail, label, count } = bin.content;
        let (label, end) = (label as usize, start + bin.longest);
        let subject = match row {
            rows::UNTRACED => Subject::Untraced(rows::REASONS[label]),
            rows::WRITES => Subject::Write(detail),
            rows::INTERRUPTS => Subject::Interrupt,
            rows::GAPS => Subject::Gap(self.backdrop.causes[label]),
            rows::RUNS | rows::STREAM => Subject::Run { track: label, stream: detail as usize },
            _ => Subject::Call(label, CallPlace { track, depth: row - rows::CALLS, position: detail }),
        };
        // With no timing, a call that spans slices is as wide as all that any track ran meanwhile.
        let is_call = !self.axis.is_time && row >= rows::CALLS && bin.longest > 0;
        let spanning =
            is_call.then(|| self.backdrop.find((track, row), Point { at: start, position: detail }));
        let instructions = spanning.flatten().map(|thing| thing.ends[1].position - thing.ends[0].position);
        Bar {
            span: scale.places(bin.start, bin.end),
            count: count.into(),
            longest: scale.places(start, end),
            duration: instructions.unwrap_or((end >> scale.bits()) - (start >> scale.bits())),
            subject,
        }
    }
}

/// The whole units that the cells of a picture take.
fn cells(units: &Range<u64>, power: i32) -> Range<u64> {
    Rows::<Longest>::within(units, power.max(0) as u32).bounds()
}
