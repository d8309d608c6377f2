//! Stops one call, and leaves the rest of its session running.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use pennon_scan::Meter;
use tokio::sync::watch;

use crate::Result;
use crate::statement::lock;

thread_local! {
    static CURRENT: RefCell<Option<Interrupt>> = const { RefCell::new(None) };
}

/// Stops some statements and operations, and leaves a session's others running. Its clones are the
/// same interrupt.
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
    /// Wakes each session in which this interrupt has work.
    wakers: Arc<Mutex<Vec<watch::Sender<()>>>>,
}

impl Interrupt {
    /// Creates an interrupt that has not been triggered.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs `work`. Anything that it starts on this thread can be stopped by this interrupt, even
    /// after `work` has returned.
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

    /// Makes the work started in its scopes fail promptly with
    /// [`ErrorKind::Interrupted`](crate::ErrorKind::Interrupted). This can't be undone.
    pub fn trigger(&self) {
        self.meter.interrupt();
        lock(&self.wakers)
            .iter()
            .for_each(|waker| waker.send_replace(()));
    }

    /// Fails once the interrupt has been triggered. Call it to make your own work interruptible.
    pub fn check(&self) -> Result<()> {
        self.meter.check()
    }

    /// A new meter, tied to the interrupt whose scope this thread is in, if any.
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
