//! `pennon_search`, `pennon_nearest` and `pennon_hybrid`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{ScalarValue, plan_err};
use datafusion::logical_expr::Expr;
use datafusion::prelude::SessionContext;
use pennon_sql::OwnTables;
use pennon_table::{Search, TextQuery, VectorQuery};

use super::SearchTable;
use crate::catalog::Catalog;
use crate::error::{EngineResult, to_engine};

const TEXT_ARGUMENTS: &str = "a column's name or a list of them, and the words to find";
const VECTOR_ARGUMENTS: &str = "a column's name, a list of numbers, and perhaps a metric";

/// Finds tables in a session's catalog, unless the statement has its own of that name.
#[derive(Debug)]
struct SearchFunction {
    name: &'static str,
    takes_text: bool,
    takes_vector: bool,
    catalog: Arc<Catalog>,
}

pub(super) fn register(context: &SessionContext, catalog: &Arc<Catalog>) {
    for (name, takes_text, takes_vector) in [
        ("pennon_search", true, false),
        ("pennon_nearest", false, true),
        ("pennon_hybrid", true, true),
    ] {
        let function = SearchFunction {
            name,
            takes_text,
            takes_vector,
            catalog: catalog.clone(),
        };
        context.register_udtf(name, Arc::new(function));
    }
}

impl SearchFunction {
    /// The table's name, and the search. `None` if the arguments don't fit.
    fn read<'a>(&self, arguments: &'a [Expr]) -> Option<(&'a str, Search)> {
        let values: Vec<_> = arguments
            .iter()
            .map(Expr::as_literal)
            .collect::<Option<_>>()?;
        let mut values = values.into_iter();
        let table = values.next()?.try_as_str()??;
        let mut search = Search::new(None, None);
        if self.takes_text {
            let (columns, words) = (names(values.next()?)?, values.next()?);
            // As in any function, NULL matches nothing.
            let words = if words.is_null() {
                String::new()
            } else {
                text(words)?
            };
            search.text = Some(TextQuery { columns, words });
        }
        if self.takes_vector {
            search.vector = Some(VectorQuery {
                column: text(values.next()?)?,
                vectors: [vector(values.next()?)?].into(),
                metric: values
                    .next()
                    .map_or(Some(None), |metric| text(metric).map(Some))?,
            });
        }
        values.next().is_none().then_some((table, search))
    }
}

impl TableFunctionImpl for SearchFunction {
    fn call_with_args(&self, args: TableFunctionArgs) -> EngineResult<Arc<dyn TableProvider>> {
        let Some((name, search)) = self.read(args.exprs()) else {
            let text = self.takes_text.then_some(TEXT_ARGUMENTS).into_iter();
            let parts: Vec<_> = text
                .chain(self.takes_vector.then_some(VECTOR_ARGUMENTS))
                .collect();
            return plan_err!(
                "{} takes a table's path or name; then {}. Names go in single quotes",
                self.name,
                parts.join("; then ")
            );
        };
        let own = args.session().config().get_extension::<OwnTables>();
        let own = own.as_ref().and_then(|own| own.0.downcast_ref::<Catalog>());
        let table = self.catalog.dataset(name, own).map_err(to_engine)?;
        search.check(table.planned().schema()).map_err(to_engine)?;
        Ok(Arc::new(SearchTable::new(table, search)))
    }
}

fn text(value: &ScalarValue) -> Option<String> {
    Some(value.try_as_str()??.to_owned())
}

fn items(value: &ScalarValue) -> Option<ArrayRef> {
    match value {
        ScalarValue::List(lists) => lists.iter().next()?,
        ScalarValue::LargeList(lists) => lists.iter().next()?,
        ScalarValue::FixedSizeList(lists) => lists.iter().next()?,
        _ => None,
    }
}

/// A name, or a list of them.
fn names(value: &ScalarValue) -> Option<Vec<String>> {
    let Some(items) = items(value).filter(|items| items.data_type().is_string()) else {
        return Some(vec![text(value)?]);
    };
    let items = cast(&items, &DataType::Utf8).ok()?;
    let items = items.as_string::<i32>().iter();
    items.map(|name| name.map(str::to_owned)).collect()
}

/// A list of numbers, which may be in quotes as pgvector spells it. NULL gives no items, and a NULL
/// item gives NaN.
fn vector(value: &ScalarValue) -> Option<Vec<f64>> {
    if value.is_null() {
        return Some(Vec::new());
    }
    if let Some(text) = text(value) {
        return pennon_sql::parse_vector(&text);
    }
    let is_vector = |items: &ArrayRef| items.data_type().is_numeric() && !items.is_empty();
    let items = cast(&items(value).filter(is_vector)?, &DataType::Float64).ok()?;
    let items = items.as_primitive::<Float64Type>().iter();
    Some(items.map(|item| item.unwrap_or(f64::NAN)).collect())
}
