//! `unspool export`: the command itself, and each format.

mod command;
mod consumers;
mod copies;
mod coverage;
mod gcov;
mod names;
mod pprof;
mod profiles;
mod stacks;
mod support;
mod tables;
