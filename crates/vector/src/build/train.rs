//! Finds centroids by k-means on a sample.

use std::sync::Arc;

use pennon_distance::Metric;
use pennon_format::Result;
use pennon_scan::index::Work;
use pennon_scan::{Plan, Queue, Scan, Worker, in_parallel};
use rand::prelude::*;

use crate::Centroids;
use crate::vectors::{for_each_vector, push_prepared};

/// More rounds and more vectors for each centroid hardly change how many rows a search must probe.
const ROUNDS: usize = 8;
pub(super) const VECTORS_PER_CENTROID: usize = 40;
const VECTORS_PER_TASK: usize = 1920;

/// Prepared vectors, chosen at random.
pub(super) struct Sample {
    metric: Metric,
    dimension: usize,
    items: Vec<f32>,
    /// How many vectors they were chosen from.
    pub(super) population: usize,
}

impl Sample {
    /// Takes at most `size` of a scan's vectors, by reservoir sampling.
    pub(super) fn take(
        scan: Scan,
        metric: Metric,
        dimension: usize,
        size: usize,
        work: Work,
    ) -> Result<Self> {
        let random = &mut StdRng::seed_from_u64(0);
        let mut items = Vec::new();
        let mut population = 0;
        let queue = Queue::new(Arc::new(Plan::new(scan, 1, work.meter)?), work.meter);
        for batch in Worker::new(&queue) {
            for_each_vector(batch?.column(0), dimension, |_, float, vector| {
                let is_full = items.len() == size * dimension;
                let place = random.random_range(0..=population);
                if is_full && place >= size {
                    population += 1;
                } else if push_prepared(&mut items, float, vector, metric) {
                    population += 1;
                    if is_full {
                        items.copy_within(size * dimension.., place * dimension);
                        items.truncate(size * dimension);
                    }
                }
            })?;
        }
        Ok(Self {
            metric,
            dimension,
            items,
            population,
        })
    }

    pub(super) fn len(&self) -> usize {
        self.items.len() / self.dimension
    }

    fn get(&self, index: usize) -> &[f32] {
        &self.items[index * self.dimension..][..self.dimension]
    }

    /// The items of `count` centroids, which must be no more than the vectors.
    pub(super) fn cluster(&self, count: usize, work: Work) -> Result<Vec<f32>> {
        let random = &mut StdRng::seed_from_u64(0);
        let firsts = rand::seq::index::sample(random, self.len(), count);
        let mut items: Vec<f32> = firsts.iter().flat_map(|of| self.get(of)).copied().collect();
        let tasks: Vec<_> = self
            .items
            .chunks(VECTORS_PER_TASK * self.dimension)
            .collect();
        for _ in 0..ROUNDS {
            let centroids = Centroids::new(self.metric, self.dimension, items);
            let nearest = in_parallel(work.threads, tasks.len(), |task| {
                (work.count)(0).map(|()| centroids.nearest(tasks[task]))
            })?;
            items = self.means(&nearest.concat(), count, random);
        }
        Ok(items)
    }

    /// The mean of each centroid's vectors. One that has none starts anew at a random vector, which
    /// is most likely in a large cluster.
    fn means(&self, nearest: &[u32], count: usize, random: &mut StdRng) -> Vec<f32> {
        let mut sums = vec![vec![0.0; self.dimension]; count];
        let mut sizes = vec![0_u32; count];
        for (vector, &centroid) in self.items.chunks_exact(self.dimension).zip(nearest) {
            let pairs = sums[centroid as usize].iter_mut().zip(vector);
            pairs.for_each(|(sum, &item)| *sum += f64::from(item));
            sizes[centroid as usize] += 1;
        }
        let mut means = Vec::with_capacity(count * self.dimension);
        for (sums, size) in sums.iter().zip(sizes) {
            if size == 0 {
                means.extend(self.get(random.random_range(0..self.len())));
            } else {
                means.extend(sums.iter().map(|sum| (sum / f64::from(size)) as f32));
            }
        }
        means
    }
}
