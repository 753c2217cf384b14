//! Columns that depend on one small part of a row, such as its function. Each value is made once for a batch.

use std::rc::Rc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_select::take::take;

/// That part, as a number. It indexes a table, so none may be large.
pub(crate) struct Key<R>(Rc<Grouper<R>>);

type Grouper<R> = dyn Fn(&[R], &mut Vec<u32>) -> Groups;

/// The rows of a batch by a [`Key`].
pub(crate) struct Groups {
    /// In the order in which they first come.
    pub(crate) keys: Vec<u32>,
    /// By row: the place of its key among those.
    places: UInt32Array,
}

const NO_PLACE: u32 = u32::MAX;

impl<R> Key<R> {
    pub(crate) fn new(get: impl Fn(&R) -> u32 + 'static) -> Key<R> {
        Key(Rc::new(move |rows: &[R], places_by_key: &mut Vec<u32>| {
            let mut keys = Vec::new();
            let places = Vec::from_iter(rows.iter().map(|row| match places_by_key.get(get(row) as usize) {
                Some(&place) if place != NO_PLACE => place,
                _ => add(get(row), &mut keys, places_by_key),
            }));
            keys.iter().for_each(|&key| places_by_key[key as usize] = NO_PLACE);
            Groups { keys, places: places.into() }
        }))
    }

    /// `room` is kept from call to call.
    pub(crate) fn group(&self, rows: &[R], room: &mut Vec<u32>) -> Groups {
        self.0(rows, room)
    }
}

#[cold]
fn add(key: u32, keys: &mut Vec<u32>, places_by_key: &mut Vec<u32>) -> u32 {
    places_by_key.resize(places_by_key.len().max(key as usize + 1), NO_PLACE);
    places_by_key[key as usize] = keys.len() as u32;
    keys.push(key);
    places_by_key[key as usize]
}

impl<R> Clone for Key<R> {
    fn clone(&self) -> Key<R> {
        Key(Rc::clone(&self.0))
    }
}

impl<R> PartialEq for Key<R> {
    fn eq(&self, other: &Key<R>) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Groups {
    /// Gives each row the value of its key. If all have the same, the column is that of the `last` such batch.
    pub(crate) fn spread(&self, values: &dyn Array, last: &mut Option<ArrayRef>) -> ArrayRef {
        let (rows, spread) =
            (self.places.len(), || take(values, &self.places, None).expect("each key has a value"));
        if !is_uniform(values) {
            return spread();
        }
        last.take_if(|last| last.len() < rows || last.slice(0, 1) != values.slice(0, 1));
        last.get_or_insert_with(spread).slice(0, rows)
    }
}

/// Whether it is plain to see that there are values, and that all are the same.
fn is_uniform(values: &dyn Array) -> bool {
    let has_one_name = || values.as_any_dictionary_opt().is_some_and(|names| names.values().len() == 1);
    match values.null_count() {
        0 => values.len() == 1 || has_one_name(),
        nulls => nulls == values.len(),
    }
}
