//! Finds the posting lists of a search's words, and the rows that its signs and quotes allow.

use std::sync::Arc;

use foldhash::HashMap;
use pennon_format::{Error, Result};
use pennon_scan::{Addresses, Meter};

use crate::phrase::{self, Phrase};
use crate::postings::Postings;
use crate::rank::{Part, Ranker, Term};
use crate::words::{self, Role};
use crate::{Corpus, Origin};

const MOST_TOKENS: usize = 4096;
/// Listing a row that has a word costs about as much as filtering this many.
const ROWS_PER_CANDIDATE: u64 = 16;

/// Files that can't be read, and that a search can do without.
pub struct Damage {
    pub origin: Origin,
    pub error: Error,
}

/// A clause, as one column's analyzer reads it.
struct Clause {
    role: Role,
    is_phrase: bool,
    /// Places among the column's distinct tokens.
    tokens: Vec<usize>,
    offsets: Vec<u32>,
}

/// A search's words in one column.
struct Column {
    corpus: Arc<Corpus>,
    tokens: Vec<String>,
    clauses: Vec<Clause>,
    /// For each member, the postings of each token.
    lists: Vec<Vec<Option<Arc<Postings>>>>,
}

impl Column {
    fn analyze(corpus: Arc<Corpus>, clauses: &[words::Clause]) -> Result<Self> {
        let mut analyzer = corpus.analyzer.clone();
        let mut places = HashMap::default();
        let mut distinct = Vec::new();
        let mut count = 0;
        let mut analyzed = Vec::new();
        for clause in clauses {
            let tokens = analyzer.tokens(clause.text);
            count += tokens.len();
            if count > MOST_TOKENS {
                let message = format!("a search may have at most {MOST_TOKENS} tokens");
                return Err(Error::invalid(message));
            }
            let offsets = phrase::offsets(&tokens);
            let place = |token: String| {
                *places.entry(token).or_insert_with_key(|token| {
                    distinct.push(token.clone());
                    distinct.len() - 1
                })
            };
            analyzed.push(Clause {
                role: clause.role,
                is_phrase: clause.is_phrase,
                tokens: tokens.into_iter().map(|of| of.text).map(place).collect(),
                offsets,
            });
        }
        Ok(Self {
            lists: vec![vec![None; distinct.len()]; corpus.members.len()],
            corpus,
            tokens: distinct,
            clauses: analyzed,
        })
    }

    fn load(&mut self, meter: &Meter) -> Result<Option<Damage>> {
        let Corpus { store, members, .. } = &*self.corpus;
        let mut missing = Vec::new();
        for (index, member) in members.iter().enumerate() {
            for (place, token) in self.tokens.iter().enumerate() {
                if let Some(number) = member.partition.number_of(token) {
                    let cached = member.partition.cached(number, store.cache());
                    missing.extend(cached.is_none().then_some((index, place, number)));
                    self.lists[index][place] = cached;
                }
            }
        }
        let loaded = store.map_requests(&missing, |&(index, _, number)| {
            meter.check()?;
            Ok(members[index]
                .partition
                .postings(number, store.cache(), meter))
        })?;
        for ((index, place, _), postings) in missing.into_iter().zip(loaded) {
            let origin = &members[index].origin;
            match postings {
                Err(error) if error.is_permanent() && *origin != Origin::Memory => {
                    let origin = origin.clone();
                    return Ok(Some(Damage { origin, error }));
                }
                postings => self.lists[index][place] = Some(postings?),
            }
        }
        Ok(None)
    }

    /// The lists of the tokens that count towards a score, each with its member's position.
    fn scored_lists(&self) -> impl Iterator<Item = (usize, &Postings)> {
        let clauses = self.clauses.iter().filter(|of| of.role != Role::Excluded);
        clauses
            .flat_map(|clause| &clause.tokens)
            .flat_map(|&token| {
                let lists = self.lists.iter().enumerate();
                lists.filter_map(move |(member, lists)| Some((member, lists[token].as_deref()?)))
            })
    }

    /// The rows that have a clause's tokens in order. `None` if it has no token.
    fn rows(
        &self,
        clause: usize,
        within: Option<&Addresses>,
        meter: &Arc<Meter>,
    ) -> Result<Option<Addresses>> {
        let Clause {
            tokens, offsets, ..
        } = &self.clauses[clause];
        let phrase = Phrase {
            corpus: &self.corpus,
            tokens: tokens.iter().map(|&token| &*self.tokens[token]).collect(),
            offsets,
            meter,
        };
        let own = |lists: &Vec<Option<_>>| tokens.iter().map(|&of| lists[of].clone()).collect();
        let find = || phrase.find(self.lists.iter().map(own), within);
        (!tokens.is_empty()).then(find).transpose()
    }

    /// Each token's weight, by the live documents that have it.
    fn weights(&self) -> Vec<f32> {
        let weight = |token: usize| {
            let members = self.corpus.members.iter().zip(&self.lists);
            let counts =
                members.filter_map(|(of, lists)| Some(of.count_live(lists[token].as_ref()?)));
            self.corpus.bm25.weight(counts.map(u64::from).sum())
        };
        (0..self.tokens.len()).map(weight).collect()
    }

