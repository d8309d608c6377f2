//! A Lance dataset as a table, with what the operators above its scan want of it.

use std::any::Any;
use std::collections::HashSet;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use async_trait::async_trait;
use chrono::{DateTime, Utc};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::plan_err;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::DefaultTableSource;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableSource, TableType};
use datafusion::physical_plan::ExecutionPlan;
use pennon_format::{Store, TableSchema};
use pennon_scan::aggregate::{Aggregation, Measure};
use pennon_scan::{Nearest, Preference, Scan, Window};
use pennon_table::Snapshot;

use crate::Result;
use crate::engine::Engine;
use crate::error::{EngineResult, to_engine};
use crate::exec::{Request, ScanExec};
use crate::filter::StaticFilter;
use crate::settings::Settings;
use crate::statement::{Statement, lock};

/// What the operators above a scan want of it. Columns are positions in the snapshot's schema.
#[derive(Clone, Default)]
pub(crate) struct Hints {
    /// If set, rows come in stored order, limited to this LIMIT and OFFSET window.
    pub(crate) ordered: Option<Window>,
    pub(crate) is_top_k: bool,
    pub(crate) preference: Option<Preference>,
    pub(crate) nearest: Option<Arc<Nearest>>,
    /// If set, the scan outputs this aggregate's partial results instead of the table's rows.
    pub(crate) fused: Option<Fused>,
}

impl Hints {
    pub(crate) fn is_empty(&self) -> bool {
        self.ordered.is_none() && !self.is_top_k && self.fused.is_none()
    }
}

#[derive(Clone)]
pub(crate) struct Fused {
    pub(crate) aggregation: Arc<Aggregation>,
    pub(crate) keys: Vec<usize>,
    /// The aggregate calls as text, for EXPLAIN.
    pub(crate) description: String,
    #[cfg_attr(not(feature = "distributed"), allow(dead_code))]
    pub(crate) measures: Vec<Measure>,
}

impl Fused {
    /// `None` if the scan can't compute this aggregate.
    pub(crate) fn new(
        table: &TableSchema,
        (keys, units): (Vec<usize>, Vec<i64>),
        typed: Vec<(Measure, DataType)>,
        description: String,
    ) -> Option<Self> {
        let measures = typed.iter().map(|(measure, _)| measure.clone()).collect();
        Some(Self {
            aggregation: Aggregation::with_units(table, (keys.clone(), units), typed)?,
            keys,
            description,
            measures,
        })
    }
}

/// A dataset as a table. A view or a caller's context may keep it for a long time, so the snapshot
/// to read is chosen at each scan.
#[derive(Clone)]
pub(crate) struct LanceTable {
    schema: SchemaRef,
    snapshot: Arc<Snapshot>,
    /// Set if the table follows the latest version, and `None` if it is fixed at `snapshot`.
    following: Option<Arc<Following>>,
    pub(crate) hints: Hints,
    /// Keeps the caches alive in a caller's own context, which may outlast the session.
    _engine: Option<Engine>,
}

struct Following {
    /// When the table's own snapshot was the latest.
    as_of: Instant,
    /// In a caller's context: the start time of the last query, and the snapshot that it read.
    last_query: Mutex<Option<(DateTime<Utc>, Arc<Snapshot>)>>,
}

impl fmt::Debug for LanceTable {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_tuple("LanceTable")
            .field(&self.snapshot.manifest.store)
            .finish()
    }
}

impl LanceTable {
    pub(crate) fn fixed(snapshot: Arc<Snapshot>) -> Self {
        Self {
            schema: snapshot.schema().arrow.clone(),
            snapshot,
            following: None,
            hints: Hints::default(),
            _engine: None,
        }
    }

    pub(crate) fn latest(store: &Store) -> Result<Self> {
        let following = Some(Arc::new(Following {
            as_of: Instant::now(),
            last_query: Mutex::default(),
        }));
        Ok(Self {
            following,
            ..Self::fixed(Snapshot::latest(store)?)
        })
    }

    pub(crate) fn keeping(self, engine: &Engine) -> Self {
        Self {
            _engine: Some(engine.clone()),
            ..self
        }
    }

    pub(crate) fn of(source: &Arc<dyn TableSource>) -> Option<&Self> {
        let source: &dyn Any = source.as_ref();
        source
            .downcast_ref::<DefaultTableSource>()?
            .table_provider
            .downcast_ref()
    }

    /// The snapshot that gave the table its columns.
    pub(crate) fn planned(&self) -> &Snapshot {
        &self.snapshot
    }

    pub(crate) fn writable(&self) -> Result<&Store> {
        let store = &self.snapshot.manifest.store;
        self.following
            .as_ref()
            .map(|_| store)
            .ok_or_else(|| crate::table::read_only(&self.snapshot))
    }

    /// The same table with one more column, for each row's address.
    pub(crate) fn with_addresses(&self) -> Self {
        let address = self.snapshot.schema().columns.len();
        self.with_columns(self.snapshot.scan(vec![address]).output_schema().fields())
    }

