//! Opens, on a worker, the snapshots that a plan names.

use std::sync::Arc;

use pennon_format::StoreOptions;
use pennon_table::Snapshot;

use crate::Result;
use crate::engine::Engine;

pub(super) struct Datasets {
    /// Confined to the worker's roots.
    pub(super) engine: Engine,
    pub(super) options: StoreOptions,
}

impl Datasets {
    pub(super) fn snapshot(&self, root: &str, pin: &[u8]) -> Result<Arc<Snapshot>> {
        let store = self.engine.open(root, &self.options)?;
        let snapshot = Snapshot::from_pin(&store, pin)?;
        // A cloned dataset keeps its data in the original, which must be under the roots too.
        snapshot
            .manifest
            .base_paths()
            .try_for_each(|base| self.engine.admit(base))?;
        Ok(snapshot)
    }
}
