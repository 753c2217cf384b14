//! Finds a function in the program to record, or in its libraries.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use unspool::analysis::{NoSuchFunction, distinct_names, functions_in, select_functions};
use unspool::symbols::{Binary, Symbol};

use super::process::{Held, Process};

/// A function's code, by offsets in its file.
pub(super) struct Code {
    pub(super) name: Arc<str>,
    pub(super) path: PathBuf,
    pub(super) body: Range<u64>,
    /// What the compiler moved out of it.
    pub(super) cold_parts: Vec<Range<u64>>,
}

/// A search that ends at the first file with a match.
pub(super) struct Search<'a> {
    pattern: &'a str,
    searched: Vec<PathBuf>,
    /// Why the first ELF file had none.
    failure: Option<NoSuchFunction>,
}

impl<'a> Search<'a> {
    pub(super) fn new(pattern: &'a str) -> Search<'a> {
        Search { pattern, searched: Vec::new(), failure: None }
    }

    pub(super) fn in_file(&mut self, path: &Path) -> Option<Vec<Code>> {
        if self.searched.iter().any(|searched| searched == path) {
            return None;
        }
        self.searched.push(path.to_owned());
        let binary = Binary::open_elf(path).ok()?;
        let (functions, symbols): (Vec<_>, Vec<_>) = functions_in(&binary).into_iter().unzip();
        let found = select_functions(self.pattern, &functions);
        let found = found.map_err(|error| _ = self.failure.get_or_insert(error)).ok()?;
        let names = distinct_names(&found.iter().map(|&index| functions[index].clone()).collect::<Vec<_>>());
        let cold_parts: Vec<_> = (binary.symbols())
            .filter_map(|part| Some((binary.owner_of_cold_part(&part)?.index, extent(&part))))
            .collect();
        let code = |(index, name): (usize, Arc<str>)| {
            let symbol = symbols[index];
            let own = cold_parts.iter().filter(|(owner, _)| *owner == symbol.index);
            Code {
                name,
                path: path.to_owned(),
                body: extent(&symbol),
                cold_parts: own.map(|(_, part)| part.clone()).collect(),
            }
        };
        Some(found.into_iter().zip(names).map(code).collect())
    }

    pub(super) fn in_process(&mut self, process: Process) -> Result<Option<Vec<Code>>> {
        Ok(process.mappings()?.iter().find_map(|mapping| self.in_file(&mapping.path)))
    }

    /// Lets the loader run only until it has mapped the function, which therefore has not been called.
    pub(super) fn while_loading(&mut self, held: &mut Held) -> Result<Option<Vec<Code>>> {
        loop {
            let found = self.in_process(held.process)?;
            if found.is_some() || !held.load_more()? {
                return Ok(found);
            }
        }
    }

    pub(super) fn fail<T>(&self) -> Result<T> {
        let program = self.searched.first().map_or("the program".into(), |path| path.to_string_lossy());
        match &self.failure {
            Some(failure) if !failure.suggestions.is_empty() => bail!(failure.clone()),
            _ => bail!(
                "no function of {program} or its libraries matches `{}`; it needs a symbol, so it must be neither \
                 stripped nor inlined. If a script starts the program, or it loads the library later, record it with -p",
                self.pattern
            ),
        }
    }
}

fn extent(symbol: &Symbol<'_>) -> Range<u64> {
    symbol.start..symbol.start.saturating_add(symbol.size)
}
