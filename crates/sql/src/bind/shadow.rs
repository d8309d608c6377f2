//! Settles the names in HAVING and ORDER BY that are both an alias and a column.
//!
//! As in DuckDB, such a name means the column wherever the column can stand. In a grouped query
//! that is inside an aggregate or a group key, and elsewhere the name means the alias. DataFusion
//! would always take the column in HAVING, and always the alias in ORDER BY.

use datafusion::common::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::{Expr, Query, SelectItem, VisitorMut};

use super::Binder;
use crate::syntax::{Flow, flow, visit};

/// Which of the aliases that an expression uses are replaced by their definitions.
#[derive(Clone, Copy, PartialEq)]
enum WriteOut {
    None,
    Shadowing,
    All,
}

impl Binder<'_> {
    pub(super) fn settle_in_having(
        &mut self,
        condition: &mut Expr,
        items: &[SelectItem],
    ) -> Result<()> {
        self.settle(condition, items, WriteOut::Shadowing)
    }

    pub(super) fn settle_in_order_by(
        &mut self,
        key: &mut Expr,
        items: &[SelectItem],
    ) -> Result<()> {
        self.settle(key, items, WriteOut::None)
    }

    /// Replaces aliases by their definitions, so that the expression can go in the select list.
    pub(super) fn write_out_aliases(&mut self, key: &mut Expr, items: &[SelectItem]) -> Result<()> {
        self.settle(key, items, WriteOut::All)
    }

    fn settle(&mut self, expr: &mut Expr, items: &[SelectItem], write_out: WriteOut) -> Result<()> {
        let sees_columns = vec![!self.scope.is_grouped];
        visit(
            expr,
            &mut Shadows {
                binder: self,
                items,
                write_out,
                sees_columns,
                subquery_depth: 0,
            },
        )
    }
}

struct Shadows<'a, 'b> {
    binder: &'a mut Binder<'b>,
    items: &'a [SelectItem],
    write_out: WriteOut,
    /// For each enclosing expression, whether a column of the FROM clause can stand inside it.
    sees_columns: Vec<bool>,
    subquery_depth: usize,
}

impl Shadows<'_, '_> {
    fn is_key_or_aggregate(&self, expr: &Expr) -> bool {
        let scope = &self.binder.scope;
        let is_key = |expr: &Expr| scope.group_keys.contains(expr);
        match expr {
            Expr::Function(call) if self.binder.is_aggregate(call) => true,
            Expr::Identifier(name) if let Ok(Some(column)) = scope.find(&name.value) => {
                let is_bare_key =
                    |key: &Expr| matches!(key, Expr::Identifier(key) if key.value == name.value);
                scope.group_keys.iter().any(is_bare_key) || is_key(&scope.value(column))
            }
            other => is_key(other),
        }
    }

    fn settle(&mut self, expr: &mut Expr, sees_columns: bool) -> Result<()> {
        let Expr::Identifier(name) = expr else {
            return Ok(());
        };
        let definition = self.items.iter().find_map(|item| match item {
            SelectItem::ExprWithAlias { expr, alias } if alias.value == name.value => Some(expr),
            _ => None,
        });
        let Some(definition) = definition else {
            return Ok(());
        };
        let scope = &self.binder.scope;
        let column = scope
            .find(&name.value)
            .ok()
            .flatten()
            .filter(|column| column.name == name.value);
        match column {
            Some(column) if sees_columns => *expr = scope.value(column),
            Some(_) if self.write_out == WriteOut::Shadowing => {
                *expr = self.binder.copy(definition)?
            }
            _ if self.write_out == WriteOut::All => *expr = self.binder.copy(definition)?,
            _ => {}
        }
        Ok(())
    }
}

impl VisitorMut for Shadows<'_, '_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, _: &mut Query) -> Flow {
        self.subquery_depth += 1;
        Flow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> Flow {
        self.subquery_depth -= 1;
        Flow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        let sees_columns =
            self.sees_columns.last() == Some(&true) || self.is_key_or_aggregate(expr);
        self.sees_columns.push(sees_columns);
        Flow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        let sees_columns = self.sees_columns.pop() == Some(true);
        flow(if self.subquery_depth == 0 {
            self.settle(expr, sees_columns)
        } else {
            Ok(())
        })
    }
}
