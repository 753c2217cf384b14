//! Lets quick questions go before slow ones, and keeps how far those have come.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// A quick question can take long after all, as when it is the first to need the DWARF of a large program.
const LONGEST_WAIT: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(crate) struct Turns {
    work: Mutex<Work>,
    quick_one_ended: Condvar,
}

#[derive(Debug, Default)]
struct Work {
    quick_ones: usize,
    /// By the name of a slow question.
    shares: BTreeMap<String, f64>,
}

impl Turns {
    pub(crate) fn quickly<T>(&self, answer: impl FnOnce() -> T) -> T {
        self.lock().quick_ones += 1;
        let result = answer();
        self.lock().quick_ones -= 1;
        self.quick_one_ended.notify_all();
        result
    }

    /// `answer` is given what to call between its jobs, with the share that is done.
    pub(crate) fn slowly<T>(&self, name: &str, answer: impl FnOnce(&(dyn Fn(f64) + Sync)) -> T) -> T {
        let result = answer(&|share| {
            let mut work = self.lock();
            work.shares.insert(name.into(), share);
            drop(self.quick_one_ended.wait_timeout_while(work, LONGEST_WAIT, |work| work.quick_ones > 0));
        });
        self.lock().shares.remove(name);
        result
    }

    pub(crate) fn shares(&self) -> BTreeMap<String, f64> {
        self.lock().shares.clone()
    }

    fn lock(&self) -> MutexGuard<'_, Work> {
        self.work.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
