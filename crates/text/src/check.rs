//! Checks that a segment lists each token of each row that it covers, and nothing else.
//!
//! Both sides are read in their own order, and summed up in a way that order does not change.

use std::hash::{BuildHasher, Hash};
use std::num::Wrapping;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::UInt64Type;
use foldhash::quality::FixedState;
use pennon_format::{Error, Result};
use pennon_scan::index::Work;
use pennon_scan::{Meter, Plan, Queue, Scan, Worker, in_parallel};

use crate::analyzer::{Lexer, for_each_text};
use crate::postings::Cursor;
use crate::{Corpus, Member, Segment};

type Sum = Wrapping<u64>;

/// Odd, so that no product of these is zero.
fn signature(of: impl Hash) -> Sum {
    Wrapping(FixedState::default().hash_one(of) | 1)
}

/// What the sums take in, beside each row's tokens.
#[derive(Clone, Copy)]
struct Compared {
    positions: bool,
    lengths: bool,
}

/// What a token at a position adds to its row's sum. A row's length adds itself.
fn occurrence(token: Sum, position: Option<u32>) -> Sum {
    position.map_or(token, |position| token * signature(position))
}

impl Segment {
    /// Reads the whole segment and its column, and fails if they disagree.
    pub fn check(&self, work: Work) -> Result<()> {
        let manifest = &self.manifest;
        let folder = self.folder()?;
        let settings = folder.settings()?;
        let covered = self.covered(work.meter)?;
        let mut fragments = manifest.fragments.clone();
        fragments.retain(|fragment| covered.contains(fragment.id() as u32));
        let sources = fragments
            .iter()
            .map(|fragment| fragment.id() as u32)
            .zip(0..);
        let members = Member::of_segment(self, sources.collect(), work.meter)?;
        let compared = Compared {
            positions: members.iter().all(|member| member.partition.has_positions),
            // Lance's releases disagree on whether an identifier counts beside its parts.
            lengths: !(settings.split_identifiers && settings.preserve_original),
        };
        let scan = Scan::of_column(&manifest.schema, &self.column, &fragments)?;
        let corpus = Corpus::new(&manifest.store, scan, &settings, members, None, work.meter)?;

        let listed = in_parallel(work.threads, corpus.members.len(), |index| {
            sum_listed(&corpus.members[index], compared, work.meter)
        })?;
        if listed.into_iter().sum::<Sum>() == sum_text(&corpus, compared, work)? {
            return Ok(());
        }
        let error = Error::damaged("it does not list the tokens that its rows have");
        Err(error.in_file(&folder.store.locate(&folder.path)))
    }
}

fn sum_listed(member: &Member, compared: Compared, meter: &Meter) -> Result<Sum> {
    let partition = &member.partition;
    let mut tokens = vec![Sum::default(); partition.counts.len()];
    partition.for_each_token(|token, number| {
        if let Some(slot) = tokens.get_mut(number as usize) {
            *slot = signature(token);
        }
    });
    let length = |&length: &u32| Wrapping(u64::from(length) * u64::from(compared.lengths));
    let mut by_document: Vec<Sum> = partition.lengths.iter().map(length).collect();
    let mut positions = Vec::new();
    partition.for_each_list(meter, |postings| {
        let token = tokens[postings.token as usize];
        let stored = compared
            .positions
            .then(|| partition.positions(postings.token, meter));
        let mut stored = stored.transpose()?;
        let mut cursor = Cursor::new(postings);
        let mut next = 0;
        while let Some((document, frequency)) = cursor.seek(next) {
            by_document[document as usize] += match &mut stored {
                Some(stored) => {
                    stored.read(cursor.place(), &mut positions)?;
                    positions
                        .iter()
                        .map(|&at| occurrence(token, Some(at)))
                        .sum()
                }
                None => token * Wrapping(frequency.into()),
            };
            next = document + 1;
        }
        Ok(())
    })?;
    let of_row = |(document, sum): (u32, Sum)| {
        let is_live = member.live().is_none_or(|live| live.contains(document));
        Some(sum * signature(member.address(document).filter(|_| is_live)?))
    };
    Ok((0..).zip(by_document).filter_map(of_row).sum())
}

fn sum_text(corpus: &Corpus, compared: Compared, work: Work) -> Result<Sum> {
    let plan = Plan::new(Scan::clone(&corpus.scan), work.threads, work.meter)?;
    let workers = plan.workers();
    let queue = Queue::new(Arc::new(plan), work.meter);
    let sums = in_parallel(workers, workers, |_| {
        let mut lexer = Lexer::new(&corpus.analyzer);
        let mut total = Sum::default();
        for batch in Worker::new(&queue) {
            let batch = batch?;
            let addresses = batch.column(1).as_primitive::<UInt64Type>();
            for_each_text(batch.column(0), |row, text| {
                let mut sum = Sum::default();
                let meaning = |token: &str| Some(signature(token.as_bytes()));
                lexer.read(text, meaning, |token, at| {
                    sum += occurrence(token, compared.positions.then_some(at))
                        + Wrapping(compared.lengths.into());
                });
                total += sum * signature(addresses.value(row));
            })?;
        }
        Ok(total)
    })?;
    Ok(sums.into_iter().sum())
}
