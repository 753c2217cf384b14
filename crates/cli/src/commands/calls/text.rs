//! Calls as indented text. There can be a call for every few instructions, so its lines take no allocation and no `fmt`.

use unspool::analysis::{
    Call, CallEvent, CallEventKind, Calls, Ending, Entrance, Weight, distinct_names, short_name,
};
use unspool::{Recording, Thread, TimeUnit};

use super::{Args, Printer};
use crate::text::{Batch, Cursor, Snippet};

/// Deeper frames show their depth as a number.
const MOST_INDENTS: usize = 64;

pub(super) struct TextPrinter<'a> {
    calls: &'a Calls<'a>,
    /// Where to find the source lines of call sites.
    recording: &'a Recording,
    unit: Option<TimeUnit>,
    has_instructions: bool,
    has_cycles: bool,
    /// What the lines of firmware start with: those of no task, and then by task. All are equally wide.
    task_labels: Vec<String>,
    /// By function.
    names: Vec<Snippet>,
    /// By call site: ` from FILE:LINE`, once that has been looked up.
    sources: Vec<Option<Snippet>>,
    /// The start of the last line, and the track and thread that it names.
    label: Snippet,
    labelled: (usize, Option<Thread>),
    /// The frame that has just entered on that track. It takes a single line if it leaves next.
    held: Option<Opening>,
}

/// What the first line of a frame says.
#[derive(Clone, Copy)]
struct Opening {
    time: u64,
    depth: usize,
    function: usize,
    entrance: Entrance,
    site: Option<usize>,
    count: u64,
}

impl Opening {
    #[inline(always)]
    fn of(event: &CallEvent<'_>, call: &Call<'_>) -> Opening {
        let Call { function_index: function, entrance, site, start, .. } = *call;
        Opening { time: start.time, depth: event.depth, function, entrance, site, count: count_of(event) }
    }
}

#[inline(always)]
fn count_of(event: &CallEvent<'_>) -> u64 {
    event.folded.map_or(1, |folded| folded.count)
}

impl Printer for TextPrinter<'_> {
    /// `server 812/815 12.000345678  1.250 us  310 insns    parse`
    #[inline(always)]
    fn print(&mut self, event: &CallEvent<'_>, lines: &mut Batch) {
        let ends_held = matches!(event.kind, CallEventKind::Leave(..)) && self.labelled.0 == event.track;
        let is_leaf = ends_held && self.held.is_some();
        if let Some(opening) = self.held.take().filter(|_| !is_leaf) {
            self.open(&opening, lines);
        }
        if self.labelled != (event.track, event.thread) {
            self.relabel(*event);
        }
        match &event.kind {
            CallEventKind::Enter(call) => {
                if let Some(site) = call.site.filter(|&site| self.sources[site].is_none()) {
                    self.look_up(site);
                }
                self.held = Some(Opening::of(event, call));
            }
            CallEventKind::Leave(call, ending) => self.close(event, call, *ending, is_leaf, lines),
            _ => self.mark(event, lines),
        }
    }
}

impl<'a> TextPrinter<'a> {
    pub(super) fn new(calls: &'a Calls<'a>, recording: &'a Recording, args: &Args) -> Self {
        let names = distinct_names(calls.functions());
        TextPrinter {
            calls,
            recording,
            unit: calls.time_unit(),
            has_instructions: calls.has_instructions(),
            has_cycles: calls.has_cycles(),
            task_labels: task_labels(calls),
            names: names.iter().map(|name| Snippet::new(&*args.names.of(name))).collect(),
            sources: vec![None; calls.call_sites().len()],
            label: Snippet::new(""),
            labelled: (usize::MAX, None),
            held: None,
        }
    }

