//! The last few answers, so that reloading the page does not decode again.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

const KEPT: usize = 6;

#[derive(Debug)]
pub(crate) struct Recent<K, V>(Mutex<VecDeque<(K, V)>>);

impl<K: PartialEq, V: Clone> Recent<K, V> {
    pub(crate) fn new() -> Self {
        Recent(Mutex::default())
    }

    /// Others can go on while `make` runs.
    pub(crate) fn get_or_make<E>(&self, key: K, make: impl FnOnce() -> Result<V, E>) -> Result<V, E> {
        let known = self.lock().iter().find(|(known, _)| *known == key).map(|(_, value)| value.clone());
        let value = known.map_or_else(make, Ok)?;
        let mut kept = self.lock();
        kept.retain(|(known, _)| *known != key);
        kept.truncate(KEPT - 1);
        kept.push_front((key, value.clone()));
        Ok(value)
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<(K, V)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
