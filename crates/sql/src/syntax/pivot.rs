//! Gives both spellings of PIVOT and UNPIVOT, DuckDB's and the standard's, the form that
//! [`Marker::PIVOT`] and [`Marker::UNPIVOT`] describe.

use datafusion::common::{DataFusionError, Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    Expr, ExprWithAlias, GroupByExpr, NullInclusion, PivotValueSource, Query, Select, SelectItem,
    SetExpr, TableFactor, VisitorMut,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::marker::Marker;
use super::phrases::{Phrases, word};
use super::{Flow, flow};
use crate::bind::build;

impl Phrases<'_> {
    pub(super) fn pivot(&mut self, at: usize) -> Result<()> {
        let has_nulls_clause = self.words.is(at + 2, "NULLS");
        if self.may_start_query(at) && self.starts_table(at + 1) && !has_nulls_clause {
            let clauses = self.search(at + 1)?;
            // An earlier ON belongs to a join.
            match clauses
                .iter()
                .rposition(|at| self.words.keyword(*at) == Keyword::ON)
            {
                Some(on) => self.pivot_statement(at, &clauses[on..]),
                _ if at == 0 => return plan_err!("{} needs ON", self.words.get(at)),
                _ => {}
            }
        } else if *self.words.get(at + 1) == Token::LParen {
            self.standard_groups(at + 2);
        }
        Ok(())
    }

    /// `clauses` are the places from ON to the end.
    fn pivot_statement(&mut self, at: usize, clauses: &[usize]) {
        let is_pivot = self.words.keyword(at) == Keyword::PIVOT;
        let between_commas = |marker: Marker| [Token::Comma, marker.token(), Token::Comma];
        let marker = if is_pivot {
            Marker::PIVOT
        } else {
            Marker::UNPIVOT
        };
        self.edits.replace(at, [word("FROM")]);
        self.edits
            .replace(clauses[0], [word("SELECT"), marker.token(), Token::Comma]);
        for &clause in clauses {
            match self.words.keyword(clause) {
                Keyword::USING if is_pivot => {
                    self.edits.replace(clause, between_commas(Marker::USING))
                }
                Keyword::INTO if self.words.is(clause + 1, "NAME") => {
                    self.edits.remove(clause..clause + 1);
                    self.edits.replace(clause + 1, between_commas(Marker::NAME));
                    if self.words.is_any(clause + 3, &["VALUE", "VALUES"]) {
                        self.edits
                            .replace(clause + 3, between_commas(Marker::VALUE));
                    }
                }
                _ => {}
            }
        }
    }

    /// DuckDB lets GROUP BY end the parentheses of a standard PIVOT.
    fn standard_groups(&mut self, start: usize) {
        let inside: Vec<_> = self.words.level(start).collect();
        let has = |keyword| inside.iter().find(|at| self.words.keyword(**at) == keyword);
        if let (Some(_), Some(&group), Some(&end)) =
            (has(Keyword::FOR), has(Keyword::GROUP), inside.last())
        {
            let default = ["DEFAULT", "ON", "NULL"].map(word);
            self.edits.replace(group, default);
            self.edits.replace(
                group + 1,
                [Token::LParen, Marker::GROUP.token(), Token::LParen],
            );
            self.edits.insert(end, [Token::RParen, Token::RParen]);
        }
    }
}

/// Visits a statement to restate the standard forms, and to drop the NULLs of an UNPIVOT.
pub(super) struct Pivots;

impl VisitorMut for Pivots {
    type Break = DataFusionError;

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> Flow {
        flow(restate(factor))
    }

    fn post_visit_query(&mut self, query: &mut Query) -> Flow {
        flow(drop_nulls(&mut query.body))
    }
}

fn item(ExprWithAlias { expr, alias }: ExprWithAlias) -> SelectItem {
    match alias {
        Some(alias) => SelectItem::ExprWithAlias { expr, alias },
        None => SelectItem::UnnamedExpr(expr),
    }
}

