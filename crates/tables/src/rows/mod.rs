//! The tables. Each has its `columns`, and a function `make` that decodes its rows.

pub(crate) mod blocks;
pub(crate) mod branches;
pub(crate) mod calls;
pub(crate) mod edges;
pub(crate) mod events;
mod flow;
pub(crate) mod functions;
pub(crate) mod instructions;
mod maker;
pub(crate) mod threads;
