//! What a decoder must know of the trace source, and what its caller wants of it.

mod cores;
mod register;

use std::ops::Range;

use unspool_flow::{Depth, Resync};

pub use cores::{Core, Profile};
pub use register::Register;

/// The format of one source's trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Protocol {
    /// The instruction stream of the Embedded Trace Macrocell, version 4.
    Etm4,
    /// The data stream beside it, which is recognised and not decoded.
    Etm4Data,
    /// The Embedded Trace Extension of Armv9.
    Ete,
    /// The Embedded Trace Macrocell, version 3.
    Etm3,
    /// The Program Trace Macrocell, whose protocol is also called PFT.
    Ptm,
    /// The Instrumentation Trace Macrocell of M-profile cores.
    Itm,
    /// The System Trace Macrocell.
    Stm,
}

impl Protocol {
    /// Reads a name such as `ETM4.2`, `etmv3`, `PFT1.1` or `ETE`.
    pub fn from_name(name: &str) -> Option<Protocol> {
        let name = name.trim().to_ascii_lowercase();
        let (family, version) = name.split_at_checked(3)?;
        let version = version.trim_start_matches(['v', '-', '_', ' ']);
        if !version.chars().all(|c| c.is_ascii_digit() || c == '.') {
            return None;
        }
        match (family, version.split('.').next()?) {
            ("etm", "4") => Some(Protocol::Etm4),
            ("etm", "3") => Some(Protocol::Etm3),
            ("ete", _) => Some(Protocol::Ete),
            ("ptm" | "pft", _) => Some(Protocol::Ptm),
            ("itm", _) => Some(Protocol::Itm),
            ("stm", _) => Some(Protocol::Stm),
            _ => None,
        }
    }

    /// The name used in listings, such as `etmv4`.
    pub fn name(self) -> &'static str {
        match self {
            Protocol::Etm4 => "etmv4",
            Protocol::Etm4Data => "etmv4-data",
            Protocol::Ete => "ete",
            Protocol::Etm3 => "etmv3",
            Protocol::Ptm => "ptm",
            Protocol::Itm => "itm",
            Protocol::Stm => "stm",
        }
    }

    /// Whether it tells which instructions ran.
    pub fn traces_instructions(self) -> bool {
        matches!(self, Protocol::Etm4 | Protocol::Ete | Protocol::Etm3 | Protocol::Ptm)
    }
}

/// Whether the code is that of a host whose kernel runs at EL2. If so, each stay in a guest is one gap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hypervisor {
    /// Every exception level is decoded.
    #[default]
    None,
    /// EL2 is traced. A stay in a guest lasts from EL1, or from [`Config::guest_entry`], until the core is back at EL2.
    Traced,
    /// EL2 is not traced. A stay also ends where tracing starts, or a sync point comes, at EL0.
    Untraced,
}

/// Why a [`Config`] cannot be made as asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The core has no preset.
    #[error("no preset for the core {0:?}; choose one of {names}", names = cores::preset_names())]
    UnknownCore(String),
    /// The register plays no part in decoding this protocol.
    #[error("{} has no register {name:?}; choose one of {}", .protocol.name(), register::names(*.protocol))]
    UnknownRegister {
        /// The name that was given.
        name: String,
        /// The protocol of the configuration.
        protocol: Protocol,
    },
    /// The text does not assign a number to a register.
    #[error("{0:?} sets no register; write NAME=VALUE with a 32-bit value, such as TRCCONFIGR=0x1001")]
    BadAssignment(String),
}

/// The configuration of a decoder for one trace source.
///
/// ```
/// use unspool_coresight::{Config, Protocol, Register};
///
/// let mut config = Config::preset("cortex-m7")?;
/// config.assign("TRCCONFIGR=0x1001")?;
/// assert_eq!(config.protocol, Protocol::Etm4);
/// assert_eq!(config.register(Register::TRCCONFIGR), 0x1001);
/// # Ok::<(), unspool_coresight::ConfigError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// The format of the trace.
    pub protocol: Protocol,
    /// The traced core. ITM and STM do not depend on it.
    pub core: Core,
    /// Where decoding goes on after flow was lost.
    pub resync: Resync,
    /// How much to work out.
    pub depth: Depth,
    /// ETMv4, ETE: whether EL1 belongs to guests, whose code is not known.
    pub hypervisor: Hypervisor,
    /// With a hypervisor: the host's code whose exception return enters a guest, at EL0 too.
    pub guest_entry: Range<u64>,
    /// Whether time is the sum of the cycle counts, and timestamps are ignored. Such a stream is not cut into chunks.
    pub cycles_are_time: bool,
    /// As [`Part::elapsed`](unspool_flow::Part::elapsed).
    pub(crate) elapsed: Option<u64>,
    registers: [u32; Register::ALL.len()],
}

