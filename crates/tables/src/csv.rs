//! Tables as CSV (RFC 4180).

use std::io::{self, Write};

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, UInt32Type, UInt64Type};
use arrow_array::{Array, RecordBatch};
use arrow_schema::DataType;
use unspool_recording::{Recording, Summary};

use crate::Query;

/// What a spreadsheet takes for the start of a formula, also in the full-width forms of East Asian versions.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// Decodes a table, and writes it as CSV with a line of headings. Numbers are decimal, and a null is an empty field.
///
/// A name that a spreadsheet would take for a formula gets an apostrophe before it.
pub fn write_csv(query: &Query, recording: &Recording, mut out: impl Write) -> io::Result<Summary> {
    writeln!(out, "{}", Vec::from_iter(query.fields().iter().map(|field| &**field.name())).join(","))?;
    let mut text = Vec::new();
    query.for_each_batch(recording, |batch| {
        text.clear();
        append_rows(&batch, &mut text);
        out.write_all(&text)
    })
}

fn append_rows(batch: &RecordBatch, text: &mut Vec<u8>) {
    let columns: Vec<_> = batch.columns().iter().map(|array| (array.nulls(), printer(array))).collect();
    for row in 0..batch.num_rows() {
        let start = text.len();
        for (place, (nulls, print)) in columns.iter().enumerate() {
            text.extend((place > 0).then_some(b','));
            if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                print(row, text);
            }
        }
        // Readers skip an empty line.
        text.extend_from_slice(if text.len() == start { b"\"\"\n" } else { b"\n" });
    }
}

type Printer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

fn printer(array: &dyn Array) -> Printer<'_> {
    fn integers<T: itoa::Integer>(values: &[T]) -> Printer<'_> {
        Box::new(|row, text| text.extend_from_slice(itoa::Buffer::new().format(values[row]).as_bytes()))
    }
    match array.data_type() {
        DataType::UInt64 => integers(array.as_primitive::<UInt64Type>().values()),
        DataType::UInt32 => integers(array.as_primitive::<UInt32Type>().values()),
        DataType::Float64 => {
            let values = array.as_primitive::<Float64Type>().values();
            Box::new(|row, text| write!(text, "{:?}", values[row]).expect("text can be written to memory"))
        }
        DataType::Boolean => {
            let values = array.as_boolean();
            Box::new(|row, text| text.extend_from_slice(if values.value(row) { b"true" } else { b"false" }))
        }
        _ => {
            let names = array.as_dictionary::<Int32Type>();
            let fields: Vec<_> = names.values().as_string::<i32>().iter().flatten().map(field).collect();
            Box::new(move |row, text| {
                text.extend_from_slice(fields[names.keys().value(row) as usize].as_bytes())
            })
        }
    }
}

/// Where the list separator is a semicolon, a spreadsheet starts a cell after each, even within the quotes.
fn field(name: &str) -> String {
    let as_text = |cell: &str| {
        let is_formula =
            cell.trim_start_matches(|it: char| it.is_whitespace() || it == '"').starts_with(FORMULA_STARTS);
        format!("{}{}", if is_formula { "'" } else { "" }, cell.replace('"', "\"\""))
    };
    format!("\"{}\"", Vec::from_iter(name.split(';').map(as_text)).join(";"))
}

#[cfg(test)]
mod tests {
    use super::field;

    #[test]
    fn no_name_is_a_formula() {
        assert_eq!(field("operator=(a, \"b\")"), r#""operator=(a, ""b"")""#);
        assert_eq!(field("=cmd|' /c calc'!A0"), r#""'=cmd|' /c calc'!A0""#);
        assert_eq!(field(" -[View draw]"), r#""' -[View draw]""#);
        assert_eq!(field("[u8; 4];@a;\"+b"), r#""[u8; 4];'@a;'""+b""#);
    }
}
