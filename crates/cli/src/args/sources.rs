//! The option of the commands that read or name source files.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{OsStringValueParser, TypedValueParser};
use unspool::analysis::SourceMap;

use super::values::path_between;

#[derive(clap::Args)]
pub(crate) struct SourceMoves {
    /// Sources that were compiled under FROM are now under TO; repeatable
    #[arg(long, value_name = "FROM=TO", value_parser = OsStringValueParser::new().try_map(moved))]
    source_map: Vec<(PathBuf, PathBuf)>,
}

impl SourceMoves {
    pub(crate) fn are_given(&self) -> bool {
        !self.source_map.is_empty()
    }

    pub(crate) fn map(&self) -> SourceMap {
        let mut map = SourceMap::new();
        self.source_map.iter().for_each(|(from, to)| map.add(from, to));
        map
    }
}

fn moved(argument: OsString) -> Result<(PathBuf, PathBuf), &'static str> {
    let bytes = argument.as_encoded_bytes();
    let equals =
        bytes.iter().position(|&byte| byte == b'=').ok_or("write FROM=TO, such as /build/src=./src")?;
    Ok((path_between(&argument, 0..equals), path_between(&argument, equals + 1..bytes.len())))
}
