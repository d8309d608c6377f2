//! Corrections to DataFusion's functions of text.

use arrow::array::{AsArray, BooleanArray, StringArray};
use arrow::compute::cast;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF};

use super::nulls::strict;
use super::patched::{constant_text, on_array, on_arrays};

fn map_text(texts: &mut ColumnarValue, change: fn(&str) -> String) -> Result<()> {
    *texts = on_array(texts, |texts| {
        let views = cast(texts, &DataType::Utf8View)?;
        let changed: StringArray = views
            .as_string_view()
            .iter()
            .map(|text| text.map(change))
            .collect();
        Ok(cast(&changed, texts.data_type())?)
    })?;
    Ok(())
}

/// Leaves a text unchanged if the search string is empty. The stock kernel matches it everywhere.
pub(super) fn replace(stock: &ScalarUDF, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if constant_text(&args.args[1]).is_some_and(|sought| !sought.is_empty()) {
        return stock.invoke_with_args(args);
    }
    let texts = args.args[0].clone();
    let sought = args.args[1].clone();
    on_arrays(&[texts, sought, stock.invoke_with_args(args)?], |arrays| {
        let replaced = &arrays[2];
        let sought = cast(&arrays[1], &DataType::Utf8View)?;
        let rows = sought.as_string_view().iter().enumerate();
        let is_kept: BooleanArray = rows
            .map(|(row, sought)| Some(sought == Some("") && replaced.is_valid(row)))
            .collect();
        Ok(zip(
            &is_kept,
            &cast(&arrays[0], replaced.data_type())?,
            replaced,
        )?)
    })
}

/// Replaces empty regex flags, from which DataFusion builds a wrong pattern, by a no-op flag. The
/// flags are the first text after the `required` arguments.
fn fill_flags(args: &mut ScalarFunctionArgs, required: usize) -> Result<()> {
    const UNICODE: &str = "u";
    let flags = args
        .args
        .iter_mut()
        .skip(required)
        .find(|arg| arg.data_type().is_string());
    flags.map_or(Ok(()), |flags| {
        map_text(flags, |flags| {
            if flags.is_empty() { UNICODE } else { flags }.to_owned()
        })
    })
}

/// The functions that look for a regular expression. The stock kernels make up a value for some
/// NULL arguments.
pub(super) fn search(stock: &ScalarUDF, mut args: ScalarFunctionArgs) -> Result<ColumnarValue> {
    fill_flags(&mut args, 2)?;
    strict(stock, args)
}

/// Whether the flags are absent or a non-NULL constant. The stock simplification ignores NULL ones.
pub(super) fn has_known_flags(args: &[Expr], _: &SimplifyContext) -> bool {
    args.get(2)
        .is_none_or(|flags| flags.as_literal().is_some_and(|flags| !flags.is_null()))
}

pub(super) fn regexp_replace(
    stock: &ScalarUDF,
    mut args: ScalarFunctionArgs,
) -> Result<ColumnarValue> {
    map_text(&mut args.args[2], template)?;
    fill_flags(&mut args, 3)?;
    stock.invoke_with_args(args)
}

/// Converts a SQL replacement (`\1` for a group) to the `regex` crate's syntax (`${1}`).
fn template(replacement: &str) -> String {
    // A literal backslash. `${-}` names no group and expands to nothing, but keeps DataFusion from
    // reading the backslash as an escape.
    const BACKSLASH: &str = r"\${-}";
    let mut template = String::new();
    let mut characters = replacement.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '$' => template.push_str("$$"),
            '\\' => match characters.next_if(|next| next.is_ascii_digit() || *next == '\\') {
                Some(group @ '0'..='9') => template.extend(['$', '{', group, '}']),
                _ => template.push_str(BACKSLASH),
            },
            other => template.push(other),
        }
    }
    template
}
