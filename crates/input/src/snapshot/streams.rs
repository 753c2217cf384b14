//! The streams of a snapshot, whose ini files give every setting.

use std::sync::Arc;

use unspool_base::{Error, Warning, WarningKind, printable};

use super::{Buffer, Snapshot, Source};
use crate::demux::{self, FramedTrace};
use crate::{Overrides, Stream, Streams};

impl Snapshot {
    pub(crate) fn trace_streams(&self, overrides: &Overrides) -> Result<Streams, Error> {
        let whole = |buffer: &Buffer| FramedTrace {
            may_slip: false,
            bytes: buffer.bytes.clone(),
            range: 0..buffer.bytes.len(),
            framing: overrides.framing.unwrap_or(buffer.framing),
        };
        let parts = demux::split(&self.buffers.iter().map(whole).collect::<Vec<_>>(), overrides.jobs)?;

        let mut result = Streams::default();
        result.warnings.extend(self.warnings.iter().map(|text| Warning::new(WarningKind::Damage, text)));
        for (buffer, parts) in self.buffers.iter().zip(parts) {
            let mut unknown = Vec::new();
            for part in parts {
                let is_its = |source: &&Source| part.id.is_none_or(|id| id == source.config.trace_id());
                let Some(source) = buffer.sources.iter().find(is_its) else {
                    unknown.extend(part.id);
                    continue;
                };
                let mut stream =
                    Stream::new(printable(&source.name), overrides.apply(source.config.clone())?);
                stream.cpu = source.core.map(|core| core as u32);
                stream.buffer = Some(printable(&buffer.name).into_owned());
                stream.trace_id = Some(source.config.trace_id());
                stream.dumps = Some(Arc::new(self.memory(buffer, source)));
                part.append_to(&mut stream, |_| {});
                result.streams.push(stream);
            }
            result.warnings.extend(demux::unknown_sources(unknown, &format!("buffer {}", buffer.name)));
        }
        let cores: Vec<_> = self.cores.iter().map(|core| format!("{} ({})", core.name, core.model)).collect();
        if !cores.is_empty() {
            result.facts.push(("cores", printable(cores.join(", ")).into_owned()));
        }
        Ok(result)
    }
}
