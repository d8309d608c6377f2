//! The function that a lambda becomes. Its arguments are a list, perhaps an initial value, and then
//! what the body uses of the query around it.
//!
//! The body is planned by itself, for the types that the arguments turn out to have. So no rule of
//! the optimizer can move a part of it out of the lambda.

mod body;
mod items;
mod reduce;

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature,
    Volatility,
};

pub(crate) use self::body::{Body, Vocabulary, capture_name, parameter_name};
use self::body::{Compiled, Planner};
use super::nested::item_of;

/// What a function does with its lambda.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Traversal {
    Transform,
    Filter,
    Reduce,
    /// `TRY(body)`, which has no list and no parameters.
    Try,
}

const NAMES: [(Traversal, &[&str]); 3] = [
    (
        Traversal::Transform,
        &[
            "list_transform",
            "list_apply",
            "array_transform",
            "array_apply",
            "apply",
        ],
    ),
    (
        Traversal::Filter,
        &["list_filter", "array_filter", "filter"],
    ),
    (
        Traversal::Reduce,
        &["list_reduce", "array_reduce", "reduce"],
    ),
];

impl Traversal {
    pub fn names() -> impl Iterator<Item = &'static str> + Clone {
        NAMES.iter().flat_map(|(_, names)| names.iter().copied())
    }

    /// The one that a function with a lambda has.
    pub fn named(name: &str) -> Option<Self> {
        let is_it = |names: &[&str]| names.iter().any(|own| own.eq_ignore_ascii_case(name));
        NAMES
            .iter()
            .find(|(_, names)| is_it(names))
            .map(|(traversal, _)| *traversal)
    }

    /// Whether it takes a lambda of so many parameters, and so many arguments after that.
    pub fn takes(self, parameters: usize, further: usize) -> bool {
        match self {
            Self::Reduce => matches!((parameters, further), (2..=3, 0..=1)),
            _ => matches!((parameters, further), (1..=2, 0)),
        }
    }

    pub fn usage(self, name: &str) -> String {
        match self {
            Self::Reduce => {
                format!("{name}(list, lambda result, item [, position]: ... [, initial])")
            }
            _ => format!("{name}(list, lambda item [, position]: ...)"),
        }
    }
}

/// `values` counts the arguments before those that the body uses. `inner` has the functions of the
/// lambdas inside the body.
pub(crate) fn lambda_function(
    traversal: Traversal,
    values: usize,
    body: Body,
    vocabulary: &Arc<Vocabulary>,
    inner: &HashMap<String, Arc<ScalarUDF>>,
) -> Arc<ScalarUDF> {
    let mut hasher = DefaultHasher::new();
    (values, &body).hash(&mut hasher);
    let volatility = match body.is_volatile {
        true => Volatility::Volatile,
        false => Volatility::Immutable,
    };
    let signature = TypeSignature::OneOf(vec![TypeSignature::Nullary, TypeSignature::VariadicAny]);
    let lambda = Lambda {
        name: format!("{traversal:?}_{:x}", hasher.finish()).to_lowercase(),
        traversal,
        values,
        signature: Signature::new(signature, volatility),
        planner: Planner::new(body, vocabulary, inner),
        compiled: Mutex::default(),
    };
    Arc::new(lambda.into())
}

/// Whether a function was made of a lambda. Its name does not identify it, so it can't be sent to
/// another process.
pub fn is_lambda(function: &ScalarUDF) -> bool {
    function.inner().downcast_ref::<Lambda>().is_some()
}

#[derive(Debug)]
struct Lambda {
    name: String,
    traversal: Traversal,
    values: usize,
    signature: Signature,
    planner: Planner,
    /// The body for each list of argument types so far.
    compiled: Mutex<HashMap<Vec<DataType>, Compiled>>,
}

impl PartialEq for Lambda {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.planner.body == other.planner.body
    }
}

impl Eq for Lambda {}

impl Hash for Lambda {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl Lambda {
    fn compiled(&self, types: &[DataType]) -> Result<Compiled> {
        let mut known = self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(compiled) = known.get(types) {
            return Ok(compiled.clone());
        }
        let compiled = self.compile(types)?;
        known.insert(types.to_vec(), compiled.clone());
        Ok(compiled)
    }

    fn compile(&self, types: &[DataType]) -> Result<Compiled> {
        let (values, captures) = types.split_at(self.values.min(types.len()));
        let Some(list) = values.first() else {
            return self.planner.compile(&[], captures, None);
        };
        let item = match item_of(list) {
            Some(item) => item.data_type().clone(),
            None if list.is_null() => DataType::Null,
            None => return plan_err!("a lambda goes over a list, not {}", super::type_name(list)),
        };
        let parameters = [item, DataType::Int64];
        match self.traversal {
            Traversal::Reduce => {
                reduce::compile(&self.planner, parameters, values.get(1), captures)
            }
            Traversal::Filter => {
                self.planner
                    .compile(&parameters, captures, Some(DataType::Boolean))
            }
            _ => self.planner.compile(&parameters, captures, None),
        }
    }
}

impl ScalarUDFImpl for Lambda {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let result = self.compiled(types)?.result_type;
        let item = types
            .first()
            .and_then(item_of)
            .map(|item| item.data_type().clone());
        Ok(match self.traversal {
            Traversal::Transform => DataType::new_list(result, true),
            Traversal::Filter => DataType::new_list(item.unwrap_or(DataType::Null), true),
            Traversal::Reduce | Traversal::Try => result,
        })
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let rows = args.number_rows;
        let arrays = args
            .args
            .into_iter()
            .map(|argument| argument.into_array(rows));
        let arrays = arrays.collect::<Result<Vec<_>>>()?;
        let types: Vec<_> = arrays
            .iter()
            .map(|array| array.data_type().clone())
            .collect();
        let body = self.compiled(&types)?;
        let (values, captures) = arrays.split_at(self.values);
        let result = match self.traversal {
            Traversal::Transform => items::transform(&body, &values[0], captures),
            Traversal::Filter => items::filter(&body, &values[0], captures),
            Traversal::Reduce => reduce::reduce(&body, &values[0], values.get(1), captures),
            Traversal::Try => attempt(&body, captures, rows),
        };
        result.map(ColumnarValue::Array)
    }
}

/// The body's values, with NULL for each row on which it fails. Halving finds those rows.
fn attempt(body: &Compiled, columns: &[ArrayRef], rows: usize) -> Result<ArrayRef> {
    match body.evaluate(&[], columns, rows) {
        Ok(values) => Ok(values),
        Err(_) if rows <= 1 => Ok(new_null_array(&body.result_type, rows)),
        Err(_) => {
            let part = |start: usize, rows: usize| {
                let columns: Vec<_> = columns
                    .iter()
                    .map(|column| column.slice(start, rows))
                    .collect();
                attempt(body, &columns, rows)
            };
            let half = rows / 2;
            Ok(arrow::compute::concat(&[
                &part(0, half)?,
                &part(half, rows - half)?,
            ])?)
        }
    }
}
