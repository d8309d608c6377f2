//! Finds the rows that have some tokens in order: by their stored positions, or else in their text.

use std::sync::Arc;

use pennon_format::Result;
use pennon_scan::{Addresses, Meter, Take};

use crate::Corpus;
use crate::analyzer::{Lexer, Token, for_each_text};
use crate::bits::Bits;
use crate::corpus::Member;
use crate::postings::{Cursor, Postings};

/// How far each token stands from the first. A stop word leaves a gap, which any word fills.
pub(crate) fn offsets(tokens: &[Token]) -> Vec<u32> {
    let first = tokens.iter().map(|token| token.position).min().unwrap_or(0);
    tokens.iter().map(|token| token.position - first).collect()
}

/// Where a phrase starts in a text, given each token's ascending positions there.
pub(crate) fn starts<'a>(
    offsets: &'a [u32],
    positions: &'a [impl AsRef<[u32]>],
) -> impl Iterator<Item = u32> + 'a {
    let firsts = positions.first().map_or(&[][..], AsRef::as_ref).iter();
    let starts = firsts.filter_map(|position| position.checked_sub(offsets[0]));
    starts.filter(|&start| {
        let is_there = |(offset, positions): (&u32, &[u32])| {
            positions
                .binary_search(&start.saturating_add(*offset))
                .is_ok()
        };
        offsets
            .iter()
            .zip(positions.iter().map(AsRef::as_ref))
            .all(is_there)
    })
}

pub(crate) struct Phrase<'a> {
    pub(crate) corpus: &'a Corpus,
    pub(crate) tokens: Vec<&'a str>,
    pub(crate) offsets: &'a [u32],
    pub(crate) meter: &'a Arc<Meter>,
}

impl Phrase<'_> {
    /// The live rows that have the phrase, `within` some if those are given. `lists` has the tokens'
    /// postings in each member, unless that lacks one.
    pub(crate) fn find(
        &self,
        lists: impl Iterator<Item = Option<Vec<Arc<Postings>>>>,
        within: Option<&Addresses>,
    ) -> Result<Addresses> {
        // One token has no order, and nor have n-grams, which all stand at the same position.
        let has_order = self.offsets.iter().any(|&offset| offset > 0);
        let mut found = Addresses::default();
        let mut unsure = Vec::new();
        for (member, lists) in self.corpus.members.iter().zip(lists) {
            self.meter.check()?;
            let Some(lists) = lists else { continue };
            let narrowed = within.map(|rows| member.documents_in(rows));
            let mut documents = having_all(&lists, narrowed.as_ref().or(member.live()));
            let mut is_sure = !has_order || documents.is_empty();
            if !is_sure && member.partition.has_positions {
                match self.in_order(member, &lists, &documents) {
                    Ok(kept) => (documents, is_sure) = (kept, true),
                    Err(error) if error.is_permanent() => {
                        self.meter
                            .warn(&format!("an index's positions are not used: {error}"));
                    }
                    Err(error) => return Err(error),
                }
            }
            let addresses = documents.into_iter().filter_map(|of| member.address(of));
            if is_sure {
                found.extend(addresses);
            } else {
                unsure.extend(addresses);
            }
        }
        unsure.sort_unstable();
        found.extend(self.in_text(&unsure)?);
        Ok(found)
    }

    /// Those of some documents with all the tokens whose positions make the phrase.
    fn in_order(
        &self,
        member: &Member,
        lists: &[Arc<Postings>],
        documents: &[u32],
    ) -> Result<Vec<u32>> {
        let mut readers = Vec::new();
        for postings in lists {
            let positions = member.partition.positions(postings.token, self.meter)?;
            readers.push((Cursor::new(postings), positions));
        }
        let mut positions = vec![Vec::new(); lists.len()];
        let mut kept = Vec::new();
        for &document in documents {
            for ((cursor, stored), positions) in readers.iter_mut().zip(&mut positions) {
                cursor.seek(document);
                stored.read(cursor.place(), positions)?;
            }
            kept.extend(starts(self.offsets, &positions).next().map(|_| document));
        }
        Ok(kept)
    }

    /// Those of some rows whose text has the phrase.
    fn in_text(&self, addresses: &[u64]) -> Result<Vec<u64>> {
        let first_place = |token: &str| self.tokens.iter().position(|own| *own == token);
        let places: Vec<_> = self
            .tokens
            .iter()
            .filter_map(|of| first_place(of))
            .collect();
        let mut lexer = Lexer::new(&self.corpus.analyzer);
        let mut found = vec![Vec::new(); self.tokens.len()];
        let mut kept = Vec::new();
        let mut done = 0;
        for batch in Take::new(&self.corpus.scan, addresses.to_vec(), self.meter) {
            let batch = batch?;
            for_each_text(batch.column(0), |row, text| {
                found.iter_mut().for_each(Vec::clear);
                lexer.read(text, first_place, |place, at| found[place].push(at));
                found.iter_mut().for_each(|of| of.sort_unstable());
                let positions: Vec<_> = places.iter().map(|&place| &found[place]).collect();
                let start = starts(self.offsets, &positions).next();
                kept.extend(start.map(|_| addresses[done + row]));
            })?;
            done += batch.num_rows();
        }
        Ok(kept)
    }
}

/// The `allowed` documents that are in every list.
fn having_all(lists: &[Arc<Postings>], allowed: Option<&Bits>) -> Vec<u32> {
    let mut lists: Vec<_> = lists.iter().collect();
    lists.sort_by_key(|postings| postings.count);
    let Some((shortest, others)) = lists.split_first() else {
        return Vec::new();
    };
    let mut documents = Vec::new();
    shortest.for_each(|document, _| {
        if allowed.is_none_or(|allowed| allowed.contains(document)) {
            documents.push(document);
        }
    });
    for postings in others {
        let mut cursor = Cursor::new(postings);
        documents.retain(|&document| cursor.seek(document).is_some_and(|of| of.0 == document));
    }
    documents
}
