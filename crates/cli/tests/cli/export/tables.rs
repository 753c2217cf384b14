//! Tables as CSV and Parquet.

use std::collections::BTreeMap;
use std::fs::{self, File};

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use serde_json::Value;
use unspool::pt::TraceBuilder;
use unspool_testkit::elf::Elf;

use super::support::export;
use crate::harness::{objects, output_of, printed, run_in, sample};

/// The values that are known, as text.
type Row = BTreeMap<String, String>;

fn of_json(object: &Value) -> Row {
    let text = |value: &Value| match value.as_str() {
        Some(text) => text
            .strip_prefix("0x")
            .map_or(text.into(), |hex| u64::from_str_radix(hex, 16).unwrap().to_string()),
        None => value.to_string(),
    };
    let known = object.as_object().unwrap().iter().filter(|(_, value)| !value.is_null());
    known.map(|(name, value)| (name.clone(), text(value))).filter(|(_, text)| !text.is_empty()).collect()
}

fn of_csv(text: &str) -> Vec<Row> {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let headings = reader.headers().unwrap().clone();
    let row = |record: csv::StringRecord| {
        let known = headings.iter().zip(&record).filter(|(_, value)| !value.is_empty());
        known.map(|(name, value)| (name.into(), value.into())).collect()
    };
    reader.records().map(Result::unwrap).map(row).collect()
}

#[test]
fn each_table_has_the_rows_of_the_json() {
    for name in ["x86-64", "aarch64"] {
        let listing = |command| objects(&printed(name, &format!("{command} --format jsonl --source")));
        let report = |command, field| {
            let report: Value =
                serde_json::from_str(&printed(name, &format!("{command} --format json"))).unwrap();
            report[field].as_array().unwrap().clone()
        };
        for (table, objects) in [
            ("calls", listing("calls")),
            ("calls --inlined", listing("calls --inlined")),
            ("edges", listing("edges")),
            ("branches", listing("branches")),
            ("instructions", listing("insns")),
            ("events", listing("events")),
            ("functions", report("profile", "functions")),
            ("threads", report("info", "threads")),
        ] {
            let rows = of_csv(&printed(name, &format!("export -o - --format csv --source --table {table}")));
            assert!(!rows.is_empty() && rows.len() == objects.len(), "{table} of {name}");
            rows.iter().zip(&objects).for_each(|(row, object)| assert_eq!(*row, of_json(object), "{table}"));
        }
    }
}

#[test]
fn parquet_holds_what_csv_does() {
    let directory = tempfile::tempdir().unwrap();
    for table in ["calls", "blocks", "events"] {
        let [parquet, csv] = ["a.parquet", "a.csv"].map(|name| {
            let (path, mut command) = (directory.path().join(name), export());
            command.current_dir(sample("x86-64")).args([
                "perf.data",
                "--symfs",
                "symfs",
                "--table",
                table,
                "-o",
            ]);
            output_of(command.arg(&path));
            path
        });
        let text = |field: &Field| match field {
            Field::Null => String::new(),
            Field::Str(text) => text.clone(),
            Field::Double(number) => format!("{number:?}"),
            other => other.to_string(),
        };
        let reader = SerializedFileReader::new(File::open(parquet).unwrap()).unwrap();
        let rows = reader.get_row_iter(None).unwrap().map(Result::unwrap).map(|row| {
            let values = row.get_column_iter().map(|(name, field)| (name.clone(), text(field)));
            Row::from_iter(values.filter(|(_, text)| !text.is_empty()))
        });
        assert!(Vec::from_iter(rows) == of_csv(&fs::read_to_string(csv).unwrap()), "{table}");
    }
}

#[test]
fn a_name_is_no_formula_and_a_gap_is_a_row() {
    let directory = tempfile::tempdir().unwrap();
    // jmp rax
    let elf = Elf::library(&[0xff, 0xe0]).function("=HYPERLINK(\"a\",\n1)", 0x1000, 2);
    fs::write(directory.path().join("code.elf"), elf.bytes()).unwrap();
    let trace = TraceBuilder::new().sync(None).enable(0x1000).tip(0x7000_0000).disable(None).build();
    fs::write(directory.path().join("trace.pt"), trace).unwrap();
    let line =
        "export trace.pt --elf code.elf -o a.csv --table blocks --columns kind,symbol,to,cause --strict";
    run_in(directory.path(), line, 3);
    assert_eq!(
        fs::read_to_string(directory.path().join("a.csv")).unwrap(),
        "kind,symbol,to,cause\n\"block\",\"'=HYPERLINK(\"\"a\"\",\\n1)\",1879048192,\n\"gap\",,,\"missing-code\"\n"
    );
}

#[test]
fn wrong_usage_names_the_remedy() {
    for (arguments, remedy) in [
        ("--format csv", "give --table one of calls, functions"),
        ("--format folded --table calls", "write a .parquet or .csv file"),
        ("--format csv --table calls --columns name", "choose among kind, id"),
        ("--format csv --table edges --inlined", "leave it out"),
        ("--format csv --table calls --function main", "leave it out"),
        ("--format csv --table calls perf.data", "export each to a file of its own"),
    ] {
        let (stdout, stderr) = run_in(&sample("x86-64"), &format!("export perf.data -o - {arguments}"), 2);
        assert!(stdout.is_empty() && stderr.contains(remedy), "{arguments}: {stderr}");
    }
}
