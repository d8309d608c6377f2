//! The tier that a writer writes to, and the shards that it has claimed there.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use arrow::array::RecordBatch;
use pennon_format::mem_wal::{Layout, Lock, Shard, Tier, Uuid};
use pennon_format::{Edit, Error, ErrorKind, Manifest, Result, Staging, commit};

use super::log::{Log, retire_dead_shards};
use super::maintenance::Backlog;
use super::route::{Label, Router};
use crate::Job;
use crate::write::retrying;

pub(super) struct Target {
    /// The last version that was seen to name the tier.
    base: Arc<Manifest>,
    tier: Tier,
    router: Router,
    logs: BTreeMap<Uuid, Log>,
    /// Set for good once another writer has taken over.
    pub(super) fenced: Option<Error>,
}

impl Target {
    /// Starts a tier if the table has none.
    pub(super) fn open(layout: &Layout, job: &Job) -> Result<Self> {
        let store = &layout.manifest.store;
        let (base, tier) = retrying(store, job, || {
            let mut base = Manifest::latest(store)?;
            if !base.schema.same_columns(&layout.manifest.schema) {
                let message = format!(
                    "another writer changed the columns of {}; nothing was written",
                    store.root()
                );
                return Err(Error::new(ErrorKind::Conflict, message));
            }
            let is_new = Tier::of(&base)?.is_none();
            retire_dead_shards(store, is_new, job)?;
            if is_new {
                base =
                    commit(&Staging::new(store), Some(&base), &Edit::StartMemWal)?.unwrap_or(base);
            }
            Ok(Tier::of(&base)?.map(|tier| (base, tier)))
        })?;
        Ok(Self {
            router: Router::new(&base, &tier, job)?,
            base,
            tier,
            logs: BTreeMap::new(),
            fenced: None,
        })
    }

    /// Gives what it added to the logs or found there.
    pub(super) fn append<'a>(
        &mut self,
        layout: &Layout,
        group: impl Iterator<Item = &'a RecordBatch>,
        lock: &Lock,
        job: &Job,
    ) -> Result<Backlog> {
        let (mut by_shard, mut written) = (
            BTreeMap::<(Uuid, Label), Vec<RecordBatch>>::new(),
            Backlog::default(),
        );
        for rows in group {
            for (shard, label, rows) in self.router.split(rows)? {
                by_shard.entry((shard, label)).or_default().push(rows);
            }
        }
        // Every shard is claimed before any is written, so that a refusal leaves no part of a batch behind.
        if by_shard.keys().any(|(id, _)| !self.logs.contains_key(id)) {
            self.check()?;
        }
        for (id, label) in by_shard.keys() {
            if let Entry::Vacant(slot) = self.logs.entry(*id) {
                let (store, folder) = (&self.base.store, &self.tier.folder);
                let mark = |manifest: &mut _| self.router.sharding.mark(manifest, label.as_deref());
                let log = Log::claim(&Shard::new(store, folder, *id), lock, mark, job)?;
                // The process that made these may not have lived to sync them.
                ["_versions", "", folder]
                    .into_iter()
                    .try_for_each(|folder| store.sync_folder(folder))?;
                written.add(log.unflushed_entries(), log.found_bytes);
                slot.insert(log);
            }
        }
        for ((id, _), batches) in &by_shard {
            let log = self
                .logs
                .get_mut(id)
                .ok_or_else(|| Error::internal("a shard was not claimed"))?;
            written.add(1, log.append(layout, batches)?);
        }
        self.check().map(|()| written)
    }

    pub(super) fn is_ours(&mut self) -> bool {
        self.check().is_ok() && self.logs.values_mut().all(|log| log.refresh().is_ok())
    }

    /// Fails unless every version since the last look names this tier.
    fn check(&mut self) -> Result<()> {
        if let Some(fenced) = &self.fenced {
            return Err(fenced.clone());
        }
        let (store, seen) = (&self.base.store, self.base.version());
        let latest = Manifest::latest(store)?;
        if (latest.version(), latest.time()) != (seen, self.base.time()) {
            let is_named = Tier::of(&latest)?.is_some_and(|tier| tier.folder == self.tier.folder);
            if !is_named
                || latest.version() <= seen
                || !self.tier.spans(store, seen, latest.version())?
            {
                let message = format!(
                    "this writer was fenced: {} was overwritten, or its fresh tier was dropped",
                    store.root()
                );
                return Err(Error::new(ErrorKind::Conflict, message));
            }
            self.base = latest;
        }
        Ok(())
    }
}
