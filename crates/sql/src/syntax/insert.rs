//! The forms of INSERT that the parser or the planner lacks.

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, SetExpr, Values};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::marker::Marker;
use super::phrases::Phrases;

impl Phrases<'_> {
    /// `BY NAME` or `BY POSITION`, after the table that follows INTO.
    pub(super) fn insert_order(&mut self, into: usize) {
        let words = &self.words;
        if !words.is_any(into.wrapping_sub(1), &["INSERT", "REPLACE", "IGNORE"]) {
            return;
        }
        let mut by = into + 2;
        while *words.get(by) == Token::Period || words.is(by, "AS") {
            by += 2;
        }
        if words.is(by, "BY") && words.is_any(by + 1, &["NAME", "POSITION"]) {
            self.edits.remove(by..by + 2);
            if words.is(by + 1, "NAME") {
                let columns = [Token::LParen, Marker::BY_NAME.token(), Token::RParen];
                self.edits.insert(by, columns);
            }
        }
    }
}

/// Makes `WITH ... INSERT INTO t query` an INSERT whose query has the CTEs.
pub(super) fn move_ctes_inside(statement: &mut Statement) {
    let Statement::Statement(statement) = statement else {
        return;
    };
    if let ast::Statement::Query(outer) = &mut **statement
        && let SetExpr::Insert(ast::Statement::Insert(insert)) = &mut *outer.body
        // The clauses of ON CONFLICT would no longer see them.
        && insert.on.is_none()
        && let Some(source) = insert.source.as_mut().filter(|source| source.with.is_none())
    {
        source.with = outer.with.take();
        let nothing = SetExpr::Values(Values {
            explicit_row: false,
            value_keyword: false,
            rows: Vec::new(),
        });
        if let SetExpr::Insert(insert) = std::mem::replace(&mut *outer.body, nothing) {
            **statement = insert;
        }
    }
}
