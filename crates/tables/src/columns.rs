//! How each column of a table is made from its rows.

use std::sync::Arc;

use arrow_array::types::{Float64Type, UInt32Type, UInt64Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray, new_null_array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::{DataType, Field};

use crate::keyed::Key;
use crate::names::{Name, Names};

/// The columns of a table with rows `R`, which can refer to what they share in a `C`.
pub(crate) struct Columns<R, C>(pub(crate) Vec<Column<R, C>>);

pub(crate) struct Column<R, C> {
    pub(crate) heading: Heading,
    pub(crate) source: Source<R, C>,
}

pub(crate) enum Source<R, C> {
    Rows(Make<R, C>),
    Keys(Key<R>, Make<u32, C>),
}

type Make<R, C> = Box<dyn Fn(&[R], &C, &mut Names) -> ArrayRef>;

pub(crate) struct Heading {
    pub(crate) field: Field,
    /// Whether it takes the line tables, and so is left out unless it is asked for.
    pub(crate) is_source: bool,
}

impl<R, C> Columns<R, C> {
    pub(crate) fn new() -> Self {
        Columns(Vec::new())
    }

    pub(crate) fn headings(self) -> Vec<Heading> {
        self.0.into_iter().map(|column| column.heading).collect()
    }

    fn with(mut self, name: &str, data_type: DataType, make: Make<R, C>) -> Self {
        let heading = Heading { field: Field::new(name, data_type, true), is_source: false };
        self.0.push(Column { heading, source: Source::Rows(make) });
        self
    }

    /// Adds columns whose values depend on a key alone, which stands for the row.
    pub(crate) fn by(mut self, key: &Key<R>, add: impl FnOnce(Columns<u32, C>) -> Columns<u32, C>) -> Self {
        for Column { heading, source } in add(Columns::new()).0 {
            let Source::Rows(make) = source else { unreachable!("a key has no key") };
            self.0.push(Column { heading, source: Source::Keys(key.clone(), make) });
        }
        self
    }

    /// Marks the last column.
    pub(crate) fn of_source(mut self) -> Self {
        self.0.last_mut().into_iter().for_each(|column| column.heading.is_source = true);
        self
    }

    /// Makes the last column all null, with no look at its rows, unless it `is_known`.
    pub(crate) fn only_if(mut self, is_known: fn(&C) -> bool) -> Self
    where
        R: 'static,
        C: 'static,
    {
        let Some(Column { heading, source: Source::Rows(make) }) = self.0.pop() else {
            unreachable!("it follows a column of rows")
        };
        let data_type = heading.field.data_type().clone();
        let make = move |rows: &[R], shared: &C, names: &mut Names| match is_known(shared) {
            true => make(rows, shared, names),
            false => new_null_array(&data_type, rows.len()),
        };
        self.0.push(Column { heading, source: Source::Rows(Box::new(make)) });
        self
    }

    fn primitive<T: ArrowPrimitiveType>(
        self,
        name: &str,
        get: impl Fn(&R, &C) -> Option<T::Native> + 'static,
    ) -> Self {
        let make = move |rows: &[R], shared: &C, _: &mut Names| -> ArrayRef {
            let (values, nulls) = gather(rows, |row| get(row, shared));
            Arc::new(PrimitiveArray::<T>::new(values.into(), nulls))
        };
        self.with(name, T::DATA_TYPE, Box::new(make))
    }

    pub(crate) fn u64(self, name: &str, get: impl Fn(&R, &C) -> Option<u64> + 'static) -> Self {
        self.primitive::<UInt64Type>(name, get)
    }

    pub(crate) fn u32(self, name: &str, get: impl Fn(&R, &C) -> Option<u32> + 'static) -> Self {
        self.primitive::<UInt32Type>(name, get)
    }

    /// To three decimals, as in JSON.
    pub(crate) fn ratio(self, name: &str, get: impl Fn(&R, &C) -> Option<f64> + 'static) -> Self {
        let rounded = |value: f64| (value * 1000.0 + 0.5) as u64 as f64 / 1000.0;
        self.primitive::<Float64Type>(name, move |row, shared| get(row, shared).map(rounded))
    }

    pub(crate) fn flag(self, name: &str, get: impl Fn(&R, &C) -> Option<bool> + 'static) -> Self {
        let make = move |rows: &[R], shared: &C, _: &mut Names| -> ArrayRef {
            let (values, nulls) = gather(rows, |row| get(row, shared));
            Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(values.len(), |row| values[row]), nulls))
        };
        self.with(name, DataType::Boolean, Box::new(make))
    }

    pub(crate) fn name(self, name: &str, get: impl Fn(&R, &C) -> Option<Name> + 'static) -> Self {
        let make = move |rows: &[R], shared: &C, names: &mut Names| names.array(rows, |row| get(row, shared));
        self.with(name, DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()), Box::new(make))
    }
}

/// A value for each row, and which are known unless all are.
#[inline]
pub(crate) fn gather<R, T: Default>(
    rows: &[R],
    mut get: impl FnMut(&R) -> Option<T>,
) -> (Vec<T>, Option<NullBuffer>) {
    let mut values = Vec::with_capacity(rows.len());
    let known = rows.chunks(u64::BITS as usize).map(|rows| {
        let mut word = 0_u64;
        values.extend(rows.iter().enumerate().map(|(bit, row)| {
            let value = get(row);
            word |= u64::from(value.is_some()) << bit;
            value.unwrap_or_default()
        }));
        word.to_le()
    });
    let nulls = NullBuffer::new(BooleanBuffer::new(Vec::from_iter(known).into(), 0, rows.len()));
    (values, Some(nulls).filter(|nulls| nulls.null_count() > 0))
}
