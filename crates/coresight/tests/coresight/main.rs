//! Every protocol, on traces that the tests construct.

mod alignment;
mod config;
mod etm4;
mod frames;
mod invariants;
mod older;
mod opencsd;
mod support;
