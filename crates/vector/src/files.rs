//! The two files of an IVF index: one with the centroids, and one with the rows' codes.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use pennon_distance::{Float, Metric};
use pennon_format::{CacheKey, Error, IndexFile, IndexFileWriter, Result, Staging, Store};
use prost::Message;
use serde::Deserialize;
use serde_json::json;

use crate::build::Coder;
use crate::codes::{Lists, Quantizer};
use crate::rotation::Rotation;
use crate::vectors::{Half, extend_from_bytes, metric_name, parse_metric};
use crate::{Centroids, Codes};

pub(crate) const CENTROIDS_FILE: &str = "index.idx";
pub(crate) const CODES_FILE: &str = "auxiliary.idx";

// Keys of the files' metadata.
const METRIC: &str = "distance_type";
const QUANTIZER: &str = "storage_metadata";
/// The number of the buffer that holds an [`Ivf`].
const IVF: &str = "lance:ivf";

#[derive(Clone, PartialEq, Message)]
struct Ivf {
    /// Each partition's first row, and its count of rows.
    #[prost(uint64, repeated, tag = "2")]
    offsets: Vec<u64>,
    #[prost(uint32, repeated, tag = "3")]
    lengths: Vec<u32>,
    #[prost(message, optional, tag = "4")]
    centroids: Option<Tensor>,
}

#[derive(Clone, PartialEq, Message)]
struct Tensor {
    /// One more than the place in [`FLOATS`].
    #[prost(int32, tag = "1")]
    data_type: i32,
    #[prost(uint32, repeated, tag = "2")]
    shape: Vec<u32>,
    #[prost(bytes, tag = "3")]
    data: Vec<u8>,
}

const FLOATS: [Float; 3] = [Float::Half, Float::Single, Float::Double];

impl Tensor {
    fn of(centroids: &Centroids, float: Float) -> Self {
        let items = centroids.items().iter();
        Self {
            data_type: FLOATS.iter().take_while(|&&of| of != float).count() as i32 + 1,
            shape: vec![centroids.count() as u32, centroids.dimension as u32],
            data: match float {
                Float::Half => items
                    .flat_map(|&of| Half::from_f32(of).to_le_bytes())
                    .collect(),
                Float::Single => items.flat_map(|of| of.to_le_bytes()).collect(),
                Float::Double => items.flat_map(|&of| f64::from(of).to_le_bytes()).collect(),
            },
        }
    }

    fn items(&self) -> Option<Vec<f32>> {
        let float = *FLOATS.get(usize::try_from(self.data_type).ok()?.checked_sub(1)?)?;
        let mut items = Vec::new();
        extend_from_bytes(&mut items, float, &self.data);
        Some(items)
    }
}

/// The settings of every kind of codes.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    num_bits: usize,
    bounds: Option<std::ops::Range<f32>>,
    nbits: usize,
    num_sub_vectors: usize,
    codebook_position: usize,
    transposed: bool,
    packed: bool,
    query_estimator: String,
    fast_rotation_signs: Option<Vec<u8>>,
    rotate_mat_position: Option<usize>,
}

fn text<'a>(file: &'a IndexFile, key: &str) -> Result<&'a str> {
    let value = file.schema().metadata().get(key);
    Ok(value.ok_or_else(|| file.damaged(&format!("it has no {key}")))?)
}

fn message<T: Message + Default>(file: &IndexFile, buffer: usize) -> Result<T> {
    T::decode(file.buffer(buffer)?).map_err(|_| file.damaged("one of its buffers is malformed"))
}

fn ivf(file: &IndexFile) -> Result<Ivf> {
    message(file, text(file, IVF)?.parse().unwrap_or(usize::MAX))
}

/// The id of a file of centroids.
#[derive(Hash, PartialEq, Eq)]
struct CentroidsKey(u64);

impl CacheKey for CentroidsKey {
    type Value = Arc<Centroids>;
}

/// The id of a file of codes.
#[derive(Hash, PartialEq, Eq)]
struct CodesKey(u64);

impl CacheKey for CodesKey {
    type Value = Arc<Codes>;
}

pub(crate) fn read_centroids(
    store: &Store,
    file: &IndexFile,
    metric: Metric,
    dimension: usize,
) -> Result<Arc<Centroids>> {
    store.cache().get_or_load(CentroidsKey(file.id()), || {
        let tensor = ivf(file)?.centroids.unwrap_or_default();
        let fits = |items: &Vec<f32>| {
            matches!(tensor.shape[..], [count @ (1..), len]
                if len as usize == dimension && items.len() == count as usize * dimension)
        };
        let items = tensor.items().filter(fits);
        let items = items.ok_or_else(|| file.damaged("its centroids do not fit its column"))?;
        let centroids = Centroids::new(metric, dimension, items);
        let bytes = centroids.bytes();
        Ok((Arc::new(centroids), bytes))
    })
}

