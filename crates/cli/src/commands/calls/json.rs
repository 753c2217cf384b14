//! Calls as JSON lines. The members that hold names are made once for each thread, function and call site.

use unspool::Thread;
use unspool::analysis::{
    Call, CallEvent, CallEventKind, CallSite, Calls, Ending, Entrance, Function, Moment, distinct_names,
};

use super::Printer;
use crate::text::{Batch, Cursor, Names, Record, Snippet, Syntax};

pub(super) struct JsonPrinter<'a> {
    calls: &'a Calls<'a>,
    names: Names<'a>,
    has_time: bool,
    has_instructions: bool,
    has_cycles: bool,
    /// From task 1 on.
    tasks: Vec<&'a Function>,
    /// By function.
    functions: Vec<Snippet>,
    /// By call site, once it has been looked up.
    sites: Vec<Option<Snippet>>,
    /// Those of the last line's thread, and the track and thread that they name.
    label: Snippet,
    labelled: (usize, Option<Thread>),
}

fn members(write: impl FnOnce(&mut Record<'_>)) -> Snippet {
    let mut text = Vec::new();
    write(&mut Record { out: &mut text, syntax: Syntax::Jsonl });
    Snippet::new(text)
}

impl Printer for JsonPrinter<'_> {
    /// A call is printed when it ends.
    #[inline(always)]
    fn print(&mut self, event: &CallEvent<'_>, lines: &mut Batch) {
        if !matches!(event.kind, CallEventKind::Enter(_)) && self.labelled != (event.track, event.thread) {
            self.relabel(*event);
        }
        match &event.kind {
            CallEventKind::Enter(_) => {}
            CallEventKind::Leave(call, ending) => self.call(event, call, *ending, lines),
            _ => self.mark(event, lines),
        }
    }
}

impl<'a> JsonPrinter<'a> {
    pub(super) fn new(calls: &'a Calls<'a>, names: Names<'a>) -> Self {
        let named = calls.functions().iter().zip(distinct_names(calls.functions()));
        let functions = named.map(|(function, name)| {
            members(|record| _ = record.text("function", Some(&name)).text("module", Some(&function.module)))
        });
        JsonPrinter {
            calls,
            names,
            has_time: calls.time_unit().is_some(),
            has_instructions: calls.has_instructions(),
            has_cycles: calls.has_cycles(),
            tasks: calls.tasks().collect(),
            functions: functions.collect(),
            sites: vec![None; calls.call_sites().len()],
            label: Snippet::new(""),
            labelled: (usize::MAX, None),
        }
    }

    #[cold]
    fn relabel(&mut self, event: CallEvent<'_>) {
        self.labelled = (event.track, event.thread);
        self.label = members(|record| {
            record
                .number("pid", event.thread.map(|thread| thread.pid))
                .number("tid", event.thread.map(|thread| thread.tid))
                .text(if event.thread.is_some() { "comm" } else { "stream" }, event.thread_name)
                .number("task", event.task.map(|task| task as u64))
                .text("task_name", event.task.map(|task| &*self.tasks[task - 1].name));
        });
    }

    #[cold]
    fn look_up(&mut self, index: usize) {
        let CallSite { code, address, .. } = self.calls.call_sites()[index];
        self.sites[index] =
            Some(members(|record| self.names.fields(record, "call_site", "call_site_", code, Some(address))));
    }

    #[inline(always)]
    fn call(&mut self, event: &CallEvent<'_>, call: &Call<'_>, ending: Ending, lines: &mut Batch) {
        if let Some(site) = call.site.filter(|&site| self.sites[site].is_none()) {
            self.look_up(site);
        }
        let function = &self.functions[call.function_index];
        let site = call.site.and_then(|site| self.sites[site].as_ref());
        let weight = event.folded.map_or(event.now - call.start, |folded| folded.weight);
        lines.append(
            self.label.len() + function.len() + site.map_or(0, Snippet::len),
            #[inline(always)]
            |out| {
                self.place(out.put(r#"{"kind":"call""#), call.start, event.depth);
                out.snippet(function);
                number(out, r#","duration":"#, self.has_time.then_some(weight.time));
                number(out, r#","instructions":"#, self.has_instructions.then_some(weight.instructions));
                number(out, r#","cycles":"#, self.has_cycles.then_some(weight.cycles));
                if let Some(ipc) = weight.ipc() {
                    ratio(out.put(r#","ipc":"#), ipc);
                }
                if (call.entrance, ending) == (Entrance::Call, Ending::Return) {
                    out.put(r#","entrance":"call","ending":"return","inferred":false"#);
                } else {
                    out.put(r#","entrance":""#)
                        .put(call.entrance.name())
                        .put(r#"","ending":""#)
                        .put(ending.name());
                    out.put(r#"","inferred":"#).put(if call.entrance.is_inferred() {
                        "true"
                    } else {
                        "false"
                    });
                }
                number(out, r#","id":"#, Some(call.id));
                if let Some(site) = site {
                    out.snippet(site);
                }
                end(out, event);
            },
        );
    }

    #[cold]
    fn mark(&self, event: &CallEvent<'_>, lines: &mut Batch) {
        let (kind, own) = match event.kind {
            CallEventKind::Gap(cause) => ("gap", members(|record| _ = record.text("cause", Some(cause)))),
            CallEventKind::Write(value) => {
                ("ptwrite", members(|record| _ = record.hex("value", Some(value))))
            }
            CallEventKind::Untraced(reason, time) => {
                let time = event.folded.map_or(time, |folded| folded.weight.time);
                (
                    "untraced",
                    members(|record| {
                        _ = record.number("duration", Some(time)).text("reason", Some(reason.name()))
                    }),
                )
            }
            _ => return,
        };
        lines.append(self.label.len() + own.len(), |out| {
            self.place(out.put(r#"{"kind":""#).put(kind).put("\""), event.now, event.depth);
            end(out.snippet(&own), event);
        });
    }

    /// Where and when.
    #[inline(always)]
    fn place(&self, out: &mut Cursor<'_>, at: Moment, depth: usize) {
        out.snippet(&self.label);
        number(out, r#","time":"#, self.has_time.then_some(at.time));
        number(out, r#","position":"#, self.has_instructions.then_some(at.instructions));
        number(out, r#","depth":"#, Some(depth as u64));
    }
}

#[inline(always)]
fn end(out: &mut Cursor<'_>, event: &CallEvent<'_>) {
    number(out, r#","parent_id":"#, event.parent_id);
    if let Some(folded) = event.folded {
        number(out, r#","count":"#, Some(folded.count));
        number(
            out,
            r#","longest":"#,
            (!matches!(event.kind, CallEventKind::Write(_))).then_some(folded.longest),
        );
    }
    out.put("}\n");
}

#[inline(always)]
fn number(out: &mut Cursor<'_>, start: &str, value: Option<u64>) {
    if let Some(value) = value {
        out.put(start).decimal(value);
    }
}

/// With three decimals.
#[inline(always)]
fn ratio(out: &mut Cursor<'_>, value: f64) {
    let thousandths = (value * 1000.0 + 0.5) as u64;
    out.decimal(thousandths / 1000).put(".").digits(thousandths % 1000, 3);
}
