//! Which shard a row belongs to. A shard's label is the value that the table's sharding spec gives
//! its rows.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use lance_table::format::pb;
use uuid::Uuid;

use super::{ShardManifest, Tier};
use crate::{Error, Result, TableSchema, ZONE_ROWS, visit_array};

const ONE_SHARD: &str = "unsharded";

pub struct Sharding {
    /// 0 if the tier has no sharding spec, and its shards are named by hand.
    spec_id: u32,
    field_id: String,
    /// The position of the sharding column. `None` if all rows go to one shard.
    pub column: Option<usize>,
    /// The number of hash buckets. `None` if each distinct value has its own shard.
    buckets: Option<u32>,
}

pub(super) fn one_shard() -> pb::ShardingSpec {
    let field_id = "bucket".into();
    let result_type = "int32".into();
    let field = pb::ShardingField {
        field_id,
        transform: Some(ONE_SHARD.into()),
        result_type,
        ..Default::default()
    };
    pb::ShardingSpec {
        spec_id: 1,
        fields: vec![field],
    }
}

impl Sharding {
    pub fn of(tier: &Tier, schema: &TableSchema) -> Result<Self> {
        let refuse = |what: &str| {
            Error::unsupported(format!(
                "Pennon cannot write to a fresh tier that is sharded by {what}"
            ))
        };
        let (spec_id, field) = match &tier.details.sharding_specs[..] {
            [] => {
                return Ok(Self {
                    spec_id: 0,
                    field_id: String::new(),
                    column: None,
                    buckets: None,
                });
            }
            [spec] if spec.fields.len() == 1 => (spec.spec_id, &spec.fields[0]),
            _ => return Err(refuse("several specs or fields")),
        };
        let sharding = Self {
            spec_id,
            field_id: field.field_id.clone(),
            column: None,
            buckets: None,
        };
        let buckets = match field.transform.as_deref() {
            Some(ONE_SHARD) => return Ok(sharding),
            Some("identity") => None,
            Some("bucket") => {
                let count = field
                    .parameters
                    .get("num_buckets")
                    .and_then(|count| count.parse().ok());
                Some(
                    count
                        .filter(|&count| count > 0)
                        .ok_or_else(|| refuse("an unknown number of buckets"))?,
                )
            }
            Some(other) => return Err(refuse(&format!("the transform {other}"))),
            None => return Err(refuse("an expression")),
        };
        let column = match field.parameters.get("column") {
            Some(name) => schema.arrow.index_of(name).ok(),
            None => schema
                .columns
                .iter()
                .position(|column| field.source_ids.first() == Some(&column.id())),
        };
        let column = column.ok_or_else(|| refuse("a column that the table lacks"))?;
        if !schema.key.contains(&column) {
            // A key could then move to another shard, where it would not hide its older row.
            return Err(refuse(&format!(
                "column {}, which is not part of the key",
                schema.arrow.field(column).name()
            )));
        }
        Ok(Self {
            column: Some(column),
            buckets,
            ..sharding
        })
    }

    /// Groups row numbers by shard label, given the values of the sharding column.
    pub fn split(&self, values: &ArrayRef) -> Result<BTreeMap<Vec<u8>, Vec<u32>>> {
        let is_narrow = matches!(values.data_type(), DataType::Boolean)
            || values
                .data_type()
                .primitive_width()
                .is_some_and(|width| width < 4);
        let values = if is_narrow && self.buckets.is_some() {
            cast(values, &DataType::Int32)?
        } else {
            values.clone()
        };
        let mut rows = BTreeMap::<Vec<u8>, Vec<u32>>::new();
        let mut row = 0;
        for start in (0..values.len()).step_by(ZONE_ROWS) {
            visit_array(
                &values.slice(start, ZONE_ROWS.min(values.len() - start)),
                &mut |piece| {
                    for value in (0..piece.len).map(|index| piece.get(index).unwrap_or_default()) {
                        let bucket = self.buckets.map(|buckets| {
                            ((murmur3(value, 0) & u32::MAX >> 1) % buckets).to_le_bytes()
                        });
                        rows.entry(bucket.as_ref().map_or(value, |bucket| bucket).to_vec())
                            .or_default()
                            .push(row);
                        row += 1;
                    }
                    Ok(())
                },
            )?;
        }
        Ok(rows)
    }

    /// The id of a new shard. It is derived from the label, so that writers that create the shard
    /// at the same time agree on it.
    pub fn new_shard(&self, label: &[u8]) -> Uuid {
        let words = [1, 2, 3, 4].map(|seed| u128::from(murmur3(label, seed)));
        uuid::Builder::from_random_bytes(
            words
                .iter()
                .fold(0, |id, word| id << 32 | word)
                .to_be_bytes(),
        )
        .into_uuid()
    }

    /// Notes in a shard's manifest which rows it is for. A shard that takes every row has no label.
    pub fn mark(&self, manifest: &mut ShardManifest, label: Option<&[u8]>) {
        let entry = label.map(|label| pb::ShardFieldEntry {
            field_id: self.field_id.clone(),
            value: label.to_vec(),
        });
        manifest.set_label(self.spec_id, entry);
    }
}

/// The 32-bit MurmurHash3 as Lance has it: each byte past the last whole word counts as a signed
/// word of its own.
fn murmur3(bytes: &[u8], seed: u32) -> u32 {
    let (words, rest) = bytes.as_chunks::<4>();
    let words = words
        .iter()
        .map(|word| u32::from_le_bytes(*word))
        .chain(rest.iter().map(|&byte| byte as i8 as u32));
    let absorb = |hash: u32, word: u32| {
        let word = word
            .wrapping_mul(0xcc9e_2d51)
            .rotate_left(15)
            .wrapping_mul(0x1b87_3593);
        (hash ^ word)
            .rotate_left(13)
            .wrapping_mul(5)
            .wrapping_add(0xe654_6b64)
    };
    let rounds = [(16, 0x85eb_ca6b), (13, 0xc2b2_ae35), (16, 1)];
    let hash = words.fold(seed, absorb) ^ bytes.len() as u32;
    rounds.iter().fold(hash, |hash, (shift, factor)| {
        (hash ^ hash >> shift).wrapping_mul(*factor)
    })
}
