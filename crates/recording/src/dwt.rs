//! Names for what the DWT of an M-profile core reports: handlers and variables.

use foldhash::HashMap;
use unspool_flow::{CodeId, Dwt, Event, EventKind, Value, Watch};
use unspool_input::Stream;
use unspool_symbols::Variable;

use crate::Recording;

/// The function that the vector table gives for an exception.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Handler {
    /// The address of its first instruction.
    pub address: u64,
    /// Whether it handles other exceptions too, as a default handler does.
    pub is_shared: bool,
}

impl Recording {
    /// The handler of an M-profile exception, from the vector table of the ELF files that the caller mapped.
    ///
    /// The trace does not say which table is in use, so there is none if those of two files differ.
    pub fn handler(&self, number: u16) -> Option<Handler> {
        let mut handlers = self.program.given_files().filter_map(|(binary, bias)| {
            let table = binary.vector_table();
            let address = (*table.get(usize::from(number))?)?;
            let is_shared = table.iter().filter(|&&other| other == Some(address)).count() > 1;
            Some(Handler { address: address.wrapping_add(bias), is_shared })
        });
        let first = handlers.next()?;
        handlers.all(|other| other == first).then_some(first)
    }
}

/// Gives the events of a DWT the names of their handlers and variables. It must see a stream's events in order.
#[derive(Debug)]
pub struct DwtNames<'a> {
    recording: &'a Recording,
    /// By stream: the comparator whose address packet was the last event, and what that said. A value follows it.
    accessed: HashMap<usize, (u8, Access<'a>)>,
    /// What has been looked up, by low bits and their number.
    candidates: HashMap<(u32, u8), Access<'a>>,
}

/// The data that a watchpoint has caught.
#[derive(Clone, Copy, Debug, Default)]
struct Access<'a> {
    /// `None` if the trace has only its low bits.
    address: Option<u64>,
    /// With the offset in it.
    variable: Option<(&'a Variable, u64)>,
}

/// Firmware accesses few addresses, and noise any.
const MAX_CANDIDATES: usize = 1 << 16;

impl<'a> DwtNames<'a> {
    /// Names for the events of a recording.
    pub fn new(recording: &'a Recording) -> DwtNames<'a> {
        DwtNames { recording, accessed: HashMap::default(), candidates: HashMap::default() }
    }

    /// Calls `visit` with the name and the value of each field that the binaries add to an event of `stream`.
    pub fn for_each_field(
        &mut self,
        stream: &Stream,
        event: &Event,
        mut visit: impl FnMut(&'static str, Value),
    ) {
        if event.kind == EventKind::Overflow {
            self.accessed.remove(&stream.index());
        }
        let Some(dwt) = event.kind.dwt() else { return };
        if let Some(name) = dwt.exception().and_then(|number| self.handler_name(event.code, number)) {
            visit("handler", Value::Text(name.to_owned().into()));
        }
        let earlier = self.accessed.remove(&stream.index());
        let Dwt::Watchpoint(comparator, watch) = dwt else { return };
        let watched = stream.watched_address(comparator);
        let access = match (watch, earlier) {
            (Watch::Address { low, bits }, _) => {
                let access = self.complete(low, bits, watched);
                self.accessed.insert(stream.index(), (comparator, access));
                access
            }
            (Watch::Read(_) | Watch::Write(_), Some((earlier, access))) if earlier == comparator => access,
            // A comparator can watch a range, so it tells the variable and not the place in it.
            _ => {
                if let Some((variable, _)) = watched.and_then(|address| self.at(address).variable) {
                    visit("variable", Value::Text(variable.name.clone().into()));
                }
                return;
            }
        };
        if let Some(address) = access.address {
            visit("location", Value::Hex(address));
        }
        if let Some((variable, offset)) = access.variable {
            let name = if access.address.is_some() { "variable" } else { "possible_variable" };
            visit(name, Value::Text(variable.name.clone().into()));
            visit("variable_offset", Value::Number(offset));
        }
    }

    fn handler_name(&self, code: CodeId, number: u16) -> Option<&'a str> {
        Some(self.recording.locate(code, self.recording.handler(number)?.address)?.symbol()?.name)
    }

    /// The bits that an address packet leaves out are those of the comparator.
    fn complete(&mut self, low: u32, bits: u8, watched: Option<u32>) -> Access<'a> {
        let Some(high) = u32::MAX.checked_shl(bits.into()) else { return self.at(low) };
        if let Some(watched) = watched {
            return self.at(watched & high | low);
        }
        if self.candidates.len() == MAX_CANDIDATES {
            self.candidates.clear();
        }
        let recording = self.recording;
        *self.candidates.entry((low, bits)).or_insert_with(|| {
            // The only variable with such an address is still no more than possible: a peripheral has no symbol.
            let mut fitting = recording.program.given_files().flat_map(|(binary, bias)| {
                binary.variables().iter().filter_map(move |variable| {
                    let offset =
                        u64::from(low).wrapping_sub(variable.address.wrapping_add(bias)) & u64::from(!high);
                    (offset < variable.size && variable.is_writable).then_some((variable, offset))
                })
            });
            Access { address: None, variable: fitting.next().filter(|_| fitting.next().is_none()) }
        })
    }

    fn at(&self, address: u32) -> Access<'a> {
        let variables = self.recording.program.given_files().filter_map(|(binary, bias)| {
            let (in_file, variables) = (u64::from(address).wrapping_sub(bias), binary.variables());
            let variable = variables[..variables.partition_point(|it| it.address <= in_file)].last()?;
            Some((variable, in_file - variable.address)).filter(|&(_, offset)| offset < variable.size)
        });
        Access { address: Some(address.into()), variable: variables.last() }
    }
}
