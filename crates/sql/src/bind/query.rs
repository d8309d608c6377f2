//! Queries: CTEs, set operations and ORDER BY.

use datafusion::common::{Result, not_impl_err};
use datafusion::sql::sqlparser::ast::{
    Cte, Distinct, Expr, Fetch, LimitClause, OrderBy, OrderByExpr, OrderByKind, Query, SelectItem,
    SetExpr, SetOperator, SetQuantifier, TableAlias, TableFactor, Value,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::Binder;
use super::scope::{Relation, respell};
use crate::limits;

/// Whether the query is a VALUES list and nothing more.
pub(crate) fn bare_values(query: &Query) -> bool {
    let Query {
        with: None,
        order_by: None,
        limit_clause: None,
        fetch: None,
        body,
        ..
    } = query
    else {
        return false;
    };
    matches!(**body, SetExpr::Values(_))
}

/// DataFusion knows only LIMIT, and not the standard's `FETCH FIRST n ROWS ONLY`.
fn fetch_as_limit(query: &mut Query) -> Result<()> {
    let Some(Fetch {
        with_ties,
        percent,
        quantity,
    }) = query.fetch.take()
    else {
        return Ok(());
    };
    let none = LimitClause::LimitOffset {
        limit: None,
        offset: None,
        limit_by: Vec::new(),
    };
    match query.limit_clause.get_or_insert(none) {
        LimitClause::LimitOffset {
            limit: limit @ None,
            ..
        } if !with_ties && !percent => {
            *limit = quantity.or(Some(Expr::value(Value::Number("1".to_owned(), false))));
            Ok(())
        }
        _ => not_impl_err!("FETCH with TIES, PERCENT or LIMIT"),
    }
}

impl Binder<'_> {
    pub(super) fn query(&mut self, query: &mut Query) -> Result<Relation> {
        fetch_as_limit(query)?;
        let visible_ctes = self.ctes.len();
        if let Some(with) = &mut query.with {
            for cte in &mut with.cte_tables {
                self.cte(cte, with.recursive)?;
            }
        }
        let (mut output, scope) = self.nested(|binder| {
            let output = binder.body(&mut query.body)?;
            binder.order_by(&mut query.order_by, &query.body, &output)?;
            binder.expressions(&mut query.limit_clause)?;
            Ok(output)
        })?;
        self.ctes.truncate(visible_ctes);
        output.size += scope.subquery_size;
        output.depth += scope.subquery_depth;
        within_limits(output)
    }

    fn cte(&mut self, cte: &mut Cte, recursive: bool) -> Result<()> {
        limits::PLAN_SIZE.check(self.ctes.len())?;
        let name = Some(cte.alias.name.value.clone());
        // Column names move into the query, where the recursive term can see them.
        let renaming = (!cte.alias.columns.is_empty()).then(|| cte.alias.clone());
        cte.alias.columns.clear();

        let visible_ctes = self.ctes.len();
        match cte.query.body.as_mut() {
            SetExpr::SetOperation {
                op: SetOperator::Union,
                left,
                ..
            } if recursive => {
                if renaming.is_some() {
                    select_all_from(left, renaming)?;
                }
                let (start, _) = self.nested(|binder| binder.first_operand(left))?;
                self.ctes.push(Relation {
                    name: name.clone(),
                    ..Relation::leaf(start)
                });
            }
            _ if renaming.is_some() => {
                let inner = std::mem::replace(&mut cte.query, template()?);
                replace_table(&mut cte.query.body, inner, renaming);
            }
            _ => {}
        }
        let output = self.query(&mut cte.query)?;
        self.ctes.truncate(visible_ctes);
        self.ctes.push(Relation { name, ..output });
        Ok(())
    }

    /// The columns of a recursive CTE, found from a copy so that the original is bound only once.
    fn first_operand(&mut self, operand: &SetExpr) -> Result<Vec<String>> {
        limits::SUBQUERY_DEPTH.check(self.outer.len() / 2)?;
        Ok(self.body(&mut operand.clone())?.columns)
    }

    /// Binds a query's body. A lone SELECT leaves its tables in the current scope, for ORDER BY to see.
    fn body(&mut self, body: &mut SetExpr) -> Result<Relation> {
        match body {
            SetExpr::Select(select) => self.select(select),
            SetExpr::Query(query) => self.query(query),
            SetExpr::Values(_) => {
                select_all_from(body, None)?;
                self.body(body)
            }
            SetExpr::SetOperation {
                op: op @ (SetOperator::Intersect | SetOperator::Except),
                set_quantifier,
                ..
            } if *set_quantifier == SetQuantifier::All => {
                // DataFusion would ignore how often each row occurs.
                not_impl_err!("{op} ALL")
            }
            SetExpr::SetOperation {
                left,
                right,
                set_quantifier,
                ..
            } => {
                let (mut left, right) = (self.operand(left)?, self.operand(right)?);
                if matches!(
                    set_quantifier,
                    SetQuantifier::ByName | SetQuantifier::AllByName
                ) {
                    let added: Vec<_> = right
                        .columns
                        .into_iter()
                        .filter(|name| !left.columns.contains(name))
                        .collect();
                    left.columns.extend(added);
                }
                within_limits(Relation {
                    size: left.size + right.size,
                    depth: left.depth.max(right.depth) + 1,
                    ..left
                })
            }
            _ => not_impl_err!("a statement other than SELECT or VALUES inside a query"),
        }
    }

    fn operand(&mut self, operand: &mut SetExpr) -> Result<Relation> {
        let (output, scope) = self.nested(|binder| binder.body(operand))?;
        Ok(Relation {
            size: output.size + scope.subquery_size,
            depth: output.depth + scope.subquery_depth,
            ..output
        })
    }

    fn order_by(
        &mut self,
        order_by: &mut Option<OrderBy>,
        body: &SetExpr,
        output: &Relation,
    ) -> Result<()> {
        let Some(OrderBy { kind, .. }) = order_by else {
            return Ok(());
        };
        let keys = match kind {
            OrderByKind::Expressions(keys) => keys,
            OrderByKind::All(options) => {
                let position =
                    |number: usize| Expr::value(Value::Number(number.to_string(), false));
                let key = |expr| OrderByExpr {
                    expr,
                    options: *options,
                    with_fill: None,
                };
                *kind = OrderByKind::Expressions(
                    (1..=output.columns.len()).map(position).map(key).collect(),
                );
                return limits::COLUMNS.check(output.columns.len());
            }
        };
        self.scope.aliases.clone_from(&output.columns);
        self.scope.exact_alias_wins = true;
        for key in keys {
            let is_output = match &mut key.expr {
                Expr::Identifier(name) => respell(name, output.columns.iter())?,
                _ => false,
            };
            if !is_output {
                self.expressions(key)?;
                name_if_selected(&mut key.expr, body);
            }
        }
        Ok(())
    }
}

