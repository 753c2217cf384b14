//! Writing traces.

use super::address::History;

use super::features::Features;
use super::header::*;
use super::parser::{SOURCE_FORMS, SYNC};
use super::{Address, Atoms};
use crate::{Config, Profile};

/// Writes an ETMv4 or ETE trace as a scenario, compressing it as a trace unit does.
///
/// Addresses have bit 0 set for T32. A method panics on one that is misaligned.
///
/// ```
/// use unspool_coresight::Config;
/// use unspool_coresight::etm4::TraceBuilder;
///
/// let trace = TraceBuilder::new(&Config::preset("cortex-a53")?)
///     .start(0x1000)
///     .atoms("ENE")
///     .address(0x1040)
///     .exception(14, 0x1048)
///     .build();
/// assert_eq!(trace.len(), 29);
/// # Ok::<(), unspool_coresight::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
pub struct TraceBuilder {
    features: Features,
    trace: Vec<u8>,
    addresses: History,
    aarch64: bool,
    exception_level: u8,
    context_id: Option<u32>,
    virtual_machine: Option<u32>,
    /// How many P0 elements are speculative, unless the scenario sees to that itself.
    uncommitted: Option<u32>,
}

impl TraceBuilder {
    /// An empty trace of a core at exception level 0, non-secure, and in AArch64 state if it has that.
    pub fn new(config: &Config) -> TraceBuilder {
        TraceBuilder {
            features: Features::new(config),
            trace: Vec::new(),
            addresses: History::default(),
            aarch64: config.core.profile == Profile::A && config.core.architecture >= 8,
            exception_level: 0,
            context_id: None,
            virtual_machine: None,
            uncommitted: Some(0),
        }
    }

    /// The trace so far. On a core that speculates it ends with a commit of the rest, unless the scenario has
    /// commits, cancels, mispredictions or bytes of its own.
    pub fn build(&self) -> Vec<u8> {
        let mut whole = self.clone();
        if let Some(count @ 1..) = self.uncommitted {
            whole.commit(count);
        }
        whole.trace
    }

