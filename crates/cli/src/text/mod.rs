//! The parts that listings are made of, as text and as JSON.

pub(crate) mod costs;
mod cursor;
mod gap;
mod lines;
mod names;
mod origin;
mod place;
mod record;
pub(crate) mod stack;
pub(crate) mod table;
mod terminal;
mod times;

pub(crate) use cursor::{Batch, Cursor, Snippet};
pub(crate) use gap::gap_line;
pub(crate) use lines::{LineListing, Lines};
pub(crate) use names::Names;
pub(crate) use origin::Origin;
pub(crate) use place::place_cells;
pub(crate) use record::{Record, Syntax, decimal, hex, rounded};
pub(crate) use terminal::TerminalText;
pub(crate) use times::{duration, time, time_range, unit_name};
