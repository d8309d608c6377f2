//! A table's rows by position, with no planning.

use std::sync::Arc;

use datafusion::execution::SendableRecordBatchStream;
use pennon_format::TableSchema;
use pennon_scan::{Scan, Take, addresses_at};
use pennon_table::Job;

use crate::exec::stream_of;
use crate::rows::block_on;
use crate::settings::Settings;
use crate::{Error, Result, Rows, Table};

impl Table {
    /// The number of live rows, those of the fresh tier included.
    pub fn count_rows(&self) -> Result<u64> {
        self.warn_of_set_aside_writes();
        self.snapshot()?.live_rows(&self.session.job())
    }

    /// The rows at some positions, in that order, with the named columns or else all.
    ///
    /// A position counts live rows from 0, in stored order, and may be repeated. Any write may move
    /// rows to other positions. A table from [`Session::open_at`](crate::Session::open_at) keeps
    /// them.
    pub fn take(&self, positions: &[u64], columns: Option<&[String]>) -> Result<Rows> {
        let job = self.session.job();
        let start = {
            let (table, job) = (self.clone(), job.clone());
            let (positions, columns) = (positions.to_vec(), columns.map(<[_]>::to_vec));
            async move { table.stream_at(&positions, columns.as_deref(), &job) }
        };
        block_on(Rows::spawn(self.session.clone(), job, Vec::new(), start))
    }

    fn stream_at(
        &self,
        positions: &[u64],
        names: Option<&[String]>,
        job: &Job,
    ) -> Result<SendableRecordBatchStream> {
        job.meter.check()?;
        let snapshot = self.snapshot()?;
        let warning = snapshot
            .set_aside_warning()
            .filter(|_| self.writable().is_ok());
        warning.iter().for_each(|warning| job.warn(warning));
        let scan = Arc::new(Scan {
            options: Settings::of_session(&self.session).scan(),
            ..snapshot.scan(find_columns(snapshot.schema(), names)?)
        });
        let addresses = addresses_at(&scan, positions, &job.meter)?;
        let mut batches = Take::new(&scan, addresses, &job.meter);
        // With its first rows ready, the caller is woken once.
        let first = batches.next().transpose()?;
        let batches = first.map(Ok).into_iter().chain(batches);
        Ok(stream_of(scan.output_schema(), batches))
    }
}

fn find_columns(schema: &TableSchema, names: Option<&[String]>) -> Result<Vec<usize>> {
    let find = |name: &String| {
        let unknown = || Error::invalid(format!("unknown column \"{name}\""));
        schema.find(name).ok_or_else(unknown)
    };
    match names {
        None => Ok((0..schema.columns.len()).collect()),
        Some([]) => Err(Error::invalid("columns must name at least one column")),
        Some(names) => names.iter().map(find).collect(),
    }
}
