//! Text files that list addresses: kallsyms, modules and perf maps.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use unspool_base::open_regular;

use crate::problem::Problem;

const MAX_SIZE: u64 = 1 << 30;
const PIECE: usize = 64 << 10;

/// Reads instead of mapping, since `/proc/kallsyms` cannot be mapped. Holes, such as a crash leaves, take no memory.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>, Problem> {
    let file = open_regular(path)?;
    if file.metadata()?.len() > MAX_SIZE {
        return Err(Problem::unusable("is larger than the limit of 1 GiB"));
    }
    let (mut file, mut text) = (BufReader::with_capacity(PIECE, file.take(MAX_SIZE)), Vec::new());
    while let piece @ [_, ..] = file.fill_buf()? {
        let len = piece.len();
        text.extend_from_slice(if piece == &[0; PIECE][..len] { &[0] } else { piece });
        file.consume(len);
    }
    Ok(text)
}

pub(crate) fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let ends = memchr::memchr2_iter(b'\n', 0, text).chain([text.len()]);
    ends.scan(0, |start, end| Some(text[std::mem::replace(start, end + 1)..end].trim_ascii()))
}

/// Takes the first word off a trimmed line, and leaves the rest trimmed.
pub(crate) fn take_word<'a>(line: &mut &'a [u8]) -> &'a [u8] {
    let (word, rest) = line.split_at(memchr::memchr2(b' ', b'\t', line).unwrap_or(line.len()));
    *line = rest.trim_ascii_start();
    word
}

pub(crate) fn hex(word: &[u8]) -> Option<u64> {
    let digits = word.strip_prefix(b"0x").or(word.strip_prefix(b"0X")).unwrap_or(word);
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}
