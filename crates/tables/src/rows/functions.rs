//! The table `functions`.

use std::cmp::Reverse;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use unspool_analysis::{FunctionCost, Profile, Spread, StackOptions, distinct_names};
use unspool_recording::{Recording, Summary};

use crate::batcher::{Batcher, Consume};
use crate::columns::Columns;
use crate::names::Name;
use crate::{Query, Table};

pub(crate) struct Row {
    name: Name,
    module: Name,
    cost: FunctionCost,
    /// Whether stacks show it. If not, only PC samples do.
    has_frames: bool,
}

/// What a profile counts.
pub(crate) struct Counted {
    time: bool,
    instructions: bool,
    cycles: bool,
    samples: bool,
}

impl Counted {
    fn time(&self, row: &Row, time: u64) -> Option<u64> {
        (self.time && row.has_frames).then_some(time)
    }

    fn durations(&self, row: &Row) -> Option<Spread> {
        row.cost.durations.filter(|_| self.time || self.instructions)
    }
}

pub(crate) fn columns() -> Columns<Row, Counted> {
    Columns::<Row, Counted>::new()
        .name("name", |row, _| Some(row.name))
        .name("module", |row, _| Some(row.module))
        .u64("self_time", |row, counted| counted.time(row, row.cost.own.time))
        .u64("untraced_time", |row, counted| {
            (counted.time && counted.instructions).then_some(row.cost.untraced_time)
        })
        .u64("total_time", |row, counted| counted.time(row, row.cost.total.time))
        .u64("self_instructions", |row, counted| counted.instructions.then_some(row.cost.own.instructions))
        .u64("total_instructions", |row, counted| counted.instructions.then_some(row.cost.total.instructions))
        .u64("self_cycles", |row, counted| counted.cycles.then_some(row.cost.own.cycles))
        .ratio("ipc", |row, counted| row.cost.own.ipc().filter(|_| counted.cycles))
        .u64("total_cycles", |row, counted| counted.cycles.then_some(row.cost.total.cycles))
        .u64("calls", |row, _| row.has_frames.then_some(row.cost.calls))
        .u64("median", |row, counted| Some(counted.durations(row)?.median))
        .u64("p99", |row, counted| Some(counted.durations(row)?.p99))
        .u64("longest", |row, counted| Some(counted.durations(row)?.longest))
        .u64("samples", |row, counted| counted.samples.then_some(row.cost.samples))
}

pub(crate) fn make<E>(
    recording: &Recording,
    options: StackOptions,
    schema: SchemaRef,
    consume: Consume<'_, E>,
) -> Result<Summary, E> {
    let mut profile = Profile::new(options);
    let summary = profile.add(recording);
    let batch = batch(&profile, schema);
    if batch.num_rows() > 0 {
        consume(batch)?;
    }
    Ok(summary)
}

/// The table `functions` of a profile, which can be of any number of recordings.
pub fn profile_table(profile: &Profile) -> RecordBatch {
    batch(profile, Query::new(Table::Functions).schema_in(profile.time_unit()))
}

fn batch(profile: &Profile, schema: SchemaRef) -> RecordBatch {
    let instructions = profile.has_instructions();
    let counted = Counted {
        time: profile.time_unit().is_some(),
        instructions,
        cycles: profile.has_cycles() && instructions,
        samples: profile.samples() > 0 || !instructions,
    };
    let (mut batcher, costs) = (Batcher::new(columns(), schema), profile.functions());
    let names = distinct_names(&Vec::from_iter(costs.iter().map(|cost| cost.function.clone())));
    for (cost, name) in costs.into_iter().zip(names) {
        let (name, module) = (batcher.names.of(&name), batcher.names.of(&cost.function.module));
        let has_frames = instructions || cost.calls > 0 || cost.total.time > 0;
        batcher.rows.push(Row { name, module, cost, has_frames });
    }
    if !instructions {
        batcher.rows.sort_by_key(|row| Reverse(row.cost.samples));
    }
    batcher.take(&counted)
}
