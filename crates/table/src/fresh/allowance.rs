//! A budget for how much of one table's fresh tier may stay in the heap. Beyond it, rows are
//! spilled and keys are read again when needed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(super) struct Allowance {
    bytes: usize,
    claimed: Arc<AtomicUsize>,
}

/// Reserves some bytes of an allowance until it is dropped.
pub(super) struct Claim {
    bytes: usize,
    claimed: Arc<AtomicUsize>,
}

impl Allowance {
    pub(super) fn new(bytes: usize) -> Self {
        Self {
            bytes,
            claimed: Arc::default(),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// `None` if fewer than `bytes` are left.
    pub(super) fn claim(&self, bytes: usize) -> Option<Claim> {
        let grow = |claimed: usize| Some(claimed + bytes).filter(|&total| total <= self.bytes);
        self.claimed.fetch_update(Relaxed, Relaxed, grow).ok()?;
        Some(Claim {
            bytes,
            claimed: self.claimed.clone(),
        })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.claimed.fetch_sub(self.bytes, Relaxed);
    }
}
