//! A recording as [Arrow](https://arrow.apache.org) tables, whose columns are named as the command's JSON fields are.
//!
//! ```
//! use unspool_recording::{Options, Recording};
//! use unspool_tables::arrow_array::cast::AsArray;
//! use unspool_tables::arrow_array::types::UInt64Type;
//! use unspool_tables::{Query, Table};
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
//! let mut options = Options::default();
//! options.symfs = Some("samples/x86-64/symfs".into());
//! let recording = Recording::open("samples/x86-64/perf.data", &options)?;
//! let query = Query::new(Table::Blocks).with_columns(&["instructions"])?;
//! let mut instructions = 0;
//! query.for_each_batch(&recording, |batch| {
//!     instructions += batch["instructions"].as_primitive::<UInt64Type>().iter().flatten().sum::<u64>();
//!     Ok::<_, std::io::Error>(())
//! })?;
//! assert_eq!(instructions, 66_738);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The feature `parquet` adds `write_parquet`.

mod batcher;
mod columns;
mod csv;
mod keyed;
mod names;
mod origin;
#[cfg(feature = "parquet")]
mod parquet;
mod parts;
mod places;
mod query;
mod rows;

pub use arrow_array;
pub use arrow_schema;

pub use self::csv::write_csv;
#[cfg(feature = "parquet")]
pub use self::parquet::write_parquet;
pub use self::parts::Parts;
pub use self::query::{Query, Table};
pub use self::rows::functions::profile_table;
