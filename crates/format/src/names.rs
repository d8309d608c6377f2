//! The names that Lance reserves, or can't hold.

use arrow::datatypes::{DataType, Field};

use crate::{Error, Result};

/// Refuses a column that Lance's own readers could not read back.
pub(crate) fn check_column(field: &Field) -> Result<()> {
    let name = field.name();
    let cause = match name {
        _ if name.is_empty() => "it is empty",
        _ if lance_core::is_system_column(name) => "Lance reserves it",
        _ if name.contains('.') => "Lance takes a dot to lead to a struct's field",
        _ if name.contains('`') => "Lance takes a backtick to quote a name",
        _ if name.contains('\0') => "it has a NUL character",
        _ => return check_members(name, field.data_type()),
    };
    let quoted = format!("\"{}\"", name.replace('"', "\"\""));
    let words: Vec<_> = name
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let suggestion = if words.is_empty() {
        "unnamed".into()
    } else {
        words.join("_")
    };
    Err(Error::invalid(format!(
        "a column cannot be named {quoted}: {cause}; rename it in SQL, as in \
         CREATE TABLE 'new.lance' AS SELECT * EXCLUDE ({quoted}), {quoted} AS \"{suggestion}\" FROM 'source'"
    )))
}

fn check_members(column: &str, data_type: &DataType) -> Result<()> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            check_members(column, item.data_type())
        }
        Struct(members) => {
            let mut seen = std::collections::HashSet::new();
            for member in members {
                let name = member.name();
                if name.contains('\0') || !seen.insert(name) {
                    return Err(Error::invalid(format!(
                        "column {column} has a field named {name:?}, which is repeated or has a NUL character; \
                         rename it in SQL, with named_struct"
                    )));
                }
                check_members(column, member.data_type())?;
            }
            Ok(())
        }
        _ => Ok(()),
    }
}
