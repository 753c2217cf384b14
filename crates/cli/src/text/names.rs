//! Addresses with their symbols.

use unspool::Recording;
use unspool::flow::CodeId;

use super::record::{Record, Syntax, decimal, hex};

#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    pub(crate) recording: &'a Recording,
    with_source: bool,
}

impl<'a> Names<'a> {
    pub(crate) fn new(recording: &'a Recording, with_source: bool) -> Names<'a> {
        Names { recording, with_source }
    }

    /// `401136 main+0x10 (server) main.c:12`, as far as that is known.
    pub(crate) fn place(&self, out: &mut Vec<u8>, code: CodeId, address: Option<u64>) {
        let Some(address) = address else { return out.push(b'?') };
        hex(out, address);
        let Some(location) = self.recording.locate(code, address) else { return };
        if let Some(symbol) = location.symbol() {
            [" ", symbol.name, "+0x"].iter().for_each(|part| out.extend(part.as_bytes()));
            hex(out, symbol.offset);
        }
        [" (", location.module().short_name(), ")"].iter().for_each(|part| out.extend(part.as_bytes()));
        if self.with_source
            && let Some(source) = location.source_line()
        {
            [" ", &source.file, ":"].iter().for_each(|part| out.extend(part.as_bytes()));
            decimal(out, source.line.into());
        }
    }

    /// In JSON, the address as its file has it.
    pub(crate) fn file_address(
        &self,
        record: &mut Record<'_>,
        prefix: &str,
        code: CodeId,
        address: Option<u64>,
    ) {
        if record.syntax == Syntax::Jsonl {
            let in_file = address.and_then(|address| self.recording.locate(code, address)?.file_address());
            record.hex(&format!("{prefix}file_address"), in_file);
        }
    }

    /// [`Names::place`] as fields: `name` for the address, and the rest after `prefix`.
    pub(crate) fn fields(
        &self,
        record: &mut Record<'_>,
        name: &str,
        prefix: &str,
        code: CodeId,
        address: Option<u64>,
    ) {
        record.hex(name, address);
        self.file_address(record, prefix, code, address);
        let Some(location) = address.and_then(|address| self.recording.locate(code, address)) else { return };
        let symbol = location.symbol();
        let source = if self.with_source { location.source_line() } else { None };
        record
            .text(&format!("{prefix}symbol"), symbol.map(|symbol| symbol.name))
            .number(&format!("{prefix}symbol_offset"), symbol.map(|symbol| symbol.offset))
            .text(&format!("{prefix}module"), Some(location.module().name()))
            .text(&format!("{prefix}file"), source.as_ref().map(|source| &*source.file))
            .number(&format!("{prefix}line"), source.as_ref().map(|source| source.line));
    }
}
