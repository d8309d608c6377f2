//! CREATE TABLE and CREATE VIEW.

use std::sync::Arc;

use datafusion::common::Constraint;
use datafusion::datasource::ViewTable;
use datafusion::logical_expr::{CreateMemoryTable, CreateView, LogicalPlan};
use datafusion::sql::parser::Statement as Syntax;
use datafusion::sql::sqlparser::ast;
use pennon_format::Manifest;

use super::Run;
use crate::catalog::is_path;
use crate::error::from_engine;
use crate::{Error, ImportOptions, Mode, Result};

/// Clears the TEMPORARY flag of a CREATE TABLE, and returns whether it was set. DataFusion plans an
/// in-memory table from a statement without the flag.
pub(super) fn take_temporary(syntax: &mut Syntax) -> bool {
    let Syntax::Statement(statement) = syntax else {
        return false;
    };
    if let ast::Statement::CreateTable(table) = &mut **statement {
        std::mem::take(&mut table.temporary)
    } else {
        false
    }
}

impl Run {
    /// Stores the view's plan as written. DataFusion would first apply the casts and the limits of
    /// its own dialect.
    pub(super) fn create_view(&self, view: CreateView) -> Result<()> {
        let context = &self.session.0.context;
        if !view.or_replace
            && context
                .table_exist(view.name.clone())
                .map_err(from_engine)?
        {
            return Err(Error::invalid(format!(
                "a table or view named {} exists already",
                view.name
            )));
        }
        self.state.optimize(&view.input).map_err(from_engine)?;
        view.input
            .schema()
            .as_ref()
            .clone()
            .strip_qualifiers()
            .check_names()
            .map_err(from_engine)?;
        let table = Arc::new(ViewTable::new(
            Arc::unwrap_or_clone(view.input),
            view.definition,
        ));
        context
            .deregister_table(view.name.clone())
            .map_err(from_engine)?;
        context
            .register_table(view.name, table)
            .map(drop)
            .map_err(from_engine)
    }

    pub(super) fn create(&self, table: CreateMemoryTable) -> Result<u64> {
        let name = table.name.table();
        let catalog = &self.session.0.catalog;
        if table.name.schema().is_some() {
            return Err(Error::invalid(format!(
                "to create a dataset at a path, quote it: '{}'",
                table.name
            )));
        }
        let path = match (catalog.path_of(name), self.session.folder()) {
            (Some(path), _) => path,
            _ if is_path(name) => name.to_owned(),
            (_, Some(folder)) => format!("{folder}/{name}.lance"),
            (_, None) => {
                let advice =
                    format!("give a path, such as '{name}.lance', or use CREATE TEMPORARY TABLE");
                return Err(Error::invalid(format!(
                    "there is no folder to create {name} in; {advice}"
                )));
            }
        };
        if !table.column_defaults.is_empty() {
            return Err(Error::unsupported(
                "not supported: DEFAULT, which a Lance dataset cannot store",
            ));
        }
        let mut key = Vec::new();
        for constraint in table.constraints.iter() {
            let (Constraint::PrimaryKey(columns), true) = (constraint, key.is_empty()) else {
                return Err(Error::unsupported(
                    "not supported: a constraint other than one PRIMARY KEY",
                ));
            };
            key.extend(
                columns
                    .iter()
                    .map(|&column| table.input.schema().field(column).name().clone()),
            );
        }
        let store = self.session.store(&path)?;
        let mut inserted = 0;
        if !table.if_not_exists || Manifest::try_latest(&store)?.is_none() {
            let options = ImportOptions::default().key(key).mode(if table.or_replace {
                Mode::Overwrite
            } else {
                Mode::Create
            });
            let rows = self.rows(self.state.clone(), (*table.input).clone())?;
            let is_declared = matches!(*table.input, LogicalPlan::EmptyRelation(_));
            let feed = if is_declared {
                rows.into_feed()
            } else {
                rows.into_nullable_feed()
            };
            inserted = pennon_table::import(&store, feed, &options, &self.job)?.inserted;
        }
        if !is_path(name) {
            catalog.register_path(name, &path)?;
        }
        Ok(inserted)
    }
}
