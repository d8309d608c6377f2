//! A part of a query as a table, which is computed once however often it is read.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Column, DFSchema, internal_datafusion_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, TableScan, TableType};
use datafusion::physical_plan::ExecutionPlan;

use crate::error::EngineResult;
use crate::exec::Shared;
use crate::rules::chain::named_as;
use crate::rules::estimate::Estimate;
use crate::rules::{joins, lower, rollup};
use crate::settings::Settings;
use crate::statement::lock;

pub(in crate::rules) struct SharedTable {
    name: String,
    /// The plan's columns under their own names. The table's are numbered.
    columns: Vec<Column>,
    schema: SchemaRef,
    /// Parts of it may be shared in turn, until the first call that needs it `ordered`.
    pub(super) plan: Mutex<LogicalPlan>,
    ordered: OnceLock<(LogicalPlan, Estimate)>,
    physical: OnceLock<Arc<Shared>>,
}

impl fmt::Debug for SharedTable {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.name)
    }
}

impl SharedTable {
    pub(in crate::rules) fn new(name: String, plan: LogicalPlan) -> EngineResult<Arc<Self>> {
        let columns = plan.schema().columns();
        let numbered = columns.iter().enumerate();
        let numbered = numbered.map(|(at, own)| Expr::from(own.clone()).alias(format!("c{at}")));
        let plan = Projection::try_new(numbered.collect(), Arc::new(plan))?;
        Ok(Arc::new(Self {
            name,
            columns,
            schema: plan.schema.inner().clone(),
            plan: Mutex::new(LogicalPlan::Projection(plan)),
            ordered: OnceLock::new(),
            physical: OnceLock::new(),
        }))
    }

    /// A plan that reads some of the columns, under their own names.
    pub(in crate::rules) fn read(self: &Arc<Self>, wanted: &DFSchema) -> EngineResult<LogicalPlan> {
        let place = |column: &Column| {
            let place = self.columns.iter().position(|own| own == column);
            place.ok_or_else(|| internal_datafusion_err!("a shared plan lacks a column"))
        };
        let places = wanted
            .columns()
            .iter()
            .map(place)
            .collect::<EngineResult<_>>()?;
        let source = provider_as_source(self.clone());
        let scan = TableScan::try_new(&*self.name, source, Some(places), Vec::new(), None)?;
        let columns = scan.projected_schema.columns().into_iter().enumerate();
        let named = columns.map(|(at, column)| named_as(column.into(), wanted, at));
        let scan = Arc::new(LogicalPlan::TableScan(scan));
        Projection::try_new(named.collect(), scan).map(LogicalPlan::Projection)
    }

    /// The plan with its joins in order, and what it gives.
    pub(in crate::rules) fn ordered(
        &self,
        state: &SessionState,
    ) -> EngineResult<&(LogicalPlan, Estimate)> {
        if let Some(ordered) = self.ordered.get() {
            return Ok(ordered);
        }
        let mut plan = lock(&self.plan).clone();
        if Settings::of(state.config_options()).rollup {
            plan = rollup::roll_up(plan, state)?;
        }
        let ordered = joins::reorder_and_estimate(plan, state)?;
        Ok(self.ordered.get_or_init(|| ordered))
    }
}

#[async_trait]
impl TableProvider for SharedTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        if let Some(shared) = self.physical.get() {
            return shared.reader(projection);
        }
        let state = session.as_any().downcast_ref::<SessionState>();
        let state = state.ok_or_else(|| internal_datafusion_err!("a session of another kind"))?;
        let plan = self.ordered(state)?.0.clone();
        let shared = Shared::new(self.name.clone(), lower(plan, state).await?);
        self.physical.get_or_init(|| shared).reader(projection)
    }
}
