//! Finds a statement's next open question, after filling in the answer to the last one.

use std::collections::HashSet;

use datafusion::common::{DataFusionError, Result, not_impl_err};
use datafusion::sql::sqlparser::ast::{
    Expr, LimitClause, Query, Select, SelectItem, TableFactor, Value, VisitorMut,
};

use super::fields::Spread;
use super::summarize::{describe, summarize};
use super::{Answer, Question};
use crate::bind::{build, parts};
use crate::limits;
use crate::syntax::{Flow, Marker, flow};

pub(super) struct Questions {
    answer: Option<Answer>,
    next: Option<Question>,
    /// For each enclosing query, how many of the queries right inside it have been visited. Its
    /// CTEs come first among those.
    visited: Vec<usize>,
    /// The entries of `visited` for the queries around `next`, as they were when it was found.
    around_next: Vec<usize>,
}

impl Questions {
    pub fn new(answer: Option<Answer>) -> Self {
        Self {
            answer,
            next: None,
            visited: Vec::new(),
            around_next: Vec::new(),
        }
    }

    pub fn next(self) -> Option<Question> {
        self.next
    }

    /// The answer to an open question, if that is at hand. Otherwise it may be the next to ask.
    fn answer(&mut self, question: impl FnOnce() -> Result<Question>) -> Result<Option<Answer>> {
        if self.answer.is_none() && self.next.is_none() {
            self.next = Some(question()?);
            self.around_next.clone_from(&self.visited);
        }
        Ok(self.answer.take())
    }

    fn pivot_keys(&mut self, select: &mut Select) -> Result<()> {
        let keys = select.projection.iter_mut().skip(1);
        for key in keys.take_while(|item| !Marker::USING.is_item(item)) {
            let SelectItem::UnnamedExpr(key) = key else {
                return not_impl_err!("{key} as a key of PIVOT");
            };
            let most = limits::GROWTH.max + 1;
            let (compared, answer) = match &*key {
                Expr::InList { negated: false, .. } => continue,
                Expr::InSubquery {
                    expr,
                    subquery,
                    negated: false,
                } => {
                    let values = || {
                        let mut query = subquery.clone();
                        let sql = format!(
                            "SELECT CAST(v AS VARCHAR) FROM t AS __values (v) LIMIT {most}"
                        );
                        build::select_from(&mut query, &sql).map(|()| rows_of(query))
                    };
                    (*expr.clone(), self.answer(values)?)
                }
                _ => {
                    let mut text = parts::expression("CAST($1 AS VARCHAR)")?;
                    parts::substitute(&mut text, &[key]);
                    let values = || {
                        let sql = format!(
                            "SELECT DISTINCT $1 FROM t WHERE $1 IS NOT NULL ORDER BY 1 LIMIT {most}"
                        );
                        let mut query = query_with(&sql, &text)?;
                        build::select_of(&mut query.body)?
                            .from
                            .clone_from(&select.from);
                        Ok(rows_of(query))
                    };
                    let answer = self.answer(values)?;
                    (text, answer)
                }
            };
            if let Some(Answer { mut texts, .. }) = answer {
                limits::GROWTH.check(texts.len())?;
                let mut seen = HashSet::new();
                texts.retain(|text| seen.insert(text.clone()));
                limits::COLUMNS.check(texts.len())?;
                let constant = |text: Option<String>| {
                    Expr::value(text.map_or(Value::Null, Value::SingleQuotedString))
                };
                *key = Expr::InList {
                    expr: Box::new(compared),
                    list: texts.into_iter().map(constant).collect(),
                    negated: false,
                };
            }
        }
        Ok(())
    }

    fn spread(&mut self, select: &mut Select) -> Result<()> {
        for item in std::mem::take(&mut select.projection) {
            let Some(spread) = Spread::of(&item, &mut select.from)? else {
                select.projection.push(item);
                continue;
            };
            let data_type = || {
                let mut query = query_with("SELECT $1 FROM t", &spread.value)?;
                let asking = build::select_of(&mut query.body)?;
                asking.from.clone_from(&select.from);
                asking.named_window.clone_from(&select.named_window);
                Ok(Question {
                    is_guess: spread.may_be_table(),
                    ..columns_of(query)
                })
            };
            match &self.answer(data_type)? {
                Some(Answer { schema, .. }) if let [field] = &schema.fields()[..] => {
                    select.projection.extend(spread.items(field.data_type())?);
                }
                Some(_) => return not_impl_err!("{item}, which opens several values"),
                None => select.projection.push(item),
            }
        }
        Ok(())
    }

