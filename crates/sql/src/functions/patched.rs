//! One of DataFusion's scalar functions, with a correction around its kernel or its simplification.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::sort_properties::{ExprProperties, SortProperties};
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, TypeSignature,
};

use super::nested::item_of;

/// Computes a function, and may call on the stock one to do so.
pub(super) type Kernel = fn(&ScalarUDF, ScalarFunctionArgs) -> Result<ColumnarValue>;

#[derive(Debug, Clone, Copy)]
pub(super) struct Patch {
    pub kernel: Kernel,
    /// Whether the stock simplification is right for these arguments.
    pub may_simplify: fn(&[Expr], &SimplifyContext) -> bool,
    /// Whether the function gives NULL where the stock one declares that it can't.
    pub adds_nulls: bool,
    /// The places of the arguments that meet a list's items. They may be of another type, such as
    /// the decimal `1.5` beside a list of other numbers.
    pub items: &'static [usize],
    /// Whether it takes only lists, so that a bare NULL is one too.
    pub takes_lists: bool,
}

impl Patch {
    pub const NONE: Self = Self::kernel(ScalarUDF::invoke_with_args);

    pub const fn kernel(kernel: Kernel) -> Self {
        Self {
            kernel,
            may_simplify: |_, _| true,
            adds_nulls: false,
            items: &[],
            takes_lists: false,
        }
    }

    pub const fn simplified_if(self, may_simplify: fn(&[Expr], &SimplifyContext) -> bool) -> Self {
        Self {
            may_simplify,
            ..self
        }
    }

    pub const fn with_items(self, items: &'static [usize]) -> Self {
        Self { items, ..self }
    }

    pub const fn unsimplified(self) -> Self {
        self.simplified_if(|_, _| false)
    }

    pub fn apply(self, stock: &ScalarUDF) -> Arc<ScalarUDF> {
        self.apply_as(stock.name(), stock)
    }

    /// Applies the patch under `name`. With a new name, the stock function's aliases are not taken.
    pub fn apply_as(self, name: &str, stock: &ScalarUDF) -> Arc<ScalarUDF> {
        let mut signature = stock.signature().clone();
        if !self.items.is_empty() {
            signature.type_signature = TypeSignature::UserDefined;
        }
        Arc::new(
            Patched {
                name: name.to_owned(),
                signature,
                stock: stock.clone(),
                patch: self,
            }
            .into(),
        )
    }
}

#[derive(Debug)]
pub(super) struct Patched {
    name: String,
    signature: Signature,
    stock: ScalarUDF,
    patch: Patch,
}

impl Patched {
    fn coerce_as_stock(&self, types: impl IntoIterator<Item = DataType>) -> Result<Vec<DataType>> {
        let field = |data_type| Arc::new(Field::new("", data_type, true));
        let fields: Vec<_> = types.into_iter().map(field).collect();
        let coerced = fields_with_udf(&fields, &self.stock)?;
        Ok(coerced.iter().map(|f| f.data_type().clone()).collect())
    }

    /// The types, with the list and its items cast as the sides of a comparison would be.
    fn with_common_item(&self, types: &[DataType]) -> Option<Vec<DataType>> {
        let items = self.patch.items;
        let list = usize::from(items.contains(&0));
        let mut common = item_of(types.get(list)?)?.data_type().clone();
        for &place in items {
            common = match types.get(place)? {
                // DataFusion would turn the float into a decimal.
                float if float.is_floating() && common.is_decimal() => DataType::Float64,
                other => comparison_coercion(&common, other)?,
            };
        }
        let mut coerced = types.to_vec();
        for &place in items {
            coerced[place] = common.clone();
        }
        coerced[list] = DataType::new_list(common, true);
        Some(coerced)
    }
}

// The name determines the patch.
impl PartialEq for Patched {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.stock == other.stock
    }
}

impl Eq for Patched {}

impl Hash for Patched {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Patched {
    fn name(&self) -> &str {
        &self.name
    }

