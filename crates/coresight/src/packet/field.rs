//! The values in a packet, for listings.

use std::borrow::Cow;
use std::fmt;

/// One named value of a packet.
pub type Field = (&'static str, Value);

/// The value of a [`Field`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    /// A quantity.
    Number(u64),
    /// An address, an id or a set of bits.
    Hex(u64),
    /// Yes or no.
    Flag(bool),
    /// A name.
    Text(Cow<'static, str>),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Number(number) => write!(f, "{number}"),
            Value::Hex(number) => write!(f, "{number:#x}"),
            Value::Flag(flag) => write!(f, "{flag}"),
            Value::Text(text) => f.write_str(text),
        }
    }
}

/// Collects the fields of a packet.
pub(crate) struct Fields(pub(crate) Vec<Field>);

impl Fields {
    pub(crate) fn add(&mut self, name: &'static str, value: Value) -> &mut Fields {
        self.0.push((name, value));
        self
    }

    pub(crate) fn some<T>(
        &mut self,
        value: Option<T>,
        add: impl FnOnce(&mut Fields, T) -> &mut Fields,
    ) -> &mut Fields {
        value.map(|value| add(self, value));
        self
    }

    pub(crate) fn number(&mut self, name: &'static str, value: impl Into<u64>) -> &mut Fields {
        self.add(name, Value::Number(value.into()))
    }

    pub(crate) fn hex(&mut self, name: &'static str, value: impl Into<u64>) -> &mut Fields {
        self.add(name, Value::Hex(value.into()))
    }

    pub(crate) fn count(&mut self, name: &'static str, count: Option<u32>) -> &mut Fields {
        self.some(count, |fields, count| fields.number(name, count))
    }

    pub(crate) fn flag(&mut self, name: &'static str, set: bool) -> &mut Fields {
        if set { self.add(name, Value::Flag(true)) } else { self }
    }
}
