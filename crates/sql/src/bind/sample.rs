//! USING SAMPLE and TABLESAMPLE. Each row draws a number below 1, and the lowest draws are kept.

use std::ops::Range;

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, TableFactor, TableSampleKind,
    TableWithJoins,
};

use super::{Binder, build};
use crate::syntax::Marker;
use crate::syntax::sample::{CHANCE, ROWS};

pub(super) struct Sample {
    amount: String,
    unit: String,
    seed: Option<String>,
}

impl Sample {
    fn of(arguments: &[FunctionArg]) -> Option<Self> {
        let text = |argument: &FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(literal))) => Some(
                literal
                    .clone()
                    .into_string()
                    .unwrap_or_else(|| literal.to_string()),
            ),
            _ => None,
        };
        let [amount, unit, seed] = arguments else {
            return None;
        };
        Some(Self {
            amount: text(amount)?,
            unit: text(unit)?,
            seed: text(seed).filter(|seed| seed != "NULL"),
        })
    }

    /// Takes the USING SAMPLE out of a FROM clause.
    pub fn take_from(tables: &mut Vec<TableWithJoins>) -> Option<Self> {
        let TableFactor::Table {
            name,
            args: Some(call),
            ..
        } = &tables.last()?.relation
        else {
            return None;
        };
        Marker::SAMPLE
            .is(name.0.first()?.as_ident()?)
            .then_some(())?;
        let sample = Self::of(&call.args);
        tables.pop();
        sample
    }

    /// Takes the TABLESAMPLE off a table.
    pub fn take_off(factor: &mut TableFactor) -> Result<Option<Self>> {
        let (TableFactor::Table { sample, .. } | TableFactor::Derived { sample, .. }) = factor
        else {
            return Ok(None);
        };
        let Some(
            TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample),
        ) = sample.take()
        else {
            return Ok(None);
        };
        match sample.quantity.as_ref().map(|quantity| &quantity.value) {
            Some(Expr::Function(call))
                if Marker::SAMPLE.is_call(call)
                    && (sample.seed.is_none() && sample.offset.is_none())
                    && let FunctionArguments::List(list) = &call.args =>
            {
                Ok(Self::of(&list.args))
            }
            _ => {
                not_impl_err!("this form of sample; write TABLESAMPLE 10% or TABLESAMPLE 100 ROWS")
            }
        }
    }

    /// The clauses that keep the lowest draws.
    fn choice(&self) -> Result<String> {
        let amount = &self.amount;
        if self.unit == ROWS {
            return match amount.parse::<i64>() {
                Ok(rows) => Ok(format!("ORDER BY __draw LIMIT {rows}")),
                Err(_) => plan_err!(
                    "a sample has a whole number of rows, not {amount}; for a share write {amount}%"
                ),
            };
        }
        let Some(percent) = amount
            .parse::<f64>()
            .ok()
            .filter(|percent| *percent <= 100.0)
        else {
            return plan_err!("a sample is of 0 to 100 percent, not {amount}");
        };
        let percent = format!("CAST('{percent}' AS DOUBLE)");
        Ok(match self.unit.as_str() {
            CHANCE => format!("WHERE __draw * 100 < {percent}"),
            _ => format!(
                "QUALIFY row_number() OVER (ORDER BY __draw) * 100 <= count(*) OVER () * {percent}"
            ),
        })
    }
}

impl Binder<'_> {
    /// A sample of some bound tables, which are these `relations` of the scope. It has no name, so
    /// its columns keep those of their tables.
    pub(super) fn sampled(
        &mut self,
        tables: Vec<TableWithJoins>,
        relations: Range<usize>,
        sample: &Sample,
    ) -> Result<TableFactor> {
        // With a seed, the draw depends on a row's values and on how many rows had them before. So
        // it is the same on any number of threads.
        let draw = match &sample.seed {
            Some(seed) => {
                let columns = self
                    .scope
                    .visible(relations)
                    .map(|column| self.scope.value(column));
                let values = build::call(
                    "uniform_hash",
                    [build::number(0)].into_iter().chain(columns).collect(),
                );
                let template =
                    format!("uniform_hash({seed}, $1, row_number() OVER (PARTITION BY $1))");
                self.fill_text(&template, &[&Expr::Function(values)])?
            }
            None => Expr::Function(build::call("random", Vec::new())),
        };
        self.has_volatile_call |= sample.seed.is_none();
        let mut query = build::template()?;
        let select = build::select_of(&mut query.body)?;
        select.from = tables;
        select.projection.push(build::aliased(draw, "__draw"));
        build::select_from(
            &mut query,
            &format!("SELECT * EXCEPT (__draw) FROM t {}", sample.choice()?),
        )?;
        Ok(build::derived(query, None))
    }
}
