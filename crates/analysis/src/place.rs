//! A place in code, for results that outlive their recording.

use std::fmt;
use std::sync::Arc;

use unspool_flow::CodeId;
use unspool_recording::Recording;
use unspool_symbols::SourceLine;

/// An instruction's address, with its names. It is displayed as `parse+0x1a`, or else as `libc.so.6+0x8f210`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CodePlace {
    /// Where it was in memory.
    pub address: u64,
    /// The address that its file gives it, as `objdump` shows that. Only an ELF file does.
    pub file_address: Option<u64>,
    /// The [`Module::name`](unspool_recording::Module::name) of its code.
    pub module: Option<Arc<str>>,
    /// The symbol that covers it, and how far into that it is.
    pub symbol: Option<(Arc<str>, u64)>,
    /// Its innermost source line.
    pub source: Option<SourceLine>,
}

impl CodePlace {
    pub(crate) fn new(recording: &Recording, code: CodeId, address: u64) -> CodePlace {
        let location = recording.locate(code, address);
        let in_elf = location.filter(|at| at.module().binary().is_some_and(|it| !it.segments().is_empty()));
        CodePlace {
            address,
            file_address: in_elf.and_then(|at| at.file_address()),
            module: location.map(|at| at.module().name().into()),
            symbol: location.and_then(|at| at.symbol()).map(|symbol| (symbol.name.into(), symbol.offset)),
            source: location.and_then(|at| at.source_line()),
        }
    }

    /// The address in its file if it has one, which is the same in every process, and otherwise that in memory.
    pub fn shown_address(&self) -> u64 {
        self.file_address.unwrap_or(self.address)
    }
}

impl fmt::Display for CodePlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.symbol, self.module.as_ref().zip(self.file_address)) {
            (Some((name, 0)), _) => f.write_str(name),
            (Some((name, offset)), _) => write!(f, "{name}+{offset:#x}"),
            (None, Some((module, address))) => {
                write!(f, "{}+{address:#x}", module.rsplit('/').next().unwrap_or_default())
            }
            (None, None) => write!(f, "{:#x}", self.address),
        }
    }
}
