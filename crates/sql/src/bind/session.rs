//! Rewrites the session statements that DataFusion does not accept or answers wrongly.

use arrow::array::timezone::Tz;
use datafusion::common::{Result, plan_err};
use datafusion::sql::parser::{ResetStatement, Statement};
use datafusion::sql::sqlparser::ast::{
    self, Expr, Ident, ObjectName, Set, ShowStatementFilter, Value, ValueWithSpan,
};

use super::{build, macros};
use crate::parse;

const TIME_ZONE: &str = "datafusion.execution.time_zone";

/// One row for each signature of each function. DataFusion's own query leaves out those that take
/// no arguments.
const FUNCTIONS: &str = "
    SELECT DISTINCT r.routine_name AS function_name, s.return_type, s.parameters, s.parameter_types,
        r.function_type, r.description, r.syntax_example
    FROM information_schema.routines r LEFT JOIN (
        SELECT specific_name,
            max(data_type) FILTER (WHERE parameter_mode = 'OUT') AS return_type,
            array_agg(parameter_name ORDER BY ordinal_position) FILTER (WHERE parameter_mode = 'IN') AS parameters,
            array_agg(data_type ORDER BY ordinal_position) FILTER (WHERE parameter_mode = 'IN') AS parameter_types
        FROM information_schema.parameters GROUP BY specific_name, rid
    ) s ON s.specific_name = r.routine_name
    WHERE r.routine_name LIKE $1
    UNION ALL SELECT DISTINCT name, NULL, NULL, NULL, 'MACRO', NULL, NULL
    FROM unnest(string_to_array($2, ' ')) macros (name)
    WHERE name LIKE $1 AND name NOT IN (SELECT routine_name FROM information_schema.routines)
    ORDER BY 1, 2, 4";

/// DataFusion's own query also lists the views of `information_schema`, and in no order.
const TABLES: &str = "
    SELECT * FROM information_schema.tables
    WHERE table_schema <> 'information_schema' ORDER BY table_name";

/// Replaces a statement by one that means the same, before its tables are looked up.
pub(crate) fn restate(statement: &mut Statement) -> Result<()> {
    match statement {
        // DataFusion's default is no zone at all.
        Statement::Reset(ResetStatement::Variable(name)) if is_time_zone(name) => {
            *statement = parse("SET TIME ZONE 'UTC'")?;
        }
        Statement::Statement(inner) if is_show_tables(inner) => *statement = parse(TABLES)?,
        Statement::Statement(inner) => {
            if let ast::Statement::ShowFunctions { filter } = inner.as_ref() {
                let pattern = if let Some(ShowStatementFilter::Like(pattern)) = filter {
                    pattern
                } else {
                    "%"
                };
                let macros: Vec<_> = macros::names().collect();
                let parameters = crate::Parameters {
                    positional: vec![pattern.into(), macros.join(" ").into()],
                    ..Default::default()
                };
                *statement = crate::parse_with(FUNCTIONS, &parameters)?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// With any option it is left to DataFusion, which refuses each by name.
fn is_show_tables(statement: &ast::Statement) -> bool {
    matches!(statement, ast::Statement::ShowTables { .. }) && statement.to_string() == "SHOW TABLES"
}

fn is_time_zone(name: &ObjectName) -> bool {
    let name = name.to_string().to_lowercase();
    matches!(name.as_str(), "timezone" | "time.zone" | TIME_ZONE)
}

/// Gives each way to set the time zone one form, and refuses a zone that doesn't exist.
pub(super) fn set(set: &mut Set) -> Result<()> {
    let value = match set {
        Set::SetTimeZone { value, .. } => value,
        Set::SingleAssignment {
            variable, values, ..
        } if is_time_zone(variable) && values.len() == 1 => &mut values[0],
        Set::SingleAssignment { variable, .. }
            if !variable.to_string().contains('.') && !is_time_zone(variable) =>
        {
            let advice = "names start with \"pennon.\" or \"datafusion.\", and a session's threads and memory are chosen as it starts";
            return plan_err!("unknown setting \"{variable}\"; {advice}");
        }
        _ => return Ok(()),
    };
    let zone = match &*value {
        Expr::Identifier(name)
            if ["default", "local", "utc"].contains(&name.value.to_lowercase().as_str()) =>
        {
            "UTC"
        }
        Expr::Identifier(name) => &name.value,
        Expr::Value(ValueWithSpan {
            value: Value::SingleQuotedString(text),
            ..
        }) => text,
        other => {
            return plan_err!(
                "a time zone is a name or an offset in quotes, such as 'Asia/Tokyo', not {other}"
            );
        }
    };
    if zone.parse::<Tz>().is_err() {
        return plan_err!(
            "unknown time zone \"{zone}\"; give a name such as 'Asia/Tokyo', or an offset such as '+09:00'"
        );
    }
    let variable = ObjectName::from(TIME_ZONE.split('.').map(Ident::new).collect::<Vec<_>>());
    *set = Set::SingleAssignment {
        scope: None,
        hivevar: false,
        variable,
        values: vec![build::text(zone)],
    };
    Ok(())
}
