//! Lets DataFusion's operators draw on the engine's memory budget.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::{human_readable_size, resources_err};
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use pennon_format::Resources;

use crate::error::EngineResult;

/// An aggregate needs about this much to merge what it has spilled, and can't spill again by then.
const LEAST_SHARE_BYTES: usize = 4 << 20;

/// An operator that can't spill may use the whole limit. Operators that can spill share half of it,
/// since each copies its rows while spilling.
pub(super) struct Pool {
    resources: Arc<Resources>,
    /// How many operators can spill.
    spillers: AtomicUsize,
}

impl Pool {
    pub(super) fn new(resources: &Arc<Resources>) -> Self {
        Self {
            resources: resources.clone(),
            spillers: AtomicUsize::new(0),
        }
    }

    /// The cap on the pool's total under which `reservation` may grow by `more` bytes.
    fn ceiling(&self, reservation: &MemoryReservation, more: usize) -> usize {
        let limit = self.resources.memory_limit();
        let fair_share = limit / 2 / self.spillers.load(Relaxed).max(1);
        let fair_share = fair_share.max(LEAST_SHARE_BYTES.min(limit / 6));
        // An operator that has just spilled has nothing more to free, and would fail if refused.
        let can_give = reservation.consumer().can_spill() && reservation.size() > fair_share / 4;
        let is_greedy = can_give && reservation.size().saturating_add(more) > fair_share;
        // Most operators need little, so one may exceed its share while the pool is mostly free.
        if is_greedy { limit / 4 } else { limit }
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "pennon"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.spillers
            .fetch_add(consumer.can_spill().into(), Relaxed);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.spillers
            .fetch_sub(consumer.can_spill().into(), Relaxed);
    }

    fn grow(&self, _: &MemoryReservation, more: usize) {
        self.resources.try_reserve(more, usize::MAX);
    }

    fn shrink(&self, _: &MemoryReservation, less: usize) {
        self.resources.release(less);
    }

    fn try_grow(&self, reservation: &MemoryReservation, more: usize) -> EngineResult<()> {
        if more == 0
            || self
                .resources
                .try_reserve(more, self.ceiling(reservation, more))
        {
            return Ok(());
        }
        let operator = reservation
            .consumer()
            .name()
            .split('[')
            .next()
            .unwrap_or_default();
        let wanted = human_readable_size(reservation.size().saturating_add(more));
        let limit = human_readable_size(self.resources.memory_limit());
        resources_err!("{operator} cannot have {wanted} under the limit of {limit}")
    }

    fn reserved(&self) -> usize {
        self.resources.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.resources.memory_limit())
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{} of {} bytes",
            self.reserved(),
            self.resources.memory_limit()
        )
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