    /// A struct's field as a column, by a name such as `point.x`.
    pub(crate) fn member(&self, name: &str) -> Option<FieldRef> {
        let schema = self.snapshot.schema();
        let column = schema.column(schema.position_of_path(name)?);
        column.top().map(|_| column.field.clone())
    }

    /// The same table, with those of some more columns that it lacks.
    pub(crate) fn with_columns(&self, more: &[FieldRef]) -> Self {
        let mut fields = self.schema.fields().to_vec();
        let mut names: HashSet<_> = self
            .schema
            .fields()
            .iter()
            .map(|field| field.name())
            .collect();
        fields.extend(
            more.iter()
                .filter(|field| names.insert(field.name()))
                .cloned(),
        );
        Self {
            schema: Arc::new(Schema::new_with_metadata(
                fields,
                self.schema.metadata().clone(),
            )),
            ..self.clone()
        }
    }

    pub(crate) fn with_hints(&self, hints: Hints) -> Self {
        let schema = hints
            .fused
            .as_ref()
            .map_or(self.schema.clone(), |fused| fused.aggregation.schema());
        Self {
            schema,
            hints,
            ..self.clone()
        }
    }

    /// The snapshot that the state's query reads. All scans of this table in a query share it.
    pub(crate) fn snapshot(&self, state: &dyn Session) -> EngineResult<Arc<Snapshot>> {
        if let Some(statement) = state.config().get_extension::<Statement>() {
            return self.snapshot_of(&statement).map_err(to_engine);
        }
        let Some(following) = &self.following else {
            return Ok(self.snapshot.clone());
        };
        let store = &self.snapshot.manifest.store;
        let query = state.execution_props().query_execution_start_time;
        let mut last = lock(&following.last_query);
        if let Some((_, seen)) = last.as_ref().filter(|(last, _)| Some(*last) == query) {
            return Ok(seen.clone());
        }
        let snapshot = Snapshot::latest(store).map_err(to_engine)?;
        *last = query.map(|query| (query, snapshot.clone()));
        Ok(snapshot)
    }

    /// The snapshot that a statement of a session reads.
    pub(crate) fn snapshot_of(&self, statement: &Statement) -> Result<Arc<Snapshot>> {
        let Some(following) = &self.following else {
            return Ok(self.snapshot.clone());
        };
        let store = &self.snapshot.manifest.store;
        statement.snapshot(store, || {
            if following.as_of >= statement.started {
                Ok(self.snapshot.clone())
            } else {
                Snapshot::latest(store)
            }
        })
    }

    /// A column's position in the `current` schema. Fails if it has changed since planning.
    pub(crate) fn position(&self, name: &str, current: &TableSchema) -> EngineResult<usize> {
        let planned = self.snapshot.schema();
        match (
            current.position_of_path(name),
            planned.position_of_path(name),
        ) {
            (Some(now), Some(then)) if current.column(now).field == planned.column(then).field => {
                Ok(now)
            }
            (None, None) if name == Scan::ADDRESS => Ok(current.columns.len()),
            _ => plan_err!(
                "column {name} of {} has changed since the view or table was defined",
                self.snapshot.manifest.store.root()
            ),
        }
    }
}

#[async_trait]
impl TableProvider for LanceTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        use {Expr::*, TableProviderFilterPushDown::*};
        let is_foreign = |part: &Expr| {
            Ok(matches!(
                part,
                Exists(_)
                    | InSubquery(_)
                    | SetComparison(_)
                    | ScalarSubquery(_)
                    | OuterReferenceColumn(..)
            ))
        };
        filters
            .iter()
            .map(|filter| {
                Ok(if filter.exists(is_foreign)? {
                    Unsupported
                } else {
                    Exact
                })
            })
            .collect()
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let snapshot = self.snapshot(state)?;
        let settings = Settings::of(state.config_options());
        let position = |name: &str| self.position(name, snapshot.schema());
        let columns = match (&self.hints.fused, projection) {
            (Some(fused), _) => Ok(fused.aggregation.columns()),
            (None, Some(wanted)) => wanted
                .iter()
                .map(|&index| position(self.schema.field(index).name()))
                .collect(),
            (None, None) => self
                .schema
                .fields()
                .iter()
                .map(|field| position(field.name()))
                .collect(),
        }?;
        let ordered = self.hints.ordered.or(limit.map(|fetch| Window {
            skip: 0,
            fetch: Some(fetch),
        }));
        let filter = StaticFilter::plan(filters, snapshot.schema(), position, state)?;
        let scan = Scan {
            filter: filter
                .as_ref()
                .map(StaticFilter::predicate)
                .unwrap_or_default(),
            preference: self.hints.preference.filter(|_| ordered.is_none()),
            nearest: self.hints.nearest.clone().filter(|_| ordered.is_none()),
            window: ordered
                .filter(|_| settings.limit_pushdown)
                .unwrap_or_default(),
            options: settings.scan(),
            ..snapshot.scan(columns)
        };
        let request = Request {
            snapshot,
            filter,
            is_ordered: ordered.is_some(),
            fused: self.hints.fused.clone(),
        };
        Ok(Arc::new(
            ScanExec::new(request, scan, state.config()).map_err(to_engine)?,
        ))
    }
}
