//! The functions of a [`Sum`](crate::Sum).

use std::path::Path;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use unspool_base::Error;
use unspool_recording::Recording;
use unspool_symbols::{Binary, Declaration};

use super::catalog::{Catalog, FunctionId, Functions};
use super::function::{Definition, Identity};
use crate::sum::{Origin, Origins, Reopen, reopen_binaries};

/// By [`FunctionId`].
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SavedFunctions {
    all: Vec<(Key, SavedDefinition)>,
    /// Made by the first merge.
    #[serde(skip)]
    ids: HashMap<Key, FunctionId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Key {
    name: Arc<str>,
    module: Arc<str>,
    identity: Identity,
}

#[derive(Debug, Serialize, Deserialize)]
struct SavedDefinition {
    aliases: Vec<Arc<str>>,
    address: Option<u64>,
    code: Option<(Origin, u64)>,
    declaration: Option<Arc<Declaration>>,
}

impl SavedDefinition {
    /// That of [`Definition`].
    fn order(&self) -> impl Ord {
        let binary = self.code.as_ref().map(|(origin, _)| Path::new(&*origin.path));
        let source =
            self.declaration.as_ref().and_then(|it| it.source.as_ref()).map(|it| (&it.file, it.line));
        (binary.is_none(), binary, self.address, &self.aliases, source)
    }
}

impl SavedFunctions {
    pub(crate) fn of(catalog: &Catalog, origins: &Origins) -> SavedFunctions {
        let mut functions = Functions::default();
        functions.update(catalog);
        let all = functions.as_slice().iter().map(|function| {
            let (name, module) = (Arc::clone(&function.name), Arc::clone(&function.module));
            let Definition { aliases, address, code, declaration } = function.definition().clone();
            let code = code.map(|(binary, position)| (origins.find(&binary), position));
            let key = Key { name, module, identity: function.key().2.clone() };
            (key, SavedDefinition { aliases, address, code, declaration })
        });
        SavedFunctions { all: all.collect(), ids: HashMap::default() }
    }

    pub(crate) fn has(&self, id: FunctionId) -> bool {
        (id as usize) < self.all.len()
    }

    /// Gives the ids that the other's functions have here.
    pub(crate) fn merge(&mut self, other: SavedFunctions) -> Vec<FunctionId> {
        if self.ids.is_empty() {
            self.ids.extend(self.all.iter().map(|(key, _)| key.clone()).zip(0..));
        }
        let add = |(key, definition): (Key, SavedDefinition)| {
            let id = *self.ids.entry(key.clone()).or_insert(self.all.len() as FunctionId);
            match self.all.get_mut(id as usize) {
                Some((_, own)) if definition.order() < own.order() => *own = definition,
                Some(_) => {}
                None => self.all.push((key, definition)),
            }
            id
        };
        other.all.into_iter().map(add).collect()
    }

    /// Gives the ids that they have in `catalog`. Only namesakes need their binaries, for names that tell them apart.
    pub(crate) fn restore(mut self, catalog: &Catalog, reopen: Reopen<'_>) -> Result<Vec<FunctionId>, Error> {
        let mut namesakes = HashMap::<_, usize>::default();
        let name = |key: &Key| (Arc::clone(&key.name), Arc::clone(&key.module));
        self.all.iter().for_each(|(key, _)| *namesakes.entry(name(key)).or_default() += 1);
        for (key, definition) in &mut self.all {
            definition.code.take_if(|_| namesakes[&name(key)] == 1);
        }
        let binaries = reopen_binaries(self.origins(), reopen)?;
        Ok(self.define(catalog, &binaries))
    }

    /// The same for those of another process that has decoded `recording`. All get their binaries.
    pub(crate) fn adopt(self, catalog: &Catalog, recording: &Recording) -> Result<Vec<FunctionId>, Error> {
        let origins = HashSet::from_iter(self.origins()).into_iter();
        let binaries = origins.map(|origin| Ok((origin.clone(), origin.binary_in(recording)?)));
        let binaries = binaries.collect::<Result<_, Error>>()?;
        Ok(self.define(catalog, &binaries))
    }

    fn origins(&self) -> impl Iterator<Item = &Origin> {
        self.all.iter().filter_map(|(_, definition)| Some(&definition.code.as_ref()?.0))
    }

    fn define(self, catalog: &Catalog, binaries: &HashMap<Origin, Arc<Binary>>) -> Vec<FunctionId> {
        let define = |(key, SavedDefinition { aliases, address, code, declaration }): (Key, _)| {
            let code = code.map(|(origin, position)| (Arc::clone(&binaries[&origin]), position));
            catalog.define(
                &key.name,
                &key.module,
                key.identity,
                Definition { aliases, address, code, declaration },
            )
        };
        self.all.into_iter().map(define).collect()
    }
}
