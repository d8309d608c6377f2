//! `tag`, `branch` and `restore`: the commands that name versions, and go back to them.

use clap::Args;
use pennon::{Reference, Table, Version};

use crate::console::say;
use crate::failure::Result;
use crate::flags::{Writing, perform};
use crate::render::{self, Column, Kind};
use crate::values;

#[derive(Args)]
pub struct Name {
    /// The dataset, or one of its branches
    dataset: String,
    /// The name to give [default: list those that exist]
    name: Option<String>,
    /// A number, a tag or a time [default: the latest, with every upsert and delete folded in]
    #[arg(long, value_name = "N|TAG|TIME", value_parser = values::version, requires = "name")]
    version: Option<Version>,
    /// Delete it instead
    #[arg(long, requires = "name", conflicts_with = "version")]
    delete: bool,
    #[command(flatten)]
    writing: Writing,
}

impl Name {
    fn on_table<T>(&self, call: impl FnOnce(&Table) -> pennon::Result<T>) -> Result<T> {
        perform(self.writing.session(), |session| {
            call(&session.open(&self.dataset)?)
        })
    }

    pub fn tag(self) -> Result<()> {
        match &self.name {
            None => list(["tag", "branch", "version"], self.on_table(Table::tags)?),
            Some(name) if self.delete => {
                self.on_table(|table| table.delete_tag(name))?;
                say(&format!("Deleted the tag {name}"))
            }
            Some(name) => {
                let version = self.on_table(|table| table.tag(name, self.version.clone()))?;
                say(&format!("Tagged version {version} as {name}"))
            }
        }
    }

    pub fn branch(self) -> Result<()> {
        match &self.name {
            None => list(
                ["branch", "parent", "from version"],
                self.on_table(Table::branches)?,
            ),
            Some(name) if self.delete => {
                self.on_table(|table| table.delete_branch(name))?;
                say(&format!("Deleted the branch {name}"))
            }
            Some(name) => say(&self.on_table(|table| {
                let branch = table.create_branch(name, self.version.clone())?;
                Ok(format!(
                    "Started {} from version {}",
                    branch.path(),
                    branch.version()?
                ))
            })?),
        }
    }
}

fn list([name, branch, version]: [&'static str; 3], references: Vec<Reference>) -> Result<()> {
    let columns = [
        Column::new(name, Kind::Text),
        Column::new(branch, Kind::Text),
        Column::new(version, Kind::Number),
    ];
    let row = |of: Reference| {
        [
            of.name,
            of.branch.unwrap_or_else(|| "main".into()),
            of.version.to_string(),
        ]
    };
    render::print_listing(columns, references.into_iter().map(row))
}

#[derive(Args)]
pub struct Restore {
    /// The dataset to roll back
    dataset: String,
    /// The version to bring back: its number, its tag, or a time such as 2026-01-31T12:00:00Z
    #[arg(long, value_name = "N|TAG|TIME", value_parser = values::version)]
    version: Version,
    #[command(flatten)]
    writing: Writing,
}

impl Restore {
    pub fn run(self) -> Result<()> {
        let change = perform(self.writing.session(), |session| {
            session.open(&self.dataset)?.restore(self.version)
        })?;
        self.writing.work.report(change.stats);
        let (version, before) = (change.version, change.version - 1);
        say(&format!(
            "Restored {} as version {version}; version {before} has what it held until now",
            self.dataset
        ))
    }
}
