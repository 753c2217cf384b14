//! Records as text, in the form of Intel's `ptdump`.

use std::fmt::{self, Display};

use super::{Body, Record, SampleId};
use crate::ThreadId;

const THROTTLE: u32 = 5;
const UNTHROTTLE: u32 = 6;
const MMAP2: u32 = 10;

/// The type, the fields, and the trailing fields in braces. With `{:#}`, each field has a line and a name.
impl Display for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut body, sample) = (Fields::default(), sample(self.sample));
        f.write_str(&describe(self, &mut body))?;
        if f.alternate() {
            return write!(f, "{}{}", body.verbose, sample.verbose);
        }
        if !body.compact.is_empty() {
            write!(f, "  {}", body.compact.join(", "))?;
        }
        let trailer: String = sample.compact.iter().flat_map(|value| [" ", value]).collect();
        write!(f, "  {{{trailer} }}")
    }
}

/// A record's fields in both forms: the values for one line, and a line for each.
#[derive(Default)]
struct Fields {
    compact: Vec<String>,
    verbose: String,
}

impl Fields {
    fn line(&mut self, name: &str, value: impl Display) -> &mut Fields {
        self.verbose += &format!("\n  {name}: {value}");
        self
    }

    fn value(&mut self, value: String) -> &mut Fields {
        self.compact.push(value);
        self
    }

    fn hex(&mut self, name: &str, value: u64) -> &mut Fields {
        self.line(name, format_args!("{value:x}")).value(format!("{value:x}"))
    }

    fn text(&mut self, name: &str, bytes: &[u8]) -> &mut Fields {
        let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
        let text: String = String::from_utf8_lossy(bytes).chars().map(escape).collect();
        self.line(name, &text).value(text)
    }

    fn code(&mut self, name: &str, bytes: &[u8]) -> &mut Fields {
        self.line(name, format_args!("{bytes:02x?}")).value(format!("{bytes:02x?}"))
    }

    fn ids(&mut self, thread: ThreadId) -> &mut Fields {
        self.value(format!("{}/{}", thread.pid, thread.tid))
    }

    fn thread(&mut self, role: &str, thread: ThreadId) -> &mut Fields {
        self.line(&format!("{role}pid"), thread.pid).line(&format!("{role}tid"), thread.tid).ids(thread)
    }

    /// Fields that decoding has no use for, and so are still only bytes.
    fn unparsed(&mut self, mut bytes: &[u8], layout: &[(&str, usize)]) -> &mut Fields {
        for &(name, size) in layout {
            let field = bytes.split_off(..size).unwrap_or_default();
            self.hex(name, field.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)));
        }
        self
    }
}

/// Returns the name of the record.
fn describe(record: &Record<'_>, fields: &mut Fields) -> String {
    let (name, _) = match record.body {
        Body::Mmap(mmap) => {
            fields
                .thread("", mmap.thread)
                .hex("addr", mmap.address)
                .hex("len", mmap.length)
                .hex("pgoff", mmap.offset);
            if record.kind == MMAP2 {
                let layout =
                    [("maj", 4), ("min", 4), ("ino", 8), ("ino_generation", 8), ("prot", 4), ("flags", 4)];
                fields.unparsed(record.bytes.get(40..).unwrap_or_default(), &layout);
            }
            (if record.kind == MMAP2 { "MMAP2" } else { "MMAP" }, fields.text("filename", mmap.path))
        }
        Body::Lost { id, count } => ("LOST", fields.hex("id", id).hex("lost", count)),
        Body::Comm { thread, name, exec } => {
            (if exec { "COMM.EXEC" } else { "COMM" }, fields.thread("", thread).text("comm", name))
        }
        Body::Exit(task) | Body::Fork(task) => {
            fields.line("pid", task.thread.pid).line("ppid", task.parent.pid).ids(task.thread);
            fields.line("tid", task.thread.tid).line("ptid", task.parent.tid).ids(task.parent);
            (
                if matches!(record.body, Body::Exit(_)) { "EXIT" } else { "FORK" },
                fields.hex("time", task.time),
            )
        }
        Body::Aux { offset, size, flags } => {
            let name = if flags & 1 != 0 { "AUX.TRUNCATED" } else { "AUX" };
            (name, fields.hex("aux offset", offset).hex("aux size", size).hex("flags", flags))
        }
        Body::ItraceStart { thread } => ("ITRACE_START", fields.thread("", thread)),
        Body::LostSamples { count } => ("LOST_SAMPLES", fields.hex("lost", count)),
        Body::Switch { out, other: None, .. } => (if out { "SWITCH.OUT" } else { "SWITCH.IN" }, fields),
        Body::Switch { out: true, other: Some(next), .. } => {
            ("SWITCH_CPU_WIDE.OUT", fields.thread("next ", next))
        }
        Body::Switch { other: Some(previous), .. } => {
            ("SWITCH_CPU_WIDE.IN", fields.thread("prev ", previous))
        }
        Body::Ksymbol { address, length, unregister, name } => {
            fields.hex("addr", address).hex("len", length.into()).text("name", name);
            (if unregister { "KSYMBOL.UNREGISTER" } else { "KSYMBOL" }, fields)
        }
        Body::TextPoke { address, old, new } => {
            ("TEXT_POKE", fields.hex("addr", address).code("old", old).code("new", new))
        }
        Body::AuxOutputHwId { hardware_id } => ("AUX_OUTPUT_HW_ID", fields.hex("hw_id", hardware_id)),
        _ if matches!(record.kind, THROTTLE | UNTHROTTLE) => {
            let name = if record.kind == THROTTLE { "THROTTLE" } else { "UNTHROTTLE" };
            (name, fields.unparsed(&record.bytes[8..], &[("time", 8), ("id", 8), ("stream_id", 8)]))
        }
        _ => return format!("UNKNOWN ({:x}, {:x})", record.kind, record.misc),
    };
    format!("PERF_RECORD_{name}")
}

fn sample(sample: SampleId) -> Fields {
    let mut fields = Fields::default();
    sample.thread.map(|thread| fields.thread("", thread));
    sample.time.map(|time| fields.hex("time", time));
    sample.id.map(|id| fields.hex("id", id));
    sample.cpu.map(|cpu| fields.line("cpu", format_args!("{cpu:x}")).value(format!("cpu-{cpu:x}")));
    sample.stream_id.map(|id| fields.hex("stream id", id));
    sample.identifier.map(|id| fields.hex("identifier", id));
    fields
}
