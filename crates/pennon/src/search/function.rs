//! `pennon_search(table, column, words)`.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{ScalarValue, plan_err};
use datafusion::logical_expr::Expr;
use pennon_sql::OwnTables;
use pennon_table::Search;

use super::SearchTable;
use crate::catalog::Catalog;
use crate::error::{EngineResult, to_engine};

/// Finds tables in a session's catalog, unless the statement has its own of that name.
#[derive(Debug)]
pub(crate) struct SearchFunction(pub(crate) Arc<Catalog>);

impl TableFunctionImpl for SearchFunction {
    fn call_with_args(&self, args: TableFunctionArgs) -> EngineResult<Arc<dyn TableProvider>> {
        let values: Option<Vec<_>> = args.exprs().iter().map(Expr::as_literal).collect();
        let arguments = values.as_deref().and_then(|values| match values {
            [table, columns, words] => {
                // As in any function, NULL matches nothing.
                let words = if words.is_null() {
                    ""
                } else {
                    words.try_as_str()??
                };
                Some((table.try_as_str()??, names(columns)?, words.to_owned()))
            }
            _ => None,
        });
        let Some((name, columns, words)) = arguments else {
            return plan_err!(
                "pennon_search takes a table's path or name, a column's name or a list of them, \
                 and the words to find, each in quotes"
            );
        };
        let own = args.session().config().get_extension::<OwnTables>();
        let own = own.as_ref().and_then(|own| own.0.downcast_ref::<Catalog>());
        let table = self.0.dataset(name, own).map_err(to_engine)?;
        let search = Search { columns, words };
        search.check(table.planned().schema()).map_err(to_engine)?;
        Ok(Arc::new(SearchTable::new(table, search)))
    }
}

/// A name, or a list of them.
fn names(value: &ScalarValue) -> Option<Vec<String>> {
    let ScalarValue::List(lists) = value else {
        return Some(vec![value.try_as_str()??.to_owned()]);
    };
    let items = lists.iter().next()??;
    let items = cast(&items, &DataType::Utf8)
        .ok()
        .filter(|_| items.data_type().is_string())?;
    let items = items.as_string::<i32>().iter();
    items.map(|name| name.map(str::to_owned)).collect()
}
