//! ORDER BY and DISTINCT ON, whose keys may be result columns, their positions, or expressions.

use std::ops::ControlFlow;

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Distinct, ExceptSelectItem, Expr, Ident, OrderBy, OrderByExpr, OrderByKind,
    Query, Select, SelectItem, SetExpr, UnaryOperator, Value, WindowSpec, WindowType,
    visit_expressions,
};

use super::scope::respell;
use super::{Binder, build, parts};
use crate::limits;
use crate::message::{closest, unknown};

/// Whether ORDER BY may have to tell an alias from a column of the same name. The column's table
/// then needs a name to qualify it with.
pub(super) fn may_shadow(query: &Query) -> bool {
    let Some(select) = query.body.as_select() else {
        return false;
    };
    let is_computed = |key: &OrderByExpr| !matches!(key.expr, Expr::Identifier(_) | Expr::Value(_));
    let sorts_by_expression = query
        .order_by
        .as_ref()
        .is_some_and(|order| match &order.kind {
            OrderByKind::Expressions(keys) => keys.iter().any(is_computed),
            OrderByKind::All(_) => false,
        });
    sorts_by_expression
        && select
            .projection
            .iter()
            .any(|item| matches!(item, SelectItem::ExprWithAlias { .. }))
}

/// The index in the select list that a key such as `2` means.
pub(super) fn position(key: &Expr, width: usize, clause: &str) -> Result<Option<usize>> {
    let Expr::Value(literal) = key else {
        return Ok(None);
    };
    let Value::Number(digits, _) = &literal.value else {
        return Ok(None);
    };
    match digits.parse::<usize>() {
        Ok(position) if (1..=width).contains(&position) => Ok(Some(position - 1)),
        _ => plan_err!(
            "{clause} {digits} is not the position of a result column, of which there are {width}"
        ),
    }
}

pub(super) fn strip_parentheses(expr: &mut Expr) {
    while let Expr::Nested(inner) = expr {
        *expr = build::take(inner);
    }
}

impl Binder<'_> {
    pub(super) fn order_by(
        &mut self,
        order: &mut Option<OrderBy>,
        body: &mut SetExpr,
        outputs: &[String],
    ) -> Result<()> {
        // A struct's `unnest` is several columns, which only a query around this one can count.
        let has_unknown_width = self.scope.has_unnest
            && body
                .as_select()
                .is_some_and(|select| !matches!(select.distinct, Some(Distinct::On(_))));
        let keys = match order {
            Some(order) if has_unknown_width && matches!(order.kind, OrderByKind::All(_)) => {
                return build::select_all_from(body, None).map(drop);
            }
            Some(order) => written_out(order, outputs.len())?,
            None => &mut [],
        };
        self.scope.aliases = outputs.to_vec();
        self.scope.exact_alias_wins = true;
        let SetExpr::Select(select) = body else {
            for key in keys {
                if matches!(body, SetExpr::SetOperation { .. }) {
                    refuse_qualified(&key.expr, outputs)?;
                }
                self.key(&mut key.expr, &[])?;
            }
            return Ok(());
        };
        let mut distinct_on = match select
            .distinct
            .take_if(|distinct| matches!(distinct, Distinct::On(_)))
        {
            Some(Distinct::On(keys)) => keys,
            _ => Vec::new(),
        };

        let has_distinct_on = !distinct_on.is_empty();
        let counts_columns =
            has_unknown_width && keys.iter().any(|key| matches!(key.expr, Expr::Value(_)));
        let mut unselected = Vec::new();
        for key in distinct_on
            .iter_mut()
            .chain(keys.iter_mut().map(|key| &mut key.expr))
        {
            if !self.key(key, &select.projection)? {
                unselected.push(key);
            }
        }
        // DataFusion can't add such keys to the select list itself, nor mix aliases and columns
        // under DISTINCT ON.
        let is_out_of_reach = self.scope.has_unnest
            || unselected
                .iter()
                .any(|key| uses_shadowed_column(key, &select.projection));
        let mut added = Vec::new();
        if has_distinct_on || is_out_of_reach && select.distinct.is_none() {
            for key in unselected {
                self.select_key(key, select, &mut added)?;
            }
        }
        if distinct_on.is_empty() && added.is_empty() && !counts_columns {
            return Ok(());
        }
        let outer = build::select_all_from(body, None)?;
        leave_out(outer, &added);
        if !distinct_on.is_empty() {
            keep_first_of_each(outer, distinct_on, keys, outputs)?;
        }
        Ok(())
    }

    /// Binds a key, and says whether it is a result column.
    fn key(&mut self, key: &mut Expr, items: &[SelectItem]) -> Result<bool> {
        strip_parentheses(key);
        let is_output = match key {
            Expr::Identifier(name) => {
                let is_output = respell(name, self.scope.aliases.iter())?;
                if let Some(numbered) = self.scope.numbered_aliases.get(&name.value) {
                    *name = build::quoted(numbered);
                }
                is_output
            }
            Expr::Value(literal) => match &literal.value {
                Value::SingleQuotedString(text) => {
                    return plan_err!(
                        "'{text}' is a constant, which orders nothing; write a column's name in double quotes"
                    );
                }
                other => matches!(other, Value::Number(..)),
            },
            Expr::UnaryOp {
                op: UnaryOperator::Minus,
                expr,
            } if matches!(**expr, Expr::Value(_)) => {
                return plan_err!(
                    "{key} is not the position of a result column; for descending order write DESC"
                );
            }
            _ => false,
        };
        if is_output {
            return Ok(true);
        }
        self.expressions(key)?;
        self.check_qualified(key)?;
        // Past a DISTINCT or a GROUP BY ALL, DataFusion finds a selected expression only by its
        // name.
        let name = items.iter().find_map(|item| match item {
            SelectItem::ExprWithAlias { expr, alias } if expr == key => Some(alias),
            _ => None,
        });
        match name {
            Some(name) => *key = Expr::Identifier(name.clone()),
            None => self.settle_in_order_by(key, items)?,
        }
        Ok(name.is_some())
    }

    /// DataFusion notices an unknown `t.x` in a key only when it has planned the sort.
    fn check_qualified(&self, key: &mut Expr) -> Result<()> {
        let scopes = || std::iter::once(&self.scope).chain(&self.outer);
        parts::for_each_part(key, |part| match part {
            Expr::CompoundIdentifier(path)
                if scopes().all(|scope| {
                    matches!(scope.resolve(path), Ok(None)) && !scope.has_unknown_columns()
                }) =>
            {
                let name = path.last().map_or("", |name| &name.value);
                let suggestion = closest(name, self.scope.column_names().map(String::as_str));
                let parts: Vec<_> = path.iter().map(|part| part.value.as_str()).collect();
                plan_err!("{}", unknown("column", &parts.join("."), suggestion))
            }
            _ => Ok(()),
        })
    }

    /// Adds a key to the select list under a generated alias, and replaces the key by that alias.
    fn select_key(
        &mut self,
        key: &mut Expr,
        select: &mut Select,
        added: &mut Vec<String>,
    ) -> Result<()> {
        self.write_out_aliases(key, &select.projection)?;
        let name = self.make_up("__sort_key");
        let alias = build::quoted(&name);
        let expr = std::mem::replace(key, Expr::Identifier(alias.clone()));
        select
            .projection
            .push(SelectItem::ExprWithAlias { expr, alias });
        added.push(name);
        Ok(())
    }
}

