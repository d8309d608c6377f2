//! `median` and `percentile_cont`. One quantile of numbers is left to a quicker implementation.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use datafusion::functions_aggregate::median::Median;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Documentation, GroupsAccumulator, Signature,
    TypeSignature,
};

use super::Summary;
use super::quantiles::Quantiles;
use crate::functions::kernel::{coerced, plain};
use crate::functions::percentile::Percentile;

pub(crate) static PERCENTILE: LazyLock<Arc<AggregateUDF>> = LazyLock::new(|| {
    overloaded(
        Percentile::default().into(),
        Summary::new("percentile_cont", &Quantiles::Continuous),
    )
});

pub(super) fn all() -> [Arc<AggregateUDF>; 2] {
    let median = overloaded(
        Median::new().into(),
        Summary::new("median", &Quantiles::Median),
    );
    [median, Arc::clone(&PERCENTILE)]
}

fn overloaded(of_numbers: AggregateUDF, other: Summary) -> Arc<AggregateUDF> {
    let mut signature = of_numbers.signature().clone();
    signature.type_signature = TypeSignature::UserDefined;
    Arc::new(
        Overloaded {
            of_numbers,
            other,
            signature,
        }
        .into(),
    )
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Overloaded {
    of_numbers: AggregateUDF,
    pub other: Summary,
    signature: Signature,
}

fn are_numbers<'a>(mut types: impl Iterator<Item = &'a DataType>) -> bool {
    types.all(|given| plain(given).is_numeric() || given.is_null())
}

impl Overloaded {
    fn choose<'a>(&self, types: impl Iterator<Item = &'a DataType>) -> &dyn AggregateUDFImpl {
        if are_numbers(types) {
            self.of_numbers.inner().as_ref()
        } else {
            &self.other
        }
    }

    fn choose_for(&self, fields: &[FieldRef]) -> &dyn AggregateUDFImpl {
        self.choose(fields.iter().map(|field| field.data_type()))
    }
}

impl AggregateUDFImpl for Overloaded {
    fn name(&self) -> &str {
        self.of_numbers.name()
    }

    fn aliases(&self) -> &[String] {
        self.of_numbers.aliases()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        match are_numbers(given.iter()) {
            true => coerced(given, &self.of_numbers),
            false => self.other.coerce_types(given),
        }
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        self.choose(given.iter()).return_type(given)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.choose_for(args.input_fields).state_fields(args)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.choose_for(args.expr_fields).accumulator(args)
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        self.choose_for(args.expr_fields)
            .groups_accumulator_supported(args)
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        self.choose_for(args.expr_fields)
            .create_groups_accumulator(args)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::SoftRequirement
    }

    fn with_beneficial_ordering(
        self: Arc<Self>,
        _: bool,
    ) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }

    fn supports_within_group_clause(&self) -> bool {
        self.of_numbers.supports_within_group_clause()
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.of_numbers.documentation()
    }
}
