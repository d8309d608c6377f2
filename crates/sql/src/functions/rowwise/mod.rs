//! Scalar functions that a table defines: each has its names, the arguments that it takes, the type
//! that it gives, and a kernel that works row by row.

mod call;
mod display;
mod extended;
mod output;
mod takes;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_datafusion_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, cast, lit,
};

pub(super) use call::{Call, Memo, Row, texts_of};
pub(super) use display::{display, display_offset};
pub(super) use extended::Extended;
pub(super) use output::{Fallible, Outcome, Value, check_size};
pub(super) use takes::{Forms, Takes};

use super::zones::session_zone;

/// Gives an expression that means the same as a call, and that the optimizer knows more about.
type Rewrite = fn(&str, &[Expr], &SimplifyContext) -> Option<Expr>;

#[derive(Debug, Clone, Copy)]
enum Kernel {
    Row(fn(Row) -> Outcome),
    Batch(fn(&Call) -> Result<ArrayRef>),
}

/// What is known of a call when its type is worked out.
pub(super) struct Planned<'a> {
    pub types: Vec<&'a DataType>,
    /// The argument that [`Function::decided_by`] names, if it is a literal.
    pub literal: Option<&'a ScalarValue>,
    /// The type that the function was defined with.
    pub usual: DataType,
    pub zone: &'a Arc<str>,
}

#[derive(Debug, Clone)]
pub(super) struct Function {
    /// The name, and then its aliases.
    names: Vec<String>,
    forms: Forms,
    gives: DataType,
    kernel: Kernel,
    typed_by: fn(Planned) -> Fallible<DataType>,
    decided_by: Option<usize>,
    /// How many of the first arguments make the result NULL if they are.
    strict: usize,
    rewrite: Rewrite,
    signature: Signature,
    /// The session's zone. It reaches a kernel only through types, so a worker needs no settings.
    zone: Arc<str>,
}

/// A function whose kernel sees one row. `names` has a space before each alias.
pub(super) fn by_row(
    names: &str,
    forms: Forms,
    gives: DataType,
    kernel: fn(Row) -> Outcome,
) -> Function {
    Function::new(names, forms, gives, Kernel::Row(kernel))
}

/// A function whose kernel keeps something from row to row, such as a compiled pattern.
pub(super) fn by_batch(
    names: &str,
    forms: Forms,
    gives: DataType,
    kernel: fn(&Call) -> Result<ArrayRef>,
) -> Function {
    Function::new(names, forms, gives, Kernel::Batch(kernel))
}

pub(super) fn list_of(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

impl Function {
    fn new(names: &str, forms: Forms, gives: DataType, kernel: Kernel) -> Self {
        Self {
            names: names.split(' ').map(str::to_owned).collect(),
            forms,
            gives,
            kernel,
            typed_by: |planned| Ok(planned.usual),
            decided_by: None,
            strict: usize::MAX,
            rewrite: |_, _, _| None,
            signature: Signature::user_defined(Volatility::Immutable),
            zone: "UTC".into(),
        }
    }

    pub fn typed_by(self, typed_by: fn(Planned) -> Fallible<DataType>) -> Self {
        Self { typed_by, ..self }
    }

    /// The value of the argument at `place`, and not only its type, decides the result's type.
    pub fn decided_by(mut self, place: usize, typed_by: fn(Planned) -> Fallible<DataType>) -> Self {
        self.decided_by = Some(place);
        self.typed_by(typed_by)
    }

    /// The kernel sees the NULLs of all arguments but the first `strict`.
    pub fn strict_in(self, strict: usize) -> Self {
        Self { strict, ..self }
    }

    pub fn rewritten(self, rewrite: Rewrite) -> Self {
        Self { rewrite, ..self }
    }

    /// The result depends on when the statement runs.
    pub fn stable(mut self) -> Self {
        self.signature.volatility = Volatility::Stable;
        self
    }

    /// It must run only where and when the query calls it.
    pub fn volatile(mut self) -> Self {
        self.signature.volatility = Volatility::Volatile;
        self
    }

    fn coerce(&self, types: &[DataType], zone: &Arc<str>) -> Result<Vec<DataType>> {
        takes::coerce(self.name(), self.forms, types, zone)
    }

    pub fn finish(self) -> Arc<ScalarUDF> {
        Arc::new(self.into())
    }
}

/// Fixes a call's type before the optimizer folds constants, which could otherwise change it. Text
/// decides a type only as a `Utf8` literal, so any other text is cast to `LargeUtf8`.
pub(crate) fn settle_type(call: &mut ScalarFunction, schema: &DFSchema) -> Result<()> {
    let inner = call.func.inner();
    let extended = inner.downcast_ref::<Extended>().map(Extended::own);
    let function = extended.or_else(|| inner.downcast_ref::<Function>());
    let place = function.and_then(|function| function.decided_by);
    let Some(argument) = place.and_then(|place| call.args.get_mut(place)) else {
        return Ok(());
    };
    if let Some(literal) = argument.as_literal() {
        if let Some(text) = literal.try_as_str().flatten() {
            *argument = lit(text);
        }
    } else if argument.get_type(schema)? == DataType::Utf8 {
        *argument = cast(std::mem::take(argument), DataType::LargeUtf8);
    }
    Ok(())
}

// The name determines all but the zone.
impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name() && self.zone == other.zone
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        &self.names[0]
    }

    fn aliases(&self) -> &[String] {
        &self.names[1..]
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Types that fit no form are refused with the result's type, where DataFusion adds no words.
    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        Ok(self
            .coerce(types, &self.zone)
            .unwrap_or_else(|_| types.to_vec()))
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.gives.clone())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let types: Vec<_> = args
            .arg_fields
            .iter()
            .map(|f| f.data_type().clone())
            .collect();
        self.coerce(&types, &self.zone)?;
        let literal = self
            .decided_by
            .and_then(|place| *args.scalar_arguments.get(place)?)
            .filter(|literal| matches!(literal, ScalarValue::Utf8(_) | ScalarValue::List(_)));
        let planned = Planned {
            types: types.iter().collect(),
            literal,
            usual: self.gives.clone(),
            zone: &self.zone,
        };
        let data_type = (self.typed_by)(planned)
            .map_err(|cause| plan_datafusion_err!("{}: {cause}", self.name()))?;
        Ok(Arc::new(Field::new(self.name(), data_type, true)))
    }

    fn with_updated_config(&self, options: &ConfigOptions) -> Option<ScalarUDF> {
        let zone = session_zone(options);
        (*self.zone != *zone).then(|| {
            let zone = zone.into();
            Self {
                zone,
                ..self.clone()
            }
            .into()
        })
    }

    fn simplify(&self, args: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        Ok(match (self.rewrite)(self.name(), &args, context) {
            Some(rewritten) => ExprSimplifyResult::Simplified(rewritten),
            None => ExprSimplifyResult::Original(args),
        })
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let call = Call::new(self.name(), &args, self.strict)?;
        let result = match self.kernel {
            Kernel::Row(kernel) => call.map(kernel)?,
            Kernel::Batch(kernel) => kernel(&call)?,
        };
        Ok(if call.is_constant() {
            ScalarValue::try_from_array(&result, 0)?.into()
        } else {
            result.into()
        })
    }
}
