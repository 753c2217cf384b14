//! The threads of a tree. Those of several recordings that look alike are one.

use std::sync::Arc;

use foldhash::HashMap;
use unspool_flow::Thread;

/// A thread's ids and its name, as far as they are known and wanted.
pub(super) type Label = (Option<Thread>, Option<Arc<str>>);

#[derive(Debug, Default)]
#[cfg_attr(feature = "sums", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Threads {
    /// By number.
    pub(super) labels: Vec<Label>,
    /// Made when it is first needed.
    #[cfg_attr(feature = "sums", serde(skip))]
    numbers: HashMap<Label, u32>,
}

impl Threads {
    /// Gives the number of each.
    pub(super) fn add(&mut self, labels: impl IntoIterator<Item = Label>) -> Vec<u32> {
        if self.numbers.is_empty() {
            self.numbers.extend(self.labels.iter().cloned().zip(0..));
        }
        let number = |label| {
            *self.numbers.entry(label).or_insert_with_key(|label| {
                self.labels.push(label.clone());
                self.labels.len() as u32 - 1
            })
        };
        labels.into_iter().map(number).collect()
    }
}
