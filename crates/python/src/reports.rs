//! What operations report, as the dataclasses of `pennon._reports`.

use pyo3::prelude::*;
use pyo3::types::PyDict;

pub trait Report {
    fn report(self, py: Python) -> PyResult<Py<PyAny>>;
}

/// Copies the listed fields into the dataclass of the same name. A field after `;` is itself a
/// report.
macro_rules! reports {
    ($($name:ident { $($field:ident),* $(; $stats:ident)? })*) => {$(
        impl Report for pennon::$name {
            fn report(self, py: Python) -> PyResult<Py<PyAny>> {
                let fields = PyDict::new(py);
                $(fields.set_item(stringify!($field), self.$field)?;)*
                $(fields.set_item(stringify!($stats), self.$stats.report(py)?)?;)?
                Ok(py.import("pennon._reports")?.call_method(stringify!($name), (), Some(&fields))?.unbind())
            }
        }
    )*};
}

reports! {
    Stats { seconds, partitions, rows_scanned, bytes_read, zones_skipped, sources_opened, fallback_values, index_searches }
    Change { version, inserted, updated, deleted; stats }
    Written { rows; stats }
    Flush { rows, generations; stats }
    Compaction {
        version, fresh_rows_folded, stale_rows_removed, fresh_rows_left, fragments_removed, fragments_added,
        fragments_left_for_indices; stats
    }
    Indexing { name, version, rows; stats }
    IndexInfo { name, kind, columns, rows_covered, rows_not_covered, bytes, status }
    Analysis { files_analyzed, files_skipped; stats }
    Check { version, rows, problems; stats }
    Vacuum { versions_removed, files, bytes; stats }
    Reference { name, version, branch }
    Commit { version, time, operation, rows, writer, tags }
    Info {
        path, version, time, rows, fresh_rows, stale_rows, deleted_rows, fragments, data_files, analyzed_files, bytes,
        file_version, stable_row_ids, key, indices, tags
    }
}
