//! The commands. Each is a struct of its arguments with a `run` method, listed here.

mod fresh;
mod inspect;
mod upkeep;
mod versions;
#[cfg(feature = "distributed")]
pub mod worker;
mod write;

use clap::Subcommand;

use crate::failure::Result;
use crate::sql::Sql;

#[derive(Subcommand)]
pub enum Command {
    /// Run SQL statements, or open a shell
    Sql(Sql),
    /// Write files or other datasets into a dataset
    Import(write::Import),
    /// Update, insert or delete rows by key, as one new version
    Merge(write::Merge),
    /// Add or replace rows by key, without a new version. A column that the source lacks becomes
    /// NULL, unless you pass --partial
    Upsert(fresh::Upsert),
    /// Delete rows by key, without a new version
    Delete(fresh::Write),
    /// Turn the log of upserts and deletes into a generation
    Flush(fresh::Flush),
    /// Keep or drop the upserts and deletes that a restore has set aside
    SetAside(fresh::SetAside),
    /// Fold upserts and deletes into the base table, and rewrite small and mostly deleted fragments
    Compact(upkeep::Compact),
    /// Store zone maps for data files that another writer made
    Analyze(upkeep::Analyze),
    /// Read a whole dataset and name what is damaged
    Check(upkeep::Check),
    /// Remove old versions, and files that no version uses
    Vacuum(upkeep::Vacuum),
    /// Show a dataset's size, layout and columns
    Info(inspect::Info),
    /// List a dataset's versions, oldest first
    History(inspect::History),
    /// Name a version, or list or delete tags
    Tag(versions::Name),
    /// Start a branch from a version, or list or delete branches
    Branch(versions::Name),
    /// Bring back an earlier version, as a new one
    Restore(versions::Restore),
    /// Serve parts of the queries that `sql --workers` spreads
    #[cfg(feature = "distributed")]
    Worker(worker::Worker),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Sql(command) => command.run(),
            Self::Import(command) => command.run(),
            Self::Merge(command) => command.run(),
            Self::Upsert(command) => command.run(),
            Self::Delete(command) => command.delete(),
            Self::Flush(command) => command.run(),
            Self::SetAside(command) => command.run(),
            Self::Compact(command) => command.run(),
            Self::Analyze(command) => command.run(),
            Self::Check(command) => command.run(),
            Self::Vacuum(command) => command.run(),
            Self::Info(command) => command.run(),
            Self::History(command) => command.run(),
            Self::Tag(command) => command.tag(),
            Self::Branch(command) => command.branch(),
            Self::Restore(command) => command.run(),
            #[cfg(feature = "distributed")]
            Self::Worker(command) => command.run(),
        }
    }
}
