//! A snapshot of three sources, whose rows follow from their numbers.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use pennon_format::{Result, TableSchema};
use pennon_scan::{Counters, Hidden, Meter, Plan, Queue, Scan, Source, Sources};
use roaring::RoaringBitmap;

pub const ID: usize = 0;
pub const NUMBER: usize = 1;
pub const TEXT: usize = 2;
/// Two zones and a part of a third.
pub const SOURCE_ROWS: i64 = 10_000;
pub const ROWS: i64 = 3 * SOURCE_ROWS;

pub fn number(id: i64) -> Option<i64> {
    (id % 11 != 0).then_some(id * 37 % 101 - 50)
}

pub fn text(id: i64) -> Option<String> {
    (id % 13 != 0).then(|| format!("é{}-{}", id % 17, id % 5))
}

pub fn live_ids() -> impl Iterator<Item = i64> {
    (0..ROWS).filter(|id| id % SOURCE_ROWS % 7 != 3)
}

/// Hides every seventh row, and counts how often it is asked to.
#[derive(Default)]
pub struct EverySeventh(pub AtomicUsize);

impl Hidden for EverySeventh {
    fn rows(&self, _: &Arc<Meter>) -> Result<RoaringBitmap> {
        self.0.fetch_add(1, Relaxed);
        Ok((3..SOURCE_ROWS as u32).step_by(7).collect())
    }
}

/// A scan of the ids.
pub fn scan(hidden: &Arc<EverySeventh>) -> Scan {
    let fields = [
        ("id", DataType::Int64),
        ("number", DataType::Int64),
        ("text", DataType::Utf8),
    ];
    let fields = fields.map(|(name, data_type)| Field::new(name, data_type, true));
    let schema = TableSchema::design(&Schema::new(fields.to_vec()), None).unwrap();
    let source = |first: i64| {
        let ids = first..first + SOURCE_ROWS;
        let arrays: [ArrayRef; 3] = [
            Arc::new(Int64Array::from_iter_values(ids.clone())),
            Arc::new(Int64Array::from_iter(ids.clone().map(number))),
            Arc::new(StringArray::from_iter(ids.map(text))),
        ];
        let columns = schema
            .columns
            .iter()
            .map(|column| column.id())
            .zip(arrays)
            .collect();
        Source::in_memory(SOURCE_ROWS as u32, columns, Some(hidden.clone()))
    };
    let sources: Sources = (0..ROWS)
        .step_by(SOURCE_ROWS as usize)
        .map(source)
        .collect();
    Scan::new(&schema, &sources, vec![ID])
}

pub fn ids_of(batch: &RecordBatch) -> &[i64] {
    batch.column(0).as_primitive::<Int64Type>().values()
}

/// The ids that a plan gives, sorted.
pub fn drain(plan: Plan, meter: &Arc<Meter>) -> Vec<i64> {
    let ids = Mutex::new(Vec::new());
    let collect = |batch: RecordBatch| {
        ids.lock().unwrap().extend_from_slice(ids_of(&batch));
        Ok(())
    };
    Queue::new(Arc::new(plan), meter).for_each(collect).unwrap();
    let mut ids = ids.into_inner().unwrap();
    ids.sort_unstable();
    ids
}

pub fn run(scan: Scan, threads: usize) -> (Vec<i64>, Counters) {
    let meter = Arc::default();
    let plan = Plan::new(scan, threads, &meter).unwrap();
    (drain(plan, &meter), meter.counters())
}
