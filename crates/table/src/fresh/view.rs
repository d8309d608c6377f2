//! Takes a snapshot of the base and the tier, reusing whatever the last one had read.

use std::sync::Arc;

use pennon_format::mem_wal::{Generation, Listed, Shard, ShardManifest, Tier};
use pennon_format::{CacheKey, Error, ErrorKind, Manifest, Result, Store};
use pennon_index::Catalog;
use pennon_scan::Source;
use pennon_scan::index::Indices;

use super::layer::{Columns, Layer, Part};
use super::restore::Cut;
use super::shadow::Shadow;
use super::tail::{Start, Tail};
use crate::{Job, Snapshot};

const MOST_ATTEMPTS: u32 = 200;

/// Caches the last snapshot of a table that has a tier, and separately the last one that was
/// rebuilt from a pin.
#[derive(Hash, PartialEq, Eq)]
struct RecentKey {
    root: String,
    options: usize,
    is_pinned: bool,
}

impl CacheKey for RecentKey {
    type Value = Arc<Snapshot>;
}

impl RecentKey {
    fn of(store: &Store, is_pinned: bool) -> Self {
        Self {
            root: store.root().to_owned(),
            options: store.options().fingerprint(),
            is_pinned,
        }
    }
}

pub(super) fn recent(store: &Store, is_pinned: bool) -> Option<Arc<Snapshot>> {
    store.cache().get(RecentKey::of(store, is_pinned))
}

pub(super) fn remember(store: &Store, is_pinned: bool, snapshot: &Arc<Snapshot>) {
    let Some(fresh) = &snapshot.fresh else { return };
    let wanted: usize = fresh.layers().map(|layer| layer.wanted_bytes()).sum();
    // A row has a bit in its source's mask, and about as much in those of the layers.
    let masks: usize = snapshot
        .sources
        .iter()
        .map(|source| 1024 + source.rows() as usize / 4)
        .sum();
    let bytes = wanted.min(fresh.columns.allowance.bytes()) + masks;
    store
        .cache()
        .insert(RecentKey::of(store, is_pinned), snapshot.clone(), bytes);
}

/// Makes the next snapshot read the whole tier anew.
pub(crate) fn forget(store: &Store) {
    store.cache().remove(RecentKey::of(store, false));
}

/// The tier as a snapshot has it.
pub(crate) struct Fresh {
    pub(super) tier: Tier,
    pub(super) columns: Arc<Columns>,
    pub(super) shards: Vec<ShardView>,
    /// One for each of the snapshot's sources.
    pub(super) shadows: Vec<Arc<Shadow>>,
}

#[derive(Clone)]
pub(super) struct ShardView {
    pub(super) shard: Shard,
    pub(super) manifest: ShardManifest,
    /// Whether the shard belongs to this tier, and not to an earlier one in the same folder.
    pub(super) is_live: bool,
    /// The generations that are not folded yet, oldest first.
    pub(super) generations: Vec<Arc<Layer>>,
    pub(super) tail: Tail,
}

impl ShardView {
    /// Oldest first.
    pub(super) fn layers(&self) -> impl DoubleEndedIterator<Item = &Arc<Layer>> {
        self.generations.iter().chain(&self.tail.layers)
    }

    fn is_same(&self, other: &Self) -> bool {
        let place = |view: &Self| {
            (
                view.shard.id,
                view.manifest.version(),
                view.manifest.modified(),
                view.tail.end,
            )
        };
        place(self) == place(other)
            && self
                .layers()
                .map(|layer| layer.id)
                .eq(other.layers().map(|layer| layer.id))
    }
}

