//! Coverage of sources that have moved.

use super::{Coverage, FunctionCoverage};
use crate::sources::SourceMap;

impl Coverage {
    /// Gives each file the path that `map` says. Files that come to one path add up.
    pub fn move_sources(&mut self, map: &SourceMap) {
        for (path, moved) in std::mem::take(&mut self.files) {
            let file = self.files.entry(map.apply(&path).into()).or_default();
            for (line, count) in moved.lines {
                *file.lines.entry(line).or_default() += count;
            }
            for (name, function) in moved.functions {
                file.functions.entry(name).or_insert(FunctionCoverage { calls: 0, ..function }).calls +=
                    function.calls;
            }
            for (line, branches) in moved.branches {
                file.branches.entry(line).or_default().extend(branches);
            }
        }
    }
}
