//! An index's centroids, laid out for multiplying many vectors with all of them.

use multiversion::multiversion;
use pennon_distance::Metric;

use crate::vectors::dot;

/// A panel has one item of this many centroids side by side, for each dimension.
const PANEL: usize = 16;
/// How many vectors meet a panel at once. Their sums fill the registers of AVX2.
const TILE: usize = 6;
/// How many vectors meet one panel before the next, while it is in the nearest cache.
const STRIP: usize = 16 * TILE;

type Lanes = [f32; PANEL];

pub struct Centroids {
    pub(crate) metric: Metric,
    pub(crate) dimension: usize,
    items: Vec<f32>,
    panels: Vec<Lanes>,
    /// Each centroid's squared length. Those that pad the last panel are infinitely far.
    squares: Vec<f32>,
    checksum: u32,
}

impl Centroids {
    /// `items` must hold at least one whole vector.
    pub(crate) fn new(metric: Metric, dimension: usize, items: Vec<f32>) -> Self {
        let padded = (items.len() / dimension).next_multiple_of(PANEL);
        let mut panels = vec![[0.0; PANEL]; padded / PANEL * dimension];
        let mut squares = vec![f32::INFINITY; padded];
        for (index, centroid) in items.chunks_exact(dimension).enumerate() {
            let panel = &mut panels[index / PANEL * dimension..];
            for (lanes, &item) in panel.iter_mut().zip(centroid) {
                lanes[index % PANEL] = item;
            }
            squares[index] = dot(centroid, centroid);
        }
        Self {
            metric,
            dimension,
            checksum: crc32fast::hash(bytemuck::cast_slice(&items)) ^ metric as u32,
            items,
            panels,
            squares,
        }
    }

    pub fn count(&self) -> usize {
        self.items.len() / self.dimension
    }

    /// A short name that other centroids are unlikely to have.
    pub fn checksum(&self) -> u32 {
        self.checksum
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.checksum == other.checksum && self.items == other.items
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of_val(&self.items[..]) + size_of_val(&self.panels[..])
    }

    pub(crate) fn items(&self) -> &[f32] {
        &self.items
    }

    pub(crate) fn get(&self, index: usize) -> &[f32] {
        &self.items[index * self.dimension..][..self.dimension]
    }

    pub(crate) fn square(&self, index: usize) -> f32 {
        self.squares[index]
    }

    /// A vector's inner product with each centroid.
    pub(crate) fn products(&self, vector: &[f32]) -> Vec<f32> {
        let mut products = products(&self.panels, vector);
        products.truncate(self.count());
        products
    }

    /// The nearest centroid of each of some vectors. That is by L2 under any metric, since it keeps
    /// what a code must describe short.
    pub(crate) fn nearest(&self, vectors: &[f32]) -> Vec<u32> {
        let mut found = Vec::with_capacity(vectors.len() / self.dimension);
        let mut tiles = Vec::new();
        for strip in vectors.chunks(STRIP * self.dimension) {
            let count = strip.len() / self.dimension;
            tiles.clear();
            tiles.resize(count.div_ceil(TILE) * self.dimension, [0.0; TILE]);
            for (index, vector) in strip.chunks_exact(self.dimension).enumerate() {
                let tile = &mut tiles[index / TILE * self.dimension..];
                for (items, &item) in tile.iter_mut().zip(vector) {
                    items[index % TILE] = item;
                }
            }
            found.extend(&nearest(self, &tiles)[..count]);
        }
        found
    }
}

#[multiversion(targets("x86_64+avx512f+avx2+fma", "x86_64+avx2+fma"))]
fn products(panels: &[Lanes], vector: &[f32]) -> Vec<f32> {
    let mut products = Vec::with_capacity(panels.len() / vector.len() * PANEL);
    for panel in panels.chunks_exact(vector.len()) {
        let mut sums = [0.0; PANEL];
        for (lanes, &item) in panel.iter().zip(vector) {
            for lane in 0..PANEL {
                sums[lane] += lanes[lane] * item;
            }
        }
        products.extend(sums);
    }
    products
}

#[multiversion(targets("x86_64+avx512f+avx2+fma", "x86_64+avx2+fma"))]
fn nearest(centroids: &Centroids, tiles: &[[f32; TILE]]) -> [u32; STRIP] {
    // Without the instruction, a fused multiply-add is a slow call.
    let is_fused = cfg!(target_arch = "aarch64")
        || multiversion::target::target_cfg_f!(target_feature = "fma");
    // Each lane keeps its own best, so that no comparison crosses lanes.
    let mut least = [[f32::INFINITY; PANEL]; STRIP];
    let mut best_panel = [[0_u32; PANEL]; STRIP];
    let panels = centroids.panels.chunks_exact(centroids.dimension);
    for (number, (panel, squares)) in panels
        .zip(centroids.squares.as_chunks::<PANEL>().0)
        .enumerate()
    {
        for (index, tile) in tiles.chunks_exact(centroids.dimension).enumerate() {
            let mut sums = [[0.0_f32; PANEL]; TILE];
            for (lanes, items) in panel.iter().zip(tile) {
                for row in 0..TILE {
                    for lane in 0..PANEL {
                        sums[row][lane] = match is_fused {
                            true => lanes[lane].mul_add(items[row], sums[row][lane]),
                            false => lanes[lane] * items[row] + sums[row][lane],
                        };
                    }
                }
            }
            for (row, sums) in sums.iter().enumerate() {
                let least = &mut least[index * TILE + row];
                let best_panel = &mut best_panel[index * TILE + row];
                for lane in 0..PANEL {
                    let distance = squares[lane] - 2.0 * sums[lane];
                    let is_nearer = distance < least[lane];
                    least[lane] = if is_nearer { distance } else { least[lane] };
                    best_panel[lane] = if is_nearer {
                        number as u32
                    } else {
                        best_panel[lane]
                    };
                }
            }
        }
    }
    std::array::from_fn(|row| {
        let lane = (0..PANEL).min_by(|&a, &b| least[row][a].total_cmp(&least[row][b]));
        lane.map_or(0, |lane| best_panel[row][lane] * PANEL as u32 + lane as u32)
    })
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn products_and_nearest_are_those_of_a_plain_loop() {
        let random = &mut StdRng::seed_from_u64(0);
        for (dimension, count, rows) in [(1, 1, 1), (5, 17, 7), (24, 40, STRIP + 1)] {
            // Small integers make every sum exact, in any order.
            let mut items = |len| -> Vec<f32> {
                (0..len)
                    .map(|_| f32::from(random.random_range(-9_i8..9)))
                    .collect()
            };
            let centroids = Centroids::new(Metric::L2, dimension, items(dimension * count));
            let vectors = items(dimension * rows);
            for (vector, found) in vectors.chunks(dimension).zip(centroids.nearest(&vectors)) {
                let pairs = |index| centroids.get(index).iter().zip(vector);
                let product = |index| pairs(index).map(|(a, b)| a * b).sum::<f32>();
                let distance = |index| pairs(index).map(|(a, b)| (a - b) * (a - b)).sum::<f32>();
                assert_eq!(
                    centroids.products(vector),
                    (0..count).map(product).collect::<Vec<_>>()
                );
                let least = (0..count).map(distance).fold(f32::INFINITY, f32::min);
                assert_eq!(distance(found as usize), least);
            }
        }
    }
}
