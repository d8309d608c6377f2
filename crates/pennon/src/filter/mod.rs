//! DataFusion's conditions, as the scan's predicates.

mod dynamic;
mod labels;
mod translate;

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, NullArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::{DFSchema, not_impl_err};
use datafusion::execution::context::ExecutionProps;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use pennon_format::TableSchema;
use pennon_scan::{Opaque, Predicate, Scan};

pub(crate) use dynamic::{Condition, DynamicFilter};
pub(crate) use translate::stored_column;

use self::translate::Translator;
use crate::error::{EngineResult, from_engine};
use crate::statement::Statement;
use crate::{Error, Result};

/// A WHERE clause that the scan applies exactly.
pub(crate) struct StaticFilter {
    pub(crate) table: Arc<TableSchema>,
    /// Maps each column index of `expr` to a position in the table's schema.
    pub(crate) columns: Vec<usize>,
    pub(crate) expr: Arc<dyn PhysicalExpr>,
}

impl StaticFilter {
    pub(crate) fn plan(
        filters: &[Expr],
        table: &Arc<TableSchema>,
        position: impl Fn(&str) -> EngineResult<usize>,
        state: &dyn Session,
    ) -> EngineResult<Option<Self>> {
        let Some(filter) = conjunction(filters.iter().cloned()) else {
            return Ok(None);
        };
        let mut filter = Self::new(&filter, table, position, state.execution_props())?;
        // Only Pennon's sessions check for overflow. A caller's own context keeps its dialect.
        if state.config().get_extension::<Statement>().is_some() {
            filter.expr = pennon_sql::checked(filter.expr)?;
        }
        Ok(Some(filter))
    }

    /// A filter whose arithmetic, if it has any, wraps around.
    pub(crate) fn new(
        filter: &Expr,
        table: &Arc<TableSchema>,
        position: impl Fn(&str) -> EngineResult<usize>,
        properties: &ExecutionProps,
    ) -> EngineResult<Self> {
        let mut columns = filter
            .column_refs()
            .iter()
            .map(|column| position(&column.name))
            .collect::<EngineResult<Vec<_>>>()?;
        columns.sort_unstable();
        if columns.iter().any(|&column| table.get(column).is_none()) {
            return not_impl_err!("a condition on {}", Scan::ADDRESS);
        }
        let schema = DFSchema::try_from(table.project(&columns))?;
        Ok(Self {
            expr: create_physical_expr(filter, &schema, properties)?,
            table: table.clone(),
            columns,
        })
    }

    pub(crate) fn predicate(&self) -> Predicate {
        let position = |index| self.columns.get(index).copied();
        let otherwise = |expr: &_, wanted| self.opaque(expr, wanted);
        Translator {
            table: &self.table,
            position: &position,
            otherwise: &otherwise,
        }
        .translate(&self.expr, true)
    }

    fn opaque(&self, expr: &Arc<dyn PhysicalExpr>, wanted: bool) -> Predicate {
        let mut used: Vec<_> = collect_columns(expr)
            .iter()
            .map(|column| column.index())
            .collect();
        used.sort_unstable();
        used.dedup();
        let field = |(index, &column): (usize, &usize)| {
            if used.contains(&index) {
                self.table.column(column).field.clone()
            } else {
                Arc::new(Field::new("", DataType::Null, true))
            }
        };
        let schema = Arc::new(Schema::new(
            self.columns
                .iter()
                .enumerate()
                .map(field)
                .collect::<Vec<_>>(),
        ));
        let columns = used.iter().map(|&index| self.columns[index]).collect();
        Predicate::Opaque(Arc::new(Evaluated {
            expr: expr.clone(),
            wanted,
            schema,
            used,
            columns,
        }))
    }
}

impl fmt::Display for StaticFilter {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.expr.fmt_sql(formatter)
    }
}

/// A part of a filter that DataFusion evaluates. Columns that this part does not use are passed as
/// NULL arrays, so that column indices stay valid.
struct Evaluated {
    expr: Arc<dyn PhysicalExpr>,
    wanted: bool,
    schema: SchemaRef,
    used: Vec<usize>,
    columns: Vec<usize>,
}

impl Opaque for Evaluated {
    fn columns(&self) -> &[usize] {
        &self.columns
    }

    fn evaluate(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<BooleanBuffer> {
        let mut all = vec![Arc::new(NullArray::new(rows)) as ArrayRef; self.schema.fields().len()];
        self.used
            .iter()
            .zip(columns)
            .for_each(|(&index, values)| all[index] = values);
        let batch = RecordBatch::try_new_with_options(
            self.schema.clone(),
            all,
            &RecordBatchOptions::new().with_row_count(Some(rows)),
        )?;
        let answers = self
            .expr
            .evaluate(&batch)
            .and_then(|answers| answers.into_array(rows))
            .map_err(from_engine)?;
        let answers = arrow::compute::cast(&answers, &DataType::Boolean)?;
        let answers = answers
            .as_boolean_opt()
            .ok_or_else(|| Error::internal("a condition is not a boolean"))?;
        let passing = if self.wanted {
            answers.values().clone()
        } else {
            !answers.values()
        };
        Ok(arrow::array::Array::nulls(answers)
            .map_or(passing.clone(), |nulls| &passing & nulls.inner()))
    }
}
