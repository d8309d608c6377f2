//! What the new segments of an IVF_RQ index look like, and when it needs new centroids.

use std::sync::Arc;

use pennon_distance::{Float, Metric};
use pennon_format::{Column, Error, Fragment, Manifest, Result, VectorDetails};
use pennon_scan::Scan;
use pennon_scan::index::Work;

use super::Coder;
use super::train::{Sample, VECTORS_PER_CENTROID};
use crate::codes::Quantizer;
use crate::rotation::Rotation;
use crate::vectors::{Half, float_of};
use crate::{Centroids, Segment, dimension_of, parse_metric};

/// With fewer vectors, an index waits for more.
const LEAST_ROWS: usize = 256;
const LEAST_PARTITION_ROWS: usize = 32;
const MOST_PARTITIONS: usize = 1 << 16;
/// Centroids are trained again once their partitions are this many times as large as at first.
const MOST_GROWTH: u64 = 4;

#[derive(Clone)]
pub struct Design {
    metric: Metric,
    dimension: usize,
    pub(super) float: Float,
    /// The number of partitions, if the user has chosen it.
    partitions: Option<usize>,
    pub(super) details: VectorDetails,
    /// `None` until there are centroids.
    pub(super) coder: Option<Arc<Coder>>,
}

/// The number of partitions that makes comparing a query with the centroids cheap beside probing.
fn partitions_for(rows: usize) -> usize {
    (rows.isqrt() * 3 / 2)
        .min(rows / LEAST_PARTITION_ROWS)
        .clamp(1, MOST_PARTITIONS)
}

impl Design {
    fn new(column: &Column, metric: Metric, details: VectorDetails) -> Result<Self> {
        let name = column.field.name();
        let shape = dimension_of(column).zip(float_of(column.field.data_type()));
        let (dimension, float) = shape.ok_or_else(|| Error::internal("a column has no vectors"))?;
        if !dimension.is_multiple_of(8) {
            return Err(Error::invalid(format!(
                "Lance's ivf_rq needs vectors whose length is a multiple of 8, and those of {name} \
                 have {dimension} items; pad them with zeros, or search them with no index"
            )));
        }
        Ok(Self {
            metric,
            dimension,
            float,
            partitions: None,
            details,
            coder: None,
        })
    }

    /// The design that a user asks for, by options that are each a name and its value as text.
    pub fn of_options(column: &Column, options: &[(String, String)]) -> Result<Self> {
        let (mut metric, mut partitions, mut bits) = (Metric::L2, None, 5);
        for (name, text) in options {
            let malformed =
                |wanted| Error::invalid(format!("option {name} takes {wanted}, not '{text}'"));
            let number = text.parse::<usize>().ok();
            match name.to_lowercase().as_str() {
                "metric" => metric = parse_metric(text)?,
                "num_partitions" => {
                    let count = number.filter(|count| (1..=MOST_PARTITIONS).contains(count));
                    partitions = Some(count.ok_or_else(|| malformed("a number from 1 to 65536"))?);
                }
                "num_bits" => {
                    let count = number.filter(|bits| matches!(bits, 1 | 5));
                    bits = count.ok_or_else(|| malformed("1 or 5"))? as u32;
                }
                _ => {
                    return Err(Error::invalid(format!(
                        "an ivf_rq index has no option {name}; it has metric, num_partitions and num_bits"
                    )));
                }
            }
        }
        let design = Self::new(column, metric, VectorDetails::rabit(metric as i32, bits))?;
        Ok(Self {
            partitions,
            ..design
        })
    }

    /// The design of a segment that is to stand beside another. It has the same centroids, unless
    /// those are damaged or outgrown.
    pub fn beside(segment: &Segment) -> Result<Self> {
        let mut design = Self::new(&segment.column, segment.metric, segment.details.clone())?;
        let codes = match segment.codes() {
            Err(error) if error.is_permanent() => None,
            codes => codes?,
        };
        if let Some(codes) = codes
            && let Quantizer::Rabit(rotation) = &codes.quantizer
            && !Self::is_outgrown(segment, &codes.centroids)?
        {
            design.coder = Some(design.coder(&codes.centroids, Some(rotation.clone())));
        }
        Ok(design)
    }

    /// Whether the table has grown too far since a segment's centroids were trained.
    pub fn is_outgrown(segment: &Segment, centroids: &Centroids) -> Result<bool> {
        let rows = segment.manifest.live_rows()?;
        let trained_for = segment
            .details
            .partition_rows
            .saturating_mul(centroids.count() as u64);
        let has_too_few = partitions_for(rows as usize) > 2 * centroids.count();
        Ok(rows / MOST_GROWTH > trained_for && (trained_for > 0 || has_too_few))
    }

    fn coder(&self, centroids: &Arc<Centroids>, rotation: Option<Rotation>) -> Arc<Coder> {
        Arc::new(Coder::new(
            centroids,
            rotation,
            self.details.rabit_bits() > Some(1),
        ))
    }

    pub fn is_trained(&self) -> bool {
        self.coder.is_some()
    }

    /// Finds centroids for the vectors of some fragments, unless it has some or those are too few.
    pub fn train(
        &mut self,
        manifest: &Manifest,
        column: &Column,
        fragments: &[Arc<Fragment>],
        work: Work,
    ) -> Result<()> {
        let stored: usize = fragments.iter().map(|of| of.rows() as usize).sum();
        if self.is_trained() || stored < LEAST_ROWS {
            return Ok(());
        }
        let wanted = |rows| self.partitions.unwrap_or_else(|| partitions_for(rows));
        let most = (work.buffer_bytes / size_of::<f32>() / self.dimension).max(LEAST_ROWS);
        let size = (wanted(stored) * VECTORS_PER_CENTROID).clamp(LEAST_ROWS, most);
        let scan = Scan::of_column(&manifest.schema, column, fragments)?;
        let sample = Sample::take(scan, self.metric, self.dimension, size, work)?;
        if sample.len() < LEAST_ROWS {
            return Ok(());
        }
        // Under a tight memory limit, fewer centroids are better than poorly trained ones.
        let count = wanted(sample.population).min(sample.len() / 8);
        let mut items = sample.cluster(count, work)?;
        if self.float == Float::Half {
            // They are stored in the column's type.
            items
                .iter_mut()
                .for_each(|item| *item = Half::from_f32(*item).to_f32());
        }
        let centroids = Arc::new(Centroids::new(self.metric, self.dimension, items));
        self.coder = Some(self.coder(&centroids, None));
        self.details.partition_rows = manifest.live_rows()?.div_ceil(count as u64);
        Ok(())
    }
}
