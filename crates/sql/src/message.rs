//! Errors as users should read them.

use arrow::error::ArrowError;
use datafusion::common::{Column, DataFusionError, SchemaError};
use datafusion::sql::sqlparser::parser::ParserError;

/// The longest message. DataFusion quotes whole expressions and plans, which can be megabytes long.
const MAX_CHARS: usize = 2_000;

/// Where the advice meant for DataFusion's developers starts.
const NOISE: [&str; 4] = [
    DataFusionError::BACK_TRACE_SEP,
    "\nThis issue was likely caused",
    "\n\tCandidate functions",
    " No function matches",
];

/// Labels that DataFusion leaves in the text when it puts one error inside another.
const LABELS: [&str; 4] = [
    "Error during planning: ",
    "Execution error: ",
    "Internal error: ",
    "Arrow error: ",
];

/// What DataFusion puts between a function's name and that function's own words on its arguments.
const OWN_COERCION: &str = " user-defined coercion failed with: ";

/// The steps in which DataFusion checks a plan that it has made itself.
const CHECKS: [&str; 2] = ["SanityCheckPlan", "Check optimizer-specific invariants"];

/// DataFusion takes the blame for the bounds of a BETWEEN that have the wrong type.
const UNCOMPARABLE: &str = "Failed to coerce types";

/// Phrases in Arrow's errors for a batch that does not match its plan's schema.
const MISFITS: [&str; 3] = [
    "must match schema types",
    "must match number of fields",
    "must have the same length",
];

/// Fragments that appear only in a debug dump of a syntax tree, an expression or a plan.
const DUMPS: [&str; 9] = [
    "Ident {",
    "Span(",
    "Column {",
    "Field {",
    "ScalarUDF {",
    "Exec: ",
    "Exec {",
    "TableScan: ",
    "Projection: ",
];

/// The cause of an error, without DataFusion's wrappers, dumps, backtraces and requests for bug
/// reports.
pub fn message(error: &DataFusionError) -> String {
    let mut text = cause(error);
    if let Some(start) = NOISE
        .iter()
        .filter_map(|noise| text.find(noise))
        .filter(|start| *start > 0)
        .min()
    {
        text.truncate(start);
    }
    if let Some((start, reason)) = text.split_once(OWN_COERCION)
        && start.contains("Function '")
    {
        text = reason.to_owned();
    }
    // An error from running a query may quote the user's own text, whatever that looks like.
    if is_internal(error)
        || matches!(
            error.find_root(),
            DataFusionError::Plan(_) | DataFusionError::NotImplemented(_)
        )
    {
        text = without_dump(&text).to_owned();
    }
    if let Some((end, _)) = text.char_indices().nth(MAX_CHARS) {
        text.replace_range(end.., "...");
    }
    LABELS
        .iter()
        .fold(text, |text, label| text.replace(label, ""))
        .trim()
        .to_owned()
}

/// Whether the fault is the engine's, and not the statement's.
pub fn is_internal(error: &DataFusionError) -> bool {
    match error {
        DataFusionError::Context(step, inner) => {
            CHECKS.iter().any(|check| step.contains(check)) || is_internal(inner)
        }
        DataFusionError::Diagnostic(_, inner) => is_internal(inner),
        DataFusionError::Shared(inner) => is_internal(inner),
        DataFusionError::Collection(errors) => errors.first().is_some_and(is_internal),
        DataFusionError::External(inner) => inner.downcast_ref().is_some_and(is_internal),
        DataFusionError::Internal(text) => !text.starts_with(UNCOMPARABLE),
        DataFusionError::ExecutionJoin(_) => true,
        DataFusionError::Plan(text) => text.starts_with("Cannot project plan"),
        // Planning has already reported the statement's own unknown names, so this is our fault.
        DataFusionError::SchemaError(inner, _) => {
            matches!(**inner, SchemaError::FieldNotFound { .. })
        }
        DataFusionError::ArrowError(inner, _) => match inner.as_ref() {
            ArrowError::ExternalError(inner) => inner.downcast_ref().is_some_and(is_internal),
            ArrowError::InvalidArgumentError(text) => {
                MISFITS.iter().any(|misfit| text.contains(misfit))
            }
            other => matches!(other, ArrowError::SchemaError(_)),
        },
        _ => false,
    }
}

/// The text up to the clause in which a dump starts.
fn without_dump(text: &str) -> &str {
    let Some(start) = DUMPS.iter().filter_map(|dump| text.find(dump)).min() else {
        return text;
    };
    let before = &text[..start];
    let end = before.find(['{', '[', '(', '\n']).unwrap_or(start);
    let words = before[..end].trim_end_matches(char::is_alphanumeric);
    words.trim_end_matches([' ', ':', '"', '\n'])
}

