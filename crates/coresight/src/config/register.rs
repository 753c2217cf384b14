//! The registers that decide how trace is read.

use super::Protocol;

macro_rules! registers {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// A register of a trace source, under the name that Arm's manuals give it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[allow(non_camel_case_types)]
        pub enum Register {
            $($(#[$doc])* $name,)*
        }

        impl Register {
            /// Every register.
            pub const ALL: &'static [Register] = &[$(Register::$name),*];

            /// Its name, in capitals.
            pub fn name(self) -> &'static str {
                match self {
                    $(Register::$name => stringify!($name),)*
                }
            }
        }
    };
}

registers! {
    /// ETMv4, ETE: the options that are on.
    TRCCONFIGR,
    /// ETMv4, ETE: the trace ID.
    TRCTRACEIDR,
    /// ETMv4, ETE: the options that exist.
    TRCIDR0,
    /// ETMv4: the version.
    TRCIDR1,
    /// ETMv4, ETE: the sizes of fields.
    TRCIDR2,
    /// ETMv4, ETE: the greatest depth of speculation.
    TRCIDR8,
    /// ETE: the version.
    TRCDEVARCH,
    /// ETMv3, PTM: the options that are on.
    ETMCR,
    /// ETMv3, PTM: the version.
    ETMIDR,
    /// ETMv3, PTM: the options that exist.
    ETMCCER,
    /// ETMv3, PTM: the trace ID.
    ETMTRACEIDR,
    /// ITM: the options and the trace ID.
    ITMTCR,
    /// STM: the options and the trace ID.
    STMTCSR,
    /// ITM: the address that comparator 0 of the DWT watches.
    DWT_COMP0,
    /// ITM: the address that comparator 1 of the DWT watches.
    DWT_COMP1,
    /// ITM: the address that comparator 2 of the DWT watches.
    DWT_COMP2,
    /// ITM: the address that comparator 3 of the DWT watches.
    DWT_COMP3,
}

impl Register {
    /// Reads a name in any letter case. Gives `None` for the many registers that decoding does not need.
    pub fn from_name(name: &str) -> Option<Register> {
        Register::ALL.iter().copied().find(|register| register.name().eq_ignore_ascii_case(name.trim()))
    }

    /// Whether sources of `protocol` have it.
    pub fn belongs_to(self, protocol: Protocol) -> bool {
        self.name().starts_with(match protocol {
            Protocol::Etm4 | Protocol::Etm4Data | Protocol::Ete => "TRC",
            Protocol::Etm3 | Protocol::Ptm => "ETM",
            Protocol::Itm if self.name().starts_with("DWT") => "DWT",
            Protocol::Itm => "ITM",
            Protocol::Stm => "STM",
        })
    }
}

pub(super) fn names(protocol: Protocol) -> String {
    let own = Register::ALL.iter().filter(|register| register.belongs_to(protocol));
    own.map(|register| register.name()).collect::<Vec<_>>().join(", ")
}