    #[cold]
    fn relabel(&mut self, event: CallEvent<'_>) {
        self.labelled = (event.track, event.thread);
        let parts = [
            event.thread_name.map(|name| format!("{name} ")),
            event.thread.map(|thread| format!("{}/{} ", thread.pid, thread.tid)),
            match event.thread {
                Some(_) => event.task.map(|task| format!("task {task} ")),
                None => Some(self.task_labels[event.task.unwrap_or(0)].clone()),
            },
        ];
        self.label = Snippet::new(String::from_iter(parts.into_iter().flatten()));
    }

    #[cold]
    fn look_up(&mut self, index: usize) {
        let site = self.calls.call_sites()[index];
        let line = self.recording.locate(site.code, site.address).and_then(|at| at.source_line());
        self.sources[index] =
            Some(Snippet::new(line.map(|it| format!(" from {}:{}", it.file, it.line)).unwrap_or_default()));
    }

    #[inline(always)]
    fn source(&self, opening: &Opening) -> Option<&Snippet> {
        self.sources[opening.site?].as_ref()
    }

    /// The length of the snippets in a frame's line.
    #[inline(always)]
    fn snippets(&self, opening: &Opening) -> usize {
        self.label.len() + self.names[opening.function].len() + self.source(opening).map_or(0, Snippet::len)
    }

    fn open(&self, opening: &Opening, lines: &mut Batch) {
        lines.append(self.snippets(opening), |out| {
            self.columns(out, opening.time, None, None, opening.depth);
            self.name(out, opening);
            out.put(" {\n");
        });
    }

    #[inline(always)]
    fn close(
        &self,
        event: &CallEvent<'_>,
        call: &Call<'_>,
        ending: Ending,
        is_leaf: bool,
        lines: &mut Batch,
    ) {
        let opening = Opening::of(event, call);
        let weight = event.folded.map_or(event.now - call.start, |folded| folded.weight);
        lines.append(
            self.snippets(&opening),
            #[inline(always)]
            |out| {
                let time = if is_leaf { opening.time } else { event.now.time };
                self.columns(out, time, Some(weight.time), Some(weight), event.depth);
                if is_leaf {
                    self.name(out, &opening);
                } else {
                    repeats(out.put("} ").snippet(&self.names[opening.function]), opening.count);
                }
                remark(out, remark_on_ending(ending));
                self.end_line(out, event.folded.map(|folded| folded.longest));
            },
        );
    }

    #[cold]
    fn mark(&self, event: &CallEvent<'_>, lines: &mut Batch) {
        let (text, time) = match event.kind {
            CallEventKind::Gap(cause) => (format!("gap: {cause}"), None),
            CallEventKind::Untraced(reason, time) => (format!("untraced: {}", reason.name()), Some(time)),
            CallEventKind::Write(value) => (format!("ptwrite {value:#x}"), None),
            _ => return,
        };
        let folded = event.folded.filter(|_| time.is_some());
        lines.append(self.label.len(), |out| {
            self.columns(out, event.now.time, folded.map(|it| it.weight.time).or(time), None, event.depth);
            repeats(out.put("--- ").put(&text), count_of(event));
            self.end_line(out.put(" ---"), folded.map(|folded| folded.longest));
        });
    }

    /// All of a line up to the name.
    #[inline(always)]
    fn columns(
        &self,
        out: &mut Cursor<'_>,
        time: u64,
        duration: Option<u64>,
        weight: Option<Weight>,
        depth: usize,
    ) {
        out.snippet(&self.label);
        if let Some(unit) = self.unit {
            out.time(unit, time);
            match duration {
                Some(duration) => out.duration(12, unit, duration),
                None => out.put_first(&[b' '; 12], 12),
            };
        }
        match weight {
            _ if !self.has_instructions => {}
            Some(weight) => {
                out.right_aligned(10, weight.instructions).put(" insns");
                if self.has_cycles {
                    ipc_column(out.right_aligned(10, weight.cycles).put(" cycles"), weight);
                }
            }
            None => _ = out.put_first(&[b' '; 43], if self.has_cycles { 43 } else { 16 }),
        }
        out.put_first(&[b' '; 2 + 2 * MOST_INDENTS], 2 + 2 * depth.min(MOST_INDENTS));
        if depth > MOST_INDENTS {
            out.put("(").decimal(depth as u64).put(") ");
        }
    }

