//! Values that belong to the process that made them, and that a forked child must neither use nor
//! drop.

use std::sync::Arc;

use pyo3::prelude::*;

use crate::errors::ForkError;

/// A value that relies on the threads of the process that made it.
pub struct ProcessLocal<T: Send + Sync> {
    process: u32,
    /// `None` only while it is being dropped.
    value: Option<Arc<T>>,
}

impl<T: Send + Sync> ProcessLocal<T> {
    pub fn new(value: T) -> Self {
        Self {
            process: std::process::id(),
            value: Some(Arc::new(value)),
        }
    }

    pub fn get(&self) -> PyResult<Arc<T>> {
        self.value
            .clone()
            .filter(|_| self.process == std::process::id())
            .ok_or_else(|| {
                ForkError::new_err(
                    "a writer or an unread result cannot be used after a fork; make a new one",
                )
            })
    }
}

impl<T: Send + Sync> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        let value = self.value.take();
        if self.process == std::process::id() {
            // Dropping a table waits for its upkeep, which must not hold the GIL.
            Python::try_attach(|py| py.detach(|| drop(value)));
        } else {
            // The destructor would wait for threads that were not forked.
            std::mem::forget(value);
        }
    }
}
