//! Takes a snapshot of the base and the tier, reusing whatever the last one had read.

use std::sync::{Arc, LazyLock};

use pennon_format::mem_wal::{Generation, Listed, Shard, ShardManifest, Tier};
use pennon_format::{Cache, Error, ErrorKind, Manifest, Result, Store};
use pennon_scan::Source;

use super::layer::{Body, Columns, Layer, Part};
use super::shadow::Shadow;
use super::tail::{Start, Tail};
use crate::{Job, Snapshot};

const MOST_ATTEMPTS: u32 = 200;
/// A larger tier counts as this much, since a table that is not cached would be read anew for every query.
const MOST_WEIGHT: usize = 128 << 20;

/// The last snapshot of each table that has a tier, and apart from it the last that was rebuilt from a pin.
static RECENT: LazyLock<Cache<Place, Option<Arc<Snapshot>>>> = LazyLock::new(|| Cache::new(1024));

type Place = (String, usize, bool);

fn place(store: &Store, is_pinned: bool) -> Place {
    (
        store.root().to_owned(),
        store.options().fingerprint(),
        is_pinned,
    )
}

pub(super) fn recent(store: &Store, is_pinned: bool) -> Option<Arc<Snapshot>> {
    RECENT.get(&place(store, is_pinned)).flatten()
}

pub(super) fn remember(store: &Store, is_pinned: bool, snapshot: Option<&Arc<Snapshot>>) {
    let layers = snapshot
        .iter()
        .flat_map(|snapshot| &snapshot.fresh)
        .flat_map(Fresh::layers);
    let bytes = MOST_WEIGHT.min(layers.map(|layer| layer.heap_bytes()).sum::<usize>() + (1 << 20));
    RECENT.insert(place(store, is_pinned), snapshot.cloned(), bytes);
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
    /// Whether it belongs to this tier, and not to an earlier one in the same folder.
    pub(super) is_live: bool,
    /// Those that the base lacks, oldest first.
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

pub(crate) fn latest(store: &Store) -> Result<Arc<Snapshot>> {
    let mut known = recent(store, false);
    let mut manifest = known.as_ref().map_or_else(
        || Manifest::latest(store),
        |known| Ok(known.manifest.clone()),
    )?;
    for _ in 0..MOST_ATTEMPTS {
        let Some(tier) = Tier::of(&manifest)? else {
            known.inspect(|_| remember(store, false, None));
            return Ok(Snapshot::base(manifest));
        };
        let fresh = known.as_ref().and_then(|known| known.fresh.as_ref());
        let columns = Fresh::columns_for(fresh, &manifest)?;
        let reusable = fresh.filter(|fresh| Arc::ptr_eq(&fresh.columns, &columns));
        let shards = read_shards(&manifest, &tier, &columns, reusable);

        // The base is read last. A fold that came before it, and whatever vacuum then removed, shows in its record.
        let base = Manifest::latest(store)?;
        let is_same_tier = Arc::ptr_eq(&base, &manifest)
            || columns.layout.suits(&base) && Tier::of(&base)?.as_ref() == Some(&tier);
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
            known = Some(assemble(manifest.clone(), tier, columns, shards));
            remember(store, false, known.as_ref());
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

/// `None` if a file was missing because its shard had moved on.
fn read_shards(
    base: &Manifest,
    tier: &Tier,
    columns: &Arc<Columns>,
    known: Option<&Fresh>,
) -> Result<Option<Vec<ShardView>>> {
    let read = |shard: &Shard| {
        let view = known.and_then(|known| known.shard(shard));
        let is_same_record = known.is_some_and(|known| known.tier == *tier);
        let (manifest, is_live) = match view {
            Some(view) if is_same_record && shard.is_latest(&view.manifest)? => {
                (view.manifest.clone(), view.is_live)
            }
            _ => {
                let manifest = shard.latest()?;
                let is_live = !manifest.is_retired() && !tier.inherited(base, &manifest)?;
                (manifest, is_live)
            }
        };
        let contents = || {
            let listed = manifest.generations_after(tier.folded_generation(shard.id));
            let tail = view.filter(|_| is_same_record).map(|view| &view.tail);
            Ok((
                open_generations(shard, &listed, columns, view)?,
                Tail::read(shard, Start::of(shard, &manifest, tier), columns, tail)?,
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
        Ok(Layer::new(
            columns,
            Body::Generation(listed.clone(), generation),
        ))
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

/// Puts the sources in stored order: the tails, the generations, then the base, each newest first.
pub(super) fn assemble(
    manifest: Arc<Manifest>,
    tier: Tier,
    columns: Arc<Columns>,
    shards: Vec<ShardView>,
) -> Arc<Snapshot> {
    let mut shadows = Vec::new();
    for view in &shards {
        let layers: Vec<_> = view.layers().rev().cloned().collect();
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
    }
    shadows.sort_by_key(|shadow| matches!(shadow.part, Part::Stored(_)));
    let mut fresh = Fresh {
        tier,
        columns,
        shards,
        shadows,
    };
    fresh.shadows.extend(fresh.shadows_on(&manifest.fragments));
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
    /// Layers can be reused only if this gives the columns that they have.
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

    /// Every shard hides the base's rows.
    pub(super) fn shadows_on<'a>(
        &self,
        fragments: impl IntoIterator<Item = &'a Arc<pennon_format::Fragment>>,
    ) -> Vec<Arc<Shadow>> {
        let newer: Arc<[_]> = self.layers().cloned().collect();
        let shadow = |fragment: &Arc<_>| Shadow {
            columns: self.columns.clone(),
            part: Part::Stored(Arc::clone(fragment)),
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
            // Reading the sources has shown any damage.
            _ => job.meter.check()?,
        }
        Ok(problems)
    }
}
