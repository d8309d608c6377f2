//! The tier that a writer writes to, and the shards that it has claimed there.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use arrow::array::RecordBatch;
use pennon_format::mem_wal::{Layout, Lock, Shard, ShardManifest, Tier, Uuid};
use pennon_format::{Edit, Error, ErrorKind, Manifest, Result, Staging, TableSchema, commit};

use super::log::{Log, retire_dead_shards};
use super::maintenance::Backlog;
use super::restore::{InFlight, settle_with};
use super::route::{Label, Router};
use crate::Job;
use crate::write::retrying;

pub(super) struct Target {
    /// The last version that was seen to name the tier.
    pub(super) base: Arc<Manifest>,
    tier: Tier,
    router: Router,
    /// The columns that the router is for.
    routed: Arc<TableSchema>,
    logs: BTreeMap<Uuid, Log>,
    /// What has been logged, or found unflushed in a newly claimed log, since this was last taken.
    pub(super) written: Backlog,
    /// Set for good once another writer has taken over.
    pub(super) fenced: Option<Error>,
}

impl Target {
    /// Starts a tier if the table has none.
    pub(super) fn open(layout: &Layout, lock: &Lock, job: &Job) -> Result<Self> {
        let store = &layout.manifest.store;
        let (base, tier) = retrying(store, job, || {
            let mut base = settle_with(store, lock, &InFlight::new(), job)?;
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
            routed: base.schema.clone(),
            written: Backlog::default(),
            base,
            tier,
            logs: BTreeMap::new(),
            fenced: None,
        })
    }

    /// Readies the routing of rows that have a layout's columns.
    pub(super) fn follow(&mut self, layout: &Layout, job: &Job) -> Result<()> {
        let schema = &layout.manifest.schema;
        if !Arc::ptr_eq(schema, &self.routed) && !schema.same_columns(&self.routed) {
            self.check()?;
            self.router = Router::new(&layout.manifest, &self.tier, job)?;
        }
        self.routed = schema.clone();
        Ok(())
    }

    /// Claims the shards of some rows, after which no other machine can change their keys unnoticed.
    pub(super) fn claim_for(&mut self, rows: &RecordBatch, lock: &Lock, job: &Job) -> Result<()> {
        let parts = self.router.split(rows)?.into_iter();
        let shards: Vec<_> = parts.map(|(shard, label, _)| (shard, label)).collect();
        self.claim(shards.iter(), lock, job)
    }

    /// Appends the rows to their shards' logs.
    pub(super) fn append<'a>(
        &mut self,
        layout: &Layout,
        group: impl Iterator<Item = &'a RecordBatch>,
        lock: &Lock,
        job: &Job,
    ) -> Result<()> {
        let mut by_shard = BTreeMap::<(Uuid, Label), Vec<RecordBatch>>::new();
        for rows in group {
            for (shard, label, rows) in self.router.split(rows)? {
                by_shard.entry((shard, label)).or_default().push(rows);
            }
        }
        self.claim(by_shard.keys(), lock, job)?;
        loop {
            let mut in_flight = InFlight::new();
            for ((id, _), batches) in &by_shard {
                let log = self
                    .logs
                    .get_mut(id)
                    .ok_or_else(|| Error::internal("a shard was not claimed"))?;
                let bytes = log.append(layout, batches)?;
                in_flight.entry(*id).or_insert(log.end);
                self.written.add(1, bytes);
            }
            // Settling a restore may set these entries aside with the earlier ones, so they are
            // then written again.
            if !self.check_and_settle(lock, &in_flight, job)? {
                return Ok(());
            }
        }
    }

    /// Every shard is claimed before any is written, so that a refusal leaves no part of a batch
    /// behind.
    fn claim<'a>(
        &mut self,
        shards: impl Iterator<Item = &'a (Uuid, Label)> + Clone,
        lock: &Lock,
        job: &Job,
    ) -> Result<()> {
        if shards.clone().any(|(id, _)| !self.logs.contains_key(id)) {
            self.check_and_settle(lock, &InFlight::new(), job)?;
        }
        for (id, label) in shards {
            if let Entry::Vacant(slot) = self.logs.entry(*id) {
                let store = &self.base.store;
                let folder = &self.tier.folder;
                let folded = Tier::of(&self.base)?
                    .map(|tier| tier.recorded(*id))
                    .unwrap_or_default();
                let mark = |manifest: &mut ShardManifest| {
                    // A branch or a clone has the watermark without the shard's files.
                    if manifest.version() == 0 {
                        manifest.start_after(folded);
                    }
                    manifest.set_writers_see_restores();
                    self.router.sharding.mark(manifest, label.as_deref());
                };
                let log = Log::claim(&Shard::new(store, folder, *id), lock, mark, job)?;
                // The process that wrote to these folders may have died before syncing them.
                ["_versions", "", folder]
                    .into_iter()
                    .try_for_each(|folder| store.sync_folder(folder))?;
                self.written.add(log.unflushed_entries(), log.found_bytes);
                slot.insert(log);
            }
        }
        Ok(())
    }

    /// Checks that the tier is still the table's, and settles any restore. Returns whether there
    /// was one.
    fn check_and_settle(&mut self, lock: &Lock, in_flight: &InFlight, job: &Job) -> Result<bool> {
        self.check()?;
        if self.base.unsettled_restore()?.is_none() {
            return Ok(false);
        }
        settle_with(&self.base.store, lock, in_flight, job)?;
        self.check().map(|()| true)
    }

    pub(super) fn is_ours(&mut self) -> bool {
        self.check().is_ok() && self.logs.values_mut().all(|log| log.refresh().is_ok())
    }

    /// Fails unless every version since the last check names this tier.
    pub(super) fn check(&mut self) -> Result<()> {
        if let Some(fenced) = &self.fenced {
            return Err(fenced.clone());
        }
        let store = &self.base.store;
        let seen = self.base.version();
        let latest = Manifest::latest(store)?;
        if (latest.version(), latest.time()) != (seen, self.base.time()) {
            let is_named = Tier::of(&latest)?.is_some_and(|tier| tier.folder == self.tier.folder);
            if !is_named
                || latest.version() <= seen
                || !self.tier.spans(store, seen, latest.version())?
            {
                let message = format!(
                    "this writer was fenced: {} was overwritten, or has lost its fresh tier",
                    store.root()
                );
                return Err(Error::new(ErrorKind::Conflict, message));
            }
            self.base = latest;
        }
        Ok(())
    }
}
