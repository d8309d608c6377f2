//! Measures rows' real vectors.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::UInt64Type;
use pennon_distance::Query;
use pennon_format::Result;
use pennon_scan::{Addresses, Hit, Plan, Queue, Scan, Top};

use crate::Request;
use crate::vectors::{distance, for_each_vector};

/// Starting a thread costs about as much as measuring this many items.
const ITEMS_PER_THREAD: u64 = 1 << 20;

/// Offers each row of a batch of vectors and addresses, and tells `visit` its distance.
pub(crate) fn offer(
    batch: &RecordBatch,
    query: &Query,
    top: &Top,
    mut visit: impl FnMut(usize, f32),
) -> Result<()> {
    let addresses = batch.column(1).as_primitive::<UInt64Type>().values();
    for_each_vector(
        batch.column(0),
        query.items().len(),
        |row, float, vector| {
            let Some(distance) = distance(query, float, vector) else {
                return;
            };
            visit(row, distance);
            if -distance >= top.threshold() {
                top.offer(Hit {
                    score: -distance,
                    address: addresses[row],
                });
            }
        },
    )
}

/// Offers every live row of a scan, `within` some if those are given.
pub(crate) fn measure(
    scan: &Scan,
    within: Option<Arc<Addresses>>,
    request: &Request,
    top: &Top,
) -> Result<()> {
    let stored = || scan.sources.iter().map(|of| u64::from(of.rows())).sum();
    let rows = within.as_ref().map_or_else(stored, |within| within.count());
    let useful = rows * request.query.items().len() as u64 / ITEMS_PER_THREAD;
    let scan = Scan {
        within,
        ..scan.clone()
    };
    let plan = Plan::new(scan, request.threads.min(useful as usize), request.meter)?;
    Queue::new(Arc::new(plan), request.meter)
        .for_each(|batch| offer(&batch, request.query, top, |_, _| {}))
}
