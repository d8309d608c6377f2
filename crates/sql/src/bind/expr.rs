//! Expressions: columns, the fields of structs, calls, subqueries and constants.

use std::ops::Sub;

use arrow::datatypes::DECIMAL128_MAX_PRECISION;
use datafusion::common::{DataFusionError, Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    AccessExpr, CastKind, DataType, Expr, Ident, Query, Value, VisitMut, VisitorMut,
};

use super::call::{Kind, claim_nulls_clause};
use super::{Binder, build};
use crate::counts::SIGNED;
use crate::functions::NUMBERED;
use crate::limits;
use crate::message::unknown;
use crate::syntax::{Flow, flow, visit};

/// How often some expressions use each kind of thing, not counting what is inside their subqueries.
#[derive(Clone, Copy, Default)]
pub(super) struct Uses {
    pub own_columns: usize,
    pub outer_columns: usize,
    pub subqueries: usize,
    pub aggregates: usize,
    pub windows: usize,
}

impl Uses {
    /// Whether the expressions use any column or subquery.
    pub fn any(self) -> bool {
        self.own_columns + self.outer_columns + self.subqueries > 0
    }
}

impl Sub for Uses {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            own_columns: self.own_columns - earlier.own_columns,
            outer_columns: self.outer_columns - earlier.outer_columns,
            subqueries: self.subqueries - earlier.subqueries,
            aggregates: self.aggregates - earlier.aggregates,
            windows: self.windows - earlier.windows,
        }
    }
}

impl Binder<'_> {
    /// Binds every expression under `node` in the current scope.
    pub(super) fn expressions(&mut self, node: &mut impl VisitMut) -> Result<()> {
        self.expressions_and_uses(node).map(drop)
    }

    pub(super) fn expressions_and_uses(&mut self, node: &mut impl VisitMut) -> Result<Uses> {
        let mut walk = Walk {
            binder: self,
            subquery_depth: 0,
            call_depth: 0,
            quantified: Vec::new(),
            uses: Uses::default(),
            uses_before: Vec::new(),
        };
        visit(node, &mut walk)?;
        Ok(walk.uses)
    }

    fn subquery(&mut self, query: &mut Query) -> Result<()> {
        // Equal subqueries must stay equal, so a repeated one gets the same generated names.
        let made_up = self.made_up;
        let first_names = self.scope.subquery_names.entry(query.to_string());
        self.made_up = *first_names.or_insert(made_up);
        self.subquery_level += 1;
        let output = self.query(query)?;
        self.subquery_level -= 1;
        self.made_up = self.made_up.max(made_up);
        // Each subquery may become a join on top of the others.
        self.scope.subquery_size += output.size;
        self.scope.subquery_depth = (self.scope.subquery_depth + 1).max(output.depth);
        limits::PLAN_SIZE.check(self.scope.subquery_size)
    }
}

/// Visits expressions to bind them. A subquery goes to the binder whole, and the walk skips its
/// inside.
struct Walk<'a, 'b> {
    binder: &'a mut Binder<'b>,
    subquery_depth: usize,
    /// How many aggregates and window functions enclose the expression.
    call_depth: usize,
    /// The subqueries of the enclosing ANY and ALL, which stand for rows and not for a value.
    quantified: Vec<*const Expr>,
    uses: Uses,
    /// What had been used at the start of each enclosing expression.
    uses_before: Vec<Uses>,
}

impl Walk<'_, '_> {
    fn enter(&mut self, expr: &mut Expr) -> Result<()> {
        self.uses_before.push(self.uses);
        match expr {
            Expr::CompoundFieldAccess { root, access_chain } => separate_fields(root, access_chain),
            Expr::AnyOp { right, .. } | Expr::AllOp { right, .. }
                if matches!(**right, Expr::Subquery(_)) =>
            {
                self.quantified.push(&raw const **right);
            }
            Expr::Function(call) => {
                self.call_depth += usize::from(self.binder.kind_of(call).names_a_column());
                claim_nulls_clause(call);
                call.over = call
                    .over
                    .take()
                    .map(|over| self.binder.write_out_window(over))
                    .transpose()?;
            }
            _ => {}
        }
        Ok(())
    }

