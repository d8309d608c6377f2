//! Lambdas and TRY. Each becomes a function of its own, whose arguments are the columns that it uses.

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::logical_expr::Volatility;
use datafusion::sql::sqlparser::ast::{Expr, Function, Ident, LambdaFunction, Value};

use super::call::name_of;
use super::macros::has_modifiers;
use super::order::strip_parentheses;
use super::scope::same_name;
use super::{Binder, build, parts};
use crate::functions::{Body, Traversal, capture_name, parameter_name};
use crate::limits;

impl Binder<'_> {
    /// Makes a lambda's parameters visible, until [`Self::end_lambda`].
    pub(super) fn begin_lambda(&mut self, lambda: &LambdaFunction) -> Result<()> {
        let names: Vec<_> = lambda
            .params
            .iter()
            .map(|given| given.name.value.clone())
            .collect();
        if (1..names.len()).any(|end| names[..end].iter().any(|name| same_name(name, &names[end])))
        {
            return plan_err!("a lambda has two parameters of one name");
        }
        self.lambdas.push(names);
        limits::LAMBDAS.check(self.lambdas.len())
    }

    pub(super) fn end_lambda(&mut self) {
        self.lambdas.pop();
    }

    /// The parameter that a name means, which hides any column.
    pub(super) fn parameter(&self, name: &Ident) -> Option<Expr> {
        self.lambdas
            .iter()
            .enumerate()
            .rev()
            .find_map(|(level, names)| {
                let place = names.iter().position(|own| same_name(own, &name.value))?;
                Some(Expr::Identifier(build::quoted(&parameter_name(
                    level, place,
                ))))
            })
    }

    /// Turns a bound call of TRY, or of a function that takes a lambda, into that of a new function.
    pub(super) fn close(&mut self, call: &mut Function) -> Result<()> {
        let name = name_of(call);
        let Some(traversal) = Traversal::named(&name).or((name == "try").then_some(Traversal::Try))
        else {
            return Ok(());
        };
        let given = build::arguments(call).filter(|_| !has_modifiers(call));
        let (mut arguments, mut expr, parameters) = match (traversal, given.as_deref()) {
            (Traversal::Try, Some(&[value])) => (Vec::new(), value.clone(), 0),
            (Traversal::Try, _) => return plan_err!("TRY takes one expression"),
            (_, Some(&[list, Expr::Lambda(lambda), ref initial @ ..]))
                if traversal.takes(lambda.params.len(), initial.len()) =>
            {
                let values = [list].into_iter().chain(initial.iter().copied());
                (
                    values.cloned().collect(),
                    *lambda.body.clone(),
                    lambda.params.len(),
                )
            }
            _ => return plan_err!("{name} is called as {}", traversal.usage(&name)),
        };
        let keys = self.bound_keys()?;
        let level = self.lambdas.len();
        let values = arguments.len();
        let mut is_volatile = false;
        let is_own = |part: &Expr| matches!(part, Expr::Identifier(name) if (0..parameters).any(|place| name.value == parameter_name(level, place)));
        parts::for_each_part(&mut expr, |part| {
            is_volatile |= matches!(part, Expr::Function(call) if self.is_volatile(call));
            if is_own(part) || !(self.comes_from_outside(part) || keys.contains(part)) {
                return Ok(());
            }
            parts::for_each_part(&mut part.clone(), |inner| match is_own(inner) {
                true => {
                    not_impl_err!("a lambda's parameter inside an aggregate or a window function")
                }
                false => Ok(()),
            })?;
            let known = arguments[values..].iter().position(|other| other == part);
            let place = known.unwrap_or(arguments.len() - values);
            let captured =
                std::mem::replace(part, Expr::Identifier(build::quoted(&capture_name(place))));
            arguments.extend(known.is_none().then_some(captured));
            Ok(())
        })?;
        let body = Body {
            expr,
            level,
            parameters,
            is_volatile,
        };
        *call = build::call(&self.context.define(traversal, values, body), arguments);
        Ok(())
    }

    /// The computed keys of a grouped query. After grouping, their columns are gone.
    fn bound_keys(&mut self) -> Result<Vec<Expr>> {
        if !self.scope.has_group_keys {
            return Ok(Vec::new());
        }
        let written = std::mem::take(&mut self.scope.written_keys);
        let lambdas = std::mem::take(&mut self.lambdas);
        let mut keys = self.copy(&written)?;
        self.expressions(&mut keys)?;
        keys.iter_mut().for_each(strip_parentheses);
        self.lambdas = lambdas;
        self.scope.written_keys = written;
        Ok(keys)
    }

    /// Whether an expression needs the query around a lambda, and so is passed to it.
    fn comes_from_outside(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => true,
            Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => true,
            Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } => {
                matches!(**right, Expr::Subquery(_))
            }
            Expr::Value(literal) => matches!(literal.value, Value::Placeholder(_)),
            // A view must not keep the `now()` of the day that it was made.
            Expr::Function(call) => {
                let is_clock = self.volatility(call) == Some(Volatility::Stable)
                    && build::arguments(call).is_none_or(|arguments| arguments.is_empty());
                is_clock || self.kind_of(call).names_a_column()
            }
            _ => false,
        }
    }
}