/// The result of a set operation belongs to no table, so `a.b` can only be the field of a struct.
fn refuse_qualified(key: &Expr, outputs: &[String]) -> Result<()> {
    if let Expr::CompoundIdentifier(path) = key
        && let Some(first) = path.first()
        && !respell(&mut first.clone(), outputs.iter())?
    {
        return plan_err!(
            "ORDER BY {key} follows a UNION, INTERSECT or EXCEPT; name a result column without its table"
        );
    }
    Ok(())
}

/// Whether a key has `t.x` where the select list has `AS x`.
fn uses_shadowed_column(key: &Expr, items: &[SelectItem]) -> bool {
    let is_alias = |name: &Ident| {
        items.iter().any(|item| matches!(item, SelectItem::ExprWithAlias { alias, .. } if alias.value == name.value))
    };
    let search = visit_expressions(key, |part| match part {
        Expr::CompoundIdentifier(path) if path.iter().skip(1).any(is_alias) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    search.is_break()
}

/// The keys, with ALL as a list of positions.
fn written_out(order: &mut OrderBy, width: usize) -> Result<&mut [OrderByExpr]> {
    if let OrderByKind::All(options) = order.kind {
        limits::COLUMNS.check(width)?;
        let key = |position| OrderByExpr {
            expr: build::number(position),
            options,
            with_fill: None,
        };
        order.kind = OrderByKind::Expressions((1..=width).map(key).collect());
    }
    Ok(match &mut order.kind {
        OrderByKind::Expressions(keys) => keys,
        OrderByKind::All(_) => &mut [],
    })
}

/// Takes columns out of a `SELECT *`.
fn leave_out(select: &mut Select, names: &[String]) {
    if let ([SelectItem::Wildcard(options)], [first, others @ ..]) =
        (&mut select.projection[..], names)
    {
        let additional_elements = others.iter().map(|name| build::quoted(name)).collect();
        options.opt_except = Some(ExceptSelectItem {
            first_element: build::quoted(first),
            additional_elements,
        });
    }
}

/// DataFusion's own DISTINCT ON needs no sort, but takes only an ORDER BY that starts with its
/// keys.
fn keep_first_of_each(
    select: &mut Select,
    mut on: Vec<Expr>,
    order: &mut [OrderByExpr],
    outputs: &[String],
) -> Result<()> {
    let ordered = order.iter_mut().map(|key| ("ORDER BY", &mut key.expr));
    for (clause, key) in on.iter_mut().map(|key| ("DISTINCT ON", key)).chain(ordered) {
        if let Some(index) = position(key, outputs.len(), clause)? {
            *key = Expr::Identifier(build::quoted(&outputs[index]));
        }
    }
    let name = |key: &Expr| {
        if let Expr::Identifier(name) = key {
            Some(name.value.clone())
        } else {
            None
        }
    };
    let mut names: Vec<_> = on.iter().map(name).collect();
    let leads = order.is_empty()
        || order
            .iter()
            .map(|key| name(&key.expr))
            .take(on.len())
            .eq(names.iter().cloned());
    names.sort();
    names.dedup();
    if leads && names.len() == on.len() {
        select.distinct = Some(Distinct::On(on));
        return Ok(());
    }
    let mut place = build::call("row_number", Vec::new());
    let window = WindowSpec {
        window_name: None,
        partition_by: on,
        order_by: order.to_vec(),
        window_frame: None,
    };
    place.over = Some(WindowType::WindowSpec(window));
    select.qualify = Some(build::binary(
        Expr::Function(place),
        BinaryOperator::Eq,
        build::number(1),
    ));
    Ok(())
}
