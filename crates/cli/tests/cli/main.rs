//! The `unspool` command, run as a user runs it.

mod annotate;
mod captures;
#[cfg(target_os = "linux")]
mod damage;
mod diff;
mod docs;
mod export;
mod firmware;
mod harness;
mod info;
mod inputs;
mod intel;
mod last;
mod listings;
#[cfg(target_os = "linux")]
mod live;
mod manuals;
mod profile;
#[cfg(target_os = "linux")]
mod record;
#[cfg(target_os = "linux")]
mod terminal;
mod view;
