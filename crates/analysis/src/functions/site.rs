//! What is known of the code at an address.

use super::{FunctionId, Role};

/// What is known of the code at an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Site {
    pub(crate) function: FunctionId,
    /// What a later address is matched by: the function, or all of its module's code that has no symbol.
    pub(crate) region: FunctionId,
    pub(crate) position: Position,
    pub(crate) role: Role,
}

/// Where in its function a [`Site`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Position {
    Entry,
    Inside,
    /// There is no symbol.
    Unknown,
}

/// One copy of a function that the compiler put inside another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct InlinedCall {
    pub(crate) function: FunctionId,
    /// Tells this copy from the others in its module.
    pub(crate) instance: u64,
    /// Whether the copy is entered at the address that was asked about.
    pub(crate) is_entry: bool,
}
