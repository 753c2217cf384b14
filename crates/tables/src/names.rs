//! The texts of a table by number, and the dictionaries that are made of them.

use std::num::NonZeroU32;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, DictionaryArray, Int32Array};
use foldhash::HashMap;
use unspool_base::printable;

use crate::columns::gather;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Name(NonZeroU32);

impl Name {
    pub(crate) fn index(self) -> usize {
        self.0.get() as usize - 1
    }

    pub(crate) fn at(index: usize) -> Name {
        Name(NonZeroU32::MIN.saturating_add(index as u32))
    }
}

#[derive(Default)]
pub(crate) struct Names {
    texts: Vec<Arc<str>>,
    by_text: HashMap<Arc<str>, Name>,
    /// By address and length, which spares hashing the text.
    constants: HashMap<(usize, usize), Name>,
    /// By name: its key in the dictionary that is being made, or [`NO_KEY`].
    keys: Vec<i32>,
}

const NO_KEY: i32 = -1;

impl Names {
    pub(crate) fn len(&self) -> usize {
        self.texts.len()
    }

    pub(crate) fn of(&mut self, text: &str) -> Name {
        let text = printable(text);
        self.by_text.get(&*text).copied().unwrap_or_else(|| {
            let (name, text) = (Name::at(self.texts.len()), Arc::from(text));
            self.texts.push(Arc::clone(&text));
            self.keys.push(NO_KEY);
            self.by_text.insert(text, name);
            name
        })
    }

    #[inline]
    pub(crate) fn constant(&mut self, text: &'static str) -> Name {
        let key = (text.as_ptr().addr(), text.len());
        self.constants.get(&key).copied().unwrap_or_else(|| {
            let name = self.of(text);
            self.constants.insert(key, name);
            name
        })
    }

    /// Its dictionary has just the names of these rows, in the order in which they first come. So it does not depend on
    /// the threads that decoded, and does not grow with the table.
    #[inline]
    pub(crate) fn array<R>(&mut self, rows: &[R], get: impl Fn(&R) -> Option<Name>) -> ArrayRef {
        let (keys_by_name, mut used) = (&mut self.keys[..], Vec::new());
        let (keys, nulls) = gather(rows, |row| {
            let name = get(row)?.index();
            if keys_by_name[name] == NO_KEY {
                keys_by_name[name] = used.len() as i32;
                used.push(name);
            }
            Some(keys_by_name[name])
        });
        self.dictionary(Int32Array::new(keys.into(), nulls), &used)
    }

    fn dictionary(&mut self, keys: Int32Array, used: &[usize]) -> ArrayRef {
        let bytes = used.iter().map(|&name| self.texts[name].len()).sum();
        let mut texts = StringBuilder::with_capacity(used.len(), bytes);
        for &name in used {
            texts.append_value(&self.texts[name]);
            self.keys[name] = NO_KEY;
        }
        Arc::new(DictionaryArray::new(keys, Arc::new(texts.finish())))
    }
}
