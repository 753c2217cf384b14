//! From bytes to the packets of ETMv3 and PTM.

use super::header::*;
use super::options::Options;
use super::p_header::PHeader;
use super::{Change, DataAddress, ISync, InstructionSet, Location, Packet, SyncReason};
use crate::Config;
use crate::parse::{Compressed, Cursor, Fault, Parsed, from_gray};

pub(crate) const SYNC: [u8; 6] = [0, 0, 0, 0, 0, 0x80];

/// Reads packets, and keeps what their compression refers to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Parser {
    options: Options,
    aligned: bool,
    last: Option<Location>,
    /// Whether the latest branch address packet had all the bits.
    pub(super) gave_whole_address: bool,
    non_secure: bool,
    timestamp: Compressed,
    /// Whether a timestamp with all its bits has come since the last sync.
    pub(super) restated_time: bool,
    data_address: Compressed,
}

/// What [`Parser::plain_branch`] has found.
#[derive(Clone, Copy)]
pub(crate) struct PlainBranch {
    pub(crate) pointer: u32,
    pub(crate) is_whole: bool,
    pub(crate) cycles: Option<u32>,
    target: Location,
    len: usize,
}

/// The offset of the first sync at which a chunk can start. Transfers that wait for their values rule that out.
pub(crate) fn find_chunk(config: &Config, bytes: &[u8]) -> Option<usize> {
    if Options::new(config).data { None } else { memchr::memmem::find(bytes, &SYNC) }
}

impl Parser {
    pub(crate) fn new(config: &Config) -> Parser {
        Parser::with_options(Options::new(config))
    }

    fn with_options(options: Options) -> Parser {
        Parser {
            options,
            aligned: false,
            last: None,
            gave_whole_address: false,
            non_secure: false,
            timestamp: Compressed::default(),
            restated_time: false,
            data_address: Compressed::default(),
        }
    }

    /// Forgets all, and waits for a sync.
    pub(crate) fn lose_alignment(&mut self) {
        *self = Parser::with_options(self.options);
    }

    #[inline]
    pub(crate) fn parse(&mut self, bytes: &[u8]) -> Parsed<Packet> {
        if !self.aligned {
            if let Some(before) = Parsed::before_sync(bytes, &SYNC) {
                return before;
            }
            self.aligned = true;
        }
        // A sync may have any number of further zeros.
        if bytes.starts_with(&[0; SYNC.len()]) {
            return Parsed::Skipped(1);
        }
        let (mut next, mut cursor) = (*self, Cursor::new(bytes));
        match next
            .packet(&mut cursor)
            .and_then(|packet| check_sync_not_swallowed(bytes, cursor.used()).map(|()| packet))
        {
            Ok(packet) => {
                *self = next;
                Parsed::Packet(packet, cursor.used())
            }
            Err(Fault::Incomplete) => Parsed::Incomplete,
            Err(Fault::Bad) => {
                self.lose_alignment();
                Parsed::Packet(Packet::Bad(bytes[0]), 1)
            }
        }
    }

    /// The branch address packet that `bytes` start with, if it leads to A32 or T32 and changes nothing else. The
    /// parser must be aligned.
    #[inline(always)]
    pub(crate) fn plain_branch(&self, bytes: &[u8]) -> Option<PlainBranch> {
        let mut cursor = Cursor::new(bytes);
        let header = cursor.byte().ok().filter(|header| header & 1 != 0)?;
        let (bits, has_change) = self.address(header, &mut cursor).ok()?;
        if has_change || bits.old_exception.is_some() {
            return None;
        }
        let target = bits.complete(self.last, None)?;
        // Only the last byte of the address and that of the count can be 0, so it swallows no sync.
        let cycles = self.trailing_cycles(&mut cursor).ok()?;
        let pointer = target.pointer()? as u32;
        Some(PlainBranch { pointer, is_whole: bits.set.is_some(), cycles, target, len: cursor.used() })
    }

    /// Moves past a branch, and returns its length.
    #[inline(always)]
    pub(crate) fn take_branch(&mut self, branch: PlainBranch) -> usize {
        self.last = Some(branch.target);
        branch.len
    }

    /// PTM's atom packet that `bytes` start with, and its length. The parser must be aligned.
    #[inline(always)]
    pub(crate) fn plain_atoms(&self, bytes: &[u8]) -> Option<(Packet, usize)> {
        let mut cursor = Cursor::new(bytes);
        let header = cursor.byte().ok().filter(|header| header & (ATOM | 1) == ATOM)?;
        Some((self.waypoint_atoms(header, &mut cursor).ok()?, cursor.used()))
    }

