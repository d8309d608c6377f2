//! A scalar function that is given by two plain functions: one for its types, and one on arrays.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, plan_datafusion_err};
use datafusion::logical_expr::type_coercion::functions::{UDFCoercionExt, fields_with_udf};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::patched::on_arrays;
use super::type_name;

/// The types that a call's arguments are cast to, and that of its result.
pub(super) struct Types {
    pub arguments: Vec<DataType>,
    pub result: DataType,
}

impl Types {
    pub fn of(arguments: impl Into<Vec<DataType>>, result: DataType) -> Option<Self> {
        Some(Self {
            arguments: arguments.into(),
            result,
        })
    }
}

/// A type without its dictionary encoding.
pub(super) fn plain(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => values.as_ref().clone(),
        other => other.clone(),
    }
}

/// The types to which another function would have these arguments cast.
pub(super) fn coerced(given: &[DataType], function: &impl UDFCoercionExt) -> Result<Vec<DataType>> {
    let fields: Vec<_> = given
        .iter()
        .map(|given| Arc::new(Field::new("", given.clone(), true)))
        .collect();
    let fields = fields_with_udf(&fields, function)?;
    Ok(fields
        .iter()
        .map(|field| field.data_type().clone())
        .collect())
}

pub(super) fn misfit(function: &str, given: &[DataType]) -> String {
    let names: Vec<_> = given.iter().map(type_name).collect();
    format!("{function} does not take ({})", names.join(", "))
}

/// `types` gets no dictionaries, and gives `None` for arguments that the function does not take.
pub(super) fn kernel(
    name: &'static str,
    types: fn(&[DataType]) -> Option<Types>,
    compute: fn(&[ArrayRef]) -> Result<ArrayRef>,
) -> Arc<ScalarUDF> {
    let signature = Signature::user_defined(Volatility::Immutable);
    Arc::new(
        Kernel {
            name,
            types,
            compute,
            signature,
        }
        .into(),
    )
}

#[derive(Debug)]
struct Kernel {
    name: &'static str,
    types: fn(&[DataType]) -> Option<Types>,
    compute: fn(&[ArrayRef]) -> Result<ArrayRef>,
    signature: Signature,
}

// The name determines the rest.
impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl Kernel {
    fn types(&self, given: &[DataType]) -> Result<Types> {
        let given: Vec<_> = given.iter().map(plain).collect();
        (self.types)(&given).ok_or_else(|| plan_datafusion_err!("{}", misfit(self.name, &given)))
    }
}

impl ScalarUDFImpl for Kernel {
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

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&args.args, self.compute)
    }
}
