//! The columns that a version would have after a change. A field keeps its id for as long as its
//! stored values stay valid.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField, Schema as ArrowSchema};
use lance_core::datatypes::{Field, Schema};

use crate::mem_wal::{INDEX_NAME, TOMBSTONE};
use crate::schema::{KEY, KEY_POSITION};
use crate::{Error, Manifest, Result, TableSchema};

/// A column to add, or a field of the struct that `parents` lead to.
#[derive(Clone, Debug)]
pub struct NewField {
    pub parents: Vec<String>,
    pub field: ArrowField,
}

/// A version's columns while they are being changed. A path leads through structs, also those in
/// lists, and its names may be in any letter case.
pub struct Alteration {
    lance: Schema,
    next_id: i32,
    has_tier: bool,
}

fn position(fields: &[Field], name: &str) -> Option<usize> {
    let lowercase = name.to_lowercase();
    let exact = fields.iter().position(|field| field.name == name);
    exact.or_else(|| (fields.iter()).position(|field| field.name.to_lowercase() == lowercase))
}

fn no_column(path: &[String]) -> Error {
    Error::invalid(format!("the table has no column {}", path.join(".")))
}

fn forget_ids(field: &mut Field) {
    field.id = -1;
    field.children.iter_mut().for_each(forget_ids);
}

/// A field as Lance would store it, with no ids.
fn design(field: &ArrowField) -> Result<Field> {
    let alone = TableSchema::design(&ArrowSchema::new(vec![field.clone()]), Some(&[]))?;
    let mut field = alone.lance.fields[0].clone();
    forget_ids(&mut field);
    Ok(field)
}

impl Alteration {
    pub fn of(manifest: &Manifest) -> Self {
        Self {
            lance: manifest.schema.lance.clone(),
            next_id: manifest.lance.max_field_id().saturating_add(1),
            has_tier: manifest
                .indices
                .iter()
                .any(|index| index.name == INDEX_NAME),
        }
    }

    pub fn finish(self) -> Result<Arc<TableSchema>> {
        if self.has_tier
            && self
                .lance
                .fields
                .iter()
                .any(|field| field.name == TOMBSTONE)
        {
            return Err(Error::invalid(format!(
                "a column cannot be named {TOMBSTONE}: the fresh tier reserves it"
            )));
        }
        TableSchema::of(&self.lance)
    }

    /// The id and the fields of the struct at a path, or -1 and the columns for an empty one.
    fn members(&mut self, path: &[String]) -> Result<(i32, &mut Vec<Field>)> {
        let (mut id, mut fields) = (-1, &mut self.lance.fields);
        for name in path {
            let place = position(fields, name).ok_or_else(|| no_column(path))?;
            let mut field = &mut fields[place];
            while matches!(
                field.data_type(),
                DataType::List(_) | DataType::LargeList(_)
            ) {
                field = field.children.first_mut().ok_or_else(|| no_column(path))?;
            }
            if !field.logical_type.is_struct() || field.is_blob() || field.is_packed_struct() {
                let message = format!("{name} is not a struct whose fields can be changed");
                return Err(Error::invalid(message));
            }
            (id, fields) = (field.id, &mut field.children);
        }
        Ok((id, fields))
    }

    /// The fields around the one at a path, and its place among them.
    fn find(&mut self, path: &[String]) -> Result<(&mut Vec<Field>, usize)> {
        let (name, parents) = path.split_last().ok_or_else(|| no_column(path))?;
        let (_, fields) = self.members(parents)?;
        let place = position(fields, name).ok_or_else(|| no_column(path))?;
        Ok((fields, place))
    }

    pub fn has(&mut self, path: &[String]) -> bool {
        self.find(path).is_ok()
    }

    pub fn add(&mut self, new: &NewField) -> Result<()> {
        let mut field = design(&new.field)?;
        let mut next_id = self.next_id;
        let (parent, fields) = self.members(&new.parents)?;
        if position(fields, &field.name).is_some() {
            let path = [&new.parents[..], &[field.name]].concat().join(".");
            return Err(Error::invalid(format!(
                "the table has a column {path} already"
            )));
        }
        field.set_id(parent, &mut next_id);
        fields.push(field);
        self.next_id = next_id;
        Ok(())
    }

    pub fn drop(&mut self, path: &[String]) -> Result<()> {
        let (fields, place) = self.find(path)?;
        let refuse = |cause| Error::invalid(format!("cannot drop {}: {cause}", path.join(".")));
        if fields.len() == 1 {
            return Err(refuse("it is the only one left"));
        }
        let dropped = Schema {
            fields: vec![fields.remove(place)],
            ..Schema::default()
        };
        if !dropped.unenforced_primary_key().is_empty() {
            return Err(refuse("it is part of the key"));
        }
        Ok(())
    }

    pub fn rename(&mut self, path: &[String], name: &str) -> Result<()> {
        design(&ArrowField::new(name, DataType::Boolean, true))?;
        let (fields, place) = self.find(path)?;
        if position(fields, name).is_some_and(|other| other != place) {
            return Err(Error::invalid(format!(
                "the table has a column {name} already"
            )));
        }
        name.clone_into(&mut fields[place].name);
        Ok(())
    }

    pub fn set_nullable(&mut self, path: &[String], is_nullable: bool) -> Result<()> {
        let (fields, place) = self.find(path)?;
        if is_nullable && fields[place].unenforced_primary_key_position.is_some() {
            let message = format!(
                "{} is part of the key, which cannot be NULL",
                path.join(".")
            );
            return Err(Error::invalid(message));
        }
        fields[place].nullable = is_nullable;
        Ok(())
    }

    /// Makes some top-level columns the key.
    pub fn set_key(&mut self, columns: &[usize]) -> Result<()> {
        if !self.lance.unenforced_primary_key().is_empty() {
            return Err(Error::invalid("the table has a key already"));
        }
        for (&column, position) in columns.iter().zip(1..) {
            let field = &mut self.lance.fields[column];
            field.nullable = false;
            field.unenforced_primary_key_position = Some(position);
            field.metadata.insert(KEY.into(), "true".into());
            field
                .metadata
                .insert(KEY_POSITION.into(), position.to_string());
        }
        Ok(())
    }

    /// Gives a field another type. The column that holds it gets new ids, so it must be written anew.
    /// Returns that column's position.
    pub fn set_type(&mut self, path: &[String], data_type: &DataType) -> Result<usize> {
        let (fields, place) = self.find(path)?;
        let old = &mut fields[place];
        let is_key = old.unenforced_primary_key_position.is_some();
        if old.is_blob() || is_key && data_type.is_nested() {
            let message = format!("cannot make {} {data_type}", path.join("."));
            return Err(Error::invalid(message));
        }
        let mut new = design(&ArrowField::new(&old.name, data_type.clone(), old.nullable))?;
        new.unenforced_primary_key_position = old.unenforced_primary_key_position;
        // What Arrow and Lance note of a field describes its old type.
        let is_of_type =
            |name: &str| name.starts_with("ARROW:") || name.starts_with("lance-encoding:");
        new.metadata
            .extend(old.metadata.drain().filter(|(name, _)| !is_of_type(name)));
        *old = new;

        let (_, column) = self.find(&path[..1])?;
        forget_ids(&mut self.lance.fields[column]);
        self.lance.fields[column].set_id(-1, &mut self.next_id);
        Ok(column)
    }
}
