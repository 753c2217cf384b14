//! Every protocol, on traces that the tests construct.

mod etm4;
mod invariants;
mod older;
mod opencsd;
mod support;
