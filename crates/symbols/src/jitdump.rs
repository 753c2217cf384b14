//! `jit-PID.dump`: the code that a JIT compiler made, with its names, source lines and times.
//!
//! The format is in Linux's `tools/perf/Documentation/jitdump-specification.txt`.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use gimli::{EndianSlice, Reader, RunTimeEndian};
use unspool_base::{Bytes, printable};

use crate::aliases::Declared;
use crate::binary::{Binary, Code, Description, LineRow, LineRows, SourceLine};
use crate::problem::Problem;
use crate::table::SymbolTable;

const HEADER_SIZE: usize = 40;
const FLAG_ARCH_TIMESTAMP: u64 = 1;
const RECORD_PREFIX_SIZE: usize = 16;
// The specification's JIT_CODE_LOAD, JIT_CODE_MOVE and JIT_CODE_DEBUG_INFO.
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const CODE_DEBUG_INFO: u32 = 2;

type Fields<'a> = EndianSlice<'a, RunTimeEndian>;

/// Code that appeared at an address: it was compiled there, or moved there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JitCode {
    /// When it appeared, in the unit that [`JitDump::times_are_tsc`] gives.
    pub time: u64,
    /// The address of its first instruction.
    pub address: u64,
    /// How many bytes it has.
    pub size: u64,
    /// Where its bytes are in [`JitDump::binary`].
    pub position: u64,
}

/// A jitdump file, which says what code a JIT compiler put where, and when.
#[derive(Debug)]
#[non_exhaustive]
pub struct JitDump {
    /// Positions are offsets in the dump.
    pub binary: Arc<Binary>,
    /// In the order of the file.
    pub code: Vec<JitCode>,
    /// Whether times are the processor's counter (the TSC on x86), not nanoseconds of `CLOCK_MONOTONIC`.
    pub times_are_tsc: bool,
    /// The time in the header. Some compilers take it from another clock than that of their records.
    pub created: u64,
    /// The offset of the first record that was cut or damaged.
    pub damaged_at: Option<u64>,
}

impl JitDump {
    /// Whether a mapping's path names a dump. A compiler maps its dump so that the recording names it.
    pub fn is_named_by(path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.strip_prefix("jit-").is_some_and(|rest| {
            rest.starts_with(|c: char| c.is_ascii_digit())
                && rest.trim_end_matches(" (deleted)").ends_with(".dump")
        })
    }

    pub(crate) fn open(path: &Path) -> Result<JitDump, Problem> {
        let bytes = Bytes::map_path(path)?;
        let endian = match bytes.first_chunk() {
            Some(b"DTiJ") => RunTimeEndian::Little,
            Some(b"JiTD") => RunTimeEndian::Big,
            _ => return Err(Problem::unusable("is not a jitdump file")),
        };
        let file = Fields::new(&bytes, endian);
        let (mut rest, created, flags) =
            read_header(file).ok_or(Problem::unusable("has a damaged jitdump header"))?;

        let mut records = Records::default();
        let mut damaged_at = None;
        while !rest.is_empty() {
            let offset = rest.offset_from(file) as u64;
            let record = take_record(&mut rest);
            // A record whose size is sound can be passed over, whatever is in it.
            if record.is_none_or(|(kind, time, body)| records.add(file, kind, time, body).is_err()) {
                damaged_at.get_or_insert(offset);
            }
            if record.is_none() {
                break;
            }
        }
        let functions = Functions { bytes: bytes.clone(), endian, list: records.functions };
        Ok(JitDump {
            binary: Arc::new(Binary::new(path, Code::whole(bytes), None, functions)),
            code: records.code,
            times_are_tsc: flags & FLAG_ARCH_TIMESTAMP != 0,
            created,
            damaged_at,
        })
    }
}

/// The records, the time and the flags.
fn read_header(mut file: Fields) -> Option<(Fields, u64, u64)> {
    let mut header = file;
    header.skip(8).ok()?; // magic, version
    let size = header.read_u32().ok()? as usize;
    header.skip(12).ok()?; // machine, padding, pid
    let time = header.read_u64().ok()?;
    let flags = header.read_u64().ok()?;
    (size >= HEADER_SIZE && file.skip(size).is_ok()).then_some((file, time, flags))
}

/// A record's kind, time and body.
fn take_record<'a>(rest: &mut Fields<'a>) -> Option<(u32, u64, Fields<'a>)> {
    let (kind, size, time) = (rest.read_u32().ok()?, rest.read_u32().ok()?, rest.read_u64().ok()?);
    Some((kind, time, rest.split((size as usize).checked_sub(RECORD_PREFIX_SIZE)?).ok()?))
}

struct Function {
    address: u64,
    code: Range<u64>,
    name: Range<usize>,
    /// The rest of its debug record, from the count of entries on.
    debug_record: Range<usize>,
    /// By the address at which each starts.
    lines: OnceLock<Vec<(u64, SourceLine)>>,
}

