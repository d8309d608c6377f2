//! The plan of a lookup, which has placeholders for its constants and holds no snapshot.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::context::ExecutionProps;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::SessionConfig;
use futures::StreamExt;
use pennon_scan::{Scan, Window};

use super::bind::Binder;
use crate::error::from_engine;
use crate::exec::{Request, ScanExec};
use crate::filter::StaticFilter;
use crate::provider::LanceTable;
use crate::settings::Settings;
use crate::statement::Statement;
use crate::{Error, Result};

pub(super) struct Lookup {
    /// The table's columns, which must be the same whenever the plan runs.
    table: SchemaRef,
    columns: Vec<usize>,
    output: SchemaRef,
    filter: Option<Expr>,
    skip: Option<Box<Expr>>,
    fetch: Option<Box<Expr>>,
}

impl Lookup {
    /// `None` unless the plan, as the statement was written, only picks from the named dataset.
    pub(super) fn of(plan: &LogicalPlan, name: &str) -> Option<Self> {
        let (rows, skip, fetch) = match plan {
            LogicalPlan::Limit(limit) => (&*limit.input, limit.skip.clone(), limit.fetch.clone()),
            other => (other, None, None),
        };
        let LogicalPlan::Projection(projection) = rows else {
            return None;
        };
        let (source, filter) = match &*projection.input {
            LogicalPlan::Filter(filter) => (&*filter.input, Some(filter.predicate.clone())),
            other => (other, None),
        };
        let scan = match source {
            LogicalPlan::SubqueryAlias(alias) => &*alias.input,
            other => other,
        };
        let LogicalPlan::TableScan(scan) = scan else {
            return None;
        };
        LanceTable::of(&scan.source).filter(|_| scan.table_name.table() == name)?;

        let position = |expr: &Expr| {
            source
                .schema()
                .maybe_index_of_column(expr.clone().unalias().try_as_col()?)
        };
        Some(Self {
            table: scan.source.schema(),
            columns: projection
                .expr
                .iter()
                .map(position)
                .collect::<Option<_>>()?,
            output: plan.schema().inner().clone(),
            filter: filter.map(unnormalize_col),
            skip,
            fetch,
        })
    }

    /// The window and the filter, with the values in them.
    fn bind(&self, binder: &Binder) -> Option<(Window, Option<Expr>)> {
        let count = |count: &Option<Box<Expr>>| match count {
            Some(count) => match binder.value(count, &DataType::Int64)? {
                ScalarValue::Int64(Some(count)) => usize::try_from(count).ok().map(Some),
                _ => None,
            },
            None => Some(None),
        };
        let window = Window {
            skip: count(&self.skip)?.unwrap_or(0),
            fetch: count(&self.fetch)?,
        };
        match &self.filter {
            Some(filter) => Some((window, Some(binder.condition(filter)?))),
            None => Some((window, None)),
        }
    }

    /// `None` if the table or the values don't fit the plan. `config` must have its statement.
    pub(super) fn run(
        &self,
        table: &LanceTable,
        values: &[ScalarValue],
        config: &SessionConfig,
    ) -> Result<Option<SendableRecordBatchStream>> {
        let statement = config.get_extension::<Statement>();
        let statement = statement.ok_or_else(|| Error::internal("a lookup has no statement"))?;
        let snapshot = table.snapshot_of(&statement)?;
        let schema = snapshot.schema();
        let is_same_table = Arc::ptr_eq(&schema.arrow, &self.table) || schema.arrow == self.table;
        let Some((window, filter)) = self
            .bind(&Binder { schema, values })
            .filter(|_| is_same_table)
        else {
            return Ok(None);
        };

        let position = |name: &str| table.position(name, schema);
        let filter = filter
            .map(|filter| StaticFilter::new(&filter, schema, position, &ExecutionProps::new()));
        let filter = filter.transpose().map_err(from_engine)?;
        let scan = Scan {
            filter: filter
                .as_ref()
                .map(StaticFilter::predicate)
                .unwrap_or_default(),
            window,
            options: Settings::of(config.options()).scan(),
            ..snapshot.scan(self.columns.clone())
        };
        let request = Request {
            snapshot,
            filter,
            is_ordered: true,
            fused: None,
        };
        let output = self.output.clone();
        let batches = ScanExec::new(request, scan, config)?
            .stream(0)
            .map(move |batch| {
                let (_, columns, rows) = batch?.into_parts();
                let options = RecordBatchOptions::new().with_row_count(Some(rows));
                Ok(RecordBatch::try_new_with_options(
                    output.clone(),
                    columns,
                    &options,
                )?)
            });
        Ok(Some(Box::pin(RecordBatchStreamAdapter::new(
            self.output.clone(),
            batches,
        ))))
    }
}
