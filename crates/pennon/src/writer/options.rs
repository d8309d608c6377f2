//! How a writer works, and how it takes the rows of an upsert.

use std::sync::Arc;
use std::time::Duration;

use pennon_table::Extra;

use crate::Result;

type OnDurable = Arc<dyn Fn(u64) -> Result<()> + Send + Sync>;

/// Sets up a [`Writer`](crate::Writer).
#[derive(Clone, Default)]
pub struct WriterOptions {
    pub(super) batch_rows: Option<usize>,
    pub(super) leaves_maintenance: bool,
    pub(super) retention: Option<Duration>,
    pub(super) on_durable: Option<OnDurable>,
}

impl WriterOptions {
    /// The most rows that are written as one batch, whole or not at all. By default, 65,536.
    pub fn batch_rows(self, rows: usize) -> Self {
        Self {
            batch_rows: Some(rows),
            ..self
        }
    }

    /// Whether the writer flushes and compacts in the background, which keeps queries fast. It
    /// does, by default.
    pub fn maintenance(self, maintains: bool) -> Self {
        Self {
            leaves_maintenance: !maintains,
            ..self
        }
    }

    /// Has that maintenance also vacuum what is older than this, after each compaction. By default,
    /// nothing is ever removed.
    pub fn retention(self, older_than: Duration) -> Self {
        Self {
            retention: Some(older_than),
            ..self
        }
    }

    /// Called after each batch with how many of the source's rows are durable. An error from it
    /// stops the write.
    pub fn on_durable(self, report: impl Fn(u64) -> Result<()> + Send + Sync + 'static) -> Self {
        Self {
            on_durable: Some(Arc::new(report)),
            ..self
        }
    }
}

/// How to take the rows of an upsert. By default, each replaces a whole row.
#[derive(Clone, Debug, Default)]
pub struct UpsertOptions {
    pub(super) is_partial: bool,
    pub(super) extra: Extra,
    pub(super) delete_when: Option<String>,
}

impl UpsertOptions {
    /// Whether the columns and struct fields that the source lacks keep their values. In JSON that
    /// goes row by row: an absent key keeps a value, and `null` clears it.
    pub fn partial(self, is_partial: bool) -> Self {
        Self { is_partial, ..self }
    }

    /// Whether to add the columns and struct fields that the table lacks, in a version of their own.
    pub fn add_columns(self, adds: bool) -> Self {
        Self {
            extra: self.extra.with(Extra::Add, adds),
            ..self
        }
    }

    /// Whether to leave them out instead. By default, they are an error.
    pub fn ignore_extra(self, ignores: bool) -> Self {
        Self {
            extra: self.extra.with(Extra::Ignore, ignores),
            ..self
        }
    }

    /// A condition in SQL on the source's columns. The rows that pass it delete their keys. A column
    /// that it uses and that the table lacks is not stored.
    pub fn delete_when(self, condition: impl Into<String>) -> Self {
        Self {
            delete_when: Some(condition.into()),
            ..self
        }
    }
}
