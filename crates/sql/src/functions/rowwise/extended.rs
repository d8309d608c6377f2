//! One of DataFusion's functions, with a function of our own for the calls that it refuses.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::sort_properties::{ExprProperties, SortProperties};
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature,
};

use super::Function;
use crate::functions::dates::{has_infinity, zone_of};

/// Whether the stock function knows a call whose types it takes. It is given the first argument, if
/// that is a constant, and the type of the last.
type Knows = fn(Option<&ScalarValue>, &DataType) -> bool;

#[derive(Debug)]
pub(in crate::functions) struct Extended {
    own: Function,
    stock: Arc<ScalarUDF>,
    knows: Knows,
}

impl Function {
    /// Leaves to `stock` every call whose types it takes.
    pub fn extending(self, stock: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
        self.extending_where(stock, |_, _| true)
    }

    pub fn extending_where(self, stock: Arc<ScalarUDF>, knows: Knows) -> Arc<ScalarUDF> {
        let own = self;
        Arc::new(Extended { own, stock, knows }.into())
    }
}

impl Extended {
    pub(super) fn own(&self) -> &Function {
        &self.own
    }

    fn is_stock(&self, first: Option<&ScalarValue>, fields: &[FieldRef]) -> bool {
        (fields.last()).is_some_and(|last| (self.knows)(first, last.data_type()))
            && fields_with_udf(fields, self.stock.as_ref()).is_ok()
    }
}

impl PartialEq for Extended {
    fn eq(&self, other: &Self) -> bool {
        self.own == other.own
    }
}

impl Eq for Extended {}

impl Hash for Extended {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.own.hash(state);
    }
}

impl ScalarUDFImpl for Extended {
    fn name(&self) -> &str {
        self.stock.name()
    }

    fn aliases(&self) -> &[String] {
        self.stock.aliases()
    }

    fn signature(&self) -> &Signature {
        self.own.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        let field = |given: &DataType| Arc::new(Field::new("", given.clone(), true));
        let fields: Vec<_> = types.iter().map(field).collect();
        match fields_with_udf(&fields, self.stock.as_ref()) {
            Ok(fields) => Ok(fields.iter().map(|f| f.data_type().clone()).collect()),
            Err(_) => {
                // The analyzer has put instants in the session's zone, and they stay there.
                let zone = types.iter().find_map(zone_of).unwrap_or("UTC");
                Ok(self
                    .own
                    .coerce(types, &zone.into())
                    .unwrap_or_else(|_| types.to_vec()))
            }
        }
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.own.return_type(types)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let first = args.scalar_arguments.first().copied().flatten();
        if self.is_stock(first, args.arg_fields) {
            self.stock.return_field_from_args(args)
        } else {
            self.own.return_field_from_args(args)
        }
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let first = match args.args.first() {
            Some(ColumnarValue::Scalar(first)) => Some(first),
            _ => None,
        };
        if self.is_stock(first, &args.arg_fields) && !args.args.iter().any(has_infinity) {
            self.stock.invoke_with_args(args)
        } else {
            self.own.invoke_with_args(args)
        }
    }

    fn preimage(
        &self,
        args: &[Expr],
        value: &Expr,
        context: &SimplifyContext,
    ) -> Result<PreimageResult> {
        self.stock.preimage(args, value, context)
    }

    fn output_ordering(&self, inputs: &[ExprProperties]) -> Result<SortProperties> {
        self.stock.output_ordering(inputs)
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.stock.documentation()
    }
}
