//! Which source files `--include` and `--exclude` leave.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use glob::Pattern;

use crate::session::Usage;

const HEADING: &str = "Coverage";

#[derive(clap::Args)]
#[group(id = "sources")]
pub(super) struct SourceArgs {
    /// lcov: only the source files in this directory, or that match this glob; repeatable
    #[arg(long, value_name = "PATTERN", help_heading = HEADING)]
    include: Vec<String>,
    /// lcov: leave those out; repeatable
    #[arg(long, value_name = "PATTERN", help_heading = HEADING)]
    exclude: Vec<String>,
}

pub(super) struct Sources {
    /// What relative paths and patterns start from.
    directory: PathBuf,
    include: Vec<Pattern>,
    exclude: Vec<Pattern>,
}

impl SourceArgs {
    pub(super) fn is_given(&self) -> bool {
        !(self.include.is_empty() && self.exclude.is_empty())
    }

    pub(super) fn sources(&self) -> Result<Sources> {
        let directory = std::env::current_dir().context("cannot tell the current directory")?;
        let start = PathBuf::from(Pattern::escape(&directory.to_string_lossy()));
        let compile = |text: &String| {
            let whole = if text.starts_with('*') { text.into() } else { resolved(&start, text) };
            Pattern::new(&whole.to_string_lossy())
                .map_err(|error| Usage(format!("{text} is no glob: {}", error.msg)))
        };
        let include = self.include.iter().map(compile).collect::<Result<_, _>>()?;
        let exclude = self.exclude.iter().map(compile).collect::<Result<_, _>>()?;
        Ok(Sources { directory, include, exclude })
    }
}

impl Sources {
    pub(super) fn admits(&self, path: &str) -> bool {
        let path = resolved(&self.directory, path);
        let matches = |pattern: &Pattern| path.ancestors().any(|it| pattern.matches(&it.to_string_lossy()));
        (self.include.is_empty() || self.include.iter().any(matches)) && !self.exclude.iter().any(matches)
    }
}

/// By its text alone, since the file need not be here.
fn resolved(directory: &Path, path: &str) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in directory.join(path).components() {
        match part {
            Component::ParentDir => _ = resolved.pop(),
            other => resolved.push(other),
        }
    }
    resolved
}
