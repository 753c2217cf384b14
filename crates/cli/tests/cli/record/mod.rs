//! `unspool record`, on a constructed machine and with a stand-in for perf.

mod functions;
mod options;
mod output;
mod support;
