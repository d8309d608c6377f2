//! The values of a table function's named arguments.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

use crate::{Error, Result};

pub(super) struct Argument {
    function: &'static str,
    /// In lower case.
    pub name: String,
    value: ScalarValue,
}

impl Argument {
    /// The binder passes `name = value` on as a struct of that one field.
    pub fn of(function: &'static str, expr: &Expr) -> Option<Self> {
        let [(name, value)] = fields(expr.as_literal()?)?.try_into().ok()?;
        Some(Self {
            function,
            name: name.to_lowercase(),
            value,
        })
    }

    pub fn must_be(&self, what: &str) -> Error {
        Error::invalid(format!(
            "the argument {} of {} must be {what}",
            self.name, self.function
        ))
    }

    /// Also takes what casts to a boolean, such as 1 or 'true'.
    pub fn flag(&self) -> Result<bool> {
        match self.value.cast_to(&DataType::Boolean) {
            Ok(ScalarValue::Boolean(Some(flag))) => Ok(flag),
            _ => Err(self.must_be("true or false")),
        }
    }

    pub fn integer(&self) -> Result<i64> {
        match self.value.cast_to(&DataType::Int64) {
            Ok(ScalarValue::Int64(Some(integer))) if self.value.data_type().is_integer() => {
                Ok(integer)
            }
            _ => Err(self.must_be("an integer")),
        }
    }

    pub fn count(&self) -> Result<usize> {
        usize::try_from(self.integer()?).map_err(|_| self.must_be("0 or more"))
    }

    pub fn text(&self) -> Result<String> {
        text(&self.value).ok_or_else(|| self.must_be("a string"))
    }

    pub fn texts(&self) -> Result<Vec<String>> {
        texts(&self.value).ok_or_else(|| self.must_be("a string or a list of strings"))
    }

    /// `None` for the empty string.
    pub fn character(&self) -> Result<Option<u8>> {
        match self.text()?.as_bytes() {
            [] => Ok(None),
            b"\\t" => Ok(Some(b'\t')),
            &[byte] if !b"\r\n".contains(&byte) => Ok(Some(byte)),
            _ => Err(self.must_be("one ASCII character, and no line end")),
        }
    }

    /// The names of columns, each with the name of its type.
    pub fn types(&self) -> Result<Vec<(String, String)>> {
        let pair = |(column, value)| Some((column, text(&value)?));
        let pairs = fields(&self.value).and_then(|fields| fields.into_iter().map(pair).collect());
        pairs.ok_or_else(|| self.must_be("like {'id': 'BIGINT', 'name': 'VARCHAR'}"))
    }
}

fn text(value: &ScalarValue) -> Option<String> {
    Some(value.try_as_str()??.to_owned())
}

/// A string, or a list of them.
pub(super) fn texts(value: &ScalarValue) -> Option<Vec<String>> {
    let ScalarValue::List(lists) = value else {
        return Some(vec![text(value)?]);
    };
    let items = lists.iter().next()??;
    let item = |index| text(&ScalarValue::try_from_array(&items, index).ok()?);
    (0..items.len()).map(item).collect()
}

fn fields(value: &ScalarValue) -> Option<Vec<(String, ScalarValue)>> {
    let ScalarValue::Struct(row) = value else {
        return None;
    };
    let mut fields = Vec::new();
    for (field, column) in row.fields().iter().zip(row.columns()) {
        let value = ScalarValue::try_from_array(column, 0).ok()?;
        fields.push((field.name().clone(), value));
    }
    Some(fields)
}