    fn packet(&mut self, cursor: &mut Cursor<'_>) -> Result<Packet, Fault> {
        let (header, is_ptm) = (cursor.byte()?, self.options.is_ptm);
        Ok(match header {
            _ if header & 1 != 0 => self.branch(header, cursor)?,
            ATOM.. if is_ptm => self.waypoint_atoms(header, cursor)?,
            ATOM.. => self.instruction_atoms(header)?,
            A_SYNC => {
                cursor.end_of_sync()?;
                self.restated_time = false;
                Packet::Sync
            }
            I_SYNC if is_ptm => Packet::ISync(self.ptm_sync(cursor)?),
            TRIGGER => Packet::Trigger,
            VMID => Packet::Vmid(cursor.byte()?),
            TIMESTAMP | TIMESTAMP_CLOCK_CHANGED => self.timestamp(cursor)?,
            IGNORE => Packet::Ignore,
            CONTEXT_ID => Packet::ContextId(self.context_id(cursor)?.ok_or(Fault::Bad)?),
            EXCEPTION_RETURN => Packet::ExceptionReturn,
            WAYPOINT_UPDATE if is_ptm => {
                let (bits, has_more) = self.address(cursor.byte()?, cursor)?;
                let alternative = if has_more { Some(cursor.byte()? & 0x40 != 0) } else { None };
                Packet::WaypointUpdate(bits.complete(self.last, alternative))
            }
            _ if is_ptm => return Err(Fault::Bad),
            CYCLE_COUNT => Packet::CycleCount(cursor.continued(32)?.0 as u32),
            I_SYNC => Packet::ISync(self.etm_sync(None, cursor)?),
            I_SYNC_WITH_CYCLES => Packet::ISync(self.etm_sync(Some(cursor.continued(32)?.0 as u32), cursor)?),
            EXCEPTION_ENTRY => Packet::ExceptionEntry,
            _ if self.options.data => self.data(header, cursor)?,
            _ => return Err(Fault::Bad),
        })
    }

    fn instruction_atoms(&self, header: u8) -> Result<Packet, Fault> {
        let cycle_accurate = self.options.cycle_accurate;
        let PHeader { bits, count, cycles } = PHeader::of(header, cycle_accurate).ok_or(Fault::Bad)?;
        Ok(Packet::Atoms { bits, count, cycles: cycle_accurate.then_some(cycles.into()) })
    }

    #[inline(always)]
    fn waypoint_atoms(&self, header: u8, cursor: &mut Cursor<'_>) -> Result<Packet, Fault> {
        if self.options.cycle_accurate {
            let cycles = Some(ptm_cycles(header, cursor)?);
            return Ok(Packet::Atoms { bits: u16::from(header & 2 == 0), count: 1, cycles });
        }
        // A stop bit stands above the atoms, except that a single one has none.
        let marked = header >> 1 & 0x3f;
        let count = (marked | 2).ilog2() as u8;
        Ok(Packet::Atoms { bits: u16::from(!marked & ((1 << count) - 1)), count, cycles: None })
    }

    /// The count that ends several packets of a cycle-accurate PTM.
    #[inline(always)]
    fn trailing_cycles(&self, cursor: &mut Cursor<'_>) -> Result<Option<u32>, Fault> {
        let is_present = self.options.is_ptm && self.options.cycle_accurate;
        is_present.then(|| ptm_cycles(cursor.byte()?, cursor)).transpose()
    }

    fn branch(&mut self, header: u8, cursor: &mut Cursor<'_>) -> Result<Packet, Fault> {
        let (bits, has_change) = self.address(header, cursor)?;
        let mut change = bits.old_exception;
        let mut alternative = None;
        if has_change {
            let (found, is_alternative) = self.change(cursor)?;
            change = Some(found);
            alternative = Some(is_alternative);
        }
        self.last = bits.complete(self.last, alternative);
        self.gave_whole_address = bits.set.is_some();
        Ok(Packet::Branch { target: self.last, change, cycles: self.trailing_cycles(cursor)? })
    }

