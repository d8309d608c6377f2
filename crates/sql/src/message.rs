//! Errors as users should read them.

use arrow::error::ArrowError;
use datafusion::common::{Column, DataFusionError, SchemaError};
use datafusion::sql::sqlparser::parser::ParserError;

/// DataFusion quotes whole expressions and plans, which can be megabytes long.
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

/// The cause of an error, without DataFusion's wrappers, backtraces and requests for bug reports.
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
    if let Some((end, _)) = text.char_indices().nth(MAX_CHARS) {
        text.replace_range(end.., "...");
    }
    LABELS
        .iter()
        .fold(text, |text, label| text.replace(label, ""))
        .trim()
        .to_owned()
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
        (_, Some(kind)) => format!("{kind} expressions"),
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
    let similarity = |candidate: &str| {
        let candidate = comparable(candidate);
        let edits = strsim::normalized_damerau_levenshtein(&name, &candidate);
        if name.len() > 2 && candidate.contains(&name) {
            edits.max(0.5)
        } else {
            edits
        }
    };
    candidates
        .map(|candidate| (similarity(candidate), candidate))
        .filter(|(score, _)| *score >= 0.5)
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|(_, candidate)| candidate)
}
