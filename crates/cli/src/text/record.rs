//! Named values on one line.

use unspool::flow::Value;
use unspool::printable;

#[derive(Clone, Copy, PartialEq, Eq, Default, clap::ValueEnum)]
pub(crate) enum Syntax {
    /// For people
    #[default]
    Text,
    /// One JSON object a line
    Jsonl,
}

/// Lowercase, with no prefix or padding.
#[inline]
pub(crate) fn hex(out: &mut Vec<u8>, value: u64) {
    let digits = (value | 1).ilog2() / 4 + 1;
    out.extend((0..digits).rev().map(|index| b"0123456789abcdef"[(value >> (4 * index)) as usize & 0xf]));
}

#[inline]
/// To three decimals.
pub(crate) fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

pub(crate) fn decimal(out: &mut Vec<u8>, value: u64) {
    out.extend(itoa::Buffer::new().format(value).as_bytes());
}

/// Writes ` name=value`, or the members of a JSON object that is already open. What is `None` is left out.
pub(crate) struct Record<'a> {
    pub(crate) out: &'a mut Vec<u8>,
    pub(crate) syntax: Syntax,
}

impl<'a> Record<'a> {
    /// Begins with the member `kind`, or in text with just its value.
    pub(crate) fn of_kind(out: &'a mut Vec<u8>, syntax: Syntax, kind: &str) -> Record<'a> {
        match syntax {
            Syntax::Text => out.extend(kind.as_bytes()),
            Syntax::Jsonl => out.extend([b"\"kind\":\"", kind.as_bytes(), b"\""].into_iter().flatten()),
        }
        Record { out, syntax }
    }

    fn field<T>(&mut self, name: &str, value: Option<T>, write: impl FnOnce(&mut Vec<u8>, T)) -> &mut Self {
        if let Some(value) = value {
            let [before, after]: [&[u8]; 2] =
                if self.syntax == Syntax::Text { [b" ", b"="] } else { [b",\"", b"\":"] };
            [before, name.as_bytes(), after].iter().for_each(|part| self.out.extend_from_slice(part));
            write(self.out, value);
        }
        self
    }

    pub(crate) fn number<T: Into<u64>>(&mut self, name: &str, value: Option<T>) -> &mut Self {
        self.field(name, value.map(T::into), decimal)
    }

    /// In JSON a string, since many readers hold numbers in 53 bits.
    pub(crate) fn hex<T: Into<u64>>(&mut self, name: &str, value: Option<T>) -> &mut Self {
        let quote: &[u8] = if self.syntax == Syntax::Text { b"" } else { b"\"" };
        self.field(name, value, |out, value| {
            out.extend(quote.iter().chain(b"0x"));
            hex(out, value.into());
            out.extend(quote);
        })
    }

    pub(crate) fn flag(&mut self, name: &str, value: Option<bool>) -> &mut Self {
        self.field(name, value, |out, value| out.extend(if value { "true" } else { "false" }.as_bytes()))
    }

    pub(crate) fn text(&mut self, name: &str, value: Option<&str>) -> &mut Self {
        let syntax = self.syntax;
        self.field(name, value, |out, value| match syntax {
            Syntax::Text if !value.contains(' ') => out.extend(printable(value).as_bytes()),
            _ => serde_json::to_writer(out, &printable(value)).expect("a string can be written to memory"),
        })
    }

    /// A field of a packet, an event or a notice.
    #[inline]
    pub(crate) fn value(&mut self, name: &str, value: Value) {
        match value {
            Value::Number(number) => self.number(name, Some(number)),
            Value::Hex(number) => self.hex(name, Some(number)),
            Value::Flag(flag) => self.flag(name, Some(flag)),
            Value::Text(text) => self.text(name, Some(&text)),
            other => self.text(name, Some(&other.to_string())),
        };
    }

    pub(crate) fn end(&mut self) {
        self.out.extend_from_slice(if self.syntax == Syntax::Text { b"\n" } else { b"}\n" });
    }
}
