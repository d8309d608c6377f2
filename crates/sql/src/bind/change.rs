//! INSERT, UPDATE, DELETE and CREATE TABLE.

use arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, internal_err, plan_err};
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    Assignment, AssignmentTarget, CreateTable, Delete, DictionaryField, Expr, FromTable, Ident,
    Insert, ObjectName, Query, SelectItem, TableFactor, TableObject, Update,
};

use super::scope::{respell, spelling};
use super::values::{column_name, select_if_computed};
use super::{Binder, bare_values, build, last_ident};
use crate::message::{closest, unknown};
use crate::syntax::Marker;

/// A new value for the field at the end of a path, or for the value itself if the path is empty.
pub(crate) struct Setting<'a> {
    pub(crate) path: &'a [Ident],
    pub(crate) value: &'a Expr,
}

impl Binder<'_> {
    pub(super) fn insert(&mut self, insert: &mut Insert) -> Result<()> {
        let is_marker = |column: &mut ObjectName| {
            last_ident(column).is_some_and(|name| Marker::BY_NAME.is(name))
        };
        let is_by_name = insert.columns.iter_mut().any(is_marker);
        if let Some(source) = &mut insert.source {
            if is_by_name {
                insert.columns = self.source_by_name(source)?;
            } else {
                self.source_by_position(source)?;
            }
        }
        if let TableObject::TableName(name) = &insert.table {
            let table = self.stored_table(name)?;
            for column in insert.columns.iter_mut().filter_map(last_ident) {
                respell(column, table.columns.iter())?;
            }
        }
        Ok(())
    }

    fn source_by_position(&mut self, source: &mut Query) -> Result<()> {
        select_if_computed(&mut source.body)?;
        // Bare VALUES stay as they are, so that DataFusion gives them the table's column types.
        if bare_values(source) {
            return self.expressions(&mut source.body);
        }
        self.query(source).map(drop)
    }

    /// Has the source select its columns in the order of the names that are returned.
    fn source_by_name(&mut self, source: &mut Box<Query>) -> Result<Vec<ObjectName>> {
        if bare_values(source) {
            return plan_err!("INSERT ... BY NAME takes a query, since VALUES have no names");
        }
        let columns = self.query(source)?.columns;
        let names = || columns.iter().map(|name| build::quoted(name));
        build::enclose(source, None)?;
        let items = names().map(|name| SelectItem::UnnamedExpr(Expr::Identifier(name)));
        build::select_of(&mut source.body)?.projection = items.collect();
        Ok(names().map(|name| vec![name].into()).collect())
    }

    pub(super) fn delete(&mut self, delete: &mut Delete) -> Result<()> {
        let (FromTable::WithFromKeyword(tables) | FromTable::WithoutKeyword(tables)) =
            &mut delete.from;
        self.tables(tables)?;
        self.expressions(&mut delete.selection)
    }

    pub(super) fn create_table(&mut self, create: &mut CreateTable) -> Result<()> {
        let Some(query) = &mut create.query else {
            return Ok(());
        };
        let width = self.query(query)?.columns.len();
        // DataFusion parses a query's column names as SQL when it casts them, so give them plain
        // names.
        if !create.columns.is_empty() {
            let names: Vec<_> = (1..=width).map(column_name).collect();
            build::enclose(query, Some(build::table_alias("query", &names)))?;
        }
        Ok(())
    }

    /// Binds an UPDATE, merging assignments to struct fields into one for each column. DataFusion
    /// would look only at the last name of `meta.source`.
    pub(super) fn update(&mut self, update: &mut Update) -> Result<()> {
        self.tables(std::slice::from_mut(&mut update.table))?;
        self.expressions(&mut update.assignments)?;
        self.expressions(&mut update.selection)?;

        let TableFactor::Table { name, .. } = &update.table.relation else {
            return internal_err!("the table of an UPDATE was not checked");
        };
        let schema = self
            .context
            .get_table_source(object_name_to_table_reference(name.clone(), false)?)?
            .schema();
        let targets = update
            .assignments
            .iter()
            .map(|each| self.target(&each.target))
            .collect::<Result<Vec<_>>>()?;
        let mut assignments = Vec::new();
        for field in schema.fields() {
            let own = targets
                .iter()
                .zip(&update.assignments)
                .filter(|((column, _), _)| column == field.name());
            let settings: Vec<_> = own
                .map(|((_, path), each)| Setting {
                    path,
                    value: &each.value,
                })
                .collect();
            if !settings.is_empty() {
                let value = new_value(
                    self.scope.relations[0].column(field.name()),
                    field,
                    &settings,
                )?;
                let target = AssignmentTarget::ColumnName(ObjectName::from(vec![build::quoted(
                    field.name(),
                )]));
                assignments.push(Assignment { target, value });
            }
        }
        update.assignments = assignments;
        Ok(())
    }

    /// The column that an assignment sets, and the path to a field inside it.
    fn target(&self, target: &AssignmentTarget) -> Result<(String, Vec<Ident>)> {
        let AssignmentTarget::ColumnName(name) = target else {
            return internal_err!("an assignment was not checked");
        };
        let path: Vec<_> = name
            .0
            .iter()
            .filter_map(|part| part.as_ident().cloned())
            .collect();
        let Some(found) = self.scope.resolve(&path)? else {
            let written = path
                .iter()
                .map(|part| part.value.as_str())
                .collect::<Vec<_>>()
                .join(".");
            let last = path.last().map_or("", |part| part.value.as_str());
            let suggestion = closest(last, self.scope.column_names().map(String::as_str));
            return plan_err!("{}", unknown("column", &written, suggestion));
        };
        Ok((found.name, path[found.parts..].to_vec()))
    }
}

/// A value with some of its fields set. As in PostgreSQL, a struct that was NULL gets NULL in its
/// other fields.
pub(crate) fn new_value(old: Expr, field: &Field, settings: &[Setting]) -> Result<Expr> {
    match settings {
        [] => return Ok(old),
        [Setting { path: [], value }] => return Ok((*value).clone()),
        _ if settings.iter().any(|setting| setting.path.is_empty()) => {
            return plan_err!("UPDATE sets \"{}\" more than once", field.name());
        }
        _ => {}
    }
    let DataType::Struct(children) = field.data_type() else {
        return plan_err!(
            "\"{}\" is not a struct, so it has no field to set",
            field.name()
        );
    };
    let names = || children.iter().map(|child| child.name().as_str());
    let mut below = Vec::new();
    for Setting { path, value } in settings {
        let written = &path[0].value;
        let Some(name) = spelling(written, names())? else {
            return plan_err!(
                "{}",
                unknown("struct field", written, closest(written, names()))
            );
        };
        below.push((name, &path[1..], *value));
    }
    let entry = |child: &Field| {
        let own = below.iter().filter(|(name, ..)| name == child.name());
        let settings: Vec<_> = own
            .map(|(_, path, value)| Setting { path, value })
            .collect();
        let value = new_value(
            build::with_fields(old.clone(), [child.name().as_str()]),
            child,
            &settings,
        )?;
        Ok(DictionaryField {
            key: build::quoted(child.name()),
            value: Box::new(value),
        })
    };
    children
        .iter()
        .map(|child| entry(child))
        .collect::<Result<_>>()
        .map(Expr::Dictionary)
}
