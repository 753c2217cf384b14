//! The protocols that a raw trace can be read as.

use std::sync::Arc;

use unspool_coresight as coresight;
use unspool_flow::TraceProtocol;

use crate::Overrides;

/// Sets up a protocol for a raw trace.
type SetUp = fn(&Overrides) -> Arc<dyn TraceProtocol>;

/// The protocols whose trace comes without CoreSight's frames. A new one needs only its line here.
const UNFRAMED: &[SetUp] = &[|overrides| Arc::new(overrides.pt_config()), |_| Arc::new(unspool_mtb::Mtb)];

const INTEL_PT: &str = "intel-pt";

/// Names the [`TraceProtocol`] of a stream's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// Intel Processor Trace.
    IntelPt,
    /// One of Arm's.
    CoreSight(coresight::Protocol),
    /// Any other, by its [name](TraceProtocol::name).
    Other(&'static str),
}

impl Protocol {
    /// Reads a name such as `pt` or `etmv4`, in any letter case.
    pub fn from_name(name: &str) -> Option<Protocol> {
        match name.trim().to_ascii_lowercase().as_str() {
            "pt" | "intel_pt" | INTEL_PT => Some(Protocol::IntelPt),
            name => match coresight::Protocol::from_name(name) {
                Some(protocol) => Some(Protocol::CoreSight(protocol)),
                None => Some(Protocol::Other(unframed(name, &Overrides::default())?.name())),
            },
        }
    }

    /// The names of all the protocols that a raw trace can be read as.
    pub fn names() -> impl Iterator<Item = &'static str> {
        use coresight::Protocol::{Ete, Etm3, Etm4, Itm, Ptm, Stm};
        let unframed = UNFRAMED.iter().map(|set_up| set_up(&Overrides::default()).name());
        unframed.chain([Etm4, Ete, Etm3, Ptm, Itm, Stm].map(coresight::Protocol::name))
    }

    /// The name used in listings.
    pub fn name(self) -> &'static str {
        match self {
            Protocol::IntelPt => INTEL_PT,
            Protocol::CoreSight(protocol) => protocol.name(),
            Protocol::Other(name) => name,
        }
    }
}

/// The protocol of this name, if it is among [`UNFRAMED`].
pub(crate) fn unframed(name: &str, overrides: &Overrides) -> Option<Arc<dyn TraceProtocol>> {
    UNFRAMED.iter().map(|set_up| set_up(overrides)).find(|protocol| protocol.name() == name)
}