fn restate(factor: &mut TableFactor) -> Result<()> {
    if !matches!(
        factor,
        TableFactor::Pivot { .. } | TableFactor::Unpivot { .. }
    ) {
        return Ok(());
    }
    let mut query = build::template()?;
    let select = build::select_of(&mut query.body)?;
    let placeholder = select.from[0].relation.clone();
    let alias = match std::mem::replace(factor, placeholder) {
        TableFactor::Pivot {
            table,
            aggregate_functions,
            value_column,
            value_source,
            default_on_null,
            alias,
        } => {
            select.from[0].relation = *table;
            select.projection = vec![Marker::PIVOT.item()];
            select.projection.extend(
                keys(value_column, value_source)?
                    .into_iter()
                    .map(SelectItem::UnnamedExpr),
            );
            select.projection.push(Marker::USING.item());
            select
                .projection
                .extend(aggregate_functions.into_iter().map(item));
            select.group_by = GroupByExpr::Expressions(groups(default_on_null)?, Vec::new());
            alias
        }
        TableFactor::Unpivot {
            table,
            value,
            name,
            columns,
            null_inclusion,
            alias,
        } => {
            select.from[0].relation = *table;
            select.projection = vec![match null_inclusion {
                Some(NullInclusion::IncludeNulls) => Marker::UNPIVOT_ALL.item(),
                _ => Marker::UNPIVOT.item(),
            }];
            select.projection.extend(columns.into_iter().map(item));
            let name = SelectItem::UnnamedExpr(Expr::Identifier(name));
            select
                .projection
                .extend([Marker::NAME.item(), name, Marker::VALUE.item()]);
            select.projection.extend(
                build::members(value)
                    .into_iter()
                    .map(SelectItem::UnnamedExpr),
            );
            drop_nulls(&mut query.body)?;
            alias
        }
        _ => None,
    };
    *factor = build::derived(query, alias);
    Ok(())
}

fn keys(mut columns: Vec<Expr>, values: PivotValueSource) -> Result<Vec<Expr>> {
    let enclosed = |columns: &mut Vec<Expr>| match columns.len() {
        1 => Box::new(columns.remove(0)),
        _ => Box::new(Expr::Tuple(std::mem::take(columns))),
    };
    let named = |ExprWithAlias { expr, alias }| match alias {
        Some(name) => Expr::Named {
            expr: Box::new(expr),
            name,
        },
        None => expr,
    };
    Ok(match values {
        PivotValueSource::List(values) => vec![Expr::InList {
            expr: enclosed(&mut columns),
            list: values.into_iter().map(named).collect(),
            negated: false,
        }],
        PivotValueSource::Subquery(subquery) => vec![Expr::InSubquery {
            expr: enclosed(&mut columns),
            subquery,
            negated: false,
        }],
        PivotValueSource::Any(order) if order.is_empty() => columns,
        PivotValueSource::Any(_) => return not_impl_err!("ORDER BY among the values of PIVOT"),
    })
}

fn groups(default: Option<Expr>) -> Result<Vec<Expr>> {
    match default {
        None => Ok(Vec::new()),
        Some(Expr::Function(call)) if Marker::GROUP.is_call(&call) => Ok(build::arguments(&call)
            .unwrap_or_default()
            .into_iter()
            .cloned()
            .collect()),
        Some(_) => not_impl_err!("DEFAULT ON NULL in PIVOT; use coalesce"),
    }
}

/// The names of an UNPIVOT's values, after giving it the default names if it has none.
fn value_names(select: &mut Select) -> Vec<Expr> {
    let items = &mut select.projection;
    if !items.iter().any(|item| Marker::NAME.is_item(item)) {
        let name = |name| SelectItem::UnnamedExpr(Expr::Identifier(build::quoted(name)));
        items.extend([
            Marker::NAME.item(),
            name("name"),
            Marker::VALUE.item(),
            name("value"),
        ]);
    }
    let values = items
        .iter()
        .skip_while(|item| !Marker::VALUE.is_item(item))
        .skip(1);
    let name = |item: &SelectItem| match item {
        SelectItem::UnnamedExpr(name) => Some(name.clone()),
        _ => None,
    };
    values.filter_map(name).collect()
}

/// Puts a query around an UNPIVOT, which drops the rows that have a NULL value.
fn drop_nulls(body: &mut SetExpr) -> Result<()> {
    let select = match body {
        SetExpr::SetOperation { left, .. } => return drop_nulls(left),
        SetExpr::Select(select) => select,
        _ => return Ok(()),
    };
    if select
        .projection
        .first()
        .is_some_and(|item| Marker::UNPIVOT.is_item(item))
    {
        select.projection[0] = Marker::UNPIVOT_ALL.item();
        let tests = value_names(select)
            .into_iter()
            .map(|name| Expr::IsNotNull(Box::new(name)));
        let condition = tests.reduce(build::and);
        build::select_all_from(body, None)?.selection = condition;
    }
    Ok(())
}