    /// What there is to rank in each member. `phrases` has the rows of each clause that counts only
    /// as a whole.
    fn parts(&self, phrases: &[Option<Addresses>], allowed: Option<&Addresses>) -> Vec<Part> {
        let weights = self.weights();
        let mut repeats = vec![0_u16; self.tokens.len()];
        for (clause, rows) in self.clauses.iter().zip(phrases) {
            if clause.role != Role::Excluded && rows.is_none() {
                clause.tokens.iter().for_each(|&token| repeats[token] += 1);
            }
        }
        let mut parts = Vec::new();
        for (index, (member, lists)) in self.corpus.members.iter().zip(&self.lists).enumerate() {
            let term = |token: usize, repeats: u16, gate| {
                Some(Term {
                    postings: lists[token].clone().filter(|_| repeats > 0)?,
                    weight: weights[token] * f32::from(repeats),
                    gate,
                })
            };
            let plain = repeats.iter().enumerate();
            let mut terms: Vec<_> = plain
                .filter_map(|(of, &count)| term(of, count, None))
                .collect();
            for (clause, rows) in self.clauses.iter().zip(phrases) {
                if let Some(rows) = rows {
                    let gate = Arc::new(member.documents_in(rows));
                    let gated = |&token: &usize| term(token, 1, Some(gate.clone()));
                    terms.extend(clause.tokens.iter().filter_map(gated));
                }
            }
            if !terms.is_empty() {
                parts.push(Part {
                    corpus: self.corpus.clone(),
                    member: index,
                    terms,
                    allowed: allowed.map(|rows| member.documents_in(rows)),
                });
            }
        }
        parts
    }
}

/// The posting lists of a search's words, in each of its columns.
pub struct Matches(Vec<Column>);

impl Matches {
    pub fn find(
        corpora: Vec<Arc<Corpus>>,
        words: &str,
        meter: &Meter,
    ) -> Result<std::result::Result<Self, Damage>> {
        let clauses = words::parse(words)?;
        let mut columns = Vec::new();
        for corpus in corpora {
            let mut column = Column::analyze(corpus, &clauses)?;
            if let Some(damage) = column.load(meter)? {
                return Ok(Err(damage));
            }
            columns.push(column);
        }
        Ok(Ok(Self(columns)))
    }

    /// The live rows that have any of the words, if they are few enough to be worth listing.
    pub fn few_rows(&self) -> Option<Addresses> {
        let sources = &self.0.first()?.corpus.scan.sources;
        let stored: u64 = sources.iter().map(|source| u64::from(source.rows())).sum();
        let lists = self.0.iter().flat_map(Column::scored_lists);
        let listed: u64 = lists.map(|(_, postings)| u64::from(postings.count)).sum();
        if listed * ROWS_PER_CANDIDATE > stored {
            return None;
        }
        let mut addresses = Vec::new();
        for column in &self.0 {
            for (member, postings) in column.scored_lists() {
                let member = &column.corpus.members[member];
                postings.for_each(|document, _| {
                    let is_live = member.live().is_none_or(|live| live.contains(document));
                    addresses.extend(member.address(document).filter(|_| is_live));
                });
            }
        }
        addresses.sort_unstable();
        Some(addresses.into_iter().collect())
    }

    /// Readies the ranking of the `allowed` rows, or of all.
    pub fn ranker(self, mut allowed: Option<Addresses>, meter: &Arc<Meter>) -> Result<Ranker> {
        let clauses = self.0.first().map_or(&[][..], |column| &column.clauses);
        if allowed.is_none() && clauses.iter().any(|clause| clause.role != Role::Optional) {
            allowed = self.few_rows();
        }
        let mut phrases = vec![vec![None; clauses.len()]; self.0.len()];
        let mut order: Vec<_> = (0..clauses.len())
            .filter(|&at| clauses[at].is_phrase)
            .collect();
        // Each required clause leaves fewer rows for the others to check.
        order.sort_by_key(|&at| clauses[at].role != Role::Required);
        for at in order {
            let role = clauses[at].role;
            let mut in_any: Option<Addresses> = None;
            for (column, phrases) in self.0.iter().zip(&mut phrases) {
                let is_whole = role != Role::Excluded && column.clauses[at].tokens.len() > 1;
                if role == Role::Optional && !is_whole {
                    continue;
                }
                let rows = column.rows(at, allowed.as_ref(), meter)?;
                rows.iter()
                    .for_each(|rows| in_any.get_or_insert_default().add(rows));
                phrases[at] = rows.filter(|_| is_whole);
            }
            match (role, in_any) {
                (Role::Required, Some(rows)) => allowed = Some(rows),
                (Role::Excluded, Some(rows)) => {
                    let all = || Addresses::all(&self.0[0].corpus.scan.sources);
                    allowed.get_or_insert_with(all).remove(&rows);
                }
                _ => {}
            }
        }
        let columns = self.0.iter().zip(&phrases);
        let parts = columns.map(|(column, phrases)| column.parts(phrases, allowed.as_ref()));
        Ok(Ranker::new(parts.collect()))
    }
}
