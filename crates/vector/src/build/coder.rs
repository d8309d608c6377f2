//! Turns vectors into RaBitQ codes, with the factors that Lance estimates distances by.
//!
//! A code describes the rotated difference from the centroid. Each item gets its sign, and perhaps
//! four more bits, which Lance's own search uses in place of reranking.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, FixedSizeListArray, Float32Array, RecordBatch, UInt8Array, UInt64Array,
};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt8Type};
use multiversion::multiversion;
use pennon_distance::Metric;
use pennon_format::Result;
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::Centroids;
use crate::codes::RABIT_COLUMNS;
use crate::nibbles::{self, BLOCK};
use crate::rotation::Rotation;
use crate::vectors::dot;

/// The step, in standard deviations, with which 32 even levels fit a normal distribution best. The
/// rotation makes every vector's items about normal.
const BEST_STEP: f32 = 0.188;
/// How many standard deviations Lance's bound on an estimate's error spans.
const CONFIDENCE: f32 = 1.9;
/// The further bits are padded to a multiple of this many items.
const EXTRA_BLOCK: usize = 64;

/// Rows in the order read.
#[derive(Default)]
pub(super) struct Coded {
    pub(super) partitions: Vec<u32>,
    ids: Vec<u64>,
    signs: Vec<u8>,
    extras: Vec<u8>,
    /// To add, to scale by and the error, for the signs. Then to add and to scale by, for all bits.
    factors: [Vec<f32>; 5],
}

impl Coded {
    pub(super) fn bytes(&self) -> usize {
        32 * self.ids.len() + self.signs.len() + self.extras.len()
    }
}

pub(crate) struct Coder {
    pub(crate) centroids: Arc<Centroids>,
    pub(crate) rotation: Rotation,
    has_extras: bool,
    /// The centroids, rotated.
    rotated: Vec<Vec<f32>>,
}

impl Coder {
    /// `rotation` is by default one that depends on the dimension alone.
    pub(super) fn new(
        centroids: &Arc<Centroids>,
        rotation: Option<Rotation>,
        has_extras: bool,
    ) -> Self {
        let fixed = || Rotation::random(centroids.dimension, &mut StdRng::seed_from_u64(0));
        let rotation = rotation.unwrap_or_else(fixed);
        let rotate = |partition| {
            let mut items = centroids.get(partition).to_vec();
            rotation.apply(&mut items);
            items
        };
        Self {
            rotated: (0..centroids.count()).map(rotate).collect(),
            centroids: centroids.clone(),
            rotation,
            has_extras,
        }
    }

    /// For codes that Pennon alone reads.
    pub(super) fn of_signs(centroids: &Arc<Centroids>) -> Self {
        Self::new(centroids, None, false)
    }

    pub(crate) fn bits(&self) -> u32 {
        if self.has_extras { 5 } else { 1 }
    }

    fn sign_bytes(&self) -> usize {
        self.rotation.dimension() / 8
    }

    fn extra_bytes(&self) -> usize {
        self.rotation.dimension().next_multiple_of(EXTRA_BLOCK) / 2
    }

