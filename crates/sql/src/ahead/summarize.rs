//! The queries that SUMMARIZE and DESCRIBE stand for.

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use datafusion::sql::sqlparser::ast::Query;

use crate::bind::build;
use crate::functions::type_name;
use crate::limits;
use crate::syntax::parse_template;

const OUTPUTS: [&str; 12] = [
    "column_name",
    "column_type",
    "min",
    "max",
    "approx_unique",
    "avg",
    "std",
    "q25",
    "q50",
    "q75",
    "count",
    "null_percentage",
];

/// Replaces a query by the rows that the statement DESCRIBE gives for it.
pub(super) fn describe(query: &mut Box<Query>, schema: &Schema) -> Result<()> {
    let rows = schema.fields().iter().map(|field| {
        let is_nullable = if field.is_nullable() { "YES" } else { "NO" };
        let cells = [field.name(), &field.data_type().to_string(), is_nullable];
        format!("({})", cells.map(quoted).join(", "))
    });
    let rows = rows.collect::<Vec<_>>().join(", ");
    let sql =
        format!("SELECT * FROM (VALUES {rows}) __described (column_name, data_type, is_nullable)");
    *query = parse_template(&sql, |parser| parser.parse_query())?;
    Ok(())
}

/// Replaces a query by its summary, which has a row for each of its columns and reads them once.
pub(super) fn summarize(query: &mut Box<Query>, schema: &Schema) -> Result<()> {
    limits::SUMMARIZED.check(schema.fields().len())?;
    let columns: Vec<_> = (1..=schema.fields().len())
        .map(|place| format!("c{place}"))
        .collect();
    let rows: Vec<_> = columns
        .iter()
        .zip(schema.fields())
        .map(|(column, field)| cells(column, field))
        .collect();
    let list = |(place, name): (usize, &&str)| {
        let cells: Vec<_> = rows.iter().map(|row| row[place].as_str()).collect();
        format!("[{}] AS \"{name}\"", cells.join(", "))
    };
    let lists: Vec<_> = OUTPUTS.iter().enumerate().map(list).collect();
    let totals = format!(
        "SELECT {} FROM t AS __summarized ({})",
        lists.join(", "),
        columns.join(", ")
    );
    build::select_from(query, &totals)?;
    let items = OUTPUTS.map(|name| format!("unnest(\"{name}\") AS \"{name}\""));
    build::select_from(query, &format!("SELECT {} FROM t", items.join(", ")))
}

/// The expression for each of [`OUTPUTS`].
fn cells(column: &str, field: &Field) -> [String; 12] {
    let (column, data_type) = match field.data_type() {
        DataType::Dictionary(_, values) if values.is_string() => {
            (format!("CAST({column} AS VARCHAR)"), &DataType::Utf8)
        }
        other => (column.to_owned(), other),
    };
    let is_time = matches!(data_type, DataType::Date32 | DataType::Timestamp(..));
    let is_number = data_type.is_numeric();
    // The least of a million vectors or images tells nothing.
    let has_order = !data_type.is_nested() && !data_type.is_binary() && !data_type.is_null();
    let text_if = |applies: bool, value: String| match applies {
        true => format!("CAST({value} AS VARCHAR)"),
        false => "CAST(NULL AS VARCHAR)".to_owned(),
    };
    let number = match is_time {
        true => format!("CAST(CAST({column} AS BIGINT) AS DOUBLE)"),
        false => format!("CAST({column} AS DOUBLE)"),
    };
    let as_time = |ticks: String| format!("cast_to_type(CAST({ticks} AS BIGINT), min({column}))");
    let quantile = |fraction: f64| {
        let value = format!("approx_percentile_cont({number}, {fraction})");
        let value = match data_type {
            _ if is_time => as_time(value),
            whole if whole.is_integer() => format!("CAST(round({value}) AS DECIMAL(38, 0))"),
            _ => value,
        };
        text_if(is_number || is_time, value)
    };
    let mean = format!("avg({number})");
    let nulls = format!("CAST(count(*) - count({column}) AS DOUBLE)");
    [
        quoted(field.name()),
        quoted(&type_name(field.data_type())),
        text_if(has_order, format!("min({column})")),
        text_if(has_order, format!("max({column})")),
        format!("approx_count_distinct({column})"),
        text_if(
            is_number || is_time,
            if is_time { as_time(mean) } else { mean },
        ),
        text_if(is_number, format!("stddev({number})")),
        quantile(0.25),
        quantile(0.5),
        quantile(0.75),
        "count(*)".to_owned(),
        format!("CAST(100 * {nulls} / nullif(count(*), 0) AS DECIMAL(9, 2))"),
    ]
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
