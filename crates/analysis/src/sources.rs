//! Finding and reading source files.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use unspool_base::{open_regular, printable};
use unspool_symbols::SourceLine;

/// Debug information can name any file. A larger one is no source.
const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_LINE_CHARACTERS: usize = 400;
const TAB_WIDTH: usize = 4;

/// Says where sources are that have moved since they were compiled.
///
/// ```
/// use unspool::analysis::SourceMap;
///
/// let mut map = SourceMap::new();
/// map.add("/build", "/home/me/server");
/// assert_eq!(map.apply("/build/src/main.c"), "/home/me/server/src/main.c");
/// assert_eq!(map.apply("/builder/main.c"), "/builder/main.c");
/// ```
#[derive(Clone, Debug, Default)]
pub struct SourceMap {
    moves: Vec<(PathBuf, PathBuf)>,
}

impl SourceMap {
    /// Nothing has moved.
    pub fn new() -> SourceMap {
        SourceMap::default()
    }

    /// What was under `from` is now under `to`. A `from` of `.` stands for every relative path.
    pub fn add(&mut self, from: impl Into<PathBuf>, to: impl Into<PathBuf>) {
        self.moves.push((from.into(), to.into()));
    }

    /// Where a file is now. The longest `from` that holds it decides, and of equal ones the last.
    pub fn locate(&self, file: &str) -> PathBuf {
        let path = without_dot(Path::new(file));
        let fitting = self.moves.iter().filter_map(|(from, to)| {
            let from = without_dot(from);
            let rest = path.strip_prefix(from).ok().filter(|rest| !rest.has_root())?;
            Some((
                from.components().count(),
                if rest.as_os_str().is_empty() { to.clone() } else { to.join(rest) },
            ))
        });
        fitting.max_by_key(|&(length, _)| length).map_or_else(|| file.into(), |(_, path)| path)
    }

    /// The same as printable text.
    pub fn apply(&self, file: &str) -> String {
        unspool_base::printable_path(&self.locate(file))
    }
}

fn without_dot(path: &Path) -> &Path {
    path.strip_prefix(".").unwrap_or(path)
}

/// Reads the lines of source files, each file once.
#[derive(Debug, Default)]
pub struct SourceTexts {
    map: SourceMap,
    files: HashMap<Arc<str>, Option<Text>>,
}

#[derive(Debug)]
struct Text {
    bytes: Vec<u8>,
    /// Where each line starts.
    starts: Vec<u32>,
}

impl SourceTexts {
    /// Reads files where `map` says. Relative paths start at the current directory.
    pub fn new(map: SourceMap) -> SourceTexts {
        SourceTexts { map, files: HashMap::default() }
    }

    /// The text of a line, if its file is here. It is printable, has spaces for tabs, and is cut if it is very long.
    pub fn line(&mut self, source: &SourceLine) -> Option<String> {
        let text = self
            .files
            .entry(Arc::clone(&source.file))
            .or_insert_with(|| read(&self.map.locate(&source.file)));
        let text = text.as_ref()?;
        let start = *text.starts.get((source.line as usize).checked_sub(1)?)? as usize;
        let line = text.bytes[start..].split(|&byte| byte == b'\n').next()?;
        let line = String::from_utf8_lossy(line);
        let mut characters = line.trim_start_matches('\u{feff}').trim_end().chars();
        let mut shown = Vec::new();
        for character in characters.by_ref().take(MAX_LINE_CHARACTERS) {
            match character {
                '\t' => shown.resize((shown.len() / TAB_WIDTH + 1) * TAB_WIDTH, ' '),
                other => shown.push(other),
            }
        }
        shown.extend(characters.next().map_or("", |_| "...").chars());
        Some(printable(String::from_iter(shown)).into_owned())
    }

    /// The files that were asked for and could not be read, as debug information names them, in order.
    pub fn missing(&self) -> Vec<&str> {
        let missing = self.files.iter().filter(|(_, text)| text.is_none());
        let mut missing: Vec<&str> = missing.map(|(file, _)| &**file).collect();
        missing.sort_unstable();
        missing
    }
}

fn read(path: &Path) -> Option<Text> {
    let file = open_regular(path).ok()?;
    // Files of /proc have no size, and reading one can block.
    let size = Some(file.metadata().ok()?.len()).filter(|&size| size <= MAX_FILE_BYTES)?;
    let mut bytes = Vec::new();
    file.take(size).read_to_end(&mut bytes).ok()?;
    let ends = (1..).zip(&bytes).filter(|&(_, &byte)| byte == b'\n').map(|(end, _)| end);
    let starts = std::iter::once(0).chain(ends).filter(|&start| (start as usize) < bytes.len()).collect();
    Some(Text { bytes, starts })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_whole_prefix_moves_a_file() {
        let mut map = SourceMap::new();
        [("/a/b", "/long"), ("/a/", "/short"), (".", "here"), ("/x/y.c", "z.c")]
            .into_iter()
            .for_each(|(from, to)| map.add(from, to));
        assert_eq!(
            ["/a/b/f.c", "/a/bc/f.c", "./src/f.c", "src/f.c", "/x/y.c", "/other/f.c"].map(|it| map.apply(it)),
            ["/long/f.c", "/short/bc/f.c", "here/src/f.c", "here/src/f.c", "z.c", "/other/f.c"]
        );
    }

    #[test]
    fn lines_are_safe_to_print_and_only_files_are_read() {
        let directory = tempfile::tempdir().unwrap();
        let text = [b"\xef\xbb\xbfa\tb\r\n\x1b[2J\xff\n", &[b'x'; 1000][..], b"\n"].concat();
        std::fs::write(directory.path().join("f.c"), text).unwrap();
        let mut map = SourceMap::new();
        map.add("/build", directory.path());
        let mut texts = SourceTexts::new(map);
        let mut line = |file: &str, line| texts.line(&SourceLine::new(file.into(), line));
        assert_eq!(line("/build/f.c", 1).unwrap(), "a   b");
        assert_eq!(line("/build/f.c", 2).unwrap(), "\\u{1b}[2J\u{fffd}");
        assert_eq!(line("/build/f.c", 3).unwrap(), "x".repeat(400) + "...");
        assert_eq!([line("/build/f.c", 0), line("/build/f.c", 4), line("/build", 1)], [None, None, None]);
        assert_eq!(texts.missing(), ["/build"]);
    }
}
