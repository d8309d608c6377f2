//! The tables, functions and subqueries of a FROM clause.

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, TableReference, internal_err, not_impl_err};
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    FunctionArg, FunctionArgExpr, ObjectName, Query, SetExpr, TableAlias, TableFactor,
    TableWithJoins,
};

use super::query::bare_values;
use super::sample::Sample;
use super::scope::{Relation, numbered_repeats};
use super::values::{column_name, select_if_computed};
use super::{Binder, build};
use crate::limits;

/// The alias of a table factor of a kind that DataFusion plans.
pub(crate) fn alias_of(factor: &mut TableFactor) -> Option<&mut Option<TableAlias>> {
    match factor {
        TableFactor::Table { alias, .. }
        | TableFactor::Derived { alias, .. }
        | TableFactor::Function { alias, .. }
        | TableFactor::UNNEST { alias, .. }
        | TableFactor::NestedJoin { alias, .. } => Some(alias),
        _ => None,
    }
}

impl Binder<'_> {
    /// Adds the relations of a FROM clause to the current scope.
    pub(super) fn tables(&mut self, tables: &mut [TableWithJoins]) -> Result<()> {
        // An unnamed subquery's columns keep their inner qualifiers, which could clash with other
        // tables, so it needs a name.
        let has_neighbours = tables.len() > 1 || tables.iter().any(|table| !table.joins.is_empty());
        self.scope.names_subqueries |= has_neighbours
            || self
                .outer
                .iter()
                .any(|scope| !scope.relations.is_empty() && !scope.is_beside);
        for table in tables {
            let first = self.scope.relations.len();
            self.factor(&mut table.relation)?;
            for join in &mut table.joins {
                self.join(join, first)?;
            }
        }
        Ok(())
    }

    pub(super) fn stored_table(&self, name: &ObjectName) -> Result<Relation> {
        let name = object_name_to_table_reference(name.clone(), false)?;
        let table = self.context.get_table_source(name.clone())?;
        let schema = table.schema();
        let defaults = &self.context.options().catalog;
        let full = name
            .clone()
            .resolve(&defaults.default_catalog, &defaults.default_schema);
        Ok(Relation {
            namespace: vec![full.catalog.to_string(), full.schema.to_string()],
            is_qualified: !matches!(name, TableReference::Bare { .. }),
            size: table
                .get_logical_plan()
                .map_or(Ok(1), |view| size_of_view(&view))?,
            ..Relation::table(name.table(), &schema)
        })
    }

    pub(super) fn factor(&mut self, factor: &mut TableFactor) -> Result<()> {
        let sample = Sample::take_off(factor)?;
        name_nested_join(factor)?;
        self.write_out_function(factor)?;
        respell_lateral_unnest(factor);
        let mut relation = match factor {
            TableFactor::Table {
                name,
                args: None,
                alias,
                ..
            } => match self.use_cte(name, alias)? {
                Some(cte) => cte,
                None => self.stored_table(name)?,
            },
            TableFactor::Table {
                name,
                args: Some(call),
                ..
            } => self.table_function(name, &mut call.args)?,
            TableFactor::Function { name, args, .. } => self.table_function(name, args)?,
            TableFactor::Derived {
                lateral,
                subquery,
                alias,
                ..
            } => {
                self.scope.is_beside = !*lateral;
                let relation = self.derived(subquery)?;
                self.scope.is_beside = false;
                *lateral |= std::mem::take(&mut self.scope.is_used_laterally);
                if alias.is_none() && self.scope.names_subqueries {
                    *alias = Some(self.alias_for(&relation));
                }
                relation
            }
            TableFactor::UNNEST { array_exprs, .. } => {
                // DataFusion treats the tables beside UNNEST as outer ones.
                self.nested(|binder| binder.expressions(array_exprs))?;
                Relation::leaf(Vec::new())
            }
            TableFactor::NestedJoin {
                table_with_joins, ..
            } => {
                return self.tables(std::slice::from_mut(table_with_joins));
            }
            _ => return internal_err!("a table in FROM was not checked"),
        };
        if let TableFactor::Table {
            name,
            args: Some(_),
            ..
        } = factor
            && relation.columns == ["value"]
        {
            relation.synonyms.push(name.to_string());
        }
        if let Some(Some(alias)) = alias_of(factor) {
            let renamed = alias.columns.len().min(relation.columns.len());
            relation.columns.splice(
                ..renamed,
                alias.columns.iter().map(|column| column.name.value.clone()),
            );
            relation.synonyms.retain(|_| renamed == 0);
            relation = relation.named(&alias.name.value);
        }
        self.scope.relations.push(relation);
        let count = self.scope.relations.len();
        if let Some(sample) = sample {
            let table = TableWithJoins {
                relation: factor.clone(),
                joins: Vec::new(),
            };
            *factor = self.sampled(vec![table], count - 1..count, &sample)?;
        }
        limits::JOINS.check(count)
    }

    /// A name for a subquery that was given none. Repeated column names get numbers, as they do in
    /// a result.
    fn alias_for(&mut self, subquery: &Relation) -> TableAlias {
        let unique = numbered_repeats(subquery.columns.clone(), '_');
        let renamed = if unique == subquery.columns {
            &[][..]
        } else {
            &unique
        };
        build::table_alias(&self.make_up("unnamed_subquery"), renamed)
    }

    fn derived(&mut self, subquery: &mut Query) -> Result<Relation> {
        select_if_computed(&mut subquery.body)?;
        let is_bare = bare_values(subquery);
        match subquery.body.as_mut() {
            SetExpr::Values(values) if is_bare => {
                let width = values.rows.first().map_or(0, |row| row.content.len());
                limits::COLUMNS.check(width)?;
                self.expressions(values)?;
                Ok(Relation {
                    synonyms: (0..width).map(|place| format!("col{place}")).collect(),
                    ..Relation::leaf((1..=width).map(column_name).collect())
                })
            }
            _ => self.query(subquery),
        }
    }

    /// Calls the function to learn its columns. The context keeps the table for DataFusion's own
    /// call.
    fn table_function(
        &mut self,
        name: &ObjectName,
        args: &mut Vec<FunctionArg>,
    ) -> Result<Relation> {
        super::named::pack_arguments(name, args);
        let uses = self.expressions_and_uses(args)?;
        if uses.any() {
            return not_impl_err!("a column or a subquery among the arguments of {name} in FROM");
        }
        let values = args.iter().map(|arg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => {
                self.context.plan_constant(value.clone())
            }
            _ => not_impl_err!("the argument {arg} of {name}; give arguments by position"),
        });
        let table = self
            .context
            .get_table_function_source(&name.to_string(), values.collect::<Result<_>>()?)?;
        Ok(Relation::table(&format!("{name}()"), &table.schema()))
    }
}

