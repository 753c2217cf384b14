//! The frames of a stack.

use std::io::{self, Write};

use serde_json::{Value, json};
use unspool::analysis::{BacktraceFrame, Entrance};

use crate::args::FullNames;

/// Lines such as `#1  0x401b2f  find_item (server) at index.c:88`.
pub(crate) fn write_text(
    frames: &[BacktraceFrame],
    names: FullNames,
    out: &mut (impl Write + ?Sized),
) -> io::Result<()> {
    for (number, frame) in frames.iter().enumerate() {
        let address = frame.address.map(|address| format!("{address:#x}")).unwrap_or_default();
        write!(out, "  #{number:<3} {address:>18}  {}", names.of(&frame.function.name))?;
        if !frame.function.module.is_empty() {
            write!(out, " ({})", frame.function.short_module())?;
        }
        if let Some(source) = &frame.source {
            write!(out, " at {}:{}", source.file, source.line)?;
        }
        match frame.entrance {
            Entrance::Inlined | Entrance::Continued => writeln!(out, " [inlined]")?,
            Entrance::Exception | Entrance::Handler => writeln!(out, " [{}]", frame.entrance.name())?,
            _ => writeln!(out)?,
        }
    }
    Ok(())
}

pub(crate) fn json(frames: &[BacktraceFrame]) -> Value {
    let frames = frames.iter().map(|frame| {
        json!({
            "function": &*frame.function.name,
            "module": &*frame.function.module,
            "address": frame.address.map(|address| format!("{address:#x}")),
            "file_address": frame.file_address.map(|address| format!("{address:#x}")),
            "file": frame.source.as_ref().map(|source| &*source.file),
            "line": frame.source.as_ref().map(|source| source.line),
            "entrance": frame.entrance.name(),
        })
    });
    frames.collect()
}
