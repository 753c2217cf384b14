//! The tables of docs/performance.md.

use std::time::Duration;

use anyhow::{Context, Result};

/// The columns that [`versus`] fills.
pub const PEERS: &[&str] = &["Peer", "Ours, MB/s", "Times as fast"];

/// A table whose rows are printed as they are measured.
pub struct Table<'a> {
    /// What the name of a row must contain.
    wanted: &'a str,
}

impl<'a> Table<'a> {
    pub fn begin(columns: &[&str], wanted: &'a str) -> Table<'a> {
        let alignments = columns.iter().map(|&column| if column == PEERS[0] { " --- |" } else { " ---: |" });
        println!("| Work | {} |\n| --- |{}", columns.join(" | "), alignments.collect::<String>());
        Table { wanted }
    }

    /// Adds a row with the cells that `measure` gives, if it is wanted.
    pub fn row(&self, work: &str, measure: impl FnOnce() -> Result<Vec<String>>) -> Result<()> {
        if work.contains(self.wanted) {
            println!("| {work} | {} |", measure().context(work.to_owned())?.join(" | "));
        }
        Ok(())
    }
}

/// The cells for our time and the peer's.
pub fn versus(peer: &str, trace_bytes: usize, [ours, theirs]: [Duration; 2]) -> Vec<String> {
    vec![peer.into(), speed(trace_bytes, ours), format!("{:.2}", theirs.div_duration_f64(ours))]
}

/// In MB/s.
pub fn speed(trace_bytes: usize, time: Duration) -> String {
    let speed = trace_bytes as f64 / 1e6 / time.as_secs_f64();
    format!("{speed:.*}", usize::from(speed < 10.0))
}
