//! The rows that a partition's documents stand for.

/// Consecutive documents whose rows have consecutive ids, all with the same high half.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub(crate) document: u32,
    pub(crate) len: u32,
    pub(crate) id: u64,
}

impl Run {
    /// The row of the first document, if the ids are addresses.
    pub(crate) fn row(self) -> u32 {
        self.id as u32
    }
}

pub(crate) struct Places {
    by_document: Vec<Run>,
    by_id: Vec<Run>,
}

impl Places {
    /// From the id of each document that has a row.
    pub(crate) fn new(ids: impl IntoIterator<Item = (u32, u64)>) -> Self {
        let mut by_document: Vec<Run> = Vec::new();
        for (document, id) in ids {
            let continues = |last: &&mut Run| {
                last.document + last.len == document
                    && last.id.checked_add(last.len.into()) == Some(id)
                    && id as u32 != 0
            };
            match by_document.last_mut().filter(continues) {
                Some(last) => last.len += 1,
                None => by_document.push(Run {
                    document,
                    len: 1,
                    id,
                }),
            }
        }
        let mut by_id = by_document.clone();
        by_id.sort_by_key(|run| run.id);
        Self { by_document, by_id }
    }

    pub(crate) fn bytes(&self) -> usize {
        2 * size_of_val(&self.by_id[..])
    }

    /// Each document that has a row, with its id.
    pub(crate) fn ids(&self) -> impl Iterator<Item = (u32, u64)> {
        let each =
            |run: Run| (0..run.len).map(move |at| (run.document + at, run.id + u64::from(at)));
        self.by_document.iter().copied().flat_map(each)
    }

    #[inline]
    pub(crate) fn id_of(&self, document: u32) -> Option<u64> {
        let runs = &self.by_document;
        let after = runs.partition_point(|run| run.document <= document);
        let run = runs[..after].last()?;
        let at = document - run.document;
        (at < run.len).then(|| run.id + u64::from(at))
    }

    /// The runs, in the order of their ids.
    pub(crate) fn runs(&self) -> &[Run] {
        &self.by_id
    }

    /// The runs whose ids are addresses in a fragment.
    pub(crate) fn runs_in(&self, fragment: u32) -> &[Run] {
        let fragment_of = |run: &Run| (run.id >> 32) as u32;
        let first = self
            .by_id
            .partition_point(|run| fragment_of(run) < fragment);
        let end = self
            .by_id
            .partition_point(|run| fragment_of(run) <= fragment);
        &self.by_id[first..end]
    }
}