    /// The address bytes of a branch, and whether more bytes follow them.
    #[inline(always)]
    fn address(&self, first: u8, cursor: &mut Cursor<'_>) -> Result<(AddressBits, bool), Fault> {
        let mut bits =
            AddressBits { value: u32::from(first >> 1 & 0x3f), width: 6, set: None, old_exception: None };
        if first & 0x80 == 0 {
            return Ok((bits, false));
        }
        for _ in 0..3 {
            let byte = cursor.byte()?;
            let is_last = byte & 0x80 == 0;
            let width = if is_last && self.options.alternative_branches { 6 } else { 7 };
            bits.append(byte, width);
            if is_last {
                return Ok((bits, width == 6 && byte & 0x40 != 0));
            }
        }
        let byte = cursor.byte()?;
        // The highest set bit among bits 5 to 3 of the fifth byte names the instruction set.
        let set = match byte & 0xb8 {
            0x08 => InstructionSet::A32,
            0x10 | 0x18 => InstructionSet::T32,
            0x20..0x80 => InstructionSet::Jazelle,
            0x80.. if !self.options.is_ptm => {
                bits.old_exception = Some(self.old_exception(byte, bits.value));
                InstructionSet::A32
            }
            _ => return Err(Fault::Bad),
        };
        bits.append(byte, 5 - set.alignment_bits());
        bits.set = Some(set);
        Ok((bits, byte & 0xc0 == 0x40))
    }

    /// The exception that ETMv3.0 packs into the fifth address byte, under its later number.
    fn old_exception(&self, byte: u8, word_address: u32) -> Change {
        // Reset, an undefined instruction, `svc` and the two aborts share a code, and differ by vector.
        let by_vector = [8, 9, 10, 11, 12, 13, 14, 15][word_address as usize & 7];
        let exception = [by_vector, 14, 13, 13, 5, 15, 4, 1][usize::from(byte >> 3 & 7)];
        Change { exception, cancels: byte & 0x40 != 0, non_secure: self.non_secure, ..Change::default() }
    }

    /// The exception bytes of a branch, and whether they select ThumbEE.
    fn change(&mut self, cursor: &mut Cursor<'_>) -> Result<(Change, bool), Fault> {
        let first = cursor.byte()?;
        let cancels = !self.options.is_ptm && first & 0x20 != 0;
        let mut change = Change {
            exception: (first >> 1 & 0xf).into(),
            cancels,
            non_secure: first & 1 != 0,
            hyp: false,
            resume: 0,
        };
        let mut byte = first;
        for _ in 0..if self.options.is_ptm { 1 } else { 2 } {
            if byte & 0x80 == 0 {
                break;
            }
            byte = cursor.byte()?;
            if byte & 0x40 != 0 && !self.options.is_ptm {
                change.resume = byte & 0xf;
                break;
            }
            change.exception |= u16::from(byte & 0x1f) << 4;
            change.hyp = byte & 0x20 != 0;
        }
        self.non_secure = change.non_secure;
        Ok((change, first & 0x40 != 0))
    }

    fn context_id(&self, cursor: &mut Cursor<'_>) -> Result<Option<u32>, Fault> {
        let len = self.options.context_id_bytes;
        (len > 0).then(|| Ok(cursor.little_endian(len)? as u32)).transpose()
    }

    fn ptm_sync(&mut self, cursor: &mut Cursor<'_>) -> Result<ISync, Fault> {
        let address = cursor.little_endian(4)? as u32;
        let mut sync = self.sync_state(cursor.byte()? & !0x10, Some(address));
        if sync.reason != SyncReason::Periodic {
            sync.cycles = self.trailing_cycles(cursor)?;
        }
        Ok(ISync { context_id: self.context_id(cursor)?, ..sync })
    }

    fn etm_sync(&mut self, cycles: Option<u32>, cursor: &mut Cursor<'_>) -> Result<ISync, Fault> {
        let (context_id, info) = (self.context_id(cursor)?, cursor.byte()?);
        let address = if self.options.data_only { None } else { Some(cursor.little_endian(4)? as u32) };
        let mut sync = ISync { context_id, cycles, ..self.sync_state(info, address) };
        if info & 0x80 != 0 && address.is_some() {
            self.last = self.address(cursor.byte()?, cursor)?.0.complete(self.last, None);
            sync.in_progress = sync.next;
            sync.next = self.last;
        }
        Ok(sync)
    }

    fn sync_state(&mut self, info: u8, address: Option<u32>) -> ISync {
        use SyncReason::*;
        self.last = address.map(|address| match (info & 0x10 != 0, address & 1 != 0, info & 4 != 0) {
            (true, ..) => Location { address, set: InstructionSet::Jazelle },
            (_, true, true) => Location { address: address & !1, set: InstructionSet::ThumbEe },
            (_, true, false) => Location { address: address & !1, set: InstructionSet::T32 },
            (_, false, _) => Location { address, set: InstructionSet::A32 },
        });
        self.non_secure = info & 8 != 0;
        ISync {
            reason: [Periodic, Enabled, Overflow, DebugExit][usize::from(info >> 5 & 3)],
            next: self.last,
            non_secure: self.non_secure,
            hyp: self.options.has_hyp && info & 2 != 0,
            ..ISync::default()
        }
    }

