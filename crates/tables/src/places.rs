//! Addresses with their names, each looked up once.

use std::num::NonZeroU32;
use std::ops::Index;

use arrow_schema::Schema;
use foldhash::HashMap;
use unspool_flow::CodeId;
use unspool_recording::Recording;

use crate::columns::Columns;
use crate::names::{Name, Names};

#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    pub(crate) address: u64,
    pub(crate) file_address: Option<u64>,
    pub(crate) symbol: Option<Name>,
    pub(crate) symbol_offset: Option<u64>,
    pub(crate) module: Option<Name>,
    pub(crate) file: Option<Name>,
    pub(crate) line: Option<u32>,
}

#[derive(Clone, Copy)]
pub(crate) struct PlaceId(NonZeroU32);

impl PlaceId {
    /// For [`Places::of_key`].
    #[inline]
    pub(crate) fn key(id: Option<PlaceId>) -> u32 {
        id.map_or(0, |id| id.0.get())
    }
}

pub(crate) struct Places {
    all: Vec<Place>,
    ids: HashMap<(CodeId, u64), PlaceId>,
    wants_symbols: bool,
    wants_source: bool,
}

impl Places {
    /// Looks up no more than the columns of `schema` need.
    pub(crate) fn new(schema: &Schema) -> Places {
        let wants = |endings: [&str; 2]| {
            schema.fields().iter().any(|field| endings.iter().any(|ending| field.name().ends_with(ending)))
        };
        Places {
            all: Vec::new(),
            ids: HashMap::default(),
            wants_symbols: wants(["symbol", "symbol_offset"]),
            wants_source: wants(["file", "line"]),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.all.len()
    }

    #[inline]
    pub(crate) fn of_key(&self, key: u32) -> Option<&Place> {
        Some(&self[PlaceId(NonZeroU32::new(key)?)])
    }

    #[inline]
    pub(crate) fn id(
        &mut self,
        recording: &Recording,
        names: &mut Names,
        code: CodeId,
        address: u64,
    ) -> PlaceId {
        self.ids.get(&(code, address)).copied().unwrap_or_else(|| self.add(recording, names, code, address))
    }

    #[cold]
    fn add(&mut self, recording: &Recording, names: &mut Names, code: CodeId, address: u64) -> PlaceId {
        let mut place = Place { address, ..Place::default() };
        if let Some(location) = recording.locate(code, address) {
            place.file_address = location.file_address();
            place.module = Some(names.of(location.module().name()));
            let symbol = self.wants_symbols.then(|| location.symbol()).flatten();
            (place.symbol, place.symbol_offset) = symbol.map(|it| (names.of(it.name), it.offset)).unzip();
            let source = self.wants_source.then(|| location.source_line()).flatten();
            (place.file, place.line) = source.map(|it| (names.of(&it.file), it.line)).unzip();
        }
        let id = PlaceId(NonZeroU32::MIN.saturating_add(self.all.len() as u32));
        self.all.push(place);
        self.ids.insert((code, address), id);
        id
    }
}

impl Index<PlaceId> for Places {
    type Output = Place;

    #[inline]
    fn index(&self, id: PlaceId) -> &Place {
        &self.all[id.0.get() as usize - 1]
    }
}

impl<R, C> Columns<R, C> {
    /// An address as the column `name`, and its names in columns that start with `prefix`.
    pub(crate) fn place(
        self,
        name: &str,
        prefix: &str,
        get: impl for<'a> Fn(&'a R, &'a C) -> Option<&'a Place> + Copy + 'static,
    ) -> Self {
        self.u64(name, move |row, shared| Some(get(row, shared)?.address))
            .u64(&format!("{prefix}file_address"), move |row, shared| get(row, shared)?.file_address)
            .name(&format!("{prefix}symbol"), move |row, shared| get(row, shared)?.symbol)
            .u64(&format!("{prefix}symbol_offset"), move |row, shared| get(row, shared)?.symbol_offset)
            .name(&format!("{prefix}module"), move |row, shared| get(row, shared)?.module)
            .name(&format!("{prefix}file"), move |row, shared| get(row, shared)?.file)
            .of_source()
            .u32(&format!("{prefix}line"), move |row, shared| get(row, shared)?.line)
            .of_source()
    }
}