impl Config {
    /// A source whose registers are all 0, on the kind of core that most often has this protocol.
    pub fn new(protocol: Protocol) -> Config {
        let core = match protocol {
            Protocol::Ete => Core::new(9, Profile::A),
            Protocol::Etm3 | Protocol::Ptm => Core::new(7, Profile::A),
            Protocol::Itm => Core::new(7, Profile::M),
            _ => Core::new(8, Profile::A),
        };
        let registers = [0; Register::ALL.len()];
        Config {
            protocol,
            core,
            resync: Resync::default(),
            depth: Depth::default(),
            hypervisor: Hypervisor::None,
            guest_entry: 0..0,
            cycles_are_time: false,
            elapsed: None,
            registers,
        }
    }

    /// The trace unit of a core such as `cortex-m7`, with every option of tracing off.
    ///
    /// # Errors
    ///
    /// If the name is none of [`Config::preset_names`].
    pub fn preset(core: &str) -> Result<Config, ConfigError> {
        cores::preset(core).ok_or_else(|| ConfigError::UnknownCore(core.to_owned()))
    }

    /// The cores that have a [`Config::preset`].
    pub fn preset_names() -> impl Iterator<Item = &'static str> {
        cores::MODELS.iter().map(|model| model.name)
    }

    /// The value of a register.
    pub fn register(&self, register: Register) -> u32 {
        self.registers[register as usize]
    }

    /// Sets a register.
    pub fn set(&mut self, register: Register, value: u32) -> &mut Config {
        self.registers[register as usize] = value;
        self
    }

    /// Sets a register from text such as `TRCCONFIGR=0x1001`. The value is decimal, or hex after `0x`.
    ///
    /// # Errors
    ///
    /// If the text has another form, or names no register of this protocol.
    pub fn assign(&mut self, assignment: &str) -> Result<&mut Config, ConfigError> {
        let malformed = || ConfigError::BadAssignment(assignment.to_owned());
        let (name, value) = assignment.split_once('=').ok_or_else(malformed)?;
        let protocol = self.protocol;
        let register = Register::from_name(name)
            .filter(|register| register.belongs_to(protocol))
            .ok_or_else(|| ConfigError::UnknownRegister { name: name.trim().to_owned(), protocol })?;
        let value = value.trim().to_ascii_lowercase();
        let value =
            value.strip_prefix("0x").map_or_else(|| value.parse(), |hex| u32::from_str_radix(hex, 16));
        Ok(self.set(register, value.map_err(|_| malformed())?))
    }

    /// The ID that the source's bytes have in formatted trace.
    pub fn trace_id(&self) -> u8 {
        (match self.protocol {
            Protocol::Etm4 | Protocol::Ete => self.field(Register::TRCTRACEIDR, 0, 7),
            Protocol::Etm4Data => self.field(Register::TRCTRACEIDR, 0, 7) | 1,
            Protocol::Etm3 | Protocol::Ptm => self.field(Register::ETMTRACEIDR, 0, 7),
            Protocol::Itm => self.field(Register::ITMTCR, 16, 7),
            Protocol::Stm => self.field(Register::STMTCSR, 16, 7),
        }) as u8
    }

    /// Whether the source is set to give timestamps among its instructions.
    pub fn has_timestamps(&self) -> bool {
        self.field(Register::TRCCONFIGR, 11, 1) != 0 || self.field(Register::ETMCR, 28, 1) != 0
    }

    /// Whether the source is set to count cycles among its instructions.
    pub fn counts_cycles(&self) -> bool {
        self.field(Register::TRCCONFIGR, 4, 1) != 0 || self.field(Register::ETMCR, 12, 1) != 0
    }

    /// The address that a comparator of the DWT watches, if its register is set.
    pub fn watched_address(&self, comparator: u8) -> Option<u32> {
        let registers = [Register::DWT_COMP0, Register::DWT_COMP1, Register::DWT_COMP2, Register::DWT_COMP3];
        Some(self.register(*registers.get(usize::from(comparator))?)).filter(|&address| address != 0)
    }

    /// The data stream that an ETMv4 unit makes beside this one, if it traces data addresses or values.
    pub fn data_stream(&self) -> Option<Config> {
        let traces_data = self.protocol == Protocol::Etm4
            && self.field(Register::TRCIDR0, 3, 2) != 0
            && self.field(Register::TRCCONFIGR, 16, 2) != 0;
        traces_data.then(|| Config { protocol: Protocol::Etm4Data, ..self.clone() })
    }

    /// The `width` bits of a register from bit `low` up.
    pub(crate) fn field(&self, register: Register, low: u32, width: u32) -> u32 {
        self.register(register) >> low & ((1 << width) - 1)
    }
}