    fn timestamp(&mut self, cursor: &mut Cursor<'_>) -> Result<Packet, Fault> {
        let (bits, width) = cursor.continued(self.options.timestamp_bits)?;
        self.timestamp.update(bits, width);
        self.restated_time |= width == self.options.timestamp_bits;
        let coded = self.timestamp.known(self.options.timestamp_bits);
        let ticks = if self.options.gray_timestamps { coded.map(from_gray) } else { coded };
        Ok(Packet::Timestamp { ticks, cycles: self.trailing_cycles(cursor)? })
    }

    fn data(&mut self, header: u8, cursor: &mut Cursor<'_>) -> Result<Packet, Fault> {
        let field = header >> 2 & 3;
        let value =
            |cursor: &mut Cursor<'_>| Ok(cursor.little_endian([0, 1, 2, 4][usize::from(field)])? as u32);
        Ok(match header {
            STORE_FAILED => Packet::StoreFailed,
            DATA_SUPPRESSED => Packet::DataSuppressed,
            VALUE_NOT_TRACED | VALUE_NOT_TRACED_WITH_ADDRESS => {
                Packet::ValueNotTraced(self.data_address(header & 0x10 != 0, cursor)?)
            }
            // Normal data: 0b00A0_SS10
            _ if header & 0xd3 == 0x02 => {
                let (address, value) = (self.data_address(header & 0x20 != 0, cursor)?, value(cursor)?);
                Packet::Data { address, value: self.options.data_values.then_some(value) }
            }
            // Out-of-order placeholder: 0b01A1_TT00
            _ if header & 0xd3 == 0x50 => {
                Packet::Placeholder { address: self.data_address(header & 0x20 != 0, cursor)?, tag: field }
            }
            // Out-of-order data: 0b0TT0_SS00
            _ if header & 0x93 == 0 => Packet::LateData { tag: header >> 5, value: value(cursor)? },
            _ => return Err(Fault::Bad),
        })
    }

    fn data_address(&mut self, is_new: bool, cursor: &mut Cursor<'_>) -> Result<DataAddress, Fault> {
        if !is_new {
            return Ok(DataAddress::Next);
        }
        if self.options.data_addresses {
            // The fifth byte also has the endianness, which is cut off here.
            let (bits, width) = cursor.continued(32)?;
            self.data_address.update(bits, width);
        }
        Ok(self
            .data_address
            .known(32)
            .map_or(DataAddress::Unknown, |address| DataAddress::At(address as u32)))
    }
}

/// An address as a packet has it: without the low bits that alignment fixes, and often without the high ones.
struct AddressBits {
    value: u32,
    width: u32,
    /// Given with all the bits, and only then.
    set: Option<InstructionSet>,
    old_exception: Option<Change>,
}

impl AddressBits {
    fn append(&mut self, byte: u8, width: u32) {
        self.value |= (u32::from(byte) & ((1 << width) - 1)) << self.width;
        self.width += width;
    }

    #[inline(always)]
    fn complete(&self, last: Option<Location>, thumb_ee: Option<bool>) -> Option<Location> {
        use InstructionSet::{T32, ThumbEe};
        let last_set = last.map(|last| last.set);
        let set = match (self.set.or(last_set)?, thumb_ee.unwrap_or(last_set == Some(ThumbEe))) {
            (T32 | ThumbEe, true) => ThumbEe,
            (T32 | ThumbEe, false) => T32,
            (set, _) => set,
        };
        let kept = u32::MAX.unbounded_shl(self.width + set.alignment_bits());
        let address = last.map_or(0, |last| last.address & kept) | self.value << set.alignment_bits();
        Some(Location { address, set })
    }
}

/// Rejects a packet of `len` bytes that takes all the zeros of a sync, as one that was cut short can. A chunk starts
/// at that sync, so the chunk before must see it too.
#[inline]
fn check_sync_not_swallowed(bytes: &[u8], len: usize) -> Result<(), Fault> {
    let zeros = &SYNC[..SYNC.len() - 1];
    if len <= zeros.len() {
        return Ok(());
    }
    for at in (1..=len - zeros.len()).filter(|&at| bytes[at..].starts_with(zeros)) {
        if bytes.get(at..at + SYNC.len()).ok_or(Fault::Incomplete)? == SYNC {
            return Err(Fault::Bad);
        }
    }
    Ok(())
}

#[inline(always)]
fn ptm_cycles(first: u8, cursor: &mut Cursor<'_>) -> Result<u32, Fault> {
    let high = if first & 0x40 != 0 { cursor.continued(28)?.0 as u32 } else { 0 };
    Ok(high << 4 | u32::from(first >> 2 & 0xf))
}
