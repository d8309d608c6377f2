//! How a scan is cut up: windows, shares, takes and interrupts.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use pennon_format::ErrorKind;
use pennon_scan::{Meter, Plan, Queue, Scan, Window, Worker, address, take};

use crate::fixture::{EverySeventh, drain, ids_of, live_ids, run, scan};

#[test]
fn a_window_counts_live_rows_across_zones_and_sources() {
    for skip in [0, 1, 3510, 8570, 8571, 25_712, 25_713, 90_000] {
        for fetch in [0, 1, 2, 9000] {
            let window = Window {
                skip,
                fetch: Some(fetch),
            };
            let (ids, _) = run(
                Scan {
                    window,
                    ..scan(&Arc::default())
                },
                3,
            );
            assert_eq!(
                ids,
                live_ids().skip(skip).take(fetch).collect::<Vec<_>>(),
                "{window:?}"
            );
        }
    }
}

#[test]
fn a_first_page_needs_one_mask() {
    let hidden = Arc::<EverySeventh>::default();
    let window = Window {
        skip: 10,
        fetch: Some(10),
    };
    run(
        Scan {
            window,
            ..scan(&hidden)
        },
        4,
    );
    assert_eq!(hidden.0.load(Relaxed), 1);
}

#[test]
fn shares_hold_every_row_once() {
    let meter = Arc::default();
    let plan = Plan::new(scan(&Arc::default()), 2, &meter).unwrap();
    for count in [1, 2, 4, 20] {
        let shares = plan.shares(count);
        assert_eq!(shares.len(), count);
        let ids: Vec<_> = shares
            .into_iter()
            .flat_map(|share| drain(share, &meter))
            .collect();
        assert_eq!(ids, live_ids().collect::<Vec<_>>());
    }
}

#[test]
fn a_take_keeps_the_order_and_the_repeats_of_its_addresses() {
    let scan = scan(&Arc::default());
    let meter = Arc::default();
    let addresses = [
        address(2, 9999),
        address(0, 4096),
        address(2, 9999),
        address(1, 0),
    ];
    assert_eq!(
        ids_of(&take(&scan, &addresses, &meter).unwrap()),
        [29_999, 4096, 29_999, 10_000]
    );
    assert_eq!(
        take(&scan, &[address(1, 10_000)], &meter)
            .unwrap_err()
            .kind(),
        ErrorKind::Internal
    );
}

#[test]
fn an_interrupt_stops_a_worker_at_its_next_batch() {
    let meter = Arc::<Meter>::default();
    let plan = Plan::new(scan(&Arc::default()), 1, &meter).unwrap();
    let mut worker = Worker::new(&Queue::new(Arc::new(plan), &meter));
    assert!(worker.next().unwrap().is_ok());
    meter.interrupt();
    assert_eq!(
        worker.next().unwrap().unwrap_err().kind(),
        ErrorKind::Interrupted
    );
}
