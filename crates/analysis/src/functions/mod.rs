//! Tells functions apart, names them, and finds those that a user means.

mod catalog;
mod distinct;
mod function;
mod lookup;
mod namer;
mod role;
#[cfg(feature = "sums")]
mod saved;
mod select;
mod short;
mod site;
mod syntax;

pub(crate) use catalog::{Catalog, FunctionId, Functions};
pub use distinct::distinct_names;
pub use function::Function;
pub use lookup::{FunctionsAt, InlinedFunction, functions_at, functions_in};
pub(crate) use namer::Namer;
pub(crate) use role::Role;
#[cfg(feature = "sums")]
pub(crate) use saved::SavedFunctions;
pub use select::{NoSuchFunction, select_functions};
pub use short::short_name;
pub(crate) use site::{InlinedCall, Position, Site};
