//! A function, and what tells it from others.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use unspool_symbols::{Binary, Declaration, Distinction, SourceLine};

/// A function, whatever address it was loaded at and whichever recording it ran in.
///
/// Two can have the same name and module, as static functions, overloads and closures do. They are not equal, and
/// [`distinct_names`](super::distinct_names) tells them apart for display.
#[derive(Clone)]
#[non_exhaustive]
pub struct Function {
    /// The demangled name, with no parameters, symbol version or control characters. Code with no symbol is
    /// `libc.so.6+0x1234` where a call shows its entry, and otherwise `[libc.so.6]`.
    pub name: Arc<str>,
    /// The [`Module::name`](unspool_recording::Module::name) of its code, or nothing.
    pub module: Arc<str>,
    details: Arc<Details>,
}

struct Details {
    identity: Identity,
    definition: Mutex<Definition>,
}

/// What tells functions of one name and module apart. It holds no address, so it is the same on every boot, and for
/// the most part in the next build.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Identity {
    /// Where that is not the name.
    pub(super) linkage_name: Option<Arc<str>>,
    /// As [`Binary::rank`].
    pub(super) rank: usize,
    /// For a function that has no symbol, and only inlined copies.
    pub(super) inlined: Option<Distinction>,
}

/// What is known of a function in one binary.
#[derive(Clone, Default)]
pub(super) struct Definition {
    pub(super) aliases: Vec<Arc<str>>,
    pub(super) address: Option<u64>,
    /// The binary and the position of its symbol, from which DWARF is read only if that is needed.
    pub(super) code: Option<(Arc<Binary>, u64)>,
    pub(super) declaration: Option<Arc<Declaration>>,
}

impl Definition {
    fn order(&self) -> impl Ord {
        let binary = self.code.as_ref().map(|(binary, _)| binary.path());
        let source =
            self.declaration.as_ref().and_then(|it| it.source.as_ref()).map(|it| (&it.file, it.line));
        (binary.is_none(), binary, self.address, &self.aliases, source)
    }
}

impl Function {
    pub(super) fn new(
        name: Arc<str>,
        module: Arc<str>,
        identity: Identity,
        definition: Definition,
    ) -> Function {
        Function { name, module, details: Arc::new(Details { identity, definition: Mutex::new(definition) }) }
    }

    /// The last part of [`Function::module`].
    pub fn short_module(&self) -> &str {
        self.module.rsplit('/').next().unwrap_or_default()
    }

    /// The mangled name, or [`Function::name`] if it has none.
    pub fn linkage_name(&self) -> &str {
        self.details.identity.linkage_name.as_ref().unwrap_or(&self.name)
    }

    /// The other names of its code, demangled and with no symbol version.
    pub fn aliases(&self) -> Vec<Arc<str>> {
        self.definition().aliases.clone()
    }

    /// The address of its symbol, as `objdump` shows it. JIT code and a function that is only ever inlined have none.
    pub fn address(&self) -> Option<u64> {
        self.definition().address
    }

    /// Where the source defines it. The first call for a module reads its DWARF.
    pub fn source(&self) -> Option<SourceLine> {
        self.declaration().and_then(|it| it.source.clone()).or_else(|| {
            let (binary, position) = self.definition().code.clone()?;
            binary.source_line(position)
        })
    }

    pub(super) fn declaration(&self) -> Option<Arc<Declaration>> {
        let Definition { code, declaration, .. } = self.definition().clone();
        declaration.or_else(|| code.and_then(|(binary, position)| binary.declaration(position)))
    }

    /// Different builds can run under one path. The least definition stands for all, whichever a thread met first.
    pub(super) fn merge(&self, other: &Function) {
        let other = other.definition().clone();
        let mut own = self.definition();
        if other.order() < own.order() {
            *own = other;
        }
    }

    pub(super) fn definition(&self) -> MutexGuard<'_, Definition> {
        self.details.definition.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn key(&self) -> (&str, &str, &Identity) {
        (&self.name, &self.module, &self.details.identity)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, module, identity) = self.key();
        f.debug_tuple("Function").field(&name).field(&module).field(identity).finish()
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Function) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Function {}

impl PartialOrd for Function {
    fn partial_cmp(&self, other: &Function) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// By name, then by module, and then in an order that depends only on the binary.
impl Ord for Function {
    fn cmp(&self, other: &Function) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}
