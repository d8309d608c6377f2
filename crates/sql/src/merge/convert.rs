//! The other statements that are merges.

use std::ops::ControlFlow;

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, ConflictTarget, Delete, DoUpdate, Expr, FromTable, Ident, Insert, ObjectName, OnConflict,
    OnConflictAction, OnInsert, SqliteOnConflict, TableFactor, TableObject, TableWithJoins, Update,
    UpdateTableFromKind, Value, visit_expressions_mut,
};

use super::{Action, Case, Clause, Merge, On, SOURCE, Values};
use crate::bind::build;

const EXCLUDED: &str = "excluded";

impl Merge {
    /// `None` for a statement that needs no merge.
    pub fn of(statement: &Statement) -> Result<Option<Self>> {
        let Statement::Statement(statement) = statement else {
            return Ok(None);
        };
        match &**statement {
            ast::Statement::Update(Update {
                table,
                assignments,
                from: Some(from),
                selection,
                ..
            }) => {
                let (UpdateTableFromKind::BeforeSet(from) | UpdateTableFromKind::AfterSet(from)) =
                    from;
                let action = Action::Update(Values::Assigned(assignments.clone()));
                joined(table, from, selection, action).map(Some)
            }
            ast::Statement::Delete(Delete {
                from,
                using: Some(using),
                selection,
                ..
            }) => {
                let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = from;
                from.first()
                    .map(|table| joined(table, using, selection, Action::Delete))
                    .transpose()
            }
            ast::Statement::Insert(insert) if Self::is_one(statement) => {
                on_conflict(insert.clone()).map(Some)
            }
            _ => Ok(None),
        }
    }

    pub(crate) fn is_one(statement: &ast::Statement) -> bool {
        match statement {
            ast::Statement::Update(update) => update.from.is_some(),
            ast::Statement::Delete(delete) => delete.using.is_some(),
            ast::Statement::Insert(insert) => {
                insert.on.is_some() || insert.or == Some(SqliteOnConflict::Ignore)
            }
            _ => false,
        }
    }

    /// The name that a column has in the source of `ON CONFLICT`. A name by itself then means the
    /// table's column.
    pub fn excluded(column: &str) -> String {
        format!("{EXCLUDED}.{column}")
    }
}

fn dataset_name(name: &ObjectName) -> Result<&Ident> {
    match &name.0[..] {
        [name] if let Some(name) = name.as_ident() => Ok(name),
        _ => plan_err!("the table to change is a name, or a path in quotes"),
    }
}

fn joined(
    table: &TableWithJoins,
    source: &[TableWithJoins],
    on: &Option<Expr>,
    action: Action,
) -> Result<Merge> {
    let TableFactor::Table { name, alias, .. } = &table.relation else {
        return plan_err!("the table to change is a name, or a path in quotes");
    };
    let name = dataset_name(name)?;
    Ok(Merge {
        table: name.value.clone(),
        insert: None,
        with: None,
        alias: build::quoted(&alias.as_ref().map_or(name, |alias| &alias.name).value),
        source: source.to_vec(),
        on: On::Condition(Box::new(
            on.clone().unwrap_or(Expr::value(Value::Boolean(true))),
        )),
        clauses: vec![Clause {
            case: Case::Matched,
            condition: None,
            action,
        }],
    })
}

fn on_conflict(mut insert: Insert) -> Result<Merge> {
    let TableObject::TableName(name) = &insert.table else {
        return plan_err!("the table to change is a name, or a path in quotes");
    };
    let table = dataset_name(name)?.value.clone();
    let (key, action) = match (insert.or.take(), insert.on.take()) {
        (_, None) => (None, OnConflictAction::DoNothing),
        (
            None,
            Some(OnInsert::OnConflict(OnConflict {
                conflict_target,
                action,
            })),
        ) if !insert.replace_into => (conflict_target, action),
        _ => {
            return not_impl_err!(
                "ON DUPLICATE KEY, and ON CONFLICT beside OR REPLACE or OR IGNORE"
            );
        }
    };
    let key = match key {
        None => None,
        Some(ConflictTarget::Columns(columns)) => Some(columns),
        Some(ConflictTarget::OnConstraint(_)) => {
            return not_impl_err!("ON CONSTRAINT; name the key's columns");
        }
    };
    let mut clauses = vec![Clause {
        case: Case::NotMatched,
        condition: None,
        action: Action::Insert(Values::SourceByPosition),
    }];
    if let OnConflictAction::DoUpdate(mut update) = action {
        let _ = visit_expressions_mut(&mut update, |expr| {
            join_excluded(expr);
            ControlFlow::<()>::Continue(())
        });
        let DoUpdate {
            assignments,
            selection,
        } = update;
        clauses.push(Clause {
            case: Case::Matched,
            condition: selection,
            action: Action::Update(Values::Assigned(assignments)),
        });
    }
    Ok(Merge {
        alias: build::quoted(
            &insert
                .table_alias
                .take()
                .map_or(table.clone(), |table| table.alias.value),
        ),
        table,
        insert: Some(Statement::Statement(Box::new(ast::Statement::Insert(
            insert,
        )))),
        with: None,
        source: vec![build::table(SOURCE, build::table_alias(SOURCE, &[]))],
        on: On::Key(key),
        clauses,
    })
}

/// Makes `excluded.x` one name, as the source has it.
fn join_excluded(expr: &mut Expr) {
    let is_excluded = |name: &Ident| name.value.eq_ignore_ascii_case(EXCLUDED);
    let joined = |column: &Ident| build::quoted(&Merge::excluded(&column.value));
    match expr {
        Expr::CompoundIdentifier(path) if path.len() > 1 && is_excluded(&path[0]) => {
            path[1] = joined(&path[1]);
            path[0] = Ident::new(SOURCE);
        }
        // This is how the parser reads a path that has a subscript.
        Expr::CompoundFieldAccess { root, access_chain } => {
            if let Expr::Identifier(first) = &mut **root
                && is_excluded(first)
                && let Some(ast::AccessExpr::Dot(Expr::Identifier(column))) =
                    access_chain.first_mut()
            {
                *column = joined(column);
                *first = Ident::new(SOURCE);
            }
        }
        _ => {}
    }
}