    #[inline(always)]
    fn name(&self, out: &mut Cursor<'_>, opening: &Opening) {
        repeats(out.snippet(&self.names[opening.function]), opening.count);
        remark(out, remark_on_entrance(opening.entrance));
        if let Some(source) = self.source(opening) {
            out.snippet(source);
        }
    }

    #[inline(always)]
    fn end_line(&self, out: &mut Cursor<'_>, longest: Option<u64>) {
        match (longest, self.unit) {
            (None, _) => out.put("\n"),
            (Some(longest), Some(unit)) => out.put(" (longest").duration(0, unit, longest).put(")\n"),
            (Some(longest), None) => out.put(" (longest ").decimal(longest).put(" insns)\n"),
        };
    }
}

fn task_labels(calls: &Calls<'_>) -> Vec<String> {
    let named =
        (1..).zip(calls.tasks()).map(|(task, entry)| format!("task {task} {:.24} ", short_name(&entry.name)));
    let labels: Vec<_> = std::iter::once(String::new()).chain(named).collect();
    let width = labels.iter().map(|label| label.chars().count()).max().unwrap_or(0);
    labels.iter().map(|label| format!("{label:width$}")).collect()
}

/// With two decimals, rounded as `format!` does.
#[inline(always)]
fn ipc_column(out: &mut Cursor<'_>, weight: Weight) {
    let Some(ipc) = weight.ipc() else {
        out.put_first(&[b' '; 10], 10);
        return;
    };
    let scaled = ipc * 100.0;
    let below = scaled as u64;
    let rest = scaled - below as f64;
    // What looks like a tie can be the product's own rounding, which a fused multiplication brings to light.
    let error = || ipc.mul_add(100.0, -scaled);
    let is_up = (rest > 0.5) | (rest == 0.5 && (error() > 0.0 || error() == 0.0 && below % 2 == 1));
    let hundredths = below.saturating_add(is_up.into());
    out.right_aligned(3, hundredths / 100).put(".").digits(hundredths % 100, 2).put(" IPC");
}

#[inline(always)]
fn repeats(out: &mut Cursor<'_>, count: u64) {
    if count > 1 {
        out.put(" x").decimal(count);
    }
}

#[inline(always)]
fn remark(out: &mut Cursor<'_>, remark: Option<&str>) {
    if let Some(remark) = remark {
        out.put(" [").put(remark).put("]");
    }
}

#[inline]
fn remark_on_entrance(entrance: Entrance) -> Option<&'static str> {
    match entrance {
        Entrance::Call => None,
        Entrance::Unseen => Some("inferred"),
        Entrance::Handler => Some("inferred handler"),
        Entrance::Continued => Some("inlined, continued"),
        other => Some(other.name()),
    }
}

#[inline]
fn remark_on_ending(ending: Ending) -> Option<&'static str> {
    match ending {
        Ending::Unwind => Some("unwound"),
        Ending::Gap => Some("cut by a gap"),
        Ending::Lost => Some("stack lost"),
        Ending::Untraced => Some("ended untraced"),
        Ending::End => Some("still running"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ipc_is_rounded_as_in_the_other_commands() {
        for (instructions, cycles) in
            (0..100).flat_map(|instructions| (1..=200).map(move |it| (instructions, it)))
        {
            let (mut weight, mut lines, mut column) = (Weight::default(), Batch::default(), Vec::new());
            (weight.instructions, weight.cycles) = (instructions, cycles);
            lines.append(0, |out| ipc_column(out, weight));
            lines.write_to(&mut column).unwrap();
            assert_eq!(str::from_utf8(&column).unwrap().trim(), format!("{:.2} IPC", weight.ipc().unwrap()));
        }
    }
}