/// Counts the tables and SELECTs that a view adds to a plan. Nested views are already inlined.
fn size_of_view(view: &LogicalPlan) -> Result<usize> {
    let mut size = 0;
    view.apply_with_subqueries(|node| {
        size += usize::from(node.inputs().is_empty() || matches!(node, LogicalPlan::Projection(_)));
        limits::PLAN_SIZE
            .check(size)
            .map(|()| TreeNodeRecursion::Continue)
    })?;
    Ok(size)
}

/// Turns `(a JOIN b USING (id)) AS x` into a subquery, whose `*` has one `id`.
fn name_nested_join(factor: &mut TableFactor) -> Result<()> {
    let TableFactor::NestedJoin {
        table_with_joins,
        alias: alias @ Some(_),
    } = factor
    else {
        return Ok(());
    };
    let mut subquery = build::template()?;
    std::mem::swap(
        &mut build::select_of(&mut subquery.body)?.from[0],
        table_with_joins,
    );
    *factor = build::derived(subquery, alias.take());
    Ok(())
}

/// Turns `LATERAL unnest(...)`, which the parser takes for a table function, into UNNEST.
fn respell_lateral_unnest(factor: &mut TableFactor) {
    let TableFactor::Function {
        name, args, alias, ..
    } = factor
    else {
        return;
    };
    let value = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value.clone()),
        _ => None,
    };
    if name.to_string().eq_ignore_ascii_case("unnest")
        && let Some(array_exprs) = args.iter().map(value).collect()
    {
        let alias = alias.take();
        *factor = TableFactor::UNNEST {
            alias,
            array_exprs,
            with_offset: false,
            with_offset_alias: None,
            with_ordinality: false,
        };
    }
}