    fn aliases(&self) -> &[String] {
        if self.name == self.stock.name() {
            self.stock.aliases()
        } else {
            &[]
        }
    }

    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        Ok(self
            .stock
            .schema_name(args)?
            .replacen(self.stock.name(), &self.name, 1))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        if self.patch.takes_lists
            && let Some(list) = types.iter().find(|given| given.is_list())
        {
            let typed = |given: &DataType| if given.is_null() { list } else { given }.clone();
            return self.coerce_as_stock(types.iter().map(typed));
        }
        if self.patch.items.is_empty() {
            return self.stock.coerce_types(types);
        }
        let substituted = |applies: fn(&DataType) -> bool, substitute: DataType| {
            let choose =
                |given: &DataType| if applies(given) { &substitute } else { given }.clone();
            self.coerce_as_stock(types.iter().map(choose))
        };
        // Only a decimal holds both signed and unsigned integers of 64 bits.
        self.coerce_as_stock(types.iter().cloned())
            .or_else(|_| substituted(DataType::is_decimal, DataType::Float64))
            .or_else(|_| substituted(DataType::is_integer, DataType::Decimal128(20, 0)))
            .or_else(|error| self.coerce_as_stock(self.with_common_item(types).ok_or(error)?))
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.stock.return_type(types)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let field = self.stock.return_field_from_args(args)?;
        Ok(if self.patch.adds_nulls {
            Arc::new(field.as_ref().clone().with_nullable(true))
        } else {
            field
        })
    }

    fn with_updated_config(&self, options: &ConfigOptions) -> Option<ScalarUDF> {
        let stock = self.stock.inner().with_updated_config(options)?;
        Some(Arc::unwrap_or_clone(
            self.patch.apply_as(&self.name, &stock),
        ))
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        (self.patch.kernel)(&self.stock, args)
    }

    fn simplify(&self, args: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        if (self.patch.may_simplify)(&args, context) {
            self.stock.simplify(args, context)
        } else {
            Ok(ExprSimplifyResult::Original(args))
        }
    }

    /// Drops a preimage with a bound that its type can't hold. Such a bound comes back as NULL, and
    /// would make the whole comparison NULL.
    fn preimage(
        &self,
        args: &[Expr],
        value: &Expr,
        context: &SimplifyContext,
    ) -> Result<PreimageResult> {
        Ok(match self.stock.preimage(args, value, context)? {
            PreimageResult::Range { interval, .. } if interval.is_unbounded() => {
                PreimageResult::None
            }
            other => other,
        })
    }

    fn output_ordering(&self, inputs: &[ExprProperties]) -> Result<SortProperties> {
        self.stock.output_ordering(inputs)
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.stock.documentation()
    }
}

/// Runs a kernel on the arguments as arrays of one length. Constants alone give a constant.
pub(super) fn on_arrays(
    args: &[ColumnarValue],
    kernel: impl FnOnce(&[ArrayRef]) -> Result<ArrayRef>,
) -> Result<ColumnarValue> {
    let result = kernel(&ColumnarValue::values_to_arrays(args)?)?;
    if args
        .iter()
        .all(|arg| matches!(arg, ColumnarValue::Scalar(_)))
    {
        return Ok(ScalarValue::try_from_array(&result, 0)?.into());
    }
    Ok(result.into())
}

/// Runs a kernel on one value, which stays a constant if it is one.
pub(super) fn on_array(
    value: &ColumnarValue,
    kernel: impl FnOnce(&ArrayRef) -> Result<ArrayRef>,
) -> Result<ColumnarValue> {
    on_arrays(std::slice::from_ref(value), |arrays| kernel(&arrays[0]))
}

/// The text of an argument that is a constant.
pub(super) fn constant_text(value: &ColumnarValue) -> Option<&str> {
    match value {
        ColumnarValue::Scalar(text) => text.try_as_str().flatten(),
        ColumnarValue::Array(_) => None,
    }
}
