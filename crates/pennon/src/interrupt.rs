use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use pennon_scan::Meter;
use tokio::sync::watch;

use crate::Result;
use crate::statement::lock;

thread_local! {
    static CURRENT: RefCell<Option<Interrupt>> = const { RefCell::new(None) };
}

/// Stops some statements and operations, and leaves a session's others running. Its clones are the same interrupt.
///
/// ```
/// # fn main() -> pennon::Result<()> {
/// let (session, interrupt) = (pennon::Session::new()?, pennon::Interrupt::new());
/// let mut rows = interrupt.scope(|| session.sql("SELECT sum(value) FROM generate_series(1, 1000000000000)"))?;
/// interrupt.trigger();
/// assert!(rows.any(|batch| batch.is_err_and(|error| error.kind() == pennon::ErrorKind::Interrupted)));
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Interrupt {
    meter: Arc<Meter>,
    /// Of the sessions in which it has work.
    wakers: Arc<Mutex<Vec<watch::Sender<()>>>>,
}

impl Interrupt {
    /// One that has not been triggered.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs `work`. Whatever that starts on this thread answers to the interrupt, even after `work` has returned.
    pub fn scope<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Interrupt>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _restore = Restore(CURRENT.replace(Some(self.clone())));
        work()
    }

    /// Makes its work fail with [`ErrorKind::Interrupted`](crate::ErrorKind::Interrupted), promptly and for good.
    pub fn trigger(&self) {
        self.meter.interrupt();
        lock(&self.wakers)
            .iter()
            .for_each(|waker| waker.send_replace(()));
    }

    /// Fails once it has been triggered, for work of your own.
    pub fn check(&self) -> Result<()> {
        self.meter.check()
    }

    /// A meter that the interrupt of this thread's scope reaches, if it is in one.
    pub(crate) fn new_meter(waker: &watch::Sender<()>) -> Arc<Meter> {
        let Some(current) = CURRENT.with_borrow(Clone::clone) else {
            return Arc::default();
        };
        let mut wakers = lock(&current.wakers);
        if !wakers.iter().any(|known| known.same_channel(waker)) {
            wakers.push(waker.clone());
        }
        current.meter.part()
    }
}