/// A consistent snapshot of the base and the tier. Takes no lock, and retries if either changes
/// while it is read.
pub(crate) fn latest(store: &Store) -> Result<Arc<Snapshot>> {
    let mut known = recent(store, false);
    let mut manifest = known.as_ref().map_or_else(
        || Manifest::latest(store),
        |known| Ok(known.manifest.clone()),
    )?;
    for _ in 0..MOST_ATTEMPTS {
        let Some(tier) = Tier::of(&manifest)? else {
            known.inspect(|_| forget(store));
            return Ok(Snapshot::base(manifest));
        };
        let fresh = known.as_ref().and_then(|known| known.fresh.as_ref());
        let columns = Fresh::columns_for(fresh, &manifest)?;
        let reusable = fresh.filter(|fresh| Arc::ptr_eq(&fresh.columns, &columns));
        let restore = manifest.unsettled_restore()?;
        let is_same_record = reusable.is_some_and(|fresh| fresh.tier == tier)
            && known
                .as_ref()
                .map(|known| known.manifest.unsettled_restore())
                .transpose()?
                == Some(restore);
        let shards = read_shards(&manifest, &tier, &columns, reusable, is_same_record);

        // Read the base last. If a fold happened meanwhile, and vacuum then removed files, the
        // base's record of the tier shows it.
        let base = Manifest::latest(store)?;
        let is_same_tier = Arc::ptr_eq(&base, &manifest)
            || columns.layout.suits(&base)
                && Tier::of(&base)?.as_ref() == Some(&tier)
                && base.unsettled_restore()? == restore;
        manifest = base;
        if !is_same_tier {
            continue;
        }
        let Some(shards) = shards? else { continue };
        let has_moved = store
            .map_requests(&shards, |view| Ok(!view.shard.is_latest(&view.manifest)?))?
            .contains(&true);
        let is_unchanged = known
            .as_ref()
            .is_some_and(|known| Arc::ptr_eq(&known.manifest, &manifest))
            && reusable.is_some_and(|fresh| {
                fresh.shards.len() == shards.len()
                    && fresh
                        .shards
                        .iter()
                        .zip(&shards)
                        .all(|(old, new)| old.is_same(new))
            });
        if !is_unchanged {
            let snapshot = assemble(manifest.clone(), tier, columns, shards);
            remember(store, false, known.insert(snapshot));
        }
        if let (Some(snapshot), false) = (&known, has_moved) {
            return Ok(snapshot.clone());
        }
    }
    Err(Error::new(
        ErrorKind::Conflict,
        format!(
            "the fresh tier of {} changed during each of {MOST_ATTEMPTS} attempts to read it",
            store.root()
        ),
    ))
}

/// `None` if reading a shard failed and its manifest has changed since, so the caller should retry.
fn read_shards(
    base: &Manifest,
    tier: &Tier,
    columns: &Arc<Columns>,
    known: Option<&Fresh>,
    is_same_record: bool,
) -> Result<Option<Vec<ShardView>>> {
    let read = |shard: &Shard| {
        let view = known.and_then(|known| known.shard(shard));
        let unchanged = match view {
            Some(view) if is_same_record && shard.is_latest(&view.manifest)? => Some(view),
            _ => None,
        };
        let (manifest, is_live) = match unchanged {
            Some(view) => (view.manifest.clone(), view.is_live),
            None => {
                let manifest = shard.latest()?;
                let is_live = !manifest.is_retired() && !tier.inherited(base, &manifest)?;
                (manifest, is_live)
            }
        };
        let contents = || {
            let (generations, start) = match unchanged {
                Some(view) => (view.generations.clone(), view.tail.start),
                None => {
                    let (listed, start) = unfolded(base, tier, shard, &manifest)?;
                    (open_generations(shard, &listed, columns, view)?, start)
                }
            };
            let tail = view.filter(|_| is_same_record).map(|view| &view.tail);
            Ok((
                generations,
                Tail::read(shard, &manifest, start, columns, tail)?,
            ))
        };
        match if is_live {
            contents()
        } else {
            Ok(Default::default())
        } {
            Ok((generations, tail)) => Ok(Some(ShardView {
                shard: shard.clone(),
                manifest,
                is_live,
                generations,
                tail,
            })),
            Err(error) if shard.is_latest(&manifest)? => Err(error),
            Err(_) => Ok(None),
        }
    };
    Ok(base
        .store
        .map_requests(&tier.shards(&base.store)?, read)?
        .into_iter()
        .collect())
}

/// The generations and the log entries that count on top of a version.
fn unfolded(
    base: &Manifest,
    tier: &Tier,
    shard: &Shard,
    manifest: &ShardManifest,
) -> Result<(Vec<Listed>, Start)> {
    let watermark = tier.watermark(shard, manifest)?;
    if let Some(restore) = base.unsettled_restore()?
        && let Some(cut) = Cut::find(shard, manifest, watermark, restore, u64::MAX)?
    {
        return Ok((Vec::new(), cut.rest()));
    }
    Ok((
        manifest.generations_after(watermark.generation),
        Start::of(manifest, watermark),
    ))
}

pub(super) fn open_generations(
    shard: &Shard,
    listed: &[Listed],
    columns: &Arc<Columns>,
    known: Option<&ShardView>,
) -> Result<Vec<Arc<Layer>>> {
    let known = known.map_or(&[][..], |known| &known.generations);
    let find = |listed: &Listed| {
        let at = known
            .binary_search_by_key(&Some(listed.number), |layer| {
                layer.listed().map(|listed| listed.number)
            })
            .ok()?;
        Some(known[at].clone()).filter(|layer| {
            layer
                .listed()
                .is_some_and(|known| known.folder == listed.folder)
        })
    };
    let open = |listed: &Listed| {
        let generation = Generation::open(shard, &listed.folder, &columns.layout)?;
        Ok(Layer::of_generation(columns, listed.clone(), generation))
    };
    let found: Option<Vec<_>> = listed.iter().map(find).collect();
    found.map_or_else(
        || {
            shard.store.map_requests(listed, |listed| {
                find(listed).map_or_else(|| open(listed), Ok)
            })
        },
        Ok,
    )
}