impl Function {
    fn position_of(&self, address: u64) -> Option<u64> {
        self.code.start.checked_add(address.checked_sub(self.address)?).filter(|&it| it < self.code.end)
    }
}

#[derive(Default)]
struct Records {
    code: Vec<JitCode>,
    functions: Vec<Function>,
    /// The bytes of each load, by the index that a move names it by.
    loads: HashMap<u64, Range<u64>>,
    /// Debug records that await the load of their address.
    debug_records: HashMap<u64, Range<usize>>,
}

impl Records {
    fn add(&mut self, file: Fields, kind: u32, time: u64, mut body: Fields) -> gimli::Result<()> {
        let range_of = |part: Fields| part.offset_from(file)..part.offset_from(file) + part.len();
        match kind {
            CODE_LOAD => {
                body.skip(16)?; // pid, tid, vma
                let (address, size, index) = (body.read_u64()?, body.read_u64()?, body.read_u64()?);
                let name = range_of(body.read_null_terminated_slice()?);
                // The code ends the record, so any padding comes before it.
                let padding = (body.len() as u64).checked_sub(size).ok_or(gimli::Error::BadLength)?;
                let position = range_of(body).start as u64 + padding;
                let code = position..position + size;
                let debug_record = self.debug_records.remove(&address).unwrap_or_default();
                self.loads.insert(index, code.clone());
                self.functions.push(Function { address, code, name, debug_record, lines: OnceLock::new() });
                self.code.push(JitCode { time, address, size, position });
            }
            CODE_MOVE => {
                body.skip(24)?; // pid, tid, vma, old address
                let (address, size) = (body.read_u64()?, body.read_u64()?);
                let code = self.loads.get(&body.read_u64()?).ok_or(gimli::Error::NoEntryAtGivenOffset)?;
                let (position, size) = (code.start, size.min(code.end - code.start));
                self.code.push(JitCode { time, address, size, position });
            }
            CODE_DEBUG_INFO => {
                let address = body.read_u64()?;
                self.debug_records.insert(address, range_of(body));
            }
            _ => {}
        }
        Ok(())
    }
}

struct Functions {
    bytes: Bytes,
    endian: RunTimeEndian,
    /// In order of position.
    list: Vec<Function>,
}

impl Functions {
    fn at(&self, position: u64) -> Option<&Function> {
        let function = self.list.get(self.list.partition_point(|it| it.code.end <= position))?;
        function.code.contains(&position).then_some(function)
    }

    fn lines<'a>(&self, function: &'a Function) -> &'a [(u64, SourceLine)] {
        let record = Fields::new(&self.bytes[function.debug_record.clone()], self.endian);
        function.lines.get_or_init(|| read_lines(record))
    }
}

impl Description for Functions {
    fn symbols(&self) -> SymbolTable {
        SymbolTable::layered(self.list.iter().map(|Function { name, code, .. }| {
            Declared::sized(&self.bytes[name.clone()], code.start, code.end - code.start)
        }))
    }

    fn address_of(&self, position: u64) -> Option<u64> {
        self.at(position).map(|function| function.address.wrapping_add(position - function.code.start))
    }

    fn position_of(&self, address: u64) -> Option<u64> {
        self.list.iter().find_map(|function| function.position_of(address))
    }

    fn line_rows(&self) -> LineRows<'_> {
        let rows = self.list.iter().flat_map(|function| {
            let lines = self.lines(function);
            lines.iter().enumerate().filter_map(move |(index, (address, source))| {
                let start = function.position_of(*address)?;
                let next = lines.get(index + 1).and_then(|next| function.position_of(next.0));
                let size = next.unwrap_or(function.code.end).checked_sub(start)?;
                Some(LineRow { start, size, source: source.clone(), is_statement: true })
            })
        });
        Box::new(rows)
    }

    fn source_line(&self, position: u64) -> Option<SourceLine> {
        let (function, address) = (self.at(position)?, self.address_of(position)?);
        let lines = self.lines(function);
        lines[..lines.partition_point(|line| line.0 <= address)].last().map(|line| line.1.clone())
    }
}

fn read_lines(mut record: Fields) -> Vec<(u64, SourceLine)> {
    let count = record.read_u64().unwrap_or(0);
    let mut file: Arc<str> = Arc::default();
    let entries = (0..count).map_while(|_| {
        let (address, line) = (record.read_u64().ok()?, record.read_u32().ok()?);
        record.skip(4).ok()?; // column
        let name = record.read_null_terminated_slice().ok()?;
        // The name 0xff repeats the one before.
        if *name != [0xff] && *name != *file.as_bytes() {
            file = printable(name.to_string_lossy()).into();
        }
        Some((address, SourceLine { file: Arc::clone(&file), line }))
    });
    let mut lines: Vec<_> = entries.collect();
    lines.sort_by_key(|line| line.0);
    lines
}