    fn leave(&mut self, expr: &mut Expr) -> Result<()> {
        let inside = self.uses - self.uses_before.pop().unwrap_or_default();
        let unnamed_part = self.unnamed_part(expr);
        match expr {
            Expr::Identifier(name) => *expr = self.column(std::slice::from_ref(name))?,
            Expr::CompoundIdentifier(path) => *expr = self.column(path)?,
            Expr::Function(call) => {
                let kind = self.binder.kind_of(call);
                self.call_depth -= usize::from(kind.names_a_column());
                self.binder.check_call(call, kind)?;
                self.binder.has_volatile_call |= self.binder.is_volatile(call);
                self.count_call(kind, inside)?;
                if self.binder.gives_count(call) {
                    *expr = Expr::Function(build::call(SIGNED, vec![build::take(expr)]));
                }
            }
            // DataFusion plans a list literal's items without the enclosing queries and CTEs.
            Expr::Array(list) if inside.outer_columns + inside.subqueries > 0 => {
                *expr = Expr::Function(build::call("make_array", std::mem::take(&mut list.elem)));
            }
            Expr::AtTimeZone { .. } | Expr::AnyOp { .. } => super::operators::respell(expr),
            Expr::Cast {
                data_type: DataType::JSON,
                ..
            } => super::operators::respell(expr),
            Expr::Value(literal) => match &mut literal.value {
                Value::Number(digits, _) if is_double(digits) => *expr = as_double(digits),
                Value::UnicodeStringLiteral(text) | Value::NationalStringLiteral(text) => {
                    *expr = build::text(text)
                }
                _ => {}
            },
            _ => {}
        }
        if let Some(difference) = unnamed_part {
            self.number(expr, difference);
        }
        Ok(())
    }

    /// Tells an expression from others that DataFusion would give the same name.
    fn number(&mut self, expr: &mut Expr, difference: String) {
        let numbers = &mut self.binder.scope.numbers;
        let next = numbers.len();
        let number = *numbers.entry(difference).or_insert(next);
        let arguments = vec![build::take(expr), build::number(number)];
        *expr = Expr::Function(build::call(NUMBERED, arguments));
    }

