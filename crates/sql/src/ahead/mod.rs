//! Answers, before a statement is planned, the questions on which its plan depends: the values of a
//! PIVOT's keys, the columns of a SUMMARIZE, the fields of a struct, and a computed LIMIT or OFFSET.

mod fields;
mod questions;
mod summarize;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{Result, not_impl_err};
use datafusion::execution::SessionState;
use datafusion::physical_plan::collect;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Query};

use self::questions::Questions;
use crate::limits;
use crate::session::plan_settled;
use crate::syntax::visit_statement;

struct Question {
    query: Box<Query>,
    /// Whether the answer is the query's one column of texts, and not just its schema.
    needs_rows: bool,
    /// Whether the binder has the better message if the query fails.
    is_guess: bool,
}

struct Answer {
    schema: SchemaRef,
    texts: Vec<Option<String>>,
}

/// Puts each question's answer in its place. Inner questions come first.
pub(crate) async fn settle(state: &SessionState, statement: &mut Statement) -> Result<()> {
    let mut answer = None;
    for asked in 1.. {
        let mut questions = Questions::new(answer);
        visit_statement(statement, &mut questions)?;
        let Some(question) = questions.next() else {
            break;
        };
        limits::ASKED_AHEAD.check(asked)?;
        if question.needs_rows && runs_later(statement) {
            return not_impl_err!(
                "in a view or a prepared statement, PIVOT without IN (values) or a percentage or a subquery in LIMIT or OFFSET"
            );
        }
        let is_guess = question.is_guess;
        answer = match ask(state, question).await {
            Err(_) if is_guess => break,
            answer => Some(answer?),
        };
    }
    Ok(())
}

/// Whether the statement's query runs when the answers may have changed.
fn runs_later(statement: &Statement) -> bool {
    use ast::Statement::{CreateView, Prepare};
    matches!(statement, Statement::Statement(inner) if matches!(**inner, CreateView(_) | Prepare { .. }))
}

async fn ask(state: &SessionState, question: Question) -> Result<Answer> {
    let statement = Statement::Statement(Box::new(ast::Statement::Query(question.query)));
    let plan = plan_settled(state, statement).await?;
    let physical = state.create_physical_plan(&plan).await?;
    let schema = physical.schema();
    let mut texts = Vec::new();
    if question.needs_rows {
        for batch in collect(physical, state.task_ctx()).await? {
            let column = arrow::compute::cast(batch.column(0), &DataType::Utf8)?;
            texts.extend(
                column
                    .as_string::<i32>()
                    .iter()
                    .map(|text| text.map(str::to_owned)),
            );
        }
    }
    Ok(Answer { schema, texts })
}