/// Past a DISTINCT or a GROUP BY ALL, DataFusion finds a selected expression only by its name.
fn name_if_selected(key: &mut Expr, body: &SetExpr) {
    let SetExpr::Select(select) = body else {
        return;
    };
    let name = select.projection.iter().find_map(|item| match item {
        SelectItem::ExprWithAlias { expr, alias }
            if expr == key && !matches!(key, Expr::Value(_)) =>
        {
            Some(alias)
        }
        _ => None,
    });
    // DISTINCT ON sorts before it selects.
    if let Some(name) = name.filter(|_| !matches!(select.distinct, Some(Distinct::On(_)))) {
        *key = Expr::Identifier(name.clone());
    }
}

pub(super) fn within_limits(relation: Relation) -> Result<Relation> {
    limits::PLAN_SIZE.check(relation.size)?;
    limits::PLAN_DEPTH.check(relation.depth)?;
    Ok(relation)
}

fn template() -> Result<Box<Query>> {
    Ok(Parser::new(&GenericDialect)
        .try_with_sql("SELECT * FROM t")?
        .parse_query()?)
}

fn replace_table(template: &mut SetExpr, subquery: Box<Query>, alias: Option<TableAlias>) {
    if let SetExpr::Select(select) = template
        && let Some(table) = select.from.first_mut()
    {
        table.relation = TableFactor::Derived {
            lateral: false,
            subquery,
            alias,
            sample: None,
        };
    }
}

/// Turns `body` into `SELECT * FROM (body) AS alias`, so that [`crate::planners::Relations`] gets to plan it.
fn select_all_from(body: &mut SetExpr, alias: Option<TableAlias>) -> Result<()> {
    let mut inner = template()?;
    std::mem::swap(body, &mut inner.body);
    replace_table(body, inner, alias);
    Ok(())
}
