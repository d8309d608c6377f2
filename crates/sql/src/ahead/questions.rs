//! Finds a statement's next open question, after filling in the answer to the last one.

use std::collections::HashSet;

use datafusion::common::{DataFusionError, Result, not_impl_err};
use datafusion::sql::sqlparser::ast::{
    Expr, LimitClause, Query, Select, SelectItem, TableFactor, Value, VisitorMut,
};

use super::summarize::summarize;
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

    fn limit(&mut self, query: &mut Query) -> Result<()> {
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
            if has_subquery && let Some(mut answer) = self.answer(value)? {
                let number = answer.texts.pop().flatten();
                *count =
                    Expr::value(number.map_or(Value::Null, |digits| Value::Number(digits, false)));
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

    fn summary(&mut self, factor: &mut TableFactor) -> Result<()> {
        if let TableFactor::Derived {
            subquery, alias, ..
        } = factor
            && alias
                .as_ref()
                .is_some_and(|alias| Marker::SUMMARIZE.is(&alias.name))
        {
            let columns = || {
                Ok(Question {
                    query: subquery.clone(),
                    needs_rows: false,
                })
            };
            if let Some(Answer { schema, .. }) = self.answer(columns)? {
                *alias = None;
                summarize(subquery, &schema)?;
            }
        }
        Ok(())
    }
}

fn rows_of(query: Box<Query>) -> Question {
    Question {
        query,
        needs_rows: true,
    }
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
            _ => Flow::Continue(()),
        }
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> Flow {
        flow(self.summary(factor))
    }
}
