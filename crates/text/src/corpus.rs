//! The live documents of one column of a snapshot, wherever they are indexed.

use std::sync::Arc;

use pennon_format::{Result, Store, unique_id};
use pennon_scan::{Addresses, Meter, Scan, Sources, address};

use crate::analyzer::Analyzer;
use crate::bits::Bits;
use crate::bm25::Bm25;
use crate::places::{Places, Run};
use crate::postings::Postings;
use crate::{Partition, Segment, Settings};

/// The files that a partition was read from, for a search that must do without them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A segment, by its index's name and its folder.
    Segment(String, String),
    /// The index beside a generation, by the source's position.
    Beside(usize),
    Memory,
}

/// A partition, as one snapshot sees it.
pub struct Member {
    pub(crate) origin: Origin,
    pub(crate) partition: Arc<Partition>,
    /// Each document's row, and the fragment in the high half.
    places: Arc<Places>,
    /// The fragments that count, in order, each with its source's position.
    sources: Vec<(u32, usize)>,
    /// The documents of live rows, under an id that changes with them. `None` if that is all.
    live: Option<(u64, Bits)>,
}

impl Member {
    /// A partition whose ids are positions in one source.
    pub fn of_source(partition: Arc<Partition>, source: usize, origin: Origin) -> Self {
        Self {
            origin,
            places: partition.ids.clone(),
            partition,
            sources: vec![(0, source)],
            live: None,
        }
    }

    /// The partitions of a segment, for some fragments that it covers and their sources.
    pub fn of_segment(
        segment: &Segment,
        mut sources: Vec<(u32, usize)>,
        meter: &Meter,
    ) -> Result<Vec<Self>> {
        sources.sort_unstable();
        let record = segment.record();
        let member = |(partition, places): &(Arc<Partition>, Arc<Places>)| {
            let mut sources = sources.clone();
            sources.retain(|&(fragment, _)| !places.runs_in(fragment).is_empty());
            Self {
                origin: Origin::Segment(record.name.clone(), record.folder.clone()),
                partition: partition.clone(),
                places: places.clone(),
                sources,
                live: None,
            }
        };
        Ok(segment
            .placed(meter)?
            .partitions
            .iter()
            .map(member)
            .collect())
    }

    /// The address of a document's row in the snapshot.
    #[inline]
    pub(crate) fn address(&self, document: u32) -> Option<u64> {
        let id = self.places.id_of(document)?;
        let found = self
            .sources
            .binary_search_by_key(&((id >> 32) as u32), |of| of.0);
        Some(address(self.sources[found.ok()?].1, id as u32))
    }

    pub(crate) fn live(&self) -> Option<&Bits> {
        self.live.as_ref().map(|(_, live)| live)
    }

    pub(crate) fn count_live(&self, postings: &Postings) -> u32 {
        match &self.live {
            Some((id, live)) => postings.count_in(*id, live),
            None => postings.count,
        }
    }

    /// The live documents among some rows.
    pub(crate) fn documents_in(&self, rows: &Addresses) -> Bits {
        let mut documents = Bits::none(self.partition.documents());
        for &(fragment, source) in &self.sources {
            let runs = self.places.runs_in(fragment);
            let first = runs.first().map_or(0, |run| run.row());
            let mut rows = rows.of(source).range(first..).peekable();
            for run in runs {
                while rows.next_if(|&row| row < run.row()).is_some() {}
                while let Some(row) = rows.next_if(|&row| row - run.row() < run.len) {
                    documents.insert(run.document + (row - run.row()));
                }
            }
        }
        self.live()
            .into_iter()
            .for_each(|live| documents.intersect(live));
        documents
    }

    fn find_live(&self, sources: &Sources, meter: &Arc<Meter>) -> Result<Bits> {
        let mut live = Bits::none(self.partition.documents());
        for &(fragment, source) in &self.sources {
            let dead = sources[source].dead(meter)?;
            for run @ &Run { document, len, .. } in self.places.runs_in(fragment) {
                let len = len.min(sources[source].rows().saturating_sub(run.row()));
                live.insert_range(document..document + len);
                dead.for_each_in(run.row()..run.row() + len, |row| {
                    live.remove(document + (row - run.row()))
                });
            }
        }
        Ok(live)
    }
}

pub struct Corpus {
    pub(crate) store: Store,
    /// The column's text.
    pub(crate) scan: Arc<Scan>,
    pub(crate) analyzer: Analyzer,
    pub(crate) members: Vec<Member>,
    pub(crate) bm25: Bm25,
}

impl Corpus {
    /// `members` must have each row of the scan's one column once. What was counted for an
    /// `earlier` corpus is kept where the same documents are live.
    pub fn new(
        store: &Store,
        scan: Scan,
        settings: &Settings,
        mut members: Vec<Member>,
        earlier: Option<&Self>,
        meter: &Arc<Meter>,
    ) -> Result<Self> {
        let known = earlier.iter().flat_map(|earlier| &earlier.members);
        let known: foldhash::HashMap<_, _> = known
            .filter_map(|of| Some((Arc::as_ptr(&of.partition), of.live.as_ref()?)))
            .collect();
        let (mut documents, mut tokens) = (0, 0);
        members.retain(|member| !member.sources.is_empty());
        for member in &mut members {
            let partition = &member.partition;
            let live = member.find_live(&scan.sources, meter)?;
            let (mut dead, mut dead_tokens) = (0, 0);
            live.for_each_absent(partition.documents(), |document| {
                dead += 1;
                dead_tokens += u64::from(partition.lengths[document]);
            });
            documents += partition.documents() as u64 - dead;
            tokens += partition.total_length - dead_tokens;
            let same = known.get(&Arc::as_ptr(partition)).filter(|of| of.1 == live);
            member.live = (dead > 0).then(|| (same.map_or_else(unique_id, |of| of.0), live));
        }
        Ok(Self {
            store: store.clone(),
            scan: Arc::new(scan),
            analyzer: Analyzer::new(settings)?,
            members,
            bm25: Bm25::new(documents, tokens),
        })
    }

    /// The memory that it holds on to.
    pub fn bytes(&self) -> usize {
        let bytes = |of: &Member| of.partition.bytes() + of.partition.documents() / 8;
        self.members.iter().map(bytes).sum()
    }

    /// How many segments of the table's index it reads.
    pub fn segments(&self) -> usize {
        let origins = self.members.chunk_by(|a, b| a.origin == b.origin);
        origins
            .filter(|of| matches!(of[0].origin, Origin::Segment(..)))
            .count()
    }
}
