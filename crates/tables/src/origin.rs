//! The start of a row of flow or events: its kind, stream, thread and time.

use std::ops::Range;

use unspool_flow::Thread;
use unspool_recording::Recording;

use crate::columns::Columns;
use crate::names::{Name, Names};

#[derive(Clone, Copy, Default)]
pub(crate) struct Origin {
    pub(crate) stream: Option<u32>,
    pub(crate) cpu: Option<u32>,
    pub(crate) thread: Option<Thread>,
    pub(crate) time: Option<u64>,
}

#[derive(Clone, Copy)]
pub(crate) struct Head {
    kind: Name,
    origin: Origin,
    comm: Option<Name>,
}

/// Makes heads, and looks a thread's name up only when it may have changed.
#[derive(Default)]
pub(crate) struct Heads {
    thread: Option<Thread>,
    comm: Option<Name>,
    times: Range<u64>,
}

impl Heads {
    #[inline]
    pub(crate) fn of(
        &mut self,
        recording: &Recording,
        names: &mut Names,
        kind: &'static str,
        origin: Origin,
    ) -> Head {
        // With no time, a thread goes by its last name.
        let now = origin.time.unwrap_or(u64::MAX - 1);
        if self.thread != origin.thread || !self.times.contains(&now) {
            let known = origin.thread.and_then(|thread| recording.timeline().thread(thread.tid, now));
            self.thread = origin.thread;
            self.comm = known.and_then(|thread| thread.name).map(|name| names.of(name));
            self.times = now..known.map_or(u64::MAX, |thread| thread.until);
        }
        Head { kind: names.constant(kind), origin, comm: self.comm }
    }
}

impl<R, C> Columns<R, C> {
    pub(crate) fn head(self, get: impl Fn(&R) -> &Head + Copy + 'static) -> Self {
        self.name("kind", move |row, _| Some(get(row).kind))
            .u32("stream", move |row, _| get(row).origin.stream)
            .u32("cpu", move |row, _| get(row).origin.cpu)
            .u32("pid", move |row, _| Some(get(row).origin.thread?.pid))
            .u32("tid", move |row, _| Some(get(row).origin.thread?.tid))
            .name("comm", move |row, _| get(row).comm)
            .u64("time", move |row, _| get(row).origin.time)
    }
}