    /// A percentage is of all the query's rows, and is rounded down.
    fn percentage(&mut self, query: &mut Query) -> Result<()> {
        let Some(LimitClause::LimitOffset {
            limit: Some(Expr::Function(call)),
            ..
        }) = &query.limit_clause
        else {
            return Ok(());
        };
        let arguments = build::arguments(call).filter(|_| Marker::PERCENT.is_call(call));
        let Some(amount) = arguments.and_then(|mut arguments| arguments.pop()) else {
            return Ok(());
        };
        let count = || {
            let sql = "SELECT CASE WHEN $1 < 0 OR $1 > 100 THEN error('a percentage must be from 0 to 100')
                ELSE CAST(floor(CAST($1 AS DOUBLE) * count(*) / 100) AS BIGINT) END FROM t";
            let mut counted = build::template()?;
            counted.body.clone_from(&query.body);
            let mut count = query_with(sql, amount)?;
            build::select_of(&mut count.body)?.from[0].relation = build::derived(counted, None);
            Ok(rows_of(count))
        };
        if let Some(answer) = self.answer(count)?
            && let Some(LimitClause::LimitOffset { limit, .. }) = &mut query.limit_clause
        {
            *limit = Some(as_number(answer));
        }
        Ok(())
    }

    fn limit(&mut self, query: &mut Query) -> Result<()> {
        self.percentage(query)?;
        let Some(LimitClause::LimitOffset { limit, offset, .. }) = &mut query.limit_clause else {
            return Ok(());
        };
        for count in limit
            .iter_mut()
            .chain(offset.iter_mut().map(|offset| &mut offset.value))
        {
            let mut has_subquery = false;
            parts::for_each_part(count, |part| {
                has_subquery |= matches!(part, Expr::Subquery(_));
                Ok(())
            })?;
            let value = || query_with("SELECT CAST($1 AS BIGINT)", count).map(rows_of);
            if has_subquery && let Some(answer) = self.answer(value)? {
                *count = as_number(answer);
            }
        }
        Ok(())
    }

    fn end_query(&mut self, query: &mut Query) -> Result<()> {
        self.limit(query)?;
        let encloses_next = self.around_next.len() == self.visited.len();
        if let Some(visible) = self.around_next.pop_if(|_| encloses_next)
            && let (Some(next), Some(mut with)) = (&mut self.next, query.with.clone())
        {
            with.cte_tables.truncate(visible);
            build::enclose(&mut next.query, None)?;
            next.query.with = Some(with).filter(|with| !with.cte_tables.is_empty());
        }
        self.visited.pop();
        self.visited
            .last_mut()
            .into_iter()
            .for_each(|count| *count += 1);
        Ok(())
    }

    /// SUMMARIZE and DESCRIBE.
    fn report(&mut self, factor: &mut TableFactor) -> Result<()> {
        let TableFactor::Derived {
            subquery, alias, ..
        } = factor
        else {
            return Ok(());
        };
        let report = match alias {
            Some(alias) if Marker::SUMMARIZE.is(&alias.name) => summarize,
            Some(alias) if Marker::DESCRIBE.is(&alias.name) => describe,
            _ => return Ok(()),
        };
        if let Some(Answer { schema, .. }) = self.answer(|| Ok(columns_of(subquery.clone())))? {
            *alias = None;
            report(subquery, &schema)?;
        }
        Ok(())
    }
}

fn columns_of(query: Box<Query>) -> Question {
    Question {
        query,
        needs_rows: false,
        is_guess: false,
    }
}

fn rows_of(query: Box<Query>) -> Question {
    Question {
        needs_rows: true,
        ..columns_of(query)
    }
}

fn as_number(mut answer: Answer) -> Expr {
    let digits = answer.texts.pop().flatten();
    Expr::value(digits.map_or(Value::Null, |digits| Value::Number(digits, false)))
}

fn query_with(sql: &str, argument: &Expr) -> Result<Box<Query>> {
    let mut query = parts::with_holes(sql, |parser| parser.parse_query())?;
    parts::substitute(&mut query, &[argument]);
    Ok(query)
}

impl VisitorMut for Questions {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, _: &mut Query) -> Flow {
        self.visited.push(0);
        Flow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> Flow {
        flow(self.end_query(query))
    }

    fn post_visit_select(&mut self, select: &mut Select) -> Flow {
        match select.projection.first() {
            Some(first) if Marker::PIVOT.is_item(first) => flow(self.pivot_keys(select)),
            _ => flow(self.spread(select)),
        }
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> Flow {
        flow(self.report(factor))
    }
}
