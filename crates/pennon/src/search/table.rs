//! A search's hits as a table, which takes the conditions and the limit above it.

use std::any::Any;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::internal_datafusion_err;
use datafusion::datasource::DefaultTableSource;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableSource, TableType};
use datafusion::physical_plan::ExecutionPlan;
use pennon_scan::{Scan, Window};
use pennon_table::{Ending, Hits, Search};

use super::exec::SearchExec;
use crate::error::{EngineResult, to_engine};
use crate::filter::StaticFilter;
use crate::provider::LanceTable;
use crate::settings::Settings;
use crate::statement::Statement;

#[derive(Clone, Debug)]
pub(crate) struct SearchTable {
    table: LanceTable,
    search: Search,
    /// The table's columns, and then the search's own.
    schema: SchemaRef,
    /// The hits that the operators above want, if a rule has found that out.
    pub(crate) window: Option<Window>,
    ending: Ending,
}

impl SearchTable {
    pub(super) fn new(table: LanceTable, search: Search) -> Self {
        let planned = table.planned();
        let scan = planned.scan(search.all_columns(planned.schema()));
        Self {
            schema: Hits::schema(&search, &scan),
            table,
            search,
            window: None,
            ending: Ending::Window,
        }
    }

    pub(crate) fn of(source: &Arc<dyn TableSource>) -> Option<&Self> {
        let source: &dyn Any = source.as_ref();
        let source = source.downcast_ref::<DefaultTableSource>()?;
        source.table_provider.downcast_ref()
    }

    /// Whether hits come in the order of a column, ascending or else descending.
    pub(crate) fn is_sorted_by(&self, name: &str, ascending: bool) -> bool {
        self.own_column(name).is_some() && ascending == self.search.ranks_by_distance()
    }

    fn own_column(&self, name: &str) -> Option<usize> {
        self.search.own_column(self.table.planned().schema(), name)
    }

    pub(crate) fn with_window(&self, window: Window, ending: Ending) -> Self {
        Self {
            window: Some(window),
            ending,
            ..self.clone()
        }
    }
}

#[async_trait]
impl TableProvider for SearchTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        let mut support = self.table.supports_filters_pushdown(filters)?;
        for (support, filter) in support.iter_mut().zip(filters) {
            let columns = filter.column_refs();
            if columns
                .iter()
                .any(|column| self.own_column(&column.name).is_some())
            {
                *support = TableProviderFilterPushDown::Unsupported;
            }
        }
        Ok(support)
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let statement = state.config().get_extension::<Statement>();
        let statement = statement.ok_or_else(|| internal_datafusion_err!("no statement"))?;
        let snapshot = self.table.snapshot(state)?;
        let schema = snapshot.schema();
        self.search.check(schema).map_err(to_engine)?;
        let position = |name: &str| match self.search.own_column(schema, name) {
            Some(own) => Ok(own),
            None => self.table.position(name, schema),
        };
        let all = || (0..self.schema.fields().len()).collect();
        let wanted = projection.cloned().unwrap_or_else(all).into_iter();
        let columns = wanted.map(|index| position(self.schema.field(index).name()));
        let columns = columns.collect::<EngineResult<_>>()?;

        let settings = Settings::of(state.config_options());
        let filter = StaticFilter::plan(filters, schema, position, state)?;
        let scan = Scan {
            filter: filter
                .iter()
                .map(StaticFilter::predicate)
                .next()
                .unwrap_or_default(),
            window: self.window.unwrap_or(Window {
                skip: 0,
                fetch: limit,
            }),
            options: settings.scan(),
            ..snapshot.scan(columns)
        };
        let mut job = statement.job.clone();
        job.meter = job.meter.part();
        let search = settings.tune(self.search.clone());
        let exec = SearchExec::new(search, snapshot, scan, filter, self.ending, job);
        Ok(Arc::new(exec))
    }
}