    pub(crate) fn schema(&self) -> SchemaRef {
        let bytes = |len: usize| DataType::new_fixed_size_list(DataType::UInt8, len as i32, true);
        let [id, signs, add, scale] = RABIT_COLUMNS;
        let mut fields = vec![(id, DataType::UInt64), (signs, bytes(self.sign_bytes()))];
        fields.extend([add, scale, "__error_factors"].map(|name| (name, DataType::Float32)));
        if self.has_extras {
            fields.push(("__blocked_ex_codes", bytes(self.extra_bytes())));
            fields.extend(
                ["__add_factors_ex", "__scale_factors_ex"].map(|name| (name, DataType::Float32)),
            );
        }
        let fields = fields
            .into_iter()
            .map(|(name, of)| Field::new(name, of, true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    /// Codes some prepared vectors.
    pub(super) fn add(&self, vectors: &[f32], ids: &[u64], coded: &mut Coded) {
        let partitions = self.centroids.nearest(vectors);
        let mut residual = Vec::new();
        for (vector, &partition) in vectors
            .chunks_exact(self.centroids.dimension)
            .zip(&partitions)
        {
            let centroid = self.centroids.get(partition as usize);
            residual.clear();
            residual.extend(vector.iter().zip(centroid).map(|(item, of)| item - of));
            self.rotation.apply(&mut residual);
            encode(self, &residual, &self.rotated[partition as usize], coded);
        }
        coded.partitions.extend(partitions);
        coded.ids.extend(ids);
    }

    pub(super) fn batch(&self, coded: Coded) -> Result<RecordBatch> {
        let [add, scale, error, extra_add, extra_scale] = coded
            .factors
            .map(|of| Arc::new(Float32Array::from(of)) as ArrayRef);
        let ids = Arc::new(UInt64Array::from(coded.ids));
        let mut columns = vec![
            ids,
            rows_of(coded.signs, self.sign_bytes())?,
            add,
            scale,
            error,
        ];
        if self.has_extras {
            columns.extend([
                rows_of(coded.extras, self.extra_bytes())?,
                extra_add,
                extra_scale,
            ]);
        }
        Ok(RecordBatch::try_new(self.schema(), columns)?)
    }

    /// Lays one partition's signs out in blocks. The rows after the last whole one go byte by byte.
    pub(super) fn pack(&self, rows: RecordBatch) -> Result<RecordBatch> {
        let (schema, mut columns, count) = rows.into_parts();
        let width = self.sign_bytes();
        let signs = columns[1].as_fixed_size_list().values();
        let signs = signs.as_primitive::<UInt8Type>().values();
        let whole = count - count % BLOCK;
        let mut packed = nibbles::pack(whole, width, |row, at| signs[row * width + at]);
        for at in 0..width {
            packed.extend((whole..count).map(|row| signs[row * width + at]));
        }
        columns[1] = rows_of(packed, width)?;
        Ok(RecordBatch::try_new(schema, columns)?)
    }
}

fn rows_of(bytes: Vec<u8>, width: usize) -> Result<ArrayRef> {
    let item = Arc::new(Field::new_list_field(DataType::UInt8, true));
    let bytes = Arc::new(UInt8Array::from(bytes));
    Ok(Arc::new(FixedSizeListArray::try_new(
        item,
        width as i32,
        bytes,
        None,
    )?))
}

/// Appends the code and the factors of a rotated difference from a rotated centroid.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx2+fma", "x86_64+avx2+fma"))]
fn encode(coder: &Coder, residual: &[f32], centroid: &[f32], coded: &mut Coded) {
    let len = residual.len() as f32;
    let square = dot(residual, residual);
    let is_dot = coder.centroids.metric == Metric::Dot;
    let (weight, base) = if is_dot {
        (1.0, 1.0 - dot(residual, centroid))
    } else {
        (2.0, square)
    };
    // `levels` are what the code's items stand for.
    let factors = |levels: &[f32]| {
        let scale = -weight * square / dot(levels, residual);
        let scale = if scale.is_finite() { scale } else { 0.0 };
        [base - scale * dot(levels, centroid), scale]
    };

    let halves: Vec<f32> = residual
        .iter()
        .map(|&of| if of < 0.0 { -0.5 } else { 0.5 })
        .collect();
    let byte =
        |eight: &[f32; 8]| (0..8).fold(0, |byte, bit| byte | u8::from(eight[bit] > 0.0) << bit);
    coded.signs.extend(halves.as_chunks().0.iter().map(byte));
    let slant = square * len / 4.0 / dot(&halves, residual).powi(2) - 1.0;
    let error = weight * CONFIDENCE * (square * slant.max(0.0) / (len - 1.0)).sqrt();
    let [add, scale] = factors(&halves);
    let mut all = [
        add,
        scale,
        if error.is_finite() { error } else { 0.0 },
        0.0,
        0.0,
    ];

    if coder.has_extras {
        let steps = (len / square).sqrt() / BEST_STEP;
        let level = |(item, half): (&f32, &f32)| {
            ((item.abs() * steps).min(15.0).floor() + 0.5) * 2.0 * half
        };
        let levels: Vec<f32> = residual.iter().zip(&halves).map(level).collect();
        [all[3], all[4]] = factors(&levels);
        let mut low_bits: Vec<u8> = levels.iter().map(|of| (of + 15.5) as u8 & 0xf).collect();
        low_bits.resize(2 * coder.extra_bytes(), 0);
        for sixteen in low_bits.as_chunks::<16>().0 {
            coded
                .extras
                .extend((0..8).map(|at| sixteen[at] | sixteen[at + 8] << 4));
        }
    }
    coded
        .factors
        .iter_mut()
        .zip(all)
        .for_each(|(column, factor)| column.push(factor));
}
