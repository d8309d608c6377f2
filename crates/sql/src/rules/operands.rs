//! Chooses a common type for operands, where DataFusion's own choice would lose information.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit};

use super::update;
use crate::functions::{interval_length, is_utc, item_of, session_zone};

/// Expressions that are compared or combined, with their types.
#[derive(Default)]
pub(crate) struct Operands<'a>(Vec<(&'a mut Expr, DataType)>);

impl<'a> Operands<'a> {
    pub fn new(exprs: impl IntoIterator<Item = &'a mut Expr>, schema: &DFSchema) -> Result<Self> {
        exprs
            .into_iter()
            .try_fold(Self::default(), |operands, expr| {
                operands.with(expr, schema)
            })
    }

    pub fn with(mut self, expr: &'a mut Expr, schema: &DFSchema) -> Result<Self> {
        let data_type = match expr.get_type(schema)? {
            DataType::Dictionary(_, values) => *values,
            other => other,
        };
        self.0.push((expr, data_type));
        Ok(self)
    }

    fn types(&self) -> impl Iterator<Item = &DataType> + Clone {
        self.0.iter().map(|(_, data_type)| data_type)
    }

    fn convert(&mut self, applies: impl Fn(&DataType) -> bool, target: &DataType) {
        for (expr, _) in self
            .0
            .iter_mut()
            .filter(|(_, data_type)| data_type != target && applies(data_type))
        {
            update(expr, |expr| {
                decimal_literal_as_float(&expr, target)
                    .unwrap_or_else(|| cast(expr, target.clone()))
            });
        }
    }

    /// The widest float among the operands or, for lists, their items.
    fn float_type(&self) -> Option<DataType> {
        let floats = self
            .types()
            .map(item_type)
            .filter(|data_type| data_type.is_floating());
        floats
            .max()
            .map(|widest| widest.clone().max(DataType::Float32))
    }

    /// Turns decimals into floats if they meet one, and gives timestamps the finest of their units.
    ///
    /// DataFusion would turn the float into a decimal, and pick the coarsest unit.
    pub fn unify(mut self, options: &ConfigOptions) {
        if let Some(float) = self.float_type() {
            self.convert(DataType::is_decimal, &float);
        } else if let Some(timestamp) = self.timestamp_type(options) {
            self.convert(is_timestamp_like, &timestamp);
        }
    }

    /// Turns decimals and bare NULLs into floats whatever they meet.
    pub fn in_floating_point(mut self) {
        if self
            .types()
            .all(|data_type| data_type.is_numeric() || data_type.is_null())
        {
            self.convert(
                |data_type| data_type.is_decimal() || data_type.is_null(),
                &self.float_type().unwrap_or(DataType::Float64),
            );
        }
    }

    pub fn has_interval(&self) -> bool {
        self.types()
            .any(|data_type| matches!(data_type, DataType::Interval(_)))
    }

    /// Casts zoned timestamps to the session's zone, for operations on calendar fields. Arrow would
    /// use each column's own zone.
    pub fn in_session_zone(self, options: &ConfigOptions) {
        let zone = session_zone(options);
        for (expr, data_type) in self.0 {
            if let DataType::Timestamp(unit, Some(own)) = data_type
                && *own != *zone
                && !(is_utc(&own) && is_utc(zone))
            {
                update(expr, |expr| {
                    cast(expr, DataType::Timestamp(unit, Some(zone.into())))
                });
            }
        }
    }

    /// Replaces intervals, and the durations that they meet, by their lengths.
    pub fn by_length(self) {
        let is_interval = |data_type: &DataType| matches!(data_type, DataType::Interval(_));
        let fits = |t: &DataType| {
            is_interval(t) || t.is_string() || matches!(t, DataType::Duration(_) | DataType::Null)
        };
        if self.types().any(is_interval) && self.types().all(fits) {
            self.0
                .into_iter()
                .for_each(|(expr, _)| update(expr, interval_length));
        }
    }

    fn timestamp_type(&self, options: &ConfigOptions) -> Option<DataType> {
        let timestamps = self.types().filter_map(|data_type| match data_type {
            DataType::Timestamp(unit, zone) => Some((*unit, zone.is_some())),
            _ => None,
        });
        let finest = timestamps.clone().map(|(unit, _)| unit).max()?;
        let mut types = self
            .types()
            .filter(|data_type| is_timestamp_like(data_type));
        let first = types.next()?;
        if types.all(|other| other == first) {
            return None;
        }
        let unit = if self.types().any(DataType::is_string) {
            TimeUnit::Nanosecond
        } else {
            finest
        };
        // A time without an offset is read in the session's zone, not in that of the column it
        // meets.
        let zone = session_zone(options);
        Some(DataType::Timestamp(
            unit,
            timestamps
                .clone()
                .any(|(_, zoned)| zoned)
                .then(|| zone.into()),
        ))
    }
}

fn is_timestamp_like(data_type: &DataType) -> bool {
    matches!(
        data_type,
        DataType::Timestamp(..) | DataType::Date32 | DataType::Date64
    ) || data_type.is_string()
}

fn item_type(data_type: &DataType) -> &DataType {
    item_of(data_type).map_or(data_type, |item| item.data_type())
}

/// The float nearest to a decimal literal. Arrow's cast rounds twice, and so can miss it.
pub(crate) fn decimal_literal_as_float(expr: &Expr, float: &DataType) -> Option<Expr> {
    let Expr::Literal(ScalarValue::Decimal128(Some(digits), _, scale), _) = expr else {
        return None;
    };
    let text = || format!("{digits}e{}", -i32::from(*scale));
    match float {
        DataType::Float64 => text().parse::<f64>().ok().map(lit),
        DataType::Float32 => text().parse::<f32>().ok().map(lit),
        _ => None,
    }
}