    /// Any bytes, such as damage or a packet that has no method.
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.uncommitted = None;
        self.put(bytes)
    }

    /// Sets the exception level and execution state for the context packets to come.
    pub fn in_state(&mut self, exception_level: u8, aarch64: bool) -> &mut Self {
        self.exception_level = exception_level & 3;
        self.aarch64 = aarch64;
        self
    }

    /// Sets the ids for the context packets to come.
    pub fn with_ids(&mut self, context_id: Option<u32>, virtual_machine: Option<u32>) -> &mut Self {
        self.context_id = context_id;
        self.virtual_machine = virtual_machine;
        self
    }

    /// How a trace begins: a sync point, trace on, and the first address with its context.
    pub fn start(&mut self, address: u64) -> &mut Self {
        self.sync(0).trace_on().address_with_context(address)
    }

    /// An alignment sync and a trace info packet, with so many P0 elements not yet committed.
    pub fn sync(&mut self, speculation: u32) -> &mut Self {
        self.addresses = History::default();
        self.uncommitted = self.uncommitted.and(Some(speculation.min(self.features.max_speculation)));
        // The INFO section is there only to say that cycles are counted.
        let sections: &[u8] = if self.features.counts_cycles { &[0x05, 0x01] } else { &[0x04] };
        self.put(&SYNC).put(&[TRACE_INFO]).put(sections).count(speculation)
    }

    /// Tracing resumes.
    pub fn trace_on(&mut self) -> &mut Self {
        self.put(&[TRACE_ON])
    }

    /// Atoms such as `"ENN"`, in as few packets as fit. Panics on any other letter.
    pub fn atoms(&mut self, mut atoms: &str) -> &mut Self {
        self.speculate(atoms.len() as u32);
        while !atoms.is_empty() {
            let fits = |&header: &u8| {
                let mut letters = atoms.bytes();
                Atoms::of_header(header)
                    .iter()
                    .all(|taken| letters.next() == Some(if taken { b'E' } else { b'N' }))
            };
            let longest = (ATOM..=u8::MAX).filter(fits).max_by_key(|&header| Atoms::of_header(header).count);
            let header = longest.unwrap_or_else(|| panic!("{atoms:?} starts with no atom"));
            self.trace.push(header);
            atoms = &atoms[Atoms::of_header(header).count as usize..];
        }
        self
    }

    /// Where flow goes on.
    pub fn address(&mut self, address: u64) -> &mut Self {
        self.packed(address, false, |form| ADDRESS | form)
    }

    /// Where flow goes on, and in which context.
    pub fn address_with_context(&mut self, address: u64) -> &mut Self {
        self.packed(address, true, |form| 0x78 + form).context_payload()
    }

    /// The context alone.
    pub fn context(&mut self) -> &mut Self {
        self.put(&[CONTEXT]).context_payload()
    }

    /// ETE: the branch at `address` was taken, and none before it.
    pub fn source_address(&mut self, address: u64) -> &mut Self {
        self.speculate(1).packed(address, false, |form| {
            SOURCE_ADDRESS + SOURCE_FORMS.partition_point(|&other| other < form) as u8
        })
    }

    /// So many instructions ran with their branches untraced, and flow came to `address`.
    pub fn q(&mut self, instructions: u32, address: u64) -> &mut Self {
        self.speculate(1).put(&[Q_WITHOUT_ADDRESS]).count(instructions).address(address)
    }

    /// An exception of the given type, which will return to `address`.
    pub fn exception(&mut self, number: u16, address: u64) -> &mut Self {
        self.exception_header(number, 0x01).address(address)
    }

    /// An exception just after a branch to `address`, which has no packet of its own.
    pub fn exception_at_target(&mut self, number: u16, address: u64) -> &mut Self {
        self.exception_header(number, 0x40).address(address)
    }

    /// ETMv4: a return from an exception.
    pub fn exception_return(&mut self) -> &mut Self {
        self.speculate(self.features.m_profile.into()).put(&[EXCEPTION_RETURN])
    }

    /// ETE: the transaction fails.
    pub fn transaction_failure(&mut self) -> &mut Self {
        self.addresses.push(Address::default());
        self.put(&[EXCEPTION, 0x31, IGNORE])
    }

    /// Commits the oldest `count` speculative elements.
    pub fn commit(&mut self, count: u32) -> &mut Self {
        self.bytes(&[COMMIT]).count(count)
    }

    /// Cancels the newest `count` speculative elements.
    pub fn cancel(&mut self, count: u32) -> &mut Self {
        self.bytes(&[CANCEL_1]).count(count)
    }

    /// Inverts the newest atom.
    pub fn mispredict(&mut self) -> &mut Self {
        self.bytes(&[MISPREDICT])
    }

    /// Withdraws all speculative elements.
    pub fn discard(&mut self) -> &mut Self {
        self.uncommitted = self.uncommitted.and(Some(0));
        self.put(&[EXTENSION, 0x03])
    }

    /// The trace unit dropped trace.
    pub fn overflow(&mut self) -> &mut Self {
        self.uncommitted = self.uncommitted.and(Some(0));
        self.put(&[EXTENSION, 0x05])
    }

    /// A timestamp, in full.
    pub fn timestamp(&mut self, ticks: u64) -> &mut Self {
        self.trace.push(TIMESTAMP);
        self.trace.extend((0..8).map(|index| (ticks >> (index * 7)) as u8 | 0x80));
        self.put(&[(ticks >> 56) as u8])
    }

    /// A cycle count. It commits `commit` elements in the same packet, if the trace unit does that.
    pub fn cycle_count(&mut self, cycles: u32, commit: u32) -> &mut Self {
        match (self.features.cycle_counts_commit, commit) {
            (true, 0) => self.put(&[CYCLE_COUNT_1, 0]),
            (true, _) => self.bytes(&[CYCLE_COUNT_1]).count(commit),
            (false, 0) => self.put(&[CYCLE_COUNT_1]),
            (false, _) => self.commit(commit).put(&[CYCLE_COUNT_1]),
        }
        .count(cycles)
    }

    fn put(&mut self, bytes: &[u8]) -> &mut Self {
        self.trace.extend(bytes);
        self
    }

    fn speculate(&mut self, elements: u32) -> &mut Self {
        let most = self.features.max_speculation;
        self.uncommitted = self.uncommitted.map(|count| count.saturating_add(elements).min(most));
        self
    }

    fn exception_header(&mut self, number: u16, address_kind: u8) -> &mut Self {
        self.speculate(1);
        let low = (number as u8 & 0x1f) << 1 | address_kind;
        match (number >> 5) as u8 & 0x1f {
            0 => self.put(&[EXCEPTION, low]),
            high => self.put(&[EXCEPTION, low | 0x80, high]),
        }
    }

    fn packed(&mut self, pointer: u64, long: bool, header: impl FnOnce(u8) -> u8) -> &mut Self {
        let (form, payload) = self.addresses.write(Address { pointer }, long);
        self.addresses.push(Address { pointer });
        self.put(&[header(form)]).put(&payload)
    }

    fn context_payload(&mut self) -> &mut Self {
        let Features { vmid_bytes, context_id_bytes, .. } = self.features;
        let has_vmid = self.virtual_machine.is_some() && vmid_bytes > 0;
        let has_context_id = self.context_id.is_some() && context_id_bytes > 0;
        let flags = [self.aarch64, true, has_vmid, has_context_id];
        let flags = flags.into_iter().rev().fold(0, |flags, flag| flags << 1 | u8::from(flag));
        self.trace.push(flags << 4 | self.exception_level);
        for (id, len) in [(self.virtual_machine, vmid_bytes), (self.context_id, context_id_bytes)] {
            self.trace.extend(id.iter().flat_map(|id| id.to_le_bytes()).take(len));
        }
        self
    }

    fn count(&mut self, mut count: u32) -> &mut Self {
        while count > 0x7f {
            self.trace.push(count as u8 | 0x80);
            count >>= 7;
        }
        self.put(&[count as u8])
    }
}
