//! The arguments of `Table.search`.

use pennon::{Result, Search, Table};
use pyo3::prelude::*;

use crate::input::Parameter;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct SearchRequest {
    text: Option<String>,
    text_columns: Option<Vec<String>>,
    vector: Option<Vec<f64>>,
    vectors: Option<Vec<Vec<f64>>>,
    vector_column: Option<String>,
    metric: Option<String>,
    columns: Option<Vec<String>>,
    filter: Option<String>,
    positional: Vec<Parameter>,
    named: Vec<(String, Parameter)>,
    limit: Option<usize>,
    offset: Option<usize>,
}

impl SearchRequest {
    pub fn on(self, table: &Table) -> Result<Search> {
        let mut search = table.search().offset(self.offset.unwrap_or(0));
        if let Some(words) = self.text {
            search = search.text(words);
        }
        if let Some(columns) = self.text_columns {
            search = search.text_columns(columns);
        }
        if let Some(items) = self.vector {
            search = search.vector(items);
        }
        if let Some(vectors) = self.vectors {
            search = search.vectors(vectors);
        }
        if let Some(column) = self.vector_column {
            search = search.vector_column(column);
        }
        if let Some(metric) = self.metric {
            search = search.metric(metric);
        }
        if let Some(columns) = self.columns {
            search = search.columns(columns);
        }
        if let Some(condition) = self.filter {
            search = search.filter(condition);
        }
        for parameter in self.positional {
            search = search.bind(parameter.value()?);
        }
        for (name, parameter) in self.named {
            search = search.bind_named(&name, parameter.value()?);
        }
        if let Some(rows) = self.limit {
            search = search.limit(rows);
        }
        Ok(search)
    }
}
