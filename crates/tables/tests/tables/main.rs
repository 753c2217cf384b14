//! Tables of simulated traces. The command's tests hold them equal to its JSON.

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::sync::Arc;

use arrow_select::take::take;
use unspool_base::ErrorKind;
use unspool_input::Stream;
use unspool_recording::{Options, Part, Recording, Selection};
use unspool_symbols::Binary;
use unspool_tables::arrow_array::cast::AsArray;
use unspool_tables::arrow_array::types::UInt64Type;
use unspool_tables::arrow_array::{ArrayRef, RecordBatch};
use unspool_tables::{Parts, Query, Table, write_csv};
use unspool_testkit::pt::{Scenario, Simulation};

fn simulation(seed: u64) -> Simulation {
    Scenario { sync_every: 40, instructions: 4000, ..Scenario::random(seed) }.run()
}

/// With so many copies of the trace, in small jobs.
fn recording(run: &Simulation, streams: usize, jobs: usize) -> Recording {
    let mut options = Options::default();
    options.jobs = NonZeroUsize::new(jobs);
    let functions = [("first", 0..50), ("second", 50..200), ("third", 200..400)];
    let binary = Binary::with_functions("program".as_ref(), run.code.clone().into(), functions);
    let mut builder = Recording::builder(&options).code(binary, run.address);
    for number in 0..streams {
        let mut stream = Stream::new(format!("cpu {number}"), run.config.clone());
        stream.push(run.trace.clone());
        builder = builder.stream(stream);
    }
    let mut recording = builder.build().unwrap();
    recording.set_job_bytes(100);
    recording
}

fn batches(query: &Query, recording: &Recording) -> Vec<RecordBatch> {
    let mut batches = Vec::new();
    let keep = |batch| {
        batches.push(batch);
        Ok::<_, Infallible>(())
    };
    query.for_each_batch(recording, keep).unwrap();
    batches
}

fn lines(query: &Query, recording: &Recording) -> Vec<String> {
    let mut text = Vec::new();
    write_csv(query, recording, &mut text).unwrap();
    String::from_utf8(text).unwrap().lines().skip(1).map(String::from).collect()
}

/// Each as text.
fn rows_of(parts: &Parts<'_>, part: Part) -> Vec<String> {
    let mut rows = Vec::new();
    let keep = |batch: RecordBatch| {
        let plain = |column: &ArrayRef| match column.as_any_dictionary_opt() {
            Some(names) => take(names.values(), names.keys(), None).unwrap(),
            None => column.clone(),
        };
        let columns = Vec::from_iter(batch.columns().iter().map(plain));
        let row = |row| columns.iter().map(|column| format!("{:?}", column.slice(row, 1))).collect();
        rows.extend((0..batch.num_rows()).map(row));
        Ok::<_, Infallible>(())
    };
    parts.for_each_batch(part, keep).unwrap();
    rows
}

fn numbers(table: Table, column: &str, recording: &Recording) -> Vec<u64> {
    let batches = batches(&Query::new(table).with_columns(&[column]).unwrap(), recording);
    batches.iter().flat_map(|batch| batch[column].as_primitive::<UInt64Type>()).flatten().collect()
}

#[test]
fn the_instructions_are_those_that_ran() {
    for seed in 0..2 {
        let run = Scenario { overflow_every: 0, instructions: 40_000, ..Scenario::random(seed) }.run();
        let (recording, ran) = (recording(&run, 1, 2), run.addresses());
        assert_eq!(numbers(Table::Instructions, "address", &recording), ran);
        for (table, column) in [(Table::Blocks, "instructions"), (Table::Functions, "self_instructions")] {
            assert_eq!(numbers(table, column, &recording).iter().sum::<u64>(), ran.len() as u64, "{table}");
        }
        assert!(batches(&Query::new(Table::Instructions), &recording).len() > 1);
    }
}

#[test]
fn batches_do_not_depend_on_the_threads() {
    let run = simulation(1);
    for &table in Table::ALL {
        let [one, many] =
            [1, 4].map(|jobs| format!("{:?}", batches(&Query::new(table), &recording(&run, 2, jobs))));
        assert!(one == many, "{table}");
    }
}

#[test]
fn a_column_is_the_same_without_the_others() {
    let recording = recording(&simulation(2), 1, 1);
    for &table in Table::ALL {
        let query = Query::new(table).with_source();
        let all = batches(&query, &recording);
        for (place, field) in query.fields().iter().enumerate() {
            let alone = batches(&Query::new(table).with_columns(&[field.name()]).unwrap(), &recording);
            let among = Vec::from_iter(all.iter().map(|batch| batch.project(&[place]).unwrap()));
            assert!(alone == among, "{table}: {}", field.name());
        }
    }
}

#[test]
fn each_row_is_in_one_part() {
    for (seed, streams, count) in [(3, 1, 3), (4, 2, 5), (5, 1, 12), (6, 2, 150)] {
        let recording = recording(&simulation(seed), streams, 2);
        for &table in Table::ALL {
            let shared = Query::new(table).parts(&recording);
            let part = |index| rows_of(&shared, Part::new(index, count).unwrap());
            // From the middle on, and then the others backwards.
            let later = Vec::from_iter((count / 2..count).map(part));
            let earlier = Vec::from_iter((0..count / 2).rev().map(part));
            let parts = Vec::from_iter(earlier.into_iter().rev().chain(later));
            let (mut joined, mut whole) =
                (parts.concat(), rows_of(&Query::new(table).parts(&recording), Part::WHOLE));
            if streams > 1 && table != Table::Calls {
                joined.sort();
                whole.sort();
            }
            assert!(joined == whole, "{table} of {seed}");
            assert_eq!(
                parts.iter().filter(|part| !part.is_empty()).count() > 1,
                table.has_parts(),
                "{table}"
            );
        }
    }
}

#[test]
fn the_summary_of_calls_counts_only_the_selected_trace() {
    let run = Scenario { sync_every: 40, instructions: 4000, timing: true, ..Scenario::random(3) }.run();
    let mut recording = recording(&run, 1, 1);
    let mut selection = Selection::default();
    selection.time = recording.sync_times().map(|times| times.start().midpoint(*times.end())..*times.end());
    recording.select(selection);
    let [calls, branches] = [Table::Calls, Table::Branches]
        .map(|table| write_csv(&Query::new(table), &recording, &mut Vec::new()).unwrap().trace_bytes);
    assert!(calls == branches && (1..run.trace.len() as u64).contains(&calls), "{calls} {branches}");
}

#[test]
fn a_cancelled_table_gives_no_result_and_spares_other_selections() {
    let opened = Arc::new(recording(&simulation(6), 2, 2));
    for table in [Table::Calls, Table::Functions, Table::Edges, Table::Instructions] {
        let (recording, mut rows) = (opened.with_selection(Default::default()), 0);
        recording.cancel();
        assert_eq!(recording.unless_cancelled(|| rows = lines(&Query::new(table), &recording).len()), None);
        assert_eq!((rows, recording.progress().0), (0, 0));
        assert!(opened.unless_cancelled(|| lines(&Query::new(table), &opened).len()) > Some(0));
    }
}

#[test]
fn columns_must_be_there_and_be_named_once() {
    for (columns, remedy) in
        [(["id", "ids"], "choose among kind, id, parent_id"), (["id", "id"], "name it once")]
    {
        let error = Query::new(Table::Calls).with_columns(&columns).unwrap_err();
        assert!(error.kind() == ErrorKind::Usage && error.to_string().contains(remedy), "{error}");
    }
}
