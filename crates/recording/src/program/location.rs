//! Names for addresses.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use unspool_flow::CodeId;
use unspool_sideband::FileKind;
use unspool_symbols::{Binary, BuildId, SourceLine};

use super::Program;

/// Something that code was mapped from: a file, the kernel, or anonymous code.
#[derive(Clone, Copy)]
pub struct Module<'a> {
    program: &'a Program,
    index: usize,
}

/// A place in a [`Module`].
#[derive(Clone, Copy, Debug)]
pub struct Location<'a> {
    module: Module<'a>,
    position: u64,
    /// How far the place is into what was mapped. Generated kernel code has one name for all its copies.
    offset: u64,
    /// Where it was in memory.
    code: CodeId,
    address: u64,
}

/// A function or a label, and a place in it. Names hold no control characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Symbol<'a> {
    /// The name, demangled.
    pub name: &'a str,
    /// How far into it the place is.
    pub offset: u64,
}

/// Why a module's code cannot be had.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}; {remedy}")]
#[non_exhaustive]
pub struct NotFound {
    /// Each file that was refused with its fault, then the places that held nothing.
    pub cause: String,
    /// What to do.
    pub remedy: &'static str,
}

impl<'a> Module<'a> {
    pub(super) fn new(program: &'a Program, index: usize) -> Module<'a> {
        Module { program, index }
    }

    /// Its place among [`Recording::modules`](crate::Recording::modules).
    pub fn index(&self) -> usize {
        self.index
    }

    /// The path that the recording or the caller gave, or a name such as `[vdso]`.
    pub fn name(&self) -> &'a str {
        &self.program.modules[self.index].name
    }

    /// The last part of [`Module::name`].
    pub fn short_name(&self) -> &'a str {
        self.name().rsplit('/').next().unwrap_or_default()
    }

    /// Whether the recording says that it is the kernel, a module of that, or code that the kernel generated.
    pub fn is_kernel(&self) -> bool {
        matches!(self.kind(), Some(FileKind::Kernel | FileKind::Module | FileKind::KernelSymbol))
    }

    /// The build id in hex, as recorded or else as found.
    pub fn build_id(&self) -> Option<String> {
        let recorded =
            match (self.program.recorded_file(self.index), self.program.modules[self.index].recorded) {
                (Some(file), Some((_, address))) if file.kind == FileKind::Vdso => {
                    self.program.vdsos.build_id(file, address)
                }
                (file, _) => file.and_then(|file| file.build_id.as_deref()),
            };
        let id = recorded.and_then(BuildId::new).or_else(|| self.binary()?.build_id().cloned())?;
        Some(id.to_string())
    }

    /// Whether its code was found and is known to be what ran: the recording holds it, or has its build id or
    /// inode. Otherwise any other build in the same place would have been taken.
    pub fn is_verified(&self) -> bool {
        let Some(binary) = self.binary() else { return false };
        binary.is_verified() || binary.build_id().is_some_and(|id| self.program.has_recorded(self.index, id))
    }

    /// Where its code was found.
    pub fn path(&self) -> Result<&'a Path, NotFound> {
        match self.program.binary(self.index) {
            Ok(binary) => Ok(binary.path()),
            Err(missing) => Err(NotFound { cause: missing.cause(), remedy: missing.remedy }),
        }
    }

    /// The files that were passed over before the right one was found, each with its fault.
    pub fn refused(&self) -> Vec<String> {
        self.binary().map_or(&[][..], Binary::refused).iter().map(ToString::to_string).collect()
    }

    /// Its code, names and source lines, if they were found. The first call searches for them.
    pub fn binary(&self) -> Option<&'a Binary> {
        self.shared_binary().map(Arc::as_ref)
    }

    /// The same, for a result that outlives the recording.
    pub fn shared_binary(&self) -> Option<&'a Arc<Binary>> {
        self.program.binary(self.index).as_ref().ok()
    }

    /// The same, if they have been searched for already.
    pub fn opened_binary(&self) -> Option<&'a Arc<Binary>> {
        self.program.modules[self.index].binary.get()?.as_ref().ok()
    }

    fn kind(&self) -> Option<FileKind> {
        self.program.recorded_file(self.index).map(|file| file.kind)
    }
}

impl fmt::Debug for Module<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Module").field(&self.name()).finish()
    }
}

impl<'a> Location<'a> {
    pub(super) fn new(
        module: Module<'a>,
        position: u64,
        offset: u64,
        code: CodeId,
        address: u64,
    ) -> Location<'a> {
        Location { module, position, offset, code, address }
    }

    /// The module.
    pub fn module(&self) -> Module<'a> {
        self.module
    }

    /// The place as a position in [`Module::binary`] and [`Location::names`].
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The address that the file itself gives the place, as `objdump` shows it.
    pub fn file_address(&self) -> Option<u64> {
        self.module.binary()?.address_of(self.position)
    }

    /// The symbol that covers it.
    pub fn symbol(&self) -> Option<Symbol<'a>> {
        if self.module.kind() == Some(FileKind::KernelSymbol) {
            return Some(Symbol { name: self.module.name(), offset: self.offset });
        }
        let symbol = match self.names().and_then(|names| names.symbol(self.position)) {
            Some(symbol) => symbol,
            // The caller can supply anonymous code that has no names of its own.
            None if self.module.kind().is_none() => {
                self.module.program.perf_map(self.code, self.address)?.symbol(self.address)?
            }
            None => return None,
        };
        Some(Symbol { name: symbol.name, offset: symbol.offset })
    }

    /// The innermost source line. The first call for a module reads its line tables.
    pub fn source_line(&self) -> Option<SourceLine> {
        self.names()?.source_line(self.position)
    }

    /// What names the place, which can be known where its code is not.
    pub fn names(&self) -> Option<&'a Binary> {
        let program = self.module.program;
        match self.module.kind() {
            Some(FileKind::KernelSymbol) => None,
            Some(FileKind::Anonymous) => program.perf_map(self.code, self.address),
            Some(FileKind::Kernel | FileKind::Module) => {
                self.module.binary().or_else(|| program.kernel.names().ok())
            }
            _ => self.module.binary(),
        }
    }

    pub(super) fn bytes(&self) -> &'a [u8] {
        self.module.binary().map_or(&[], |binary| binary.bytes_at(self.position))
    }
}
