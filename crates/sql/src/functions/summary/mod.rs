//! Aggregates that keep a small table of what they have seen: the counts of values, the best rows,
//! or the values themselves. One accumulator serves them all.

mod accumulator;
mod frequencies;
mod grouped;
mod moments;
mod overloaded;
mod quantiles;
mod ranking;

use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility,
};

use self::accumulator::{Keeper, OneGroup};
use self::grouped::Grouped;
pub(crate) use self::overloaded::PERCENTILE;
pub(super) use self::quantiles::interpolate;
use super::kernel::{Types, misfit, plain};

/// What a call gives an aggregate, besides each row's values.
struct Call {
    /// The argument after those values, if there is one, as an array of one row.
    constant: Option<ArrayRef>,
    is_descending: bool,
    result_type: DataType,
}

trait Method: Debug + Send + Sync {
    /// For each argument that has a value in each row, whether a NULL there leaves the row out.
    fn skips_nulls(&self) -> &[bool] {
        &[true]
    }

    fn types(&self, given: &[DataType]) -> Option<Types>;

    /// The columns to keep for some values, with a row for each.
    fn start(&self, values: &[ArrayRef]) -> Result<Vec<ArrayRef>>;

    fn can_shrink(&self) -> bool {
        true
    }

    /// Fewer rows to keep, which give the same results.
    fn shrink(&self, all: Grouped, call: &Call) -> Result<Grouped>;

    /// The result of each group, from rows that were just shrunk.
    fn finish(&self, kept: &Grouped, call: &Call) -> Result<ArrayRef>;

    /// Whether its values may come from WITHIN GROUP.
    fn is_ordered_set(&self) -> bool {
        false
    }
}

#[derive(Debug, Clone)]
struct Summary {
    name: &'static str,
    method: &'static dyn Method,
    signature: Signature,
}

impl Summary {
    fn new(name: &'static str, method: &'static dyn Method) -> Self {
        Self {
            name,
            method,
            signature: Signature::user_defined(Volatility::Immutable),
        }
    }

    fn types(&self, given: &[DataType]) -> Result<Types> {
        let given: Vec<_> = given.iter().map(plain).collect();
        self.method
            .types(&given)
            .ok_or_else(|| plan_datafusion_err!("{}", misfit(self.name, &given)))
    }

    /// How many of the arguments have a value in each row.
    fn values(&self) -> usize {
        self.method.skips_nulls().len()
    }

    fn keeper(&self, args: &AccumulatorArgs) -> Result<Keeper> {
        let order = args
            .order_bys
            .first()
            .filter(|_| self.method.is_ordered_set());
        let constant = args.expr_fields.get(self.values());
        let call = Call {
            constant: constant.map(|field| new_null_array(field.data_type(), 1)),
            is_descending: order.is_some_and(|key| key.options.descending),
            result_type: args.return_type().clone(),
        };
        let nothing = self.nothing(args.expr_fields, args.is_distinct)?;
        Ok(Keeper::new(self.method, call, nothing, args.is_distinct))
    }

    /// The kept columns of no rows. Under DISTINCT they are the values themselves.
    fn nothing(&self, arguments: &[FieldRef], is_distinct: bool) -> Result<Vec<ArrayRef>> {
        let values = arguments.iter().take(self.values());
        let values: Vec<_> = values
            .map(|field| new_empty_array(field.data_type()))
            .collect();
        if is_distinct {
            Ok(values)
        } else {
            self.method.start(&values)
        }
    }
}

pub(super) fn all() -> impl Iterator<Item = Arc<AggregateUDF>> {
    let methods = [frequencies::ALL, moments::ALL, quantiles::ALL, ranking::ALL];
    let summaries = methods
        .into_iter()
        .flatten()
        .map(|(name, method)| Summary::new(name, *method).into());
    summaries.map(Arc::new).chain(overloaded::all())
}

/// The place of an aggregate's argument that must be a constant, if it is one of these.
pub(crate) fn constant_argument(function: &AggregateUDF) -> Option<usize> {
    let function = function.inner();
    let summary = function.downcast_ref::<Summary>();
    let summary = summary.or(function
        .downcast_ref::<overloaded::Overloaded>()
        .map(|both| &both.other));
    summary.map(|summary| summary.values())
}

type Methods = &'static [(&'static str, &'static dyn Method)];

// The name determines the method.
impl PartialEq for Summary {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Summary {}

impl Hash for Summary {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl AggregateUDFImpl for Summary {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok(self.types(given)?.arguments)
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        Ok(self.types(given)?.result)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let kept = self.nothing(args.input_fields, args.is_distinct)?;
        let lists = kept
            .iter()
            .map(|column| DataType::new_list(column.data_type().clone(), true));
        let constant = args
            .input_fields
            .get(self.values())
            .map(|field| field.data_type().clone());
        let field = |(place, data_type): (usize, DataType)| {
            Arc::new(Field::new(
                format_state_name(args.name, &place.to_string()),
                data_type,
                true,
            ))
        };
        Ok(lists.chain(constant).enumerate().map(field).collect())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(OneGroup(self.keeper(&args)?)))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.keeper(&args)?))
    }

    /// DataFusion forgets the order of an insensitive call, and with it the direction.
    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        match self.method.is_ordered_set() {
            true => AggregateOrderSensitivity::SoftRequirement,
            false => AggregateOrderSensitivity::Insensitive,
        }
    }

    fn with_beneficial_ordering(
        self: Arc<Self>,
        _: bool,
    ) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }

    fn supports_within_group_clause(&self) -> bool {
        self.method.is_ordered_set()
    }
}
