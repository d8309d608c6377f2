//! MERGE, and the statements that amount to one.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection};
use pennon_format::TableSchema;
use pennon_scan::Scan;
use pennon_sql::{Effect, Merge, SOURCE, Target};
use pennon_table::{Batches, Held, RowChanges, Transaction, first_of_each_key, transact};

use super::change::{allowing_nulls, require_columns};
use super::{Run, plan_now};
use crate::error::{EngineResult, from_engine};
use crate::provider::FileTable;
use crate::{Change, Error, Result};

impl Run {
    pub(super) fn merge(&self, merge: &Merge) -> Result<u64> {
        let table = self.dataset(&merge.table)?;
        let attempt = |transaction: &Transaction| self.attempt_merge(merge.clone(), transaction);
        let change = transact(table.writable()?, &self.job, attempt)?;
        Ok(change.inserted + change.updated + change.deleted)
    }

    fn attempt_merge(&self, mut merge: Merge, transaction: &Transaction) -> Result<Option<Change>> {
        let snapshot = &transaction.snapshot;
        let table = snapshot.schema();
        let mut state = self.state_on(snapshot, None);
        let (names, held) = self.merge_source(&mut merge, table, &state)?;
        if let Some(held) = held {
            state = self.state_on(snapshot, Some((SOURCE, Arc::new(held))));
        }
        let target = Target {
            schema: &table.arrow,
            key: &table.key,
            address: Scan::ADDRESS,
        };
        let (columns, queries) = merge.queries(&target, &names).map_err(from_engine)?;

        // Every query is planned before any runs, so that a mistake shows whatever the rows are.
        let updated = table.project(&columns);
        let mut plans = Vec::new();
        for (effect, query) in queries {
            let wanted = match effect {
                Effect::Delete => &Schema::empty(),
                Effect::Update => &updated,
                Effect::Insert => &table.arrow,
            };
            plans.push((
                effect,
                with_types(plan_now(&state, query)?, wanted).map_err(from_engine)?,
            ));
        }
        let rows_of = |wanted: Effect| {
            let own: Vec<_> = plans
                .iter()
                .filter(|(effect, _)| *effect == wanted)
                .collect();
            let rows =
                |(_, plan): &(Effect, LogicalPlan)| match self.rows(state.clone(), plan.clone()) {
                    Ok(rows) => Box::new(rows) as Batches,
                    Err(error) => Box::new(std::iter::once(Err(error))),
                };
            (!own.is_empty()).then(|| Box::new(own.into_iter().flat_map(rows)) as Batches)
        };
        transaction.apply(RowChanges {
            deleted: rows_of(Effect::Delete),
            updated: rows_of(Effect::Update).map(|rows| (columns, rows)),
            inserted: rows_of(Effect::Insert),
        })
    }

    /// The names of the source's columns, and its rows if they must be computed only once.
    fn merge_source(
        &self,
        merge: &mut Merge,
        table: &Arc<TableSchema>,
        state: &SessionState,
    ) -> Result<(Vec<String>, Option<FileTable>)> {
        let names_in = |schema: &Schema| {
            schema
                .fields()
                .iter()
                .map(|field| field.name().clone())
                .collect()
        };
        let Some(insert) = merge.insert.take() else {
            let plan = plan_now(state, merge.source().map_err(from_engine)?)?;
            let names: Vec<_> = names_in(plan.schema().as_arrow());
            if !merge.detach_source() {
                return Ok((names, None));
            }
            let rows = self.rows(state.clone(), plan)?;
            let held = self.hold(&rows.schema(), &names, Box::new(rows))?;
            return Ok((names, Some(held)));
        };

        let LogicalPlan::Dml(insert) = plan_now(state, insert)? else {
            return Err(Error::internal("an INSERT changes no table"));
        };
        require_columns(&insert, table)?;
        let rows = self.rows(
            state.clone(),
            allowing_nulls(&insert.input).map_err(from_engine)?,
        )?;
        let mut schema = rows.schema();
        let mut rows: Batches = Box::new(rows);
        if merge.skips_repeats() && !table.key.is_empty() {
            (schema, rows) = (table.arrow.clone(), first_of_each_key(rows, table)?);
        }
        let names: Vec<_> = table
            .arrow
            .fields()
            .iter()
            .map(|field| Merge::excluded(field.name()))
            .collect();
        let held = self.hold(&schema, &names, rows)?;
        Ok((names, Some(held)))
    }

    /// Some rows as a table, whose columns have other names.
    fn hold(&self, schema: &Schema, names: &[String], rows: Batches) -> Result<FileTable> {
        let fields = schema.fields().iter().zip(names);
        let fields =
            fields.map(|(field, name)| Field::clone(field).with_name(name).with_nullable(true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let mut held = Held::new(self.job.buffer_bytes());
        for batch in rows {
            held.push(RecordBatch::try_new(schema.clone(), batch?.into_parts().1)?)?;
        }
        FileTable::in_memory("the source", schema, held.into_batches())
    }
}

/// Casts a plan's first columns to the types of some fields.
fn with_types(plan: LogicalPlan, wanted: &Schema) -> EngineResult<LogicalPlan> {
    let mut values = Vec::new();
    for (place, column) in plan.schema().columns().into_iter().enumerate() {
        let name = column.name.clone();
        values.push(match wanted.fields().get(place) {
            Some(field) => Expr::from(column)
                .cast_to(field.data_type(), plan.schema())?
                .alias(name),
            None => column.into(),
        });
    }
    Projection::try_new(values, Arc::new(plan)).map(LogicalPlan::Projection)
}
