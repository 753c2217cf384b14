//! What the Data Watchpoint and Trace unit (DWT) of an M-profile core reports.
//!
//! See "Hardware source packet" in "Debug ITM and DWT Packet Protocol" (Arm DDI 0403).

use std::borrow::Cow;

use crate::{EventKind, Value};

/// The meaning of an [`EventKind::HardwareWrite`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dwt {
    /// Profiling counters have wrapped, with a bit for each: CPI, EXC, SLEEP, LSU, FOLD and the cycle counter's tap.
    CounterWrap(u8),
    /// The handler of the exception with this number starts.
    ExceptionEntry(u16),
    /// It ends.
    ExceptionExit(u16),
    /// The handler that was preempted goes on, or with 0 Thread mode does.
    ExceptionReturn(u16),
    /// A periodic sample found the core at this instruction.
    PcSample(u32),
    /// A periodic sample found the core asleep.
    SleepSample,
    /// A comparator, numbered from 0 to 3, has matched.
    Watchpoint(u8, Watch),
}

/// What the DWT reports of an access that a comparator has matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Watch {
    /// Only that it happened.
    Match,
    /// The address of the instruction.
    Pc(u32),
    /// The low bits of the data's address.
    Address {
        /// The bits.
        low: u32,
        /// How many: 16 on Armv7-M; 8, 16 or 32 on Armv8-M.
        bits: u8,
    },
    /// The value that was read.
    Read(u32),
    /// The value that was written.
    Write(u32),
}

const COUNTERS: [&str; 6] = ["cpi", "exc", "sleep", "lsu", "fold", "cyc"];

impl Dwt {
    /// Reads a packet with this discriminator ID, payload and size in bytes, unless the architecture reserves it.
    pub fn new(source: u8, value: u32, size: u8) -> Option<Dwt> {
        let watchpoint = |watch| Dwt::Watchpoint(source >> 1 & 3, watch);
        let (is_odd, number) = (source & 1 != 0, value as u16 & 0x1ff);
        Some(match (source, size) {
            (0, 1) => Dwt::CounterWrap(value as u8 & 0x3f),
            (1, 2) => match value >> 12 & 3 {
                1 => Dwt::ExceptionEntry(number),
                2 => Dwt::ExceptionExit(number),
                3 => Dwt::ExceptionReturn(number),
                _ => return None,
            },
            (2, 4) => Dwt::PcSample(value & !1),
            (2, 1) if value == 0 => Dwt::SleepSample,
            (8..16, 1 | 2 | 4) if is_odd => watchpoint(Watch::Address { low: value, bits: size * 8 }),
            (8..16, 4) => watchpoint(Watch::Pc(value & !1)),
            // Armv8-M: a match packet, or an address that is shortened against the comparator's.
            (8..16, 1 | 2) => watchpoint(Watch::Match),
            (16..24, _) => watchpoint(if is_odd { Watch::Write(value) } else { Watch::Read(value) }),
            _ => return None,
        })
    }

    /// The name used in listings, such as `pc-sample`.
    pub fn name(self) -> &'static str {
        match self {
            Dwt::CounterWrap(_) => "counter-wrap",
            Dwt::ExceptionEntry(_) => "exception-entry",
            Dwt::ExceptionExit(_) => "exception-exit",
            Dwt::ExceptionReturn(_) => "exception-return",
            Dwt::PcSample(_) => "pc-sample",
            Dwt::SleepSample => "sleep-sample",
            Dwt::Watchpoint(_, Watch::Match) => "watchpoint-match",
            Dwt::Watchpoint(_, Watch::Pc(_)) => "watchpoint-pc",
            Dwt::Watchpoint(_, Watch::Address { .. }) => "watchpoint-address",
            Dwt::Watchpoint(_, Watch::Read(_)) => "watchpoint-read",
            Dwt::Watchpoint(_, Watch::Write(_)) => "watchpoint-write",
        }
    }

    /// The instruction that it tells of.
    pub fn pc(self) -> Option<u32> {
        match self {
            Dwt::PcSample(pc) | Dwt::Watchpoint(_, Watch::Pc(pc)) => Some(pc),
            _ => None,
        }
    }

    /// The number of the exception that it tells of.
    pub fn exception(self) -> Option<u16> {
        match self {
            Dwt::ExceptionEntry(number) | Dwt::ExceptionExit(number) | Dwt::ExceptionReturn(number) => {
                Some(number)
            }
            _ => None,
        }
    }

    /// The name of an exception, such as `SysTick` or `IRQ28` ("Exception number definition", Arm DDI 0403).
    pub fn exception_name(number: u16) -> Cow<'static, str> {
        Cow::Borrowed(match number {
            0 => "Thread",
            1 => "Reset",
            2 => "NMI",
            3 => "HardFault",
            4 => "MemManage",
            5 => "BusFault",
            6 => "UsageFault",
            7 => "SecureFault",
            11 => "SVCall",
            12 => "DebugMonitor",
            14 => "PendSV",
            15 => "SysTick",
            16.. => return format!("IRQ{}", number - 16).into(),
            _ => return format!("Exception{number}").into(),
        })
    }

    /// Calls `visit` with the name and the value of each field, as listings show them.
    pub fn for_each_field(self, mut visit: impl FnMut(&'static str, Value)) {
        visit("dwt", Value::Text(self.name().into()));
        if let Some(number) = self.exception() {
            visit("number", Value::Number(number.into()));
            visit("exception", Value::Text(Dwt::exception_name(number)));
        }
        match self {
            Dwt::CounterWrap(bits) => {
                let wrapped = (0..).zip(COUNTERS).filter(|(bit, _)| bits >> bit & 1 != 0);
                let names: Vec<_> = wrapped.map(|(_, name)| name).collect();
                visit("counters", Value::Text(names.join(",").into()));
            }
            Dwt::Watchpoint(comparator, _) => visit("comparator", Value::Number(comparator.into())),
            _ => {}
        }
    }
}

impl EventKind {
    /// What it means, if it is a packet of the DWT.
    pub fn dwt(&self) -> Option<Dwt> {
        let EventKind::HardwareWrite { source, value, size } = *self else { return None };
        Dwt::new(source, value, size)
    }
}
