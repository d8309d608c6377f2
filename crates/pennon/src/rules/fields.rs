//! Has the scan read a struct's field as a column of its own, so that the other fields are not read,
//! and so that filters, top-k and the fused aggregate treat it as they do any column.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, JoinType};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, SubqueryAlias, TableScan};
use datafusion::optimizer::OptimizerRule;
use pennon_format::member_name;
use pennon_sql::PruneColumns;

use super::chain::with_input;
use crate::error::EngineResult;
use crate::provider::LanceTable;

/// A column, and the names that lead from it to a field.
type Path = (Column, Vec<String>);

/// A field that a plan should give as one more column.
#[derive(Clone)]
struct Wanted {
    /// The place of its struct among the plan's columns.
    column: usize,
    path: Vec<String>,
    /// Unique in the statement.
    name: String,
}

pub(super) fn read_as_columns(
    plan: LogicalPlan,
    state: &SessionState,
) -> EngineResult<LogicalPlan> {
    let mut named = 0;
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let rewritten = match &node {
            LogicalPlan::TableScan(scan) => in_filters(scan)?,
            _ if takes_more_columns(&node) => in_operator(&node, &mut named)?,
            _ => None,
        };
        Ok(rewritten.map_or(Transformed::no(node), Transformed::yes))
    })?;
    if !rewritten.transformed {
        return Ok(rewritten.data);
    }
    Ok(PruneColumns.rewrite(rewritten.data, state)?.data)
}

/// Whether an operator computes the same with more columns in its input.
fn takes_more_columns(node: &LogicalPlan) -> bool {
    use LogicalPlan::{Aggregate, Filter, Join, Projection, Sort, Window};
    match node {
        // A key of grouping sets can't keep its name through an alias.
        Aggregate(of) => !of
            .group_expr
            .iter()
            .any(|key| matches!(key, Expr::GroupingSet(_))),
        other => matches!(
            other,
            Projection(_) | Filter(_) | Sort(_) | Join(_) | Window(_)
        ),
    }
}

fn path_of(expr: &Expr) -> Option<Path> {
    let Expr::ScalarFunction(call) = expr else {
        return None;
    };
    let (parent, names) = call
        .args
        .split_first()
        .filter(|_| call.name() == "get_field")?;
    let (column, mut path) = match parent {
        Expr::Column(column) => (column.clone(), Vec::new()),
        other => path_of(other)?,
    };
    for name in names {
        path.push(name.as_literal()?.try_as_str()??.to_owned());
    }
    Some((column, path))
}

/// The distinct fields that a node's expressions use.
fn paths_in(node: &LogicalPlan) -> EngineResult<Vec<Path>> {
    let mut paths = Vec::new();
    node.apply_expressions(|expr| {
        expr.apply(|part| {
            let Some(path) = path_of(part) else {
                return Ok(TreeNodeRecursion::Continue);
            };
            paths.push(path);
            Ok(TreeNodeRecursion::Jump)
        })
    })?;
    paths.sort();
    paths.dedup();
    Ok(paths)
}

/// Puts columns in place of fields in a node's expressions, which keep their names.
fn replace(node: LogicalPlan, columns: &HashMap<Path, Column>) -> EngineResult<LogicalPlan> {
    let names = NamePreserver::new(&node);
    let replace_part = |part: Expr| {
        let column = path_of(&part).and_then(|path| columns.get(&path));
        Ok(column.map_or(Transformed::no(part), |column| {
            Transformed::yes(column.clone().into())
        }))
    };
    let replaced = node.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(expr
            .transform_down(replace_part)?
            .update_data(|expr| name.restore(expr)))
    })?;
    Ok(replaced.data)
}

fn member(table: &LanceTable, column: &str, path: &[String]) -> Option<FieldRef> {
    let name = path
        .iter()
        .fold(column.to_owned(), |parent, name| member_name(&parent, name));
    table.member(&name)
}

/// A scan of the same rows from a table that has some fields as columns. `also_read` are added to
/// its output.
fn scan_with(
    scan: &TableScan,
    table: &LanceTable,
    fields: &[FieldRef],
    also_read: bool,
) -> EngineResult<TableScan> {
    let source = provider_as_source(Arc::new(table.with_columns(fields)));
    let schema = source.schema();
    let all = || (0..scan.source.schema().fields().len()).collect();
    let mut projection: Vec<_> = scan.projection.clone().unwrap_or_else(all);
    for field in fields.iter().filter(|_| also_read) {
        let index = schema.index_of(field.name())?;
        projection.extend((!projection.contains(&index)).then_some(index));
    }
    let name = scan.table_name.clone();
    TableScan::try_new(
        name,
        source,
        Some(projection),
        scan.filters.clone(),
        scan.fetch,
    )
}

fn in_filters(scan: &TableScan) -> EngineResult<Option<LogicalPlan>> {
    let Some(table) = LanceTable::of(&scan.source).filter(|_| !scan.filters.is_empty()) else {
        return Ok(None);
    };
    let mut fields = Vec::new();
    let mut columns = HashMap::new();
    for (column, path) in paths_in(&LogicalPlan::TableScan(scan.clone()))? {
        if let Some(field) = member(table, &column.name, &path) {
            let own = Column::new(column.relation.clone(), field.name());
            columns.insert((column, path), own);
            fields.push(field);
        }
    }
    if fields.is_empty() {
        return Ok(None);
    }
    replace(
        LogicalPlan::TableScan(scan_with(scan, table, &fields, false)?),
        &columns,
    )
    .map(Some)
}

fn find(schema: &DFSchema, name: &str) -> Option<Column> {
    schema
        .qualified_field_with_unqualified_name(name)
        .ok()
        .map(Column::from)
}

