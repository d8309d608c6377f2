//! Turns `unnest` of a struct into a projection of its fields. DataFusion's version gives values
//! for the fields of a NULL struct.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Unnest};
use datafusion::optimizer::AnalyzerRule;

use crate::functions::field;

#[derive(Debug)]
pub(super) struct StructUnnest;

impl AnalyzerRule for StructUnnest {
    fn name(&self) -> &str {
        "struct_unnest"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewritten = plan.transform_up_with_subqueries(|node| match node {
            LogicalPlan::Unnest(unnest) if !unnest.struct_type_columns.is_empty() => {
                as_projection(unnest).map(Transformed::yes)
            }
            other => Ok(Transformed::no(other)),
        })?;
        Ok(rewritten.data)
    }
}

fn as_projection(unnest: Unnest) -> Result<LogicalPlan> {
    let Unnest {
        input,
        mut exec_columns,
        struct_type_columns,
        schema,
        options,
        ..
    } = unnest;
    let all_inputs = input.schema().columns();
    let structs: Vec<_> = struct_type_columns
        .iter()
        .map(|&index| all_inputs[index].clone())
        .collect();
    exec_columns.retain(|column| !structs.iter().any(|other| other.name == column.name));
    let input = if exec_columns.is_empty() {
        input
    } else {
        Arc::new(LogicalPlan::Unnest(Unnest::try_new(
            input,
            exec_columns,
            options,
        )?))
    };

    let mut values = Vec::new();
    for (column, stored) in input
        .schema()
        .columns()
        .into_iter()
        .zip(input.schema().fields())
    {
        match stored.data_type() {
            DataType::Struct(fields) if structs.contains(&column) => {
                values.extend(
                    fields
                        .iter()
                        .map(|child| field(Expr::Column(column.clone()), child.name())),
                );
            }
            _ => values.push(Expr::Column(column)),
        }
    }
    if values.len() != schema.fields().len() {
        return internal_err!("unnest of a struct gave other columns than were planned");
    }
    let named = values
        .into_iter()
        .zip(schema.columns())
        .map(|(value, name)| match value {
            Expr::Column(_) => value,
            _ => value.alias_qualified(name.relation, name.name),
        });
    Projection::try_new(named.collect(), input).map(LogicalPlan::Projection)
}
