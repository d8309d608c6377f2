//! Late materialization: leaves columns out of a scan, and plans the Take that fetches them.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::Schema;
use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::common::{Column, DFSchema, DFSchemaRef};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, Projection, TableScan, UserDefinedLogicalNode,
    UserDefinedLogicalNodeCore,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};
use pennon_scan::Scan;
use pennon_table::Snapshot;

use super::chain::named_as;
use crate::error::EngineResult;
use crate::exec::{TakeExec, new_meter};
use crate::provider::LanceTable;
use crate::settings::Settings;

/// Rewrites a chain to omit the table columns that it only passes through, and to output each row's
/// address last.
///
/// Also returns, for each original output column, the table column's name if it was omitted.
pub(super) fn narrow(
    plan: &LogicalPlan,
    mut needed: BTreeSet<usize>,
    table: &LanceTable,
) -> EngineResult<(LogicalPlan, Vec<Option<String>>)> {
    if let LogicalPlan::TableScan(scan) = plan {
        let table = table.with_addresses();
        let schema = table.schema();
        let fields = scan.projected_schema.fields();
        let kept = needed
            .iter()
            .map(|&column| fields[column].name().as_str())
            .chain([Scan::ADDRESS]);
        let projection = Some(
            kept.map(|name| schema.index_of(name))
                .collect::<Result<_, _>>()?,
        );
        let narrow = TableScan::try_new(
            scan.table_name.clone(),
            provider_as_source(Arc::new(table)),
            projection,
            scan.filters.clone(),
            None,
        )?;
        let deferred = (0..fields.len())
            .map(|column| (!needed.contains(&column)).then(|| fields[column].name().clone()));
        return Ok((LogicalPlan::TableScan(narrow), deferred.collect()));
    }
    let input = plan.inputs()[0];
    let exprs = plan.expressions();
    let inputs_of = |expr: &Expr| {
        expr.column_refs()
            .into_iter()
            .map(|column| input.schema().index_of_column(column))
            .collect::<EngineResult<Vec<_>>>()
    };
    let LogicalPlan::Projection(_) = plan else {
        needed.extend(
            exprs
                .iter()
                .map(inputs_of)
                .collect::<EngineResult<Vec<_>>>()?
                .concat(),
        );
        let (narrow, deferred) = narrow(input, needed, table)?;
        return Ok((plan.with_new_exprs(exprs, vec![narrow])?, deferred));
    };
    let passed_on = |(column, expr): (usize, &Expr)| {
        let source = input
            .schema()
            .maybe_index_of_column(expr.clone().unalias().try_as_col()?);
        source.filter(|_| !needed.contains(&column))
    };
    let passed_on: Vec<_> = exprs.iter().enumerate().map(passed_on).collect();
    let computed = exprs
        .iter()
        .zip(&passed_on)
        .filter(|(_, source)| source.is_none())
        .map(|(expr, _)| inputs_of(expr));
    let (narrow, below) = narrow(
        input,
        computed
            .collect::<EngineResult<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect(),
        table,
    )?;
    let deferred: Vec<_> = passed_on
        .iter()
        .map(|source| below[(*source)?].clone())
        .collect();
    let kept = exprs
        .into_iter()
        .zip(&deferred)
        .filter(|(_, name)| name.is_none())
        .map(|(expr, _)| expr);
    let address = Expr::from(
        narrow
            .schema()
            .qualified_field(narrow.schema().fields().len() - 1),
    );
    Ok((
        LogicalPlan::Projection(Projection::try_new(
            kept.chain([address]).collect(),
            Arc::new(narrow),
        )?),
        deferred,
    ))
}

/// Fetches the deferred columns, and restores the column order and names of `wanted`.
pub(super) fn take(
    input: LogicalPlan,
    deferred: &[Option<usize>],
    snapshot: &Arc<Snapshot>,
    settings: &Settings,
    wanted: &DFSchemaRef,
) -> EngineResult<LogicalPlan> {
    let columns: Vec<_> = deferred
        .iter()
        .flatten()
        .copied()
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    let name = |column: usize| format!("__pennon_taken_{column}");
    let fields = columns.iter().map(|&column| {
        let field = &snapshot.schema().column(column).field;
        field.as_ref().clone().with_name(name(column))
    });
    let schema = Arc::new(input.schema().join(&DFSchema::try_from(Schema::new(
        fields.collect::<Vec<_>>(),
    ))?)?);
    let mut kept = input.schema().columns().into_iter();
    let sources = deferred.iter().filter_map(|column| {
        column.map_or_else(
            || kept.next(),
            |column| Some(Column::new_unqualified(name(column))),
        )
    });
    let exprs = sources
        .enumerate()
        .map(|(column, source)| named_as(Expr::Column(source), wanted, column))
        .collect();
    let options = settings.scan();
    let node = Arc::new(Take {
        input,
        snapshot: snapshot.clone(),
        scan: Arc::new(Scan {
            options,
            ..snapshot.scan(columns)
        }),
        schema,
    });
    Projection::try_new_with_schema(
        exprs,
        Arc::new(LogicalPlan::Extension(Extension { node })),
        wanted.clone(),
    )
    .map(LogicalPlan::Projection)
}

#[derive(Clone)]
struct Take {
    input: LogicalPlan,
    snapshot: Arc<Snapshot>,
    scan: Arc<Scan>,
    schema: DFSchemaRef,
}

impl Take {
    fn identity(&self) -> (&LogicalPlan, &[usize]) {
        (&self.input, &self.scan.columns)
    }
}

impl PartialEq for Take {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Take {}

impl PartialOrd for Take {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.identity().partial_cmp(&other.identity())
    }
}

impl Hash for Take {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl fmt::Debug for Take {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let names: Vec<_> = self
            .scan
            .columns
            .iter()
            .map(|&column| self.scan.schema.column(column).field.name().as_str())
            .collect();
        write!(formatter, "Take: {}", names.join(", "))
    }
}

impl UserDefinedLogicalNodeCore for Take {
    fn name(&self) -> &str {
        "Take"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }

    fn with_exprs_and_inputs(
        &self,
        _: Vec<Expr>,
        mut inputs: Vec<LogicalPlan>,
    ) -> EngineResult<Self> {
        Ok(Self {
            input: inputs.swap_remove(0),
            ..self.clone()
        })
    }
}

pub(super) struct TakePlanner;

#[async_trait]
impl ExtensionPlanner for TakePlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        state: &SessionState,
    ) -> EngineResult<Option<Arc<dyn ExecutionPlan>>> {
        let (Some(take), [input]) = (node.as_any().downcast_ref::<Take>(), inputs) else {
            return Ok(None);
        };
        let given = input.schema();
        let fields = [
            given.fields(),
            &take.schema.fields()[given.fields().len()..],
        ]
        .concat();
        let schema = Arc::new(Schema::new_with_metadata(fields, given.metadata().clone()));
        Ok(Some(Arc::new(TakeExec::new(
            input.clone(),
            take.snapshot.clone(),
            take.scan.clone(),
            schema,
            new_meter(state.config()),
        ))))
    }
}