    /// What DataFusion leaves out when it names the expression, if anything.
    fn unnamed_part(&mut self, expr: &Expr) -> Option<String> {
        let is_named = self.call_depth > 0 || self.binder.scope.has_group_keys;
        let is_subquery = match expr {
            Expr::Subquery(_) => self
                .quantified
                .pop_if(|rows| std::ptr::eq(*rows, expr))
                .is_none(),
            Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } => {
                matches!(**right, Expr::Subquery(_))
            }
            Expr::Cast {
                kind, data_type, ..
            } if is_named => {
                let may_fail = !matches!(kind, CastKind::TryCast | CastKind::SafeCast);
                return Some(format!("{data_type} {may_fail}"));
            }
            Expr::TypedString(text) if is_named => {
                return Some(format!("{} true", text.data_type));
            }
            _ => matches!(expr, Expr::Exists { .. } | Expr::InSubquery { .. }),
        };
        (is_named && is_subquery).then(|| expr.to_string())
    }

    fn count_call(&mut self, kind: Kind, inside: Uses) -> Result<()> {
        let scope = &mut self.binder.scope;
        match kind {
            Kind::Aggregate if inside.aggregates + inside.windows > 0 => {
                return plan_err!(
                    "an aggregate can't have another aggregate or a window function inside it"
                );
            }
            // In standard SQL this aggregates the outer query's rows. DataFusion would aggregate
            // the subquery's.
            Kind::Aggregate
                if inside.outer_columns > 0 && inside.own_columns + inside.subqueries == 0 =>
            {
                return not_impl_err!(
                    "an aggregate of outer columns alone; compute it in the outer query"
                );
            }
            Kind::Aggregate => {
                self.uses.aggregates += 1;
                scope.has_aggregate = true;
                scope.is_grouped = true;
            }
            Kind::Window | Kind::Windowed if inside.windows > 0 => {
                return plan_err!("a window function can't have another inside it");
            }
            Kind::Window | Kind::Windowed => self.uses.windows += 1,
            Kind::Unnest => scope.has_unnest = true,
            Kind::Scalar | Kind::Unknown => {}
        }
        Ok(())
    }

    /// The column or the field that a dotted name means, in the innermost scope that has one.
    fn column(&mut self, path: &[Ident]) -> Result<Expr> {
        let scopes = std::iter::once(&self.binder.scope).chain(self.binder.outer.iter().rev());
        for (level, scope) in scopes.clone().enumerate() {
            if let Some(found) = scope.resolve(path)? {
                *(if level == 0 {
                    &mut self.uses.own_columns
                } else {
                    &mut self.uses.outer_columns
                }) += 1;
                let fields = path[found.parts..].iter().map(|field| field.value.as_str());
                return Ok(build::with_fields(found.value, fields));
            }
        }
        // The binder doesn't know the columns of UNNEST, so an unresolved name is left to
        // DataFusion. A wrong schema qualifier is refused here, since DataFusion would ignore it.
        self.uses.own_columns += 1;
        let is_known = |name: &Ident| {
            scopes
                .clone()
                .flat_map(|scope| &scope.relations)
                .any(|table| table.name.as_ref() == Some(&name.value))
        };
        match path {
            [name] => Ok(Expr::Identifier(name.clone())),
            [_, rest @ .., _] if rest.iter().any(is_known) => {
                let parts: Vec<_> = path.iter().map(|part| part.value.as_str()).collect();
                plan_err!("{}", unknown("column", &parts.join("."), None))
            }
            _ => Ok(Expr::CompoundIdentifier(path.to_vec())),
        }
    }
}

impl VisitorMut for Walk<'_, '_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        self.subquery_depth += 1;
        if self.subquery_depth > 1 {
            return Flow::Continue(());
        }
        self.uses.subqueries += 1;
        flow(self.binder.subquery(query))
    }

    fn post_visit_query(&mut self, _: &mut Query) -> Flow {
        self.subquery_depth -= 1;
        Flow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        flow(if self.subquery_depth == 0 {
            self.enter(expr)
        } else {
            Ok(())
        })
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        flow(if self.subquery_depth == 0 {
            self.leave(expr)
        } else {
            Ok(())
        })
    }
}

/// Turns `t.s.l[1].a` into the dotted name `t.s.l` and the subscripts `[1]['a']`.
fn separate_fields(root: &mut Expr, chain: &mut Vec<AccessExpr>) {
    for step in std::mem::take(chain) {
        match (step, &mut *root) {
            (AccessExpr::Dot(Expr::Identifier(name)), Expr::Identifier(first))
                if chain.is_empty() =>
            {
                *root = Expr::CompoundIdentifier(vec![first.clone(), name]);
            }
            (AccessExpr::Dot(Expr::Identifier(name)), Expr::CompoundIdentifier(path))
                if chain.is_empty() =>
            {
                path.push(name);
            }
            (AccessExpr::Dot(Expr::Identifier(name)), _) => {
                chain.push(build::field_access(&name.value))
            }
            (other, _) => chain.push(other),
        }
    }
}

/// As in DuckDB, a number is a double if it has an exponent, or more digits than a decimal holds.
fn is_double(number: &str) -> bool {
    let digits = number
        .trim_start_matches('0')
        .bytes()
        .filter(u8::is_ascii_digit)
        .count();
    number.contains(['e', 'E']) || digits > usize::from(DECIMAL128_MAX_PRECISION)
}

fn as_double(digits: &str) -> Expr {
    let expr = Box::new(build::text(digits));
    Expr::Cast {
        kind: CastKind::Cast,
        expr,
        data_type: DataType::DoublePrecision,
        array: false,
        format: None,
    }
}
