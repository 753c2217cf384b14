//! The settings that a caller gives, where an input lacks them or has them wrong.

use std::num::NonZeroUsize;
use std::ops::RangeInclusive;

use unspool_base::{Error, ErrorKind};
use unspool_coresight::frames::Framing;
use unspool_coresight::{self as coresight, ConfigError, Register};
use unspool_flow::Resync;
use unspool_pt as pt;

use crate::Protocol;

/// What a raw trace cannot say for itself. Each field is the one of its name in a recording's `Options`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Overrides {
    /// The protocol of a raw trace.
    pub protocol: Option<Protocol>,
    /// Whether the caller's `Selection` wants only messages, so that a raw trace is not taken for Intel PT.
    pub messages_only: bool,
    /// The processor that made an Intel PT trace.
    pub cpu_model: Option<pt::CpuModel>,
    /// The address filters of an Intel PT trace.
    pub traced_ranges: Vec<RangeInclusive<u64>>,
    /// The Arm core that made a raw trace.
    pub core: Option<String>,
    /// Registers of an Arm trace unit, as `NAME=VALUE`.
    pub registers: Vec<String>,
    /// The framing of an Arm trace.
    pub framing: Option<Framing>,
    /// The protocols of some trace IDs of a raw Arm trace.
    pub id_protocols: Vec<(u8, coresight::Protocol)>,
    /// Where the oldest byte of a raw trace is.
    pub head: Option<u64>,
    /// The trace IDs that the caller's `Selection` has. Others draw no warning.
    pub trace_ids: Vec<u8>,
    /// Where to go on after flow was lost.
    pub resync: Resync,
    /// How many threads remove frames.
    pub jobs: Option<NonZeroUsize>,
}

impl Overrides {
    /// What these alone say of Intel PT.
    pub(crate) fn pt_config(&self) -> pt::Config {
        let mut config = pt::Config::default();
        config.errata = self.cpu_model.map(pt::Errata::of).unwrap_or_default();
        config.traced_ranges = self.traced_ranges.clone();
        config.resync = self.resync;
        config
    }

    /// Applies these to a source. An ITM beside an ETM has none of its registers, and is left as it is.
    pub(crate) fn apply(&self, config: coresight::Config) -> Result<coresight::Config, Error> {
        self.apply_among(config, &[])
    }

    /// The same, where a register may also be meant for a source of one of the `others`.
    pub(crate) fn apply_among(
        &self,
        mut config: coresight::Config,
        others: &[coresight::Protocol],
    ) -> Result<coresight::Config, Error> {
        config.resync = self.resync;
        for assignment in &self.registers {
            match config.assign(assignment).err() {
                Some(ConfigError::UnknownRegister { name, protocol })
                    if Register::from_name(&name).is_some_and(|register| {
                        !protocol.traces_instructions()
                            || others.iter().any(|&other| register.belongs_to(other))
                    }) => {}
                Some(error) => return Err(Error::new(ErrorKind::Usage, error)),
                None => {}
            }
        }
        Ok(config)
    }
}
