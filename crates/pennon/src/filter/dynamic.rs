//! Filters that tighten while a query runs. Any part of one that the scan can't test cheaply counts
//! as true.

use std::fmt;
use std::sync::{Arc, Mutex};

use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use pennon_format::TableSchema;
use pennon_scan::{Dynamic, Order, Predicate, Set};

use super::Translator;
use crate::exec::JoinKeys;
use crate::statement::lock;

/// The origin of a dynamic filter.
#[derive(Clone)]
pub(crate) enum Condition {
    /// DataFusion's threshold for a top-k, a `min` or a `max`.
    Threshold(Arc<dyn PhysicalExpr>),
    /// A filter that DataFusion pushed down itself. Its join filters ignore NULL keys, so all NULLs
    /// must pass.
    Foreign(Arc<dyn PhysicalExpr>),
    /// A join's build-side keys, one of which the filtered column must equal.
    Keys(Arc<JoinKeys>),
}

pub(crate) struct DynamicFilter {
    condition: Condition,
    table: Arc<TableSchema>,
    /// For each column: its index in the condition, its position in the table, and its ordering.
    columns: Vec<(usize, usize, Order)>,
    /// The latest translation and the generation it was made from, shared by the scan's workers.
    translated: Mutex<Option<(u64, Predicate)>>,
}

impl DynamicFilter {
    /// `None` unless the condition is on an orderable column of the table.
    pub(crate) fn new(
        condition: &Condition,
        table: &Arc<TableSchema>,
        mut columns: Vec<(usize, usize)>,
    ) -> Option<Self> {
        if let Condition::Foreign(expr) = condition {
            let used = collect_columns(expr);
            columns.retain(|(own, _)| used.iter().any(|column| column.index() == *own));
        }
        let orderable = |(own, column): (usize, usize)| {
            Some((own, column, Order::of_column(table.get(column)?)?))
        };
        let columns: Vec<_> = columns.into_iter().filter_map(orderable).collect();
        let condition = condition.clone();
        let table = table.clone();
        (!columns.is_empty()).then(|| Self {
            condition,
            table,
            columns,
            translated: Mutex::default(),
        })
    }

    fn translate(&self) -> Predicate {
        let (expr, nulls_pass) = match &self.condition {
            Condition::Threshold(expr) => (expr, false),
            Condition::Foreign(expr) => (expr, true),
            Condition::Keys(keys) => {
                return Predicate::all(
                    self.columns
                        .iter()
                        .map(|&(_, column, order)| keys.predicate(column, order)),
                );
            }
        };
        let Ok(Some(current)) = expr.snapshot() else {
            return Predicate::constant(true);
        };
        let position = |index| {
            self.columns
                .iter()
                .find(|(own, ..)| *own == index)
                .map(|(_, column, _)| *column)
        };
        let translator = Translator {
            table: &self.table,
            position: &position,
            otherwise: &|_, _| Predicate::constant(true),
        };
        let passing = translator
            .any_branch(&current)
            .unwrap_or_else(|| translator.translate(&current, true));
        let nulls = self.columns.iter().map(|&(_, column, order)| {
            Predicate::within(column, order, Set::nothing(), nulls_pass)
        });
        Predicate::any(nulls.chain([passing]))
    }
}

impl Dynamic for DynamicFilter {
    fn generation(&self) -> u64 {
        match &self.condition {
            Condition::Threshold(expr) | Condition::Foreign(expr) => expr.snapshot_generation(),
            Condition::Keys(keys) => keys.is_known().into(),
        }
    }

    fn is_final(&self) -> bool {
        matches!(&self.condition, Condition::Keys(keys) if keys.is_known())
    }

    fn current(&self) -> Predicate {
        let mut translated = lock(&self.translated);
        let generation = self.generation();
        translated.take_if(|(seen, _)| *seen != generation);
        translated
            .get_or_insert_with(|| (generation, self.translate()))
            .1
            .clone()
    }
}

impl fmt::Display for DynamicFilter {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let names: Vec<_> = self
            .columns
            .iter()
            .map(|&(_, column, _)| self.table.column(column).field.name().as_str())
            .collect();
        match &self.condition {
            Condition::Threshold(expr) | Condition::Foreign(expr) => {
                write!(formatter, "{expr} on {}", names.join(" and "))
            }
            Condition::Keys(keys) => {
                write!(
                    formatter,
                    "DynamicFilter [ keys of {} ] on {}",
                    keys.expr,
                    names.join(" and ")
                )
            }
        }
    }
}
