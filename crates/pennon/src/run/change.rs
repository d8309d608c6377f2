//! INSERT, UPDATE and DELETE.

use std::sync::Arc;

use datafusion::common::{Column, DFSchema, internal_err};
use datafusion::datasource::{MemTable, provider_as_source, source_as_provider};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{
    DmlStatement, Expr, LogicalPlan, Projection, TableScan, Values, WriteOp,
};
use pennon_format::TableSchema;
use pennon_scan::Scan;
use pennon_table::{RowChanges, Transaction, transact};

use super::Run;
use crate::error::{EngineResult, from_engine};
use crate::provider::LanceTable;
use crate::statement::Statement;
use crate::{Change, Error, ErrorKind, ImportOptions, MergeOptions, Mode, Result};

/// Whether the statement changes a dataset. False for a temporary table, which DataFusion changes.
pub(super) fn is_ours(statement: &DmlStatement) -> Result<bool> {
    match LanceTable::of(&statement.target) {
        Some(_) => Ok(true),
        None if source_as_provider(&statement.target).is_ok_and(|table| table.is::<MemTable>()) => {
            Ok(false)
        }
        None => Err(Error::invalid(format!(
            "{} is not a Lance dataset, so it cannot be changed",
            statement.table_name
        ))),
    }
}

impl Run {
    pub(super) fn change(&self, statement: DmlStatement) -> Result<u64> {
        let table = LanceTable::of(&statement.target)
            .ok_or_else(|| Error::internal("a change has no dataset"))?;
        let store = table.writable()?;
        let job = &self.job;
        let inserted = || {
            let rows = allowing_nulls(&statement.input).map_err(from_engine)?;
            self.rows(self.state.clone(), rows)
                .map(crate::Rows::into_feed)
        };
        let change = match statement.op {
            WriteOp::Insert(InsertOp::Append) => pennon_table::import(
                store,
                inserted()?,
                &ImportOptions::default().mode(Mode::Append),
                job,
            ),
            WriteOp::Insert(InsertOp::Replace) => {
                pennon_table::merge(store, inserted()?, &MergeOptions::default(), job)
            }
            WriteOp::Update | WriteOp::Delete | WriteOp::Truncate => {
                transact(store, job, |transaction| {
                    self.change_rows(&statement, table, transaction)
                })
            }
            _ => Err(Error::unsupported(format!(
                "not supported: {}",
                statement.name()
            ))),
        }?;
        Ok(change.inserted + change.updated + change.deleted)
    }

    fn change_rows(
        &self,
        statement: &DmlStatement,
        table: &LanceTable,
        transaction: &Transaction,
    ) -> Result<Option<Change>> {
        let snapshot = &transaction.snapshot;
        require_columns(statement, snapshot.schema())?;
        let mut state = self.state.clone();
        Statement::begin(state.config_mut(), &self.job, Some(snapshot));
        let (values, chosen) = match (&statement.op, &*statement.input) {
            (WriteOp::Update, LogicalPlan::Projection(new)) => {
                (new.expr.clone(), Some(&*new.input))
            }
            (WriteOp::Delete, chosen) => (Vec::new(), Some(chosen)),
            (WriteOp::Truncate, _) => (Vec::new(), None),
            _ => return Err(Error::internal("an update has no new values")),
        };
        let keeps = |value: &Expr, name: &String| {
            value
                .clone()
                .unalias()
                .try_as_col()
                .is_some_and(|column| column.name == *name)
        };
        let fields = snapshot.schema().arrow.fields();
        let mut assigned: Vec<_> = (0..values.len())
            .filter(|&column| !keeps(&values[column], fields[column].name()))
            .collect();
        if assigned.is_empty() {
            // Rows are written even so, and a column of the key would have to be checked.
            let is_key = |column: &usize| snapshot.schema().key.contains(column);
            assigned.extend((0..values.len()).min_by_key(is_key));
        }
        let mut values: Vec<_> = assigned
            .iter()
            .map(|&column| values[column].clone())
            .collect();
        values.push(Expr::Column(Column::new_unqualified(Scan::ADDRESS)));

        let source = provider_as_source(Arc::new(table.with_addresses()));
        let all = TableScan::try_new(statement.table_name.clone(), source, None, Vec::new(), None)
            .map_err(from_engine)?;
        let plan =
            with_scan(chosen, all).and_then(|chosen| Projection::try_new(values, Arc::new(chosen)));
        let rows = self.rows(state, LogicalPlan::Projection(plan.map_err(from_engine)?))?;
        let mut changes = RowChanges::default();
        match statement.op {
            WriteOp::Update => changes.updated = Some((assigned, Box::new(rows))),
            _ => changes.deleted = Some(Box::new(rows)),
        }
        transaction.apply(changes)
    }
}

/// Fails unless the table has the columns that the statement was planned for.
pub(super) fn require_columns(statement: &DmlStatement, table: &TableSchema) -> Result<()> {
    if table.arrow.fields() == statement.target.schema().fields() {
        return Ok(());
    }
    let message = format!(
        "the columns of {} have changed; nothing was written",
        statement.table_name
    );
    Err(Error::new(ErrorKind::Conflict, message))
}

/// Makes the columns of VALUES nullable. DataFusion would otherwise reject a NULL itself, with a
/// generated column name in the error instead of the table's.
pub(super) fn allowing_nulls(rows: &LogicalPlan) -> EngineResult<LogicalPlan> {
    let [LogicalPlan::Values(values)] = rows.inputs()[..] else {
        return Ok(rows.clone());
    };
    let nullable = values.schema.iter().map(|(table, field)| {
        (
            table.cloned(),
            Arc::new(field.as_ref().clone().with_nullable(true)),
        )
    });
    let schema = Arc::new(DFSchema::new_with_metadata(
        nullable.collect(),
        Default::default(),
    )?);
    rows.with_new_exprs(
        rows.expressions(),
        vec![LogicalPlan::Values(Values {
            schema,
            ..values.clone()
        })],
    )
}

/// Puts another scan in place of the target's, which is the plan's first.
fn with_scan(plan: Option<&LogicalPlan>, scan: TableScan) -> EngineResult<LogicalPlan> {
    let Some(plan) = plan.filter(|plan| !matches!(plan, LogicalPlan::TableScan(_))) else {
        return Ok(LogicalPlan::TableScan(scan));
    };
    let mut inputs: Vec<_> = plan.inputs().into_iter().cloned().collect();
    let Some(first) = inputs.first_mut() else {
        return internal_err!("a change does not scan its table");
    };
    *first = with_scan(Some(first), scan)?;
    plan.with_new_exprs(plan.expressions(), inputs)
}