fn in_operator(node: &LogicalPlan, named: &mut usize) -> EngineResult<Option<LogicalPlan>> {
    let paths = paths_in(node)?;
    if paths.is_empty() {
        return Ok(None);
    }
    let inputs = node.inputs();
    let mut wanted = vec![Vec::new(); inputs.len()];
    let mut names = Vec::new();
    for (column, path) in paths {
        let place = |(side, input): (usize, &&LogicalPlan)| {
            Some((side, input.schema().maybe_index_of_column(&column)?))
        };
        let places: Vec<_> = inputs.iter().enumerate().filter_map(place).collect();
        if let [(side, place)] = places[..] {
            *named += 1;
            let name = format!("__pennon_field_{named}");
            names.push((side, name.clone(), (column, path.clone())));
            wanted[side].push(Wanted {
                column: place,
                path,
                name,
            });
        }
    }

    let supplied = supply_inputs(node, wanted)?;
    let found = |(side, name, path): (usize, String, Path)| {
        Some((path, find(supplied.inputs()[side].schema(), &name)?))
    };
    let columns: HashMap<_, _> = names.into_iter().filter_map(found).collect();
    if columns.is_empty() {
        return Ok(None);
    }
    let rewritten = replace(supplied, &columns)?;
    if matches!(node, LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_)) {
        return Ok(Some(rewritten));
    }
    // The other operators pass their input's columns on, so the new ones must be dropped again.
    let kept = node
        .schema()
        .columns()
        .into_iter()
        .map(Expr::from)
        .collect();
    let input = Arc::new(rewritten.recompute_schema()?);
    let projection = Projection::try_new_with_schema(kept, input, node.schema().clone())?;
    Ok(Some(LogicalPlan::Projection(projection)))
}

/// The node over inputs that also give what is wanted of each. Its own schema is not recomputed.
fn supply_inputs(node: &LogicalPlan, wanted: Vec<Vec<Wanted>>) -> EngineResult<LogicalPlan> {
    let mut wanted = wanted.into_iter();
    let supply_next =
        |input| supply(input, wanted.next().unwrap_or_default()).map(Transformed::yes);
    Ok(node.clone().map_children(supply_next)?.data)
}

/// The plan with one more column for each wanted field that comes straight from a dataset.
fn supply(plan: LogicalPlan, wanted: Vec<Wanted>) -> EngineResult<LogicalPlan> {
    let input = |wanted| supply(plan.inputs()[0].clone(), wanted);
    match &plan {
        _ if wanted.is_empty() => Ok(plan),
        LogicalPlan::TableScan(scan) => Ok(supply_from_scan(scan, &wanted)?.unwrap_or(plan)),
        LogicalPlan::Filter(_) | LogicalPlan::Sort(_) | LogicalPlan::Limit(_) => {
            with_input(&plan, input(wanted)?)
        }
        LogicalPlan::SubqueryAlias(alias) => {
            let alias = SubqueryAlias::try_new(Arc::new(input(wanted)?), alias.alias.clone())?;
            Ok(LogicalPlan::SubqueryAlias(alias))
        }
        LogicalPlan::Projection(projection) => {
            let below = |field: &Wanted| {
                let expr = projection.expr[field.column].clone().unalias();
                let column = projection
                    .input
                    .schema()
                    .maybe_index_of_column(expr.try_as_col()?)?;
                Some(Wanted {
                    column,
                    ..field.clone()
                })
            };
            let input = input(wanted.iter().filter_map(below).collect())?;
            let found = wanted
                .iter()
                .filter_map(|field| find(input.schema(), &field.name));
            let exprs = projection
                .expr
                .iter()
                .cloned()
                .chain(found.map(Expr::from))
                .collect();
            Projection::try_new(exprs, Arc::new(input)).map(LogicalPlan::Projection)
        }
        LogicalPlan::Join(join) => {
            use JoinType::{RightAnti, RightMark, RightSemi};
            let first_side =
                usize::from(matches!(join.join_type, RightSemi | RightAnti | RightMark));
            let sides = [&join.left, &join.right];
            let mut by_side = vec![Vec::new(), Vec::new()];
            for field in wanted {
                let own = Column::from(join.schema.qualified_field(field.column));
                let place =
                    |side: usize| Some((side, sides[side].schema().maybe_index_of_column(&own)?));
                if let Some((side, column)) = (first_side..2).find_map(place) {
                    by_side[side].push(Wanted { column, ..field });
                }
            }
            supply_inputs(&plan, by_side)?.recompute_schema()
        }
        _ => Ok(plan),
    }
}

fn supply_from_scan(scan: &TableScan, wanted: &[Wanted]) -> EngineResult<Option<LogicalPlan>> {
    let Some(table) = LanceTable::of(&scan.source) else {
        return Ok(None);
    };
    let mut exprs: Vec<_> = scan
        .projected_schema
        .columns()
        .into_iter()
        .map(Expr::from)
        .collect();
    let mut fields = Vec::new();
    for Wanted { column, path, name } in wanted {
        if let Some(field) = member(table, scan.projected_schema.field(*column).name(), path) {
            exprs.push(
                Expr::from(Column::new(Some(scan.table_name.clone()), field.name())).alias(name),
            );
            fields.push(field);
        }
    }
    if fields.is_empty() {
        return Ok(None);
    }
    let scan = Arc::new(LogicalPlan::TableScan(scan_with(
        scan, table, &fields, true,
    )?));
    Ok(Some(LogicalPlan::Projection(Projection::try_new(
        exprs, scan,
    )?)))
}
