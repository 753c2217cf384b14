//! What is wrong with a recording that can still be decoded.

use std::fmt::{self, Display};
use std::ops::Deref;

use crate::printable;

/// Something that costs a part of a result. It reads as its message, which names the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    kind: WarningKind,
    message: String,
}

/// What a [`Warning`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WarningKind {
    /// A file is damaged, cut short or malformed.
    Damage,
    /// The recorder lost trace.
    LostTrace,
    /// Sideband is lost or cannot be read, so some threads or mappings are unknown.
    LostSideband,
    /// There is no trace, or none of branches.
    NoFlow,
    /// Trace is left out, since nothing says what made it.
    UnknownSource,
    /// A file of code or of names cannot be had, or does not fit the trace.
    Code,
    /// An option does not apply to this input.
    UnusedOption,
    /// Something is left out at a stated limit.
    Limit,
}

impl WarningKind {
    /// The name used in listings, such as `lost-trace`.
    pub fn name(self) -> &'static str {
        match self {
            WarningKind::Damage => "damage",
            WarningKind::LostTrace => "lost-trace",
            WarningKind::LostSideband => "lost-sideband",
            WarningKind::NoFlow => "no-flow",
            WarningKind::UnknownSource => "unknown-source",
            WarningKind::Code => "code",
            WarningKind::UnusedOption => "unused-option",
            WarningKind::Limit => "limit",
        }
    }
}

impl Warning {
    /// A warning whose message is `problem`, made printable.
    pub fn new(kind: WarningKind, problem: impl Display) -> Warning {
        Warning { kind, message: printable(problem.to_string()).into_owned() }
    }

    /// What it is about.
    pub fn kind(&self) -> WarningKind {
        self.kind
    }
}

impl Deref for Warning {
    type Target = str;

    fn deref(&self) -> &str {
        &self.message
    }
}

impl Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Warning {}
