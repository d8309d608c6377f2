//! BM25, with Lance's constants.
//!
//! A term adds `weight / (1 + cost)` to a document's score. The weight falls with the number of
//! documents that have the term. The cost rises with the document's length, and falls with how
//! often it has the term.

const K1: f32 = 1.2;
const B: f32 = 0.75;

/// The statistics of some documents.
#[derive(Clone, Copy)]
pub(crate) struct Bm25 {
    documents: u64,
    /// What each token of a document's length costs.
    slope: f32,
}

impl Bm25 {
    pub(crate) fn new(documents: u64, tokens: u64) -> Self {
        let mean_length = tokens.max(1) as f64 / documents.max(1) as f64;
        Self {
            documents,
            slope: K1 * B / mean_length as f32,
        }
    }

    /// The weight of a term that some of the documents have.
    pub(crate) fn weight(self, having: u64) -> f32 {
        let lacking = self.documents.saturating_sub(having);
        let idf = ((lacking as f64 + 0.5) / (having as f64 + 0.5)).ln_1p();
        idf as f32 * (K1 + 1.0)
    }

    #[inline]
    fn norm(self, length: u32) -> f32 {
        K1 * (1.0 - B) + self.slope * length as f32
    }

    #[inline]
    pub(crate) fn cost(self, frequency: u32, length: u32) -> f32 {
        self.norm(length) / frequency as f32
    }

    #[inline]
    pub(crate) fn score(self, weight: f32, frequency: u32, length: u32) -> f32 {
        let frequency = frequency as f32;
        weight * frequency / (frequency + self.norm(length))
    }

    /// A cost under these statistics is at least this share of the cost under some `other`.
    pub(crate) fn least_share_of(self, other: Self) -> f32 {
        (self.slope / other.slope).min(1.0)
    }
}
