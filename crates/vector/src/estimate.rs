//! Estimates a query's distances from codes, in Lance's units.

use multiversion::multiversion;
use pennon_distance::Metric;

use crate::Centroids;
use crate::ahead::Ahead;
use crate::codes::{List, Quantizer};
use crate::nibbles::{BLOCK, Tables};
use crate::vectors::{dot, sum_of};

/// A query among some centroids. Under the cosine, it and all vectors have length 1, so that half
/// the squared L2 distance is theirs.
pub(crate) struct Target<'a> {
    centroids: &'a Centroids,
    items: &'a [f32],
    square: f32,
    /// Its inner product with each centroid.
    products: Vec<f32>,
}

impl<'a> Target<'a> {
    pub(crate) fn new(centroids: &'a Centroids, items: &'a [f32]) -> Self {
        Self {
            centroids,
            items,
            square: dot(items, items),
            products: centroids.products(items),
        }
    }

    fn is_dot(&self) -> bool {
        self.centroids.metric == Metric::Dot
    }

    /// The squared L2 distance to a centroid, or for dot one less the product.
    pub(crate) fn to_centroid(&self, partition: usize) -> f32 {
        let product = self.products[partition];
        if self.is_dot() {
            1.0 - product
        } else {
            self.square - 2.0 * product + self.centroids.square(partition)
        }
    }
}

/// Estimates one query's distances from one kind of codes.
pub(crate) struct Estimator<'a> {
    target: &'a Target<'a>,
    quantizer: &'a Quantizer,
    /// RaBitQ's tables, which serve every partition.
    tables: Option<Tables>,
}

impl<'a> Estimator<'a> {
    pub(crate) fn new(target: &'a Target, quantizer: &'a Quantizer) -> Self {
        let mut tables = None;
        if let Quantizer::Rabit(rotation) = quantizer {
            let mut rotated = target.items.to_vec();
            rotation.apply(&mut rotated);
            // A bit stands for a half, with its sign.
            let table = |items: &[f32; 4]| {
                let half = |code: usize, bit: usize| ((code >> bit & 1) as f32 - 0.5) * items[bit];
                std::array::from_fn(|code| (0..4).map(|bit| half(code, bit)).sum())
            };
            let all: Vec<_> = rotated.as_chunks().0.iter().map(table).collect();
            tables = Some(Tables::new(&all));
        }
        Self {
            target,
            quantizer,
            tables,
        }
    }

    /// An estimate for each row of a partition's list.
    pub(crate) fn estimate(&self, partition: usize, list: &List, ahead: &mut Ahead) -> Vec<f32> {
        let mut estimates = vec![0.0; list.ids.len().next_multiple_of(BLOCK)];
        estimate(self, partition, list, ahead, &mut estimates);
        estimates.truncate(list.ids.len());
        estimates
    }
}

/// `out` has room for whole blocks.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx2+fma", "x86_64+avx2+fma"))]
fn estimate(
    estimator: &Estimator,
    partition: usize,
    list: &List,
    ahead: &mut Ahead,
    out: &mut [f32],
) {
    let target = estimator.target;
    let query = target.items;
    let unit = if target.centroids.metric == Metric::Cosine {
        0.5
    } else {
        1.0
    };
    match (estimator.quantizer, &estimator.tables) {
        (Quantizer::Rabit(_), Some(tables)) => {
            let (weight, shift) = rabit_terms(target, partition);
            let factors = list.floats.as_chunks::<BLOCK>().0;
            let out = out.as_chunks_mut::<BLOCK>().0;
            tables.sum(&list.codes, |block, sums| {
                ahead.advance();
                let (add, scale) = (&factors[2 * block], &factors[2 * block + 1]);
                for row in 0..BLOCK {
                    out[block][row] = unit * (scale[row] * sums[row] + weight * add[row] + shift);
                }
            });
        }
        (&Quantizer::Scalar { start, step }, _) => {
            // A code was rounded down, so it stands for the middle of its step.
            let item = |code: u8| start + step * (f32::from(code) + 0.5);
            for (out, code) in out.iter_mut().zip(list.codes.chunks_exact(query.len())) {
                *out = unit * between(target.is_dot(), code, query, item);
            }
        }
        (
            Quantizer::Product {
                bits,
                parts,
                codebook,
            },
            _,
        ) => {
            let tables = product_tables(target, partition, *parts, codebook);
            let constant = if target.is_dot() { 1.0 } else { 0.0 };
            if *bits == 4 {
                let out = out.as_chunks_mut::<BLOCK>().0;
                let tables = Tables::new(tables.as_chunks().0);
                tables.sum(&list.codes, |block, sums| out[block] = sums);
            } else {
                let parts = list.codes.chunks_exact(list.ids.len());
                for (codes, table) in parts.zip(tables.as_chunks::<256>().0) {
                    let rows = out.iter_mut().zip(codes);
                    rows.for_each(|(out, &code)| *out += table[usize::from(code)]);
                }
            }
            out.iter_mut()
                .for_each(|sum| *sum = unit * (constant + *sum));
        }
        _ => {
            for (out, vector) in out.iter_mut().zip(list.floats.chunks_exact(query.len())) {
                *out = unit * between(target.is_dot(), vector, query, |item| item);
            }
        }
    }
}

#[inline(always)]
fn between<T: Copy>(is_dot: bool, vector: &[T], query: &[f32], item: impl Fn(T) -> f32) -> f32 {
    if is_dot {
        1.0 - sum_of(vector, query, |a, b| item(a) * b)
    } else {
        sum_of(vector, query, |a, b| (item(a) - b) * (item(a) - b))
    }
}

/// What a row's added factor is multiplied by, and what the partition adds to every estimate.
#[inline(always)]
fn rabit_terms(target: &Target, partition: usize) -> (f32, f32) {
    if !target.is_dot() {
        return (1.0, target.to_centroid(partition));
    }
    // The factor corrects the estimate along the centroid, so it counts as far as the query lies
    // that way.
    let along = target.products[partition] / target.centroids.square(partition);
    let along = if along.is_finite() { along } else { 0.0 };
    (along, target.to_centroid(partition) - along)
}

/// For each part, what each entry of its codebook adds. Under dot the entries describe the vectors,
/// and otherwise their differences from the centroid.
#[inline(always)]
fn product_tables(target: &Target, partition: usize, parts: usize, codebook: &[f32]) -> Vec<f32> {
    let mut query = target.items.to_vec();
    if !target.is_dot() {
        let centroid = target.centroids.get(partition);
        query
            .iter_mut()
            .zip(centroid)
            .for_each(|(item, of)| *item -= of);
    }
    let len = query.len() / parts;
    let mut tables = Vec::with_capacity(codebook.len() / len);
    for (part, entries) in query
        .chunks_exact(len)
        .zip(codebook.chunks_exact(codebook.len() / parts))
    {
        for entry in entries.chunks_exact(len) {
            let pairs = part.iter().zip(entry);
            tables.push(match target.is_dot() {
                true => -pairs.map(|(a, b)| a * b).sum::<f32>(),
                false => pairs.map(|(a, b)| (a - b) * (a - b)).sum(),
            });
        }
    }
    tables
}
