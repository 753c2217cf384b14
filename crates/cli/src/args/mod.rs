//! The arguments that several commands share.

mod format;
mod frames;
mod functions;
mod input;
mod measure;
mod names;
mod sort;
mod sources;
mod values;

pub(crate) use self::format::ReportFormat;
pub(crate) use self::frames::Frames;
pub(crate) use self::functions::chosen_functions;
pub(crate) use self::input::{Input, Inputs, Reading};
pub(crate) use self::measure::Measure;
pub(crate) use self::names::FullNames;
pub(crate) use self::sort::SortKey;
pub(crate) use self::sources::SourceMoves;
pub(crate) use self::values::{Length, Time, length, number, time};
#[cfg(target_os = "linux")]
pub(crate) use self::values::{cpus, duration};
