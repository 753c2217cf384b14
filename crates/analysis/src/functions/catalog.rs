//! Functions by number.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::{HashMap, HashSet};

use super::function::{Definition, Function, Identity};

/// Threads race for these numbers, so no output may depend on their values or their order.
pub(crate) type FunctionId = u32;

/// Numbers functions for all threads and recordings.
#[derive(Debug, Default)]
pub(crate) struct Catalog(Mutex<Numbered>);

#[derive(Debug, Default)]
struct Numbered {
    functions: Vec<Function>,
    ids: HashMap<Function, FunctionId>,
    /// Lets the functions of a module share its name.
    modules: HashSet<Arc<str>>,
}

impl Catalog {
    /// For what has only a name, such as a marker.
    pub(crate) fn id(&self, name: &str, module: &str) -> FunctionId {
        self.define(name, module, Identity::default(), Definition::default())
    }

    pub(super) fn define(
        &self,
        name: &str,
        module: &str,
        identity: Identity,
        definition: Definition,
    ) -> FunctionId {
        let Numbered { functions, ids, modules } = &mut *self.lock();
        let module = modules.get(module).cloned().unwrap_or_else(|| module.into());
        let function = Function::new(name.into(), module, identity, definition);
        if let Some(&id) = ids.get(&function) {
            functions[id as usize].merge(&function);
            return id;
        }
        let id = functions.len() as FunctionId;
        modules.insert(Arc::clone(&function.module));
        ids.insert(function.clone(), id);
        functions.push(function);
        id
    }

    fn lock(&self) -> MutexGuard<'_, Numbered> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One thread's copy of a [`Catalog`], which it can read without a lock.
#[derive(Debug, Default)]
pub(crate) struct Functions(Vec<Function>);

impl Functions {
    #[inline]
    pub(crate) fn get(&mut self, catalog: &Catalog, id: FunctionId) -> &Function {
        if id as usize >= self.0.len() {
            self.update(catalog);
        }
        &self[id]
    }

    pub(crate) fn as_slice(&self) -> &[Function] {
        &self.0
    }

    /// For each function, whether its place is among these.
    pub(crate) fn flags(&self, places: &[usize]) -> Vec<bool> {
        let mut flags = vec![false; self.0.len()];
        places.iter().for_each(|&place| flags[place] = true);
        flags
    }

    pub(crate) fn update(&mut self, catalog: &Catalog) {
        self.0.extend_from_slice(&catalog.lock().functions[self.0.len()..]);
    }
}

impl std::ops::Index<FunctionId> for Functions {
    type Output = Function;

    fn index(&self, id: FunctionId) -> &Function {
        &self.as_slice()[id as usize]
    }
}
