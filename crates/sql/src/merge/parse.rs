//! MERGE INTO in DuckDB's grammar, of which sqlparser knows only a part.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    Assignment, AssignmentTarget, Expr, Ident, TableWithJoins, With,
};
use datafusion::sql::sqlparser::keywords::Keyword::{
    AND, AS, BY, DELETE, DO, INSERT, INTO, MATCHED, MERGE, NAME, NOT, NOTHING, ON, POSITION,
    RECURSIVE, SET, SOURCE, TARGET, THEN, UPDATE, USING, VALUES, WHEN, WITH,
};
use datafusion::sql::sqlparser::parser::{IsOptional, Parser};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::{Action, Case, Clause, Merge, On, Values};
use crate::syntax::{Parameters, bounded, parse_own, table_name};

/// Each clause repeats the conditions of those before it.
const MOST_CLAUSES: usize = 64;

impl Merge {
    /// `None` for any other statement.
    pub fn parse(sql: &str, parameters: &Parameters) -> Result<Option<Self>> {
        parse_own(sql, parameters, &["merge"], |parser| match with(parser) {
            Ok(with) if parser.parse_keyword(MERGE) => merge(parser, with).map(Some),
            _ => Ok(None),
        })
    }
}

fn with(parser: &mut Parser) -> Result<Option<With>> {
    if !parser.parse_keyword(WITH) {
        return Ok(None);
    }
    Ok(Some(bounded(With {
        with_token: AttachedToken::empty(),
        recursive: parser.parse_keyword(RECURSIVE),
        cte_tables: parser.parse_comma_separated(Parser::parse_cte)?,
    })?))
}

fn merge(parser: &mut Parser, with: Option<With>) -> Result<Merge> {
    parser.expect_keyword_is(INTO)?;
    let table = table_name(parser)?;
    let has_alias = parser.parse_keyword(AS) || !parser.peek_keyword(USING);
    let alias = if has_alias {
        parser.parse_identifier()?
    } else {
        Ident::with_quote('"', &table)
    };
    parser.expect_keyword_is(USING)?;
    let relation = bounded(parser.parse_table_factor()?)?;
    let on = if parser.parse_keyword(USING) {
        On::Columns(parser.parse_parenthesized_column_list(IsOptional::Mandatory, false)?)
    } else {
        parser.expect_keyword_is(ON)?;
        On::Condition(Box::new(expression(parser)?))
    };
    parser.expect_keyword_is(WHEN)?;
    let mut clauses = vec![clause(parser)?];
    while parser.parse_keyword(WHEN) {
        clauses.push(clause(parser)?);
    }
    if clauses.len() > MOST_CLAUSES {
        return plan_err!("a MERGE may have at most {MOST_CLAUSES} clauses");
    }
    let source = vec![TableWithJoins {
        relation,
        joins: Vec::new(),
    }];
    Ok(Merge {
        table,
        insert: None,
        with,
        alias,
        source,
        on,
        clauses,
    })
}

fn expression(parser: &mut Parser) -> Result<Expr> {
    bounded(parser.parse_expr()?)
}

fn clause(parser: &mut Parser) -> Result<Clause> {
    let is_negated = parser.parse_keyword(NOT);
    parser.expect_keyword_is(MATCHED)?;
    let case = match is_negated {
        false => Case::Matched,
        true if parser.parse_keywords(&[BY, SOURCE]) => Case::NotMatchedBySource,
        true => {
            let _ = parser.parse_keywords(&[BY, TARGET]);
            Case::NotMatched
        }
    };
    let condition = parser
        .parse_keyword(AND)
        .then(|| expression(parser))
        .transpose()?;
    parser.expect_keyword_is(THEN)?;
    let has_row = case != Case::NotMatched;
    let action = if parser.parse_keywords(&[DO, NOTHING]) {
        Action::Nothing
    } else if has_row && parser.parse_keyword(DELETE) {
        Action::Delete
    } else if has_row && parser.parse_keyword(UPDATE) {
        Action::Update(new_values(parser)?)
    } else if !has_row && parser.parse_keyword(INSERT) {
        Action::Insert(inserted_values(parser)?)
    } else {
        let expected = if has_row {
            "UPDATE, DELETE or DO NOTHING"
        } else {
            "INSERT or DO NOTHING"
        };
        return Ok(parser.expected(expected, parser.peek_token())?);
    };
    Ok(Clause {
        case,
        condition,
        action,
    })
}

fn whole_source(parser: &mut Parser) -> Values {
    let is_by_name = parser.parse_keywords(&[BY, NAME]);
    let _ = parser.parse_keywords(&[BY, POSITION]);
    let _ = parser.consume_token(&Token::Mul);
    if is_by_name {
        Values::SourceByName
    } else {
        Values::SourceByPosition
    }
}

fn new_values(parser: &mut Parser) -> Result<Values> {
    if !parser.parse_keyword(SET) || parser.peek_token().token == Token::Mul {
        return Ok(whole_source(parser));
    }
    let assignments = parser.parse_comma_separated(Parser::parse_assignment)?;
    Ok(Values::Assigned(bounded(assignments)?))
}

fn inserted_values(parser: &mut Parser) -> Result<Values> {
    let columns = parser.parse_parenthesized_column_list(IsOptional::Optional, false)?;
    if columns.is_empty() && !parser.peek_keyword(VALUES) {
        return Ok(whole_source(parser));
    }
    parser.expect_keyword_is(VALUES)?;
    parser.expect_token(&Token::LParen)?;
    let values = bounded(parser.parse_comma_separated(Parser::parse_expr)?)?;
    parser.expect_token(&Token::RParen)?;
    if columns.is_empty() {
        return Ok(Values::Listed(values));
    }
    if columns.len() != values.len() {
        return plan_err!(
            "INSERT names {} columns, but has {} values",
            columns.len(),
            values.len()
        );
    }
    let assign = |(column, value): (Ident, Expr)| Assignment {
        target: AssignmentTarget::ColumnName(column.into()),
        value,
    };
    Ok(Values::Assigned(
        columns.into_iter().zip(values).map(assign).collect(),
    ))
}
