//! Naming the columns of a CSV file.

use super::dialect::SampleRow;
use crate::names;
use crate::text::Settings;

/// The columns' names. Unnamed, empty columns at the end come from trailing delimiters, and are
/// dropped.
pub(super) fn header_names(
    header: &SampleRow,
    below: &[SampleRow],
    settings: &Settings,
) -> Vec<String> {
    let is_used = |&column: &usize| header.has(column) || below.iter().any(|row| row.has(column));
    let width = (0..header.cells.len())
        .rfind(is_used)
        .map_or(0, |last| last + 1);
    let name = |(index, cell): (usize, &String)| match settings.declared(cell) {
        _ if cell.is_empty() => numbered(index, width, settings),
        Some(field) => field.name().clone(),
        None => cell.clone(),
    };
    names::distinct(
        &header.cells[..width]
            .iter()
            .enumerate()
            .map(name)
            .collect::<Vec<_>>(),
    )
}

/// Names for a file without a header: those of the expected columns if the user said that there is
/// no header and the rows have as many fields, and otherwise `column1`, `column2` and so on.
pub(super) fn made_up_names(first: &SampleRow, settings: &Settings) -> Vec<String> {
    if settings.options.header.is_some() && settings.expected.len() == first.cells.len() {
        settings
            .expected
            .iter()
            .map(|field| field.name().clone())
            .collect()
    } else {
        let width = first.cells.len();
        (0..width)
            .map(|index| numbered(index, width, settings))
            .collect()
    }
}

/// A table function counts as DuckDB does: from 0, with as many digits as the last column has.
fn numbered(index: usize, width: usize, settings: &Settings) -> String {
    if settings.options.call.is_none() {
        return format!("column{}", index + 1);
    }
    let digits = width.saturating_sub(1).to_string().len();
    format!("column{index:0digits$}")
}

/// Puts the names that a table function was given in place of the first ones that were `found`.
pub(super) fn with_given_names(
    mut found: Vec<String>,
    settings: &Settings,
) -> Result<Vec<String>, String> {
    let call = &settings.call;
    let given = call.names.len().max(call.types.len());
    if given > found.len() || (call.names_all && given < found.len()) {
        return Err(format!(
            "the table has {} columns, but the arguments describe {given}",
            found.len()
        ));
    }
    found[..call.names.len()].clone_from_slice(&call.names);
    Ok(names::distinct(&found))
}
