//! Windows. Named ones are written out at each use, since DataFusion ignores the name in
//! `OVER (w ORDER BY x)`.

use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, internal_err, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    DuplicateTreatment, Expr, Function, FunctionArgumentClause, FunctionArguments, Ident,
    NamedWindowDefinition, NamedWindowExpr, OrderByExpr, Value, WindowFrame, WindowFrameBound,
    WindowSpec, WindowType, visit_expressions,
};

use super::order::strip_parentheses;
use super::scope::same_name;
use super::{Binder, build};
use crate::limits;
use crate::message::{closest, unknown};

impl Binder<'_> {
    pub(super) fn define_windows(&mut self, definitions: Vec<NamedWindowDefinition>) -> Result<()> {
        for NamedWindowDefinition(name, definition) in definitions {
            if self
                .scope
                .windows
                .iter()
                .any(|(other, _)| same_name(other, &name.value))
            {
                return plan_err!("WINDOW defines \"{}\" twice", name.value);
            }
            let window = match definition {
                NamedWindowExpr::NamedWindow(other) => self.named_window(&other)?,
                NamedWindowExpr::WindowSpec(window) => self.extended(window)?,
            };
            // A window whose definition used itself would be expanded forever.
            let stop_at_window = |part: &Expr| match part {
                Expr::Function(call) if call.over.is_some() => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            };
            if visit_expressions(&window, stop_at_window).is_break() {
                return plan_err!(
                    "the window \"{}\" has a window function inside it",
                    name.value
                );
            }
            self.scope.windows.push((name.value, window));
        }
        Ok(())
    }

    pub(super) fn write_out_window(&mut self, over: WindowType) -> Result<WindowType> {
        let mut window = match over {
            WindowType::NamedWindow(name) => self.named_window(&name)?,
            WindowType::WindowSpec(window) => self.extended(window)?,
        };
        if let Some(WindowFrame {
            start_bound,
            end_bound,
            ..
        }) = &mut window.window_frame
        {
            std::iter::once(start_bound)
                .chain(end_bound)
                .try_for_each(check_bound)?;
        }
        self.scope
            .window_keys
            .insert((window.partition_by.clone(), window.order_by.clone()));
        limits::WINDOWS.check(self.scope.window_keys.len())?;
        Ok(WindowType::WindowSpec(window))
    }

    /// `array_agg(x ORDER BY y) OVER w` and its `string_agg`, as a list that is sorted by lists of
    /// the keys from the same frame.
    pub(super) fn ordered_in_frame(&mut self, call: &mut Function, name: &str) -> Result<Expr> {
        let arguments: Vec<_> = build::arguments(call)
            .into_iter()
            .flatten()
            .cloned()
            .collect();
        let FunctionArguments::List(list) = &mut call.args else {
            return internal_err!("an ordered call has no arguments");
        };
        let ([FunctionArgumentClause::OrderBy(keys)], None) =
            (&std::mem::take(&mut list.clauses)[..], call.null_treatment)
        else {
            return not_impl_err!("IGNORE NULLS beside ORDER BY in {name} with OVER");
        };
        let duplicate_treatment = list.duplicate_treatment;
        let is_distinct = duplicate_treatment == Some(DuplicateTreatment::Distinct);
        if is_distinct && keys.iter().any(|key| key.expr != arguments[0]) {
            return plan_err!("with DISTINCT, {name} can be ordered only by its argument");
        }
        let mut list_of = |value: &Expr| {
            let mut list = self.copy(&Function {
                args: build::call("", vec![value.clone()]).args,
                name: Ident::new("array_agg").into(),
                ..call.clone()
            })?;
            if let FunctionArguments::List(arguments) = &mut list.args {
                arguments.duplicate_treatment = duplicate_treatment;
            }
            Ok::<_, DataFusionError>(Expr::Function(list))
        };
        let mut ranked = Vec::new();
        for OrderByExpr { expr, options, .. } in keys {
            let order = if options.asc == Some(false) {
                "DESC"
            } else {
                "ASC"
            };
            let nulls = if options.nulls_first == Some(true) {
                "NULLS FIRST"
            } else {
                "NULLS LAST"
            };
            ranked.extend([list_of(expr)?, build::text(order), build::text(nulls)]);
        }
        let called = |name, arguments| Expr::Function(build::call(name, arguments));
        let positions = called("list_grade_up", ranked);
        let sorted = called("list_select", vec![list_of(&arguments[0])?, positions]);
        match (name, &arguments[1..]) {
            ("array_agg", []) => Ok(sorted),
            ("array_agg", _) => plan_err!("array_agg takes 1 argument"),
            (_, delimiter) => Ok(called("list_string_agg", [&[sorted], delimiter].concat())),
        }
    }

    fn named_window(&mut self, name: &Ident) -> Result<WindowSpec> {
        let windows = &self.scope.windows;
        match windows
            .iter()
            .find(|(known, _)| same_name(known, &name.value))
        {
            Some((_, window)) => self.copy(&window.clone()),
            None => {
                let suggestion =
                    closest(&name.value, windows.iter().map(|(known, _)| known.as_str()));
                plan_err!("{}", unknown("window", &name.value, suggestion))
            }
        }
    }

    /// Merges a window with the named one that it extends. It may add clauses, but not replace any.
    fn extended(&mut self, mut window: WindowSpec) -> Result<WindowSpec> {
        let Some(name) = window.window_name.take() else {
            return Ok(window);
        };
        let base = self.named_window(&name)?;
        let replaced = if !window.partition_by.is_empty() && !base.partition_by.is_empty() {
            "PARTITION BY"
        } else if !window.order_by.is_empty() && !base.order_by.is_empty() {
            "ORDER BY"
        } else if window.window_frame.is_some() && base.window_frame.is_some() {
            "frame"
        } else {
            window.partition_by.extend(base.partition_by);
            window.order_by.extend(base.order_by);
            window.window_frame = window.window_frame.or(base.window_frame);
            return Ok(window);
        };
        plan_err!("the window \"{}\" has its {replaced} already", name.value)
    }
}

/// Checks a frame's offset. DataFusion takes only a constant, and an interval only with its amount
/// in quotes.
fn check_bound(bound: &mut WindowFrameBound) -> Result<()> {
    let (WindowFrameBound::Preceding(Some(offset)) | WindowFrameBound::Following(Some(offset))) =
        bound
    else {
        return Ok(());
    };
    strip_parentheses(offset);
    match offset.as_mut() {
        Expr::Value(literal)
            if matches!(
                literal.value,
                Value::Number(..) | Value::SingleQuotedString(_)
            ) => {}
        Expr::Interval(interval) if matches!(*interval.value, Expr::Value(_)) => {
            if let Expr::Value(amount) = interval.value.as_mut()
                && let Value::Number(digits, _) = &amount.value
            {
                amount.value = Value::SingleQuotedString(digits.clone());
            }
        }
        other => {
            return not_impl_err!(
                "{other} as the offset of a frame; give a constant that is not negative"
            );
        }
    }
    Ok(())
}
