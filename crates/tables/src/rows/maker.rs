//! What the tables with addresses share while their rows are made.

use arrow_schema::SchemaRef;
use unspool_flow::CodeId;
use unspool_recording::Recording;

use crate::batcher::{Batcher, Consume};
use crate::columns::Columns;
use crate::names::Names;
use crate::origin::{Head, Heads, Origin};
use crate::places::{PlaceId, Places};

/// With more places and names than this, all are forgotten after a batch.
const MOST_KEPT: usize = 1 << 20;

pub(super) struct Maker<'a, R> {
    pub(super) recording: &'a Recording,
    pub(super) batcher: Batcher<R, Places>,
    pub(super) places: Places,
    schema: SchemaRef,
    heads: Heads,
}

impl<'a, R> Maker<'a, R> {
    pub(super) fn new(recording: &'a Recording, columns: Columns<R, Places>, schema: SchemaRef) -> Self {
        let (places, batcher) = (Places::new(&schema), Batcher::new(columns, schema.clone()));
        Maker { recording, batcher, places, schema, heads: Heads::default() }
    }

    pub(super) fn wants(&self, column: &str) -> bool {
        self.schema.fields().find(column).is_some()
    }

    #[inline]
    pub(super) fn head(&mut self, kind: &'static str, origin: Origin) -> Head {
        self.heads.of(self.recording, &mut self.batcher.names, kind, origin)
    }

    #[inline]
    pub(super) fn place(&mut self, code: CodeId, address: Option<u64>) -> Option<PlaceId> {
        Some(self.places.id(self.recording, &mut self.batcher.names, code, address?))
    }

    /// Passes on the rows if there are enough. Returns whether earlier places and names have been forgotten.
    #[inline]
    pub(super) fn flush_if_full<E>(&mut self, consume: Consume<'_, E>) -> Result<bool, E> {
        if !self.batcher.is_full() {
            return Ok(false);
        }
        self.flush(consume)?;
        let forgets = self.places.len() + self.batcher.names.len() > MOST_KEPT;
        if forgets {
            self.places = Places::new(&self.schema);
            self.batcher.names = Names::default();
            self.heads = Heads::default();
        }
        Ok(forgets)
    }

    pub(super) fn flush<E>(&mut self, consume: Consume<'_, E>) -> Result<(), E> {
        self.batcher.flush(&self.places, consume)
    }
}
