//! How long the frames and untraced spans are that a listing of calls would have.

use crate::spread::Histogram;
use crate::stacks::{Ending, Frame, Observer, Span, Track};

pub(super) struct Durations<'a> {
    has_time: bool,
    /// By function, unless all are.
    is_chosen: Option<&'a [bool]>,
    /// The place of the outermost frame that counts, if any does.
    first: Option<usize>,
    pub(super) all: Histogram,
}

impl<'a> Durations<'a> {
    pub(super) fn new(has_time: bool, is_chosen: Option<&'a [bool]>) -> Self {
        Durations { has_time, is_chosen, first: is_chosen.is_none().then_some(0), all: Histogram::default() }
    }
}

impl Observer for Durations<'_> {
    fn open(&mut self, track: &Track<'_>) {
        if let Some(is_chosen) = self.is_chosen {
            self.first = track.frames.iter().position(|frame| is_chosen[frame.function as usize]);
        }
    }

    #[inline]
    fn enter(&mut self, track: &Track<'_>, frame: &Frame) {
        if self.first.is_none() && self.is_chosen.is_some_and(|is_chosen| is_chosen[frame.function as usize])
        {
            self.first = Some(track.frames.len());
        }
    }

    #[inline]
    fn leave(&mut self, track: &Track<'_>, frame: &Frame, _: Ending) {
        if self.first.is_some() && !frame.is_thunk() {
            let weight = track.now - frame.start;
            self.all.add(if self.has_time { weight.time } else { weight.instructions });
        }
        if self.is_chosen.is_some() && self.first == Some(track.frames.len()) {
            self.first = None;
        }
    }

    fn untraced(&mut self, _: &Track<'_>, span: &Span) {
        if self.first.is_some() && self.has_time {
            self.all.add(span.whole.end - span.whole.start);
        }
    }
}