impl Codes {
    /// Opens a file of codes that were made under some centroids.
    pub fn open(
        store: &Store,
        path: &str,
        size: Option<u64>,
        centroids: &Arc<Centroids>,
    ) -> Result<Arc<Self>> {
        let file = IndexFile::open(store, path, size)?;
        store.cache().get_or_load(CodesKey(file.id()), || {
            let Ivf {
                offsets, lengths, ..
            } = ivf(&file)?;
            let place = |(&first, &len): (&u64, &u32)| {
                let end = first.checked_add(len.into())?;
                (end <= u64::from(file.rows())).then_some((first as u32, len))
            };
            let places: Option<Vec<_>> = offsets.iter().zip(&lengths).map(place).collect();
            let rows: u64 = lengths.iter().map(|&len| u64::from(len)).sum();
            let places = places
                .filter(|places| {
                    places.len() == centroids.count() && rows == u64::from(file.rows())
                })
                .filter(|_| {
                    text(&file, METRIC).and_then(parse_metric).ok() == Some(centroids.metric)
                })
                .ok_or_else(|| file.damaged("its partitions do not fit its centroids"))?;
            let codes = Self {
                quantizer: read_quantizer(&file, centroids.dimension)?,
                centroids: centroids.clone(),
                lists: Lists::File(file, places),
            };
            let bytes = codes.bytes();
            Ok((Arc::new(codes), bytes))
        })
    }
}

fn read_quantizer(file: &IndexFile, dimension: usize) -> Result<Quantizer> {
    let malformed = || file.damaged("the settings of its codes are malformed");
    let outer: Option<[String; 1]> = serde_json::from_str(text(file, QUANTIZER)?).ok();
    let settings = outer.and_then(|[inner]| serde_json::from_str::<Settings>(&inner).ok());
    let settings = settings.ok_or_else(malformed)?;
    let tensor = |buffer| {
        message::<Tensor>(file, buffer)?
            .items()
            .ok_or_else(malformed)
    };
    let has = |column| file.schema().index_of(column).is_ok();

    if has("flat") {
        Ok(Quantizer::Flat)
    } else if has("__sq_code") && settings.num_bits == 8 {
        let bounds = settings.bounds.ok_or_else(malformed)?;
        Ok(Quantizer::Scalar {
            start: bounds.start,
            step: (bounds.end - bounds.start) / 255.0,
        })
    } else if has("__pq_code") && settings.transposed {
        let (bits, parts) = (settings.nbits, settings.num_sub_vectors);
        let codebook = tensor(settings.codebook_position)?;
        let fits = (bits == 8 || bits == 4 && parts.is_multiple_of(2))
            && dimension.is_multiple_of(parts)
            && codebook.len() == dimension << bits;
        fits.then_some(Quantizer::Product {
            bits,
            parts,
            codebook,
        })
        .ok_or_else(malformed)
    } else if has("_rabit_codes") && settings.packed && settings.query_estimator == "raw_query" {
        let rotation = match settings.fast_rotation_signs {
            Some(signs) => Rotation::Fast(signs),
            None => Rotation::Matrix(tensor(settings.rotate_mat_position.ok_or_else(malformed)?)?),
        };
        let fits = rotation.dimension() == dimension.next_multiple_of(8);
        fits.then_some(Quantizer::Rabit(rotation))
            .ok_or_else(malformed)
    } else {
        Err(Error::unsupported(
            "Pennon does not read this form of codes",
        ))
    }
}

/// Gives the file's size. `float` is the column's type.
pub(crate) fn write_centroids(
    staging: &Staging,
    path: &str,
    centroids: &Centroids,
    float: Float,
) -> Result<u64> {
    let kind = json!({"type": "IVF_RQ", METRIC: metric_name(centroids.metric)});
    let graphs = json!(vec![""; centroids.count()]);
    let keys = [("lance:index", kind), ("lance:flat", graphs)];
    let keys = keys.map(|(key, value)| (key.to_owned(), value.to_string()));
    let marker = Field::new("__flat_marker", DataType::UInt64, false);
    let schema = Schema::new_with_metadata(vec![marker], keys.into());
    let mut writer = IndexFileWriter::create(staging, path, &schema)?;
    let ivf = Ivf {
        offsets: vec![0; centroids.count()],
        lengths: vec![0; centroids.count()],
        centroids: Some(Tensor::of(centroids, float)),
    };
    writer.attach(IVF, ivf.encode_to_vec())?;
    writer.finish()
}

/// Writes RaBitQ codes, from the rows of each partition in turn. Gives the file's size.
pub(crate) fn write_codes(
    staging: &Staging,
    path: &str,
    coder: &Coder,
    lists: impl Iterator<Item = Result<RecordBatch>>,
) -> Result<u64> {
    let Rotation::Fast(signs) = &coder.rotation else {
        return Err(Error::internal("codes were made under a matrix"));
    };
    let settings = json!({
        "rotate_mat_position": null,
        "fast_rotation_signs": signs,
        "rotation_type": "fast",
        "code_dim": coder.rotation.dimension(),
        "num_bits": coder.bits(),
        "packed": true,
        "query_estimator": "raw_query",
    });
    let keys = HashMap::from([
        (
            QUANTIZER.to_owned(),
            json!([settings.to_string()]).to_string(),
        ),
        (
            METRIC.to_owned(),
            metric_name(coder.centroids.metric).to_owned(),
        ),
    ]);
    let schema = coder.schema().as_ref().clone().with_metadata(keys);
    let mut writer = IndexFileWriter::create(staging, path, &schema)?;
    let mut ivf = Ivf::default();
    let mut written = 0;
    for list in lists {
        let list = list?;
        ivf.offsets.push(written);
        ivf.lengths.push(list.num_rows() as u32);
        written += list.num_rows() as u64;
        if list.num_rows() > 0 {
            writer.write(list)?;
        }
    }
    writer.attach(IVF, ivf.encode_to_vec())?;
    writer.finish()
}
