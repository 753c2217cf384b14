//! The functions that `--function` means.

use anyhow::Result;
use unspool::analysis::{Function, select_functions};

use crate::report;

/// Their places among `functions`, or `None` if all are to be shown.
pub(crate) fn chosen_functions(patterns: &[String], functions: &[Function]) -> Result<Option<Vec<usize>>> {
    let mut chosen = Vec::new();
    // With no code at all, the summary says why.
    if functions.iter().any(|function| !function.module.is_empty()) {
        for pattern in patterns {
            chosen.extend(select_functions(pattern, functions).map_err(report::no_such_function)?);
        }
    }
    Ok((!patterns.is_empty()).then_some(chosen))
}
