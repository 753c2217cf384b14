//! From bytes to the instruction trace packets of Arm IHI 0064.

use memchr::memmem;
use unspool_flow::Security;

use super::address::{Form, History};

use super::features::Features;
use super::header::*;
use super::{Address, Atoms, Context, ExceptionAddress, Packet};
use crate::Config;
use crate::parse::{Compressed, Cursor, Fault, Parsed};

pub(super) const SYNC: [u8; 12] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80];
/// For each source address header, the address header with the same form.
pub(super) const SOURCE_FORMS: [u8; 10] = [0x0, 0x1, 0x2, 0x3, 0x5, 0x6, 0xa, 0xb, 0xd, 0xe];

const ETE_RESET: u16 = 0;
const ETE_TRANSACTION_FAILURE: u16 = 0x18;

/// The offset of the first alignment sync.
pub(crate) fn find_sync(bytes: &[u8]) -> Option<usize> {
    memmem::find(bytes, &SYNC)
}

/// What packets leave out because earlier ones said it. A trace info packet resets it.
#[derive(Clone, Copy, Debug)]
pub(super) struct RetainedState {
    pub(super) addresses: History,
    context: Context,
    ticks: Compressed,
    pub(super) threshold: u32,
    pub(super) counts_cycles: bool,
}

impl RetainedState {
    fn new(threshold: u32, counts_cycles: bool) -> RetainedState {
        RetainedState {
            addresses: History::default(),
            context: Context::INITIAL,
            ticks: Compressed::default(),
            threshold,
            counts_cycles,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Parser {
    features: Features,
    /// Whether the next byte is known to start a packet.
    aligned: bool,
    pub(super) retained: RetainedState,
}

impl Parser {
    pub(crate) fn new(config: &Config) -> Parser {
        Parser { features: Features::new(config), aligned: false, retained: RetainedState::new(0, false) }
    }

    pub(super) fn lose_alignment(&mut self) {
        self.aligned = false;
    }

    pub(super) fn is_aligned(&self) -> bool {
        self.aligned
    }

    pub(crate) fn parse(&mut self, bytes: &[u8]) -> Parsed<Packet> {
        if !self.aligned {
            if let Some(before) = Parsed::before_sync(bytes, &SYNC) {
                return before;
            }
            self.aligned = true;
        }
        if bytes.starts_with(&[0; SYNC.len()]) {
            // Padding, or a hole in the trace.
            self.aligned = false;
            return Parsed::Skipped(1);
        }
        let mut reader =
            Reader { features: &self.features, retained: self.retained, cursor: Cursor::new(bytes) };
        match reader.packet() {
            Ok(packet) => {
                self.retained = reader.retained;
                Parsed::Packet(packet, reader.cursor.used())
            }
            Err(Fault::Incomplete) => Parsed::Incomplete,
            Err(Fault::Bad) => {
                self.aligned = false;
                Parsed::Packet(Packet::Bad(bytes[0]), 1)
            }
        }
    }
}

/// Whether a [`Packet::Sync`] of this length lacks zeros, because a packet that was cut short has taken them.
pub(super) fn is_short_sync(len: usize) -> bool {
    len < SYNC.len()
}

/// Reads one packet.
struct Reader<'a> {
    features: &'a Features,
    retained: RetainedState,
    cursor: Cursor<'a>,
}

impl Reader<'_> {
    fn packet(&mut self) -> Result<Packet, Fault> {
        let features = self.features;
        let header = self.cursor.byte()?;
        Ok(match header {
            ATOM.. => Packet::Atoms(Atoms::of_header(header)),
            ADDRESS..=ADDRESS_LAST => Packet::Address(self.address(Form::of_header(header))?, None),
            EXTENSION => self.extension()?,
            TRACE_INFO => self.trace_info()?,
            TIMESTAMP | TIMESTAMP_WITH_CYCLES => self.timestamp(header == TIMESTAMP_WITH_CYCLES)?,
            TRACE_ON => Packet::TraceOn,
            FUNCTION_RETURN if features.m_profile => Packet::FunctionReturn,
            EXCEPTION => self.exception()?,
            EXCEPTION_RETURN if !features.ete => Packet::ExceptionReturn,
            INSTRUMENTATION if features.ete => Packet::Instrumentation {
                exception_level: self.cursor.byte()? & 3,
                value: self.cursor.little_endian(8)?,
            },
            TRANSACTION_START if features.ete => Packet::TransactionStart,
            TRANSACTION_COMMIT if features.ete => Packet::TransactionCommit,
            CYCLE_COUNT_2..=CYCLE_COUNT_3_LAST | COMMIT..=CANCEL_3_LAST => {
                resolution(header, &mut self.cursor, features, self.retained.threshold)?
            }
            NUMBERED_DATA_SYNC..=UNNUMBERED_DATA_SYNC_LAST if features.data_sync_packets => {
                Packet::DataSync { numbered: header < UNNUMBERED_DATA_SYNC, value: header & 7 }
            }
            CONDITIONAL..=CONDITIONAL_LAST if features.conditional_packets => self.conditional(header)?,
            IGNORE => Packet::Ignore,
            EVENT..=EVENT_LAST => Packet::Event(header & 15),
            CONTEXT_SAME => Packet::Context(self.retained.context),
            CONTEXT => Packet::Context(self.context()?),
            ADDRESS_CONTEXT_32_IS0
            | ADDRESS_CONTEXT_32_IS1
            | ADDRESS_CONTEXT_64_IS0
            | ADDRESS_CONTEXT_64_IS1 => {
                // The Long Address packet of the same form has low bits that are 8 higher.
                Packet::Address(self.address(Form::of_header(header + 8))?, Some(self.context()?))
            }
            TIMESTAMP_MARKER => Packet::TimestampMarker,
            Q_WITHOUT_COUNT if features.q_packets => Packet::Q { count: None, address: None },
            Q..=Q_WITHOUT_ADDRESS if features.q_packets => {
                let address = (header != Q_WITHOUT_ADDRESS)
                    .then(|| self.address(Form::of_header(header)))
                    .transpose()?;
                Packet::Q { address, count: Some(self.count()?) }
            }
            SOURCE_ADDRESS..=SOURCE_ADDRESS_LAST if features.ete => {
                let form = SOURCE_FORMS[usize::from(header & 15)];
                Packet::SourceAddress(self.address(Form::of_header(form))?)
            }
            _ => return Err(Fault::Bad),
        })
    }

    fn extension(&mut self) -> Result<Packet, Fault> {
        match self.cursor.byte()? {
            0x03 => Ok(Packet::Discard),
            0x05 => Ok(Packet::Overflow),
            0x00 => self.cursor.end_of_sync().map(|()| Packet::Sync),
            _ => Err(Fault::Bad),
        }
    }

    fn trace_info(&mut self) -> Result<Packet, Fault> {
        let present = self.count()?;
        let mut section = |bit: u32| if present >> bit & 1 != 0 { self.count() } else { Ok(0) };
        let (info, key, speculation, threshold) = (section(0)?, section(1)?, section(2)?, section(3)?);
        self.retained = RetainedState::new(threshold, info & 1 != 0);
        Ok(Packet::TraceInfo { info, key, speculation, threshold })
    }

    fn timestamp(&mut self, has_cycles: bool) -> Result<Packet, Fault> {
        let (bits, width) = self.cursor.continued(u64::BITS)?;
        let ticks = self.retained.ticks.update(bits, width);
        Ok(Packet::Timestamp { ticks, cycles: has_cycles.then(|| self.count()).transpose()? })
    }

    fn exception(&mut self) -> Result<Packet, Fault> {
        let first = self.cursor.byte()?;
        let second = if first & 0x80 != 0 { self.cursor.byte()? } else { 0 };
        let number = u16::from(first >> 1 & 0x1f) | u16::from(second & 0x1f) << 5;
        let mut address = match first & 0x41 {
            0x00 => ExceptionAddress::Unknown,
            0x01 => ExceptionAddress::Follows,
            0x40 => ExceptionAddress::FollowsAsTarget,
            _ => return Err(Fault::Bad),
        };
        // An ignore packet can stand in place of the address that these two lack.
        if self.features.ete
            && matches!(number, ETE_RESET | ETE_TRANSACTION_FAILURE)
            && *self.cursor.rest().first().ok_or(Fault::Incomplete)? == IGNORE
        {
            self.cursor.skip(1);
            // The unknown address enters the history as 0.
            self.retained.addresses.push(Address::default());
            if number == ETE_TRANSACTION_FAILURE {
                return Ok(Packet::TransactionFailure);
            }
            address = ExceptionAddress::Unknown;
        }
        Ok(Packet::Exception { number, address, fault_pending: second & 0x20 != 0 })
    }

    fn conditional(&mut self, header: u8) -> Result<Packet, Fault> {
        let instruction = |format, payload| Packet::ConditionalInstruction { format, payload };
        let result = |format, payload| Packet::ConditionalResult { format, payload };
        Ok(match header {
            // Conditional Instruction Formats 1 to 3
            0x6c => instruction(1, self.count()?),
            0x40..=0x42 => instruction(2, (header & 3).into()),
            0x6d => instruction(3, self.cursor.byte()?.into()),
            0x43 => Packet::ConditionalFlush,
            // Conditional Result Formats 1 to 4
            0x68..=0x6b => result(1, u64::from(self.count()?) | u64::from(self.count()?) << 32),
            0x6e | 0x6f => result(1, self.count()?.into()),
            0x48..=0x4a | 0x4c..=0x4e => result(2, (header & 7).into()),
            0x50..=0x5f => result(3, u64::from(header & 15) << 8 | u64::from(self.cursor.byte()?)),
            0x44..=0x46 => result(4, (header & 3).into()),
            _ => return Err(Fault::Bad),
        })
    }

    fn context(&mut self) -> Result<Context, Fault> {
        let info = self.cursor.byte()?;
        let features = self.features;
        let bit = |index: u8| info >> index & 1 != 0;
        let security = match (bit(3) && features.ete, bit(5)) {
            (false, false) => Security::Secure,
            (false, true) => Security::NonSecure,
            (true, false) => Security::Root,
            (true, true) => Security::Realm,
        };
        let mut id = |present: bool, len| match (present, len) {
            (false, _) => Ok(None),
            // Its bytes would be read as packets.
            (true, 0) => Err(Fault::Bad),
            (true, _) => self.cursor.little_endian(len).map(|id| Some(id as u32)),
        };
        let (virtual_machine, context_id) =
            (id(bit(6), features.vmid_bytes)?, id(bit(7), features.context_id_bytes)?);
        let context = Context { exception_level: info & 3, security, aarch64: bit(4), ..Context::INITIAL };
        self.retained.context = context;
        Ok(Context { virtual_machine, context_id, ..context })
    }

    fn address(&mut self, form: Option<&Form>) -> Result<Address, Fault> {
        let history = &mut self.retained.addresses;
        let (address, len) =
            history.read(form.ok_or(Fault::Bad)?, self.cursor.rest()).ok_or(Fault::Incomplete)?;
        history.push(address);
        self.cursor.skip(len);
        Ok(address)
    }

    fn count(&mut self) -> Result<u32, Fault> {
        count(&mut self.cursor)
    }
}

/// The packets that can resolve speculation: Commit, Cancel, Mispredict and Cycle Count. `cursor` is after the header.
#[inline(always)]
pub(super) fn resolution(
    header: u8,
    cursor: &mut Cursor<'_>,
    features: &Features,
    threshold: u32,
) -> Result<Packet, Fault> {
    let (odd, low) = (header & 1 != 0, u32::from(header & 3));
    Ok(match header {
        CYCLE_COUNT_2..=CYCLE_COUNT_3_LAST => cycle_count(header, cursor, features, threshold)?,
        COMMIT => Packet::Commit(count(cursor)?),
        CANCEL_1..=CANCEL_1_LAST => {
            Packet::Cancel { atoms: Atoms::NONE, count: count(cursor)?, mispredict: odd }
        }
        MISPREDICT..=CANCEL_2_LAST => {
            let atoms = [Atoms::NONE, Atoms::new(1, 1), Atoms::new(3, 2), Atoms::new(0, 1)][low as usize];
            Packet::Cancel { atoms, count: u32::from(header >> 2 & 1), mispredict: true }
        }
        CANCEL_3..=CANCEL_3_LAST => {
            let count = u32::from(header >> 1 & 3) + 2;
            Packet::Cancel { atoms: Atoms::new(odd.into(), odd.into()), count, mispredict: true }
        }
        _ => return Err(Fault::Bad),
    })
}

#[inline(always)]
fn cycle_count(
    header: u8,
    cursor: &mut Cursor<'_>,
    features: &Features,
    threshold: u32,
) -> Result<Packet, Fault> {
    let commits = features.cycle_counts_commit;
    let (commit, above_threshold) = match header {
        CYCLE_COUNT_2 | CYCLE_COUNT_2_LARGE => {
            let payload = u32::from(cursor.byte()?);
            let commit = match header {
                CYCLE_COUNT_2 => (payload >> 4) + 1,
                _ => (features.max_speculation + (payload >> 4)).saturating_sub(15),
            };
            (commit, Some(payload & 15))
        }
        CYCLE_COUNT_1 | CYCLE_COUNT_1_UNKNOWN => {
            let commit = if commits { count(cursor)? } else { 0 };
            (commit, (header == CYCLE_COUNT_1).then(|| count(cursor)).transpose()?)
        }
        // Cycle Count Format 3
        _ => (u32::from(header >> 2 & 3) + 1, Some(u32::from(header & 3))),
    };
    let cycles = above_threshold.map(|cycles| cycles.saturating_add(threshold));
    Ok(Packet::CycleCount { cycles, commit: if commits { commit } else { 0 } })
}

/// A number of up to five bytes.
#[inline(always)]
fn count(cursor: &mut Cursor<'_>) -> Result<u32, Fault> {
    Ok(cursor.continued_strictly(5 * 7)?.0 as u32)
}
