//! What the fuzz targets and their seeds share.

pub mod coresight;
pub mod decoder;
mod explorer;
pub mod files;
mod input;
pub mod pt;
pub mod stacks;

pub use input::{Settings, join, split};
