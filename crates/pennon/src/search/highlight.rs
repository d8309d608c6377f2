//! `pennon_highlight(text, words [, open, close [, language]])`.

use std::sync::Arc;

use arrow::array::{Array, AsArray, LargeStringBuilder};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::common::plan_err;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use pennon_text::Highlighter;

use crate::error::{EngineResult, to_engine};

/// The opening mark, the closing mark and the language.
const DEFAULTS: [&str; 3] = ["<mark>", "</mark>", "English"];

pub(crate) fn highlight() -> ScalarUDF {
    Highlight(Signature::user_defined(Volatility::Immutable)).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Highlight(Signature);

impl ScalarUDFImpl for Highlight {
    fn name(&self) -> &str {
        "pennon_highlight"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn coerce_types(&self, types: &[DataType]) -> EngineResult<Vec<DataType>> {
        let is_text = |of: &DataType| match of {
            DataType::Dictionary(_, values) => values.is_string(),
            other => other.is_string() || other.is_null(),
        };
        if !matches!(types.len(), 2 | 4 | 5) || !types.iter().all(is_text) {
            return plan_err!(
                "pennon_highlight takes a text and words, then perhaps two marks and a language"
            );
        }
        Ok(vec![DataType::Utf8; types.len()])
    }

    fn return_type(&self, _: &[DataType]) -> EngineResult<DataType> {
        Ok(DataType::Utf8)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> EngineResult<ColumnarValue> {
        let arrays = ColumnarValue::values_to_arrays(&args.args)?;
        let mut marked = LargeStringBuilder::new();
        let mut last: Option<(&str, Highlighter)> = None;
        for row in 0..arrays[0].len() {
            if arrays.iter().any(|array| array.is_null(row)) {
                marked.append_null();
                continue;
            }
            let argument = |index: usize| match arrays.get(index) {
                Some(array) => array.as_string::<i32>().value(row),
                None => DEFAULTS[index - 2],
            };
            let [text, words, open, close, language] = std::array::from_fn(argument);
            let mut highlighter = match last.take() {
                Some((known, highlighter)) if known == language => highlighter,
                _ => Highlighter::new(language).map_err(to_engine)?,
            };
            marked.append_value(
                highlighter
                    .mark(text, words, [open, close])
                    .map_err(to_engine)?,
            );
            last = Some((language, highlighter));
        }
        Ok(ColumnarValue::Array(Arc::new(cast(
            &marked.finish(),
            &DataType::Utf8,
        )?)))
    }
}