fn cause(error: &DataFusionError) -> String {
    match error {
        DataFusionError::Context(_, inner) | DataFusionError::Diagnostic(_, inner) => cause(inner),
        DataFusionError::Shared(inner) => cause(inner),
        DataFusionError::Collection(errors) => errors.first().map(cause).unwrap_or_default(),
        DataFusionError::External(inner) => external_cause(inner.as_ref()),
        DataFusionError::ArrowError(inner, _) => arrow_cause(inner),
        DataFusionError::SchemaError(inner, _) => schema_cause(inner),
        DataFusionError::SQL(inner, _) => match inner.as_ref() {
            ParserError::ParserError(text) | ParserError::TokenizerError(text) => {
                format!("syntax error: {text}")
            }
            other => other.to_string(),
        },
        DataFusionError::NotImplemented(text) => format!("not supported: {}", feature(text)),
        DataFusionError::Internal(text) => text.clone(),
        other => other.message().into_owned(),
    }
}

/// DataFusion names some features by a dump of their syntax tree.
fn feature(text: &str) -> String {
    let node = |prefix| {
        text.strip_prefix(prefix)
            .and_then(|dump: &str| dump.split(|c: char| !c.is_alphabetic()).next())
    };
    match (
        node("Physical plan does not support logical expression "),
        node("Unsupported ast node in sqltorel: "),
    ) {
        (Some("ScalarSubquery" | "Exists" | "InSubquery" | "SetComparison"), _) => {
            "a subquery of this form in this place; write it as a join".to_owned()
        }
        (Some("OuterReferenceColumn"), _) => {
            "this use of an outer table's column; write it as a join".to_owned()
        }
        (Some("AggregateFunction"), _) => "an aggregate in this clause".to_owned(),
        (Some("WindowFunction"), _) => {
            "a window function in this clause; use QUALIFY or a subquery".to_owned()
        }
        (Some("Unnest"), _) => {
            "unnest in this clause; use it in a select list or in FROM".to_owned()
        }
        (Some("GroupingSet"), _) => "ROLLUP, CUBE or GROUPING SETS inside an expression".to_owned(),
        (Some(kind), _) | (_, Some(kind)) => format!("{kind} expressions"),
        _ => text.to_owned(),
    }
}

fn external_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error
        .downcast_ref()
        .map(cause)
        .or_else(|| error.downcast_ref().map(arrow_cause))
        .unwrap_or_else(|| error.to_string())
}

fn arrow_cause(error: &ArrowError) -> String {
    match error {
        ArrowError::ExternalError(inner) => external_cause(inner.as_ref()),
        ArrowError::DivideByZero => "division by zero".to_owned(),
        ArrowError::ArithmeticOverflow(text) => {
            text.replace("Overflow happened on:", "overflow in")
        }
        ArrowError::CastError(text)
        | ArrowError::ComputeError(text)
        | ArrowError::InvalidArgumentError(text)
        | ArrowError::ParseError(text) => text.clone(),
        other => other.to_string(),
    }
}

fn schema_cause(error: &SchemaError) -> String {
    match error {
        SchemaError::FieldNotFound {
            field,
            valid_fields,
        } => unknown_column(field, valid_fields),
        SchemaError::AmbiguousReference { field } => ambiguous_column(&field.name),
        other => other.to_string(),
    }
}

pub(crate) fn ambiguous_column(name: &str) -> String {
    format!("column \"{name}\" is ambiguous; qualify it with its table, or spell it exactly")
}

fn unknown_column(column: &Column, known: &[Column]) -> String {
    let suggestion = closest(&column.name, known.iter().map(|known| known.name.as_str()))
        .and_then(|name| known.iter().find(|known| known.name == name))
        // If the name is right, then the table is wrong.
        .map(|known| {
            if known.name == column.name {
                known.flat_name()
            } else {
                known.name.clone()
            }
        });
    unknown("column", &column.flat_name(), suggestion.as_deref())
}

pub(crate) fn unknown(kind: &str, name: &str, suggestion: Option<&str>) -> String {
    let hint = suggestion
        .map(|other| format!("; did you mean \"{other}\"?"))
        .unwrap_or_default();
    format!("unknown {kind} \"{name}\"{hint}")
}

/// The candidate that `name` is most likely a misspelling of.
pub(crate) fn closest<'a>(
    name: &str,
    candidates: impl Iterator<Item = &'a str>,
) -> Option<&'a str> {
    let comparable = |name: &str| name.chars().take(64).collect::<String>().to_lowercase();
    let name = comparable(name);
    let length = name.chars().count();
    // One slip is allowed for every three letters. A name that lacks a prefix or a suffix comes last.
    let distance = |candidate: &str| {
        let candidate = comparable(candidate);
        let edits = strsim::damerau_levenshtein(&name, &candidate);
        let is_part = length > 2 && (candidate.starts_with(&name) || candidate.ends_with(&name));
        let most_edits = (length.max(candidate.chars().count()) / 3).max(usize::from(length == 2));
        (edits <= most_edits.min(3) || is_part && edits <= 2 * length).then_some(edits)
    };
    candidates
        .filter_map(|candidate| Some((distance(candidate)?, candidate)))
        .min_by_key(|(edits, _)| *edits)
        .map(|(_, candidate)| candidate)
}
