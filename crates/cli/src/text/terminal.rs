//! Bytes from firmware, made safe for a terminal.

use std::io::{self, Write};

use unspool::printable;

/// Passes text, tabs and line ends, and spells out all else. The bytes of a character may come one at a time.
#[derive(Default)]
pub(crate) struct TerminalText {
    /// The start of a character, or a carriage return that may belong to a line end.
    held: Vec<u8>,
}

impl TerminalText {
    pub(crate) fn write(&mut self, bytes: &[u8], out: &mut impl Write) -> io::Result<()> {
        for &byte in bytes {
            let continues = if self.held == b"\r" { byte == b'\n' } else { byte & 0xc0 == 0x80 };
            if !continues {
                self.spell_held(out)?;
            }
            self.held.push(byte);
            match str::from_utf8(&self.held) {
                Ok("\r") => continue,
                Ok(text @ ("\n" | "\r\n" | "\t")) => out.write_all(text.as_bytes())?,
                Ok(text) => out.write_all(printable(text).as_bytes())?,
                Err(error) if error.error_len().is_none() => continue,
                Err(_) => self.spell_held(out)?,
            }
            self.held.clear();
        }
        Ok(())
    }

    pub(crate) fn finish(mut self, out: &mut impl Write) -> io::Result<()> {
        self.spell_held(out)
    }

    fn spell_held(&mut self, out: &mut impl Write) -> io::Result<()> {
        write!(out, "{}", std::mem::take(&mut self.held).escape_ascii())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_passes_and_controls_are_spelt_however_the_bytes_are_cut() {
        let bytes = b"21 \xc2\xb0C\r\n\tok\x1b[2J\rx\xff\xc2\x9b\xe2\x80";
        for size in 1..5 {
            let (mut terminal, mut out) = (TerminalText::default(), Vec::new());
            bytes.chunks(size).for_each(|piece| terminal.write(piece, &mut out).unwrap());
            terminal.finish(&mut out).unwrap();
            assert_eq!(String::from_utf8(out).unwrap(), "21 °C\r\n\tok\\u{1b}[2J\\rx\\xff\\u{9b}\\xe2\\x80");
        }
    }
}