/// A shadow for each part of a shard's layers, newest first.
pub(super) fn shadows_within(columns: &Arc<Columns>, view: &ShardView) -> Vec<Arc<Shadow>> {
    let layers: Vec<_> = view.layers().rev().cloned().collect();
    let mut shadows = Vec::new();
    for (age, layer) in layers.iter().enumerate() {
        let shadow = |(index, part)| Shadow {
            columns: columns.clone(),
            part,
            own: Some((layer.clone(), index)),
            newer: layers[..age].into(),
        };
        shadows.extend(
            layer
                .parts()
                .into_iter()
                .enumerate()
                .map(shadow)
                .map(Arc::new),
        );
    }
    shadows
}

/// Puts the sources in stored order: the tails, the generations, then the base, each newest first.
pub(super) fn assemble(
    manifest: Arc<Manifest>,
    tier: Tier,
    columns: Arc<Columns>,
    shards: Vec<ShardView>,
) -> Arc<Snapshot> {
    let mut shadows: Vec<_> = shards
        .iter()
        .flat_map(|view| shadows_within(&columns, view))
        .collect();
    shadows.sort_by_key(|shadow| matches!(shadow.part, Part::Stored(..)));
    let mut fresh = Fresh {
        tier,
        columns,
        shards,
        shadows,
    };
    let base = fresh.shadows_on(&manifest.fragments, Catalog::of(&manifest));
    fresh.shadows.extend(base);
    let sources = match fresh.layers().next() {
        Some(_) => fresh.shadows.iter().map(Shadow::source).collect(),
        None => Snapshot::base(manifest.clone()).sources.clone(),
    };
    Arc::new(Snapshot {
        manifest,
        sources,
        fresh: Some(fresh),
    })
}

impl Fresh {
    /// Reuses the known [`Columns`] if they suit the manifest. Known layers can be reused only
    /// then.
    pub(super) fn columns_for(
        known: Option<&Self>,
        manifest: &Arc<Manifest>,
    ) -> Result<Arc<Columns>> {
        let known = known
            .map(|known| &known.columns)
            .filter(|columns| columns.layout.suits(manifest));
        known.map_or_else(|| Columns::of(manifest), |columns| Ok(columns.clone()))
    }

    pub(super) fn shard(&self, shard: &Shard) -> Option<&ShardView> {
        let at = self
            .shards
            .binary_search_by_key(&shard.id, |view| view.shard.id)
            .ok()?;
        Some(&self.shards[at]).filter(|view| view.shard.store.root() == shard.store.root())
    }

    pub(super) fn layers(&self) -> impl Iterator<Item = &Arc<Layer>> {
        self.shards.iter().flat_map(ShardView::layers)
    }

    /// The id of the run of log entries that a source is, if it is one. It lasts as long as the run.
    pub(crate) fn run_of(&self, source: usize) -> Option<u64> {
        match self.shadows.get(source)?.part {
            Part::Memory(id, _) => Some(id),
            Part::Stored(..) => None,
        }
    }

    /// A shadow for each of some base fragments. The layers of every shard hide the base's rows.
    pub(super) fn shadows_on<'a>(
        &self,
        fragments: impl IntoIterator<Item = &'a Arc<pennon_format::Fragment>>,
        indices: Option<Arc<dyn Indices>>,
    ) -> Vec<Arc<Shadow>> {
        let newer: Arc<[_]> = self.layers().cloned().collect();
        let shadow = |fragment: &Arc<_>| Shadow {
            columns: self.columns.clone(),
            part: Part::Stored(Arc::clone(fragment), indices.clone()),
            own: None,
            newer: newer.clone(),
        };
        fragments.into_iter().map(shadow).map(Arc::new).collect()
    }

    /// What is wrong with the tier, though its rows can be read.
    pub(crate) fn problems(&self, sources: &[Arc<Source>], job: &Job) -> Result<Vec<String>> {
        let mut problems = Vec::new();
        for ShardView { shard, tail, .. } in self.shards.iter().filter(|view| view.is_live) {
            let highest = shard.highest_entry()?;
            let end = shard.end_of_log(tail.end)?;
            if highest > end && shard.latest()?.flushed_through() <= end {
                problems.push(shard.missing_entry(end + 1).to_string());
            }
        }
        match self.require_one_shard_a_key(sources, job) {
            Err(error) if error.kind() == ErrorKind::Invalid => problems.push(error.to_string()),
            // Any damage was already reported when the sources were read.
            _ => job.meter.check()?,
        }
        Ok(problems)
    }
}
