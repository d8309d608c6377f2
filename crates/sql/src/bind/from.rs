//! FROM clauses: tables, subqueries and joins.

use datafusion::common::{DFSchema, Result, not_impl_err};
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::sql::planner::{PlannerContext, SqlToRel, object_name_to_table_reference};
use datafusion::sql::sqlparser::ast::{
    CaseWhen, Expr, FunctionArg, FunctionArgExpr, Ident, Join, JoinConstraint, JoinOperator,
    ObjectName, Query, SetExpr, TableAlias, TableAliasColumnDef, TableFactor, TableWithJoins,
    helpers::attached_token::AttachedToken,
};

use super::query::bare_values;
use super::scope::{Relation, respell, same_name, spelling};
use super::{Binder, last_ident};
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
        let has_joins = tables.iter().any(|table| !table.joins.is_empty());
        for table in tables {
            let first = self.scope.relations.len();
            if has_joins {
                self.name_subquery(&mut table.relation);
            }
            self.factor(&mut table.relation)?;
            for join in &mut table.joins {
                self.name_subquery(&mut join.relation);
                self.join(join, first)?;
            }
        }
        Ok(())
    }

    /// Without a name, its columns could not be told from those that they are joined to.
    fn name_subquery(&self, factor: &mut TableFactor) {
        if let TableFactor::Derived {
            alias: alias @ None,
            ..
        } = factor
        {
            let name = Ident::new(format!(
                "unnamed_subquery_{}",
                self.scope.relations.len() + 1
            ));
            *alias = Some(TableAlias {
                explicit: true,
                name,
                columns: Vec::new(),
                at: None,
            });
        }
    }

    pub(super) fn table(&self, name: &mut ObjectName) -> Result<Relation> {
        if name.0.len() == 1
            && let Some(ident) = last_ident(name)
            && respell(ident, self.ctes.iter().flat_map(|cte| &cte.name))?
            && let Some(cte) = self
                .ctes
                .iter()
                .rfind(|cte| cte.name.as_ref() == Some(&ident.value))
        {
            return Ok(cte.clone());
        }
        let name = object_name_to_table_reference(name.clone(), false)?;
        Ok(Relation::table(
            name.table(),
            &self.context.get_table_source(name.clone())?.schema(),
        ))
    }

    fn factor(&mut self, factor: &mut TableFactor) -> Result<()> {
        let mut relation = match factor {
            TableFactor::Table {
                sample: Some(_), ..
            }
            | TableFactor::Derived {
                sample: Some(_), ..
            } => {
                return not_impl_err!("TABLESAMPLE");
            }
            TableFactor::Table {
                with_ordinality: true,
                ..
            } => return not_impl_err!("WITH ORDINALITY"),
            TableFactor::Table {
                name, args: None, ..
            } => self.table(name)?,
            TableFactor::Table {
                name,
                args: Some(call),
                ..
            } => self.table_function(name, &mut call.args)?,
            TableFactor::Function { name, args, .. } => self.table_function(name, args)?,
            TableFactor::Derived {
                lateral: true,
                subquery,
                ..
            } => self.derived(subquery)?,
            TableFactor::Derived { subquery, .. } => {
                let siblings = std::mem::take(&mut self.scope.relations);
                let relation = self.derived(subquery)?;
                self.scope.relations = siblings;
                relation
            }
            TableFactor::UNNEST { array_exprs, .. } => {
                self.expressions(array_exprs)?;
                Relation::leaf(Vec::new())
            }
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } => {
                let first = self.scope.relations.len();
                self.tables(std::slice::from_mut(table_with_joins))?;
                if alias.is_none() {
                    return Ok(());
                }
                self.scope
                    .relations
                    .drain(first..)
                    .fold(Relation::default(), |mut joined, part| {
                        joined.columns.extend(part.columns);
                        Relation {
                            size: joined.size + part.size,
                            depth: joined.depth.max(part.depth) + 1,
                            ..joined
                        }
                    })
            }
            _ => return not_impl_err!("this kind of table in FROM"),
        };
        if let Some(Some(alias)) = alias_of(factor) {
            relation.name = Some(alias.name.value.clone());
            let renamed = alias.columns.len().min(relation.columns.len());
            relation.columns.splice(
                ..renamed,
                alias.columns.iter().map(|column| column.name.value.clone()),
            );
        }
        self.scope.relations.push(relation);
        limits::JOINS.check(self.scope.relations.len())
    }

    fn derived(&mut self, subquery: &mut Query) -> Result<Relation> {
        let is_bare = bare_values(subquery);
        match subquery.body.as_mut() {
            SetExpr::Values(values) if is_bare => {
                let width = values.rows.first().map_or(0, |row| row.content.len());
                limits::COLUMNS.check(width)?;
                self.expressions(values)?;
                Ok(Relation::leaf(
                    (1..=width)
                        .map(|position| format!("column{position}"))
                        .collect(),
                ))
            }
            _ => self.query(subquery),
        }
    }

    /// Calls the function to learn its columns. The context keeps the table for DataFusion's own call.
    fn table_function(
        &mut self,
        name: &ObjectName,
        args: &mut Vec<FunctionArg>,
    ) -> Result<Relation> {
        self.expressions(args)?;
        let planner = SqlToRel::new(self.context);
        let values = args.iter().map(|arg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => planner.sql_to_expr(
                value.clone(),
                &DFSchema::empty(),
                &mut PlannerContext::new(),
            ),
            _ => not_impl_err!("the argument {arg} of {name}; give arguments by position"),
        });
        let table = self
            .context
            .get_table_function_source(&name.to_string(), values.collect::<Result<_>>()?)?;
        Ok(Relation::table(&format!("{name}()"), &table.schema()))
    }

    /// Binds a join whose left side is the scope's relations from `first` on.
    fn join(&mut self, join: &mut Join, first: usize) -> Result<()> {
        use JoinOperator::*;
        let right = self.scope.relations.len();
        self.factor(&mut join.relation)?;
        let keeps_right = matches!(join.join_operator, Right(_) | RightOuter(_) | FullOuter(_));
        let only_right = matches!(join.join_operator, RightSemi(_) | RightAnti(_));
        let end = self.scope.relations.len();
        let tested = match join.join_operator {
            LeftSemi(_) | LeftAnti(_) => right..end,
            _ if only_right => first..right,
            _ => 0..0,
        };
        for Relation { name, columns, .. } in &self.scope.relations[tested] {
            self.scope.hidden.extend(
                columns
                    .iter()
                    .filter_map(|column| Some((name.clone()?, column.clone()))),
            );
        }
        let (Join(constraint)
        | Inner(constraint)
        | CrossJoin(constraint)
        | Left(constraint)
        | LeftOuter(constraint)
        | Right(constraint)
        | RightOuter(constraint)
        | FullOuter(constraint)
        | LeftSemi(constraint)
        | RightSemi(constraint)
        | LeftAnti(constraint)
        | RightAnti(constraint)) = &mut join.join_operator
        else {
            return not_impl_err!("this kind of join");
        };
        let (before, after) = self.scope.relations.split_at(right);
        let left_columns = before[first..]
            .iter()
            .flat_map(|relation| &relation.columns);
        let mut keys = Vec::new();
        match constraint {
            JoinConstraint::On(condition) => return self.expressions(condition),
            JoinConstraint::None => {}
            JoinConstraint::Using(names) => {
                for name in names.iter_mut().filter_map(last_ident) {
                    respell(name, left_columns.clone())?;
                    keys.push(name.value.clone());
                }
            }
            JoinConstraint::Natural => {
                for name in after.iter().flat_map(|relation| &relation.columns) {
                    keys.extend(
                        spelling(name, left_columns.clone().map(String::as_str))?
                            .map(str::to_owned),
                    );
                }
            }
        }
        for table in self.scope.relations[right..]
            .iter()
            .flat_map(|relation| &relation.name)
            .filter(|_| !only_right)
        {
            self.scope
                .hidden
                .extend(keys.iter().map(|key| (table.clone(), key.clone())));
        }
        for key in keys {
            self.adopt_spelling(&mut join.relation, &key);
            if keeps_right {
                self.merge(key, first, right);
            } else if self.scope.merged(&key).is_none() && !only_right {
                // DataFusion finds the bare name ambiguous in WHERE, and anywhere once it has been joined on twice.
                let mut holders = self.scope.relations[first..]
                    .iter()
                    .filter(|relation| relation.columns.contains(&key));
                let value = holders
                    .next()
                    .filter(|_| holders.count() > 0)
                    .map(|leftmost| leftmost.column(&key));
                self.scope.merged.extend(value.map(|value| (key, value)));
            }
        }
        Ok(())
    }

    /// DataFusion joins only columns that are spelled alike, so the newest relation takes the left side's spelling.
    fn adopt_spelling(&mut self, factor: &mut TableFactor, key: &str) {
        if let Some(Relation {
            name: Some(name),
            columns,
            ..
        }) = self.scope.relations.last_mut()
            && !columns.iter().any(|column| column == key)
            && let Some(column) = columns.iter_mut().find(|column| same_name(column, key))
            && let Some(alias) = alias_of(factor)
        {
            key.clone_into(column);
            let columns = columns.iter().map(TableAliasColumnDef::from_name).collect();
            *alias = Some(TableAlias {
                explicit: true,
                name: Ident::new(name.as_str()),
                columns,
                at: None,
            });
        }
    }

    /// DataFusion reads a USING column from one side only, which is NULL in the other side's unmatched rows.
    fn merge(&mut self, key: String, first: usize, right: usize) {
        let holders = self.scope.relations[first..=right]
            .iter()
            .filter(|relation| relation.columns.contains(&key));
        let conditions = holders
            .map(|relation| relation.column(&key))
            .map(|value| CaseWhen {
                condition: Expr::IsNotNull(Box::new(value.clone())),
                result: value,
            })
            .collect();
        let (case_token, end_token) = (AttachedToken::empty(), AttachedToken::empty());
        let value = Expr::Case {
            case_token,
            end_token,
            operand: None,
            conditions,
            else_result: None,
        };
        self.scope.merged.retain(|(name, _)| *name != key);
        self.scope.merged.push((key, value));
    }
}
