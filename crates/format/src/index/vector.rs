//! What a manifest records of a vector index. Lance's own type for it lies in a crate that needs
//! DataFusion.

use std::collections::BTreeMap;

use prost::Message;

use crate::{Index, IndexKind};

#[derive(Clone, PartialEq, Message)]
pub struct VectorDetails {
    /// L2, cosine, dot or Hamming, from 0.
    #[prost(int32, tag = "1")]
    pub metric: i32,
    /// The rows for each partition when the centroids were trained, or 0 if that is unknown.
    #[prost(uint64, tag = "2")]
    pub partition_rows: u64,
    #[prost(bytes = "vec", optional, tag = "3")]
    graph: Option<Vec<u8>>,
    // At most one kind of codes is given. With none, they are the vectors themselves.
    #[prost(bytes = "vec", optional, tag = "4")]
    product: Option<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = "5")]
    scalar: Option<Vec<u8>>,
    #[prost(message, optional, tag = "6")]
    rabit: Option<RabitDetails>,
    #[prost(btree_map = "string, string", tag = "9")]
    hints: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
struct RabitDetails {
    #[prost(uint32, tag = "1")]
    bits: u32,
    /// 0 for the fast rotation, and 1 for a matrix.
    #[prost(int32, tag = "2")]
    rotation: i32,
}

impl VectorDetails {
    pub fn rabit(metric: i32, bits: u32) -> Self {
        Self {
            metric,
            rabit: Some(RabitDetails { bits, rotation: 0 }),
            ..Self::default()
        }
    }

    pub fn rabit_bits(&self) -> Option<u32> {
        self.rabit.as_ref().map(|rabit| rabit.bits)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.encode_to_vec()
    }

    /// What users call the kind of index.
    pub fn kind_name(&self) -> String {
        let graph = if self.graph.is_some() { "hnsw_" } else { "" };
        let codes = match self {
            Self {
                product: Some(_), ..
            } => "pq",
            Self {
                scalar: Some(_), ..
            } => "sq",
            Self { rabit: Some(_), .. } => "rq",
            _ => "flat",
        };
        format!("ivf_{graph}{codes}")
    }

    /// Whether Pennon could make the same codes.
    pub(super) fn is_writable(&self) -> bool {
        self.graph.is_none()
            && matches!(
                self.rabit,
                Some(RabitDetails {
                    bits: 1 | 5,
                    rotation: 0
                })
            )
    }
}

impl Index {
    /// `None` unless the record has sound details of a vector index.
    pub fn vector_details(&self) -> Option<VectorDetails> {
        let details = self.stored.index_details.as_ref();
        let details = details.filter(|_| self.kind() == Some(IndexKind::IvfRq))?;
        VectorDetails::decode(&details.value[..]).ok()
    }

    /// Whether this is a vector index that has no files yet, since it had too few rows to train on.
    pub fn is_untrained(&self) -> bool {
        let covers_nothing = self.fragments.as_ref().is_some_and(|ids| ids.is_empty());
        self.kind() == Some(IndexKind::IvfRq) && covers_nothing && self.stored.files.is_empty()
    }
}
