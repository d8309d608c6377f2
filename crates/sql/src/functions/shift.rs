//! `lag` and `lead`. DataFusion's versions miscount under IGNORE NULLS, and take only constants as
//! offset and default.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options, interleave};
use arrow::datatypes::{DataType, FieldRef, Int64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::functions_window::lead_lag::{lag_udwf, lead_udwf};
use datafusion::logical_expr::function::{
    ExpressionArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs,
};
use datafusion::logical_expr::{
    Documentation, LimitEffect, PartitionEvaluator, Signature, WindowUDF, WindowUDFImpl,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Literal;

pub(super) fn all() -> [Arc<WindowUDF>; 2] {
    [lag_udwf(), lead_udwf()].map(|stock| Arc::new(Shift(stock).into()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Shift(Arc<WindowUDF>);

/// Whether the offset is a constant that counts rows in the function's own direction, and the
/// default a constant.
fn is_plain(args: &[Arc<dyn PhysicalExpr>]) -> bool {
    let is_count = |offset: &Literal| matches!(offset.value(), ScalarValue::Int64(Some(0..)));
    args.get(1)
        .is_none_or(|offset| offset.downcast_ref().is_some_and(is_count))
        && args
            .get(2)
            .is_none_or(|default| default.downcast_ref::<Literal>().is_some())
}

impl WindowUDFImpl for Shift {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        self.0.field(args)
    }

    fn expressions(&self, args: ExpressionArgs) -> Vec<Arc<dyn PhysicalExpr>> {
        let mut expressions = args.input_exprs().to_vec();
        // The stock function gives an untyped NULL the type of the default.
        if let Some(value) = self.0.expressions(args).pop() {
            expressions[0] = value;
        }
        expressions
    }

    fn partition_evaluator(
        &self,
        args: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        if !args.ignore_nulls() && is_plain(args.input_exprs()) {
            return self.0.partition_evaluator_factory(args);
        }
        let direction = if self.name() == "lead" { 1 } else { -1 };
        Ok(Box::new(WholePartition {
            direction,
            ignores_nulls: args.ignore_nulls(),
        }))
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.0.documentation()
    }

    fn limit_effect(&self, args: &[Arc<dyn PhysicalExpr>]) -> LimitEffect {
        if is_plain(args) {
            self.0.inner().limit_effect(args)
        } else {
            LimitEffect::Unknown
        }
    }
}

#[derive(Debug)]
struct WholePartition {
    direction: i128,
    ignores_nulls: bool,
}

/// The row that is `steps` counted rows after `row`, or before it if that is negative.
fn row_at(counted: &[usize], row: usize, steps: i128) -> Option<usize> {
    let place = match steps {
        0 => return Some(row),
        1.. => counted.partition_point(|other| *other <= row) as i128 + steps - 1,
        _ => counted.partition_point(|other| *other < row) as i128 + steps,
    };
    counted.get(usize::try_from(place).ok()?).copied()
}

impl PartitionEvaluator for WholePartition {
    fn evaluate_all(&mut self, columns: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
        const VALUE: usize = 0;
        const DEFAULT: usize = 1;
        const NULL: (usize, usize) = (2, 0);
        let values = &columns[0];
        let strict = CastOptions {
            safe: false,
            ..CastOptions::default()
        };
        let column = |place: usize, to| {
            columns
                .get(place)
                .map(|c| cast_with_options(c, to, &strict))
                .transpose()
        };
        let offsets = column(1, &DataType::Int64)?;
        let offsets = offsets
            .as_ref()
            .map(|offsets| offsets.as_primitive::<Int64Type>());
        let defaults = column(2, values.data_type())?
            .unwrap_or_else(|| new_null_array(values.data_type(), rows));
        let counted: Vec<_> = match values.logical_nulls() {
            Some(nulls) if self.ignores_nulls => nulls.valid_indices().collect(),
            _ => (0..rows).collect(),
        };
        let source = |row| {
            if offsets.is_some_and(|offsets| offsets.is_null(row)) {
                return NULL;
            }
            let steps =
                self.direction * i128::from(offsets.map_or(1, |offsets| offsets.value(row)));
            row_at(&counted, row, steps).map_or((DEFAULT, row), |found| (VALUE, found))
        };
        let sources: Vec<_> = (0..rows).map(source).collect();
        let null = new_null_array(values.data_type(), 1);
        Ok(interleave(
            &[values.as_ref(), defaults.as_ref(), null.as_ref()],
            &sources,
        )?)
    }
}
