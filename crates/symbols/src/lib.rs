//! Finds the files that hold traced code, and gives their bytes, names and source lines.
//!
//! A [`Finder`] turns what a recording says of a file into a [`Binary`], or into a [`Missing`] that says why
//! not. Every question to a `Binary` takes a *position*, which the caller computes from a mapping:
//!
//! | Binary | Position |
//! | --- | --- |
//! | user file, vdso, raw file, jitdump | offset in the file |
//! | kernel, module, kcore, kallsyms, perf map | run-time address |
//!
//! No name or message that leaves this crate holds a control character.

mod aliases;
mod be32;
mod binary;
mod build_id;
mod compressed;
mod debug_file;
#[cfg(feature = "debuginfod")]
mod debuginfod;
mod demangle;
mod dwarf;
mod elf;
mod elf_names;
mod finder;
mod firmware;
mod functions;
mod host;
mod intel_hex;
mod jit_files;
mod jitdump;
mod kallsyms;
mod kcore;
mod kernel;
mod load;
mod missing;
mod module;
mod name_index;
mod named_code;
mod patch_sites;
mod perf_key;
mod perf_map;
mod places;
mod plt;
mod problem;
mod table;
mod text;
mod user_file;
mod vdso;

pub use binary::{Binary, Frame, LineRow, SourceLine};
pub use build_id::BuildId;
pub use demangle::{demangle, signature};
pub use dwarf::{Declaration, Distinction, InlinedCall};
pub use elf::{Machine, Segment};
pub use finder::Finder;
pub use firmware::Variable;
pub use host::{Host, Origin};
pub use jitdump::{JitCode, JitDump};
pub use kernel::Kernel;
pub use missing::{Found, Missing};
pub use places::Places;
pub use problem::{Attempt, Problem};
pub use table::Symbol;
pub use user_file::UserFile;
pub use vdso::VdsoName;
