use std::sync::Arc;

use pyo3::prelude::*;

use crate::errors::ForkError;

/// A value that relies on the threads of the process that made it.
pub struct Owned<T: Send + Sync> {
    process: u32,
    value: Option<Arc<T>>,
}

impl<T: Send + Sync> Owned<T> {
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

impl<T: Send + Sync> Drop for Owned<T> {
    fn drop(&mut self) {
        let value = self.value.take();
        if self.process == std::process::id() {
            // Dropping a table waits for its upkeep.
            Python::try_attach(|py| py.detach(|| drop(value)));
        } else {
            std::mem::forget(value);
        }
    }
}
