//! A struct's field, which is NULL wherever the struct is.
//!
//! Arrow lets a field hold any value under a NULL struct, and DataFusion's `get_field` gives that
//! value.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, BooleanArray};
use arrow::compute::nullif;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, plan_err};
use datafusion::functions::core::getfield::GetFieldFunc;
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, lit,
};

pub(super) static FUNCTION: LazyLock<Arc<ScalarUDF>> =
    LazyLock::new(|| Arc::new(GetField(GetFieldFunc::new()).into()));

pub(crate) fn field(parent: Expr, name: &str) -> Expr {
    FUNCTION.call(vec![parent, lit(name)])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct GetField(GetFieldFunc);

impl ScalarUDFImpl for GetField {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        self.0.schema_name(args)
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.0.documentation()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        use DataType::{Dictionary, Map, Null, Struct};
        match args.arg_fields.first().map(|parent| parent.data_type()) {
            None | Some(Struct(_) | Map(..) | Dictionary(..) | Null) => {
                self.0.return_field_from_args(args)
            }
            // It may be JSON, which only the analyzer can tell.
            Some(text) if text.is_string() => {
                Ok(Arc::new(Field::new(self.name(), DataType::Utf8, true)))
            }
            Some(other) => {
                plan_err!("only a struct, a map or JSON has fields, and this is {other}")
            }
        }
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [parent, path @ ..] = &args.args[..] else {
            return self.0.invoke_with_args(args);
        };
        path.iter().try_fold(parent.clone(), |parent, name| {
            let step = ScalarFunctionArgs {
                args: vec![parent.clone(), name.clone()],
                ..args.clone()
            };
            with_nulls_of(&parent, self.0.invoke_with_args(step)?)
        })
    }
}

fn with_nulls_of(parent: &ColumnarValue, value: ColumnarValue) -> Result<ColumnarValue> {
    let parent = match parent {
        ColumnarValue::Array(parent) => Arc::clone(parent),
        ColumnarValue::Scalar(parent) => parent.to_array()?,
    };
    let Some(nulls) = parent.nulls().filter(|nulls| nulls.null_count() > 0) else {
        return Ok(value);
    };
    Ok(match value {
        ColumnarValue::Array(values) if values.data_type().is_null() => {
            ColumnarValue::Array(values)
        }
        ColumnarValue::Array(values) if values.len() == nulls.len() => {
            ColumnarValue::Array(nullif(&values, &BooleanArray::from(!nulls.inner()))?)
        }
        other => ColumnarValue::Scalar(other.data_type().try_into()?),
    })
}
