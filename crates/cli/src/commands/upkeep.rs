//! `compact`, `analyze`, `check` and `vacuum`: the commands that keep a dataset in good shape.

use std::time::Duration;

use clap::Args;
use indicatif::{HumanBytes, HumanCount};
use pennon::VacuumOptions;

use crate::console::{counted, say};
use crate::failure::{Failure, Result};
use crate::flags::{Work, Writing, apply, perform};

#[derive(Args)]
pub struct Compact {
    /// The dataset to compact
    dataset: String,
    #[command(flatten)]
    writing: Writing,
}

impl Compact {
    pub fn run(self) -> Result<()> {
        let done = perform(self.writing.session(), |session| {
            session.open(&self.dataset)?.compact()
        })?;
        self.writing.work.report(done.stats);
        let has_folded = done.fresh_rows_folded + done.stale_rows_removed > 0;
        if has_folded {
            let fresh = counted(done.fresh_rows_folded, "fresh row");
            let stale = counted(done.stale_rows_removed, "stale row");
            say(&format!(
                "Folded {fresh} into the base table, and removed {stale}"
            ))?;
        }
        if done.fresh_rows_left > 0 {
            let left = counted(done.fresh_rows_left, "fresh row");
            say(&format!(
                "Left {left} that a writer has not flushed, or has written meanwhile"
            ))?;
        }
        let rewritten = match done.fragments_removed {
            0 if has_folded => "No fragment to rewrite".into(),
            0 => "Nothing to compact".into(),
            removed => format!(
                "Compacted {} into {}",
                counted(removed, "fragment"),
                HumanCount(done.fragments_added)
            ),
        };
        let left = match done.fragments_left_for_indices {
            0 => String::new(),
            left => format!("; left {} that an index covers", counted(left, "fragment")),
        };
        say(&format!("{rewritten}{left} (version {})", done.version))
    }
}

#[derive(Args)]
pub struct Analyze {
    /// The dataset to analyze
    dataset: String,
    #[command(flatten)]
    writing: Writing,
}

impl Analyze {
    pub fn run(self) -> Result<()> {
        let done = perform(self.writing.session(), |session| {
            session.open(&self.dataset)?.analyze()
        })?;
        self.writing.work.report(done.stats);
        let analyzed = counted(done.files_analyzed, "data file");
        let skipped = HumanCount(done.files_skipped);
        say(&format!(
            "Analyzed {analyzed}; {skipped} already had zone maps"
        ))
    }
}

#[derive(Args)]
pub struct Check {
    /// The dataset to check
    dataset: String,
    #[command(flatten)]
    work: Work,
}

impl Check {
    pub fn run(self) -> Result<()> {
        let found = perform(self.work.session(), |session| {
            session.open(&self.dataset)?.check()
        })?;
        self.work.report(found.stats);
        if found.problems.is_empty() {
            return say(&format!(
                "Checked {}: no problems (version {})",
                counted(found.rows, "row"),
                found.version
            ));
        }
        let count = counted(found.problems.len() as u64, "problem");
        let list = found.problems.join("\n  ");
        Err(Failure::Failed(format!(
            "version {} of {} has {count}:\n  {list}",
            found.version, self.dataset
        )))
    }
}

#[derive(Args)]
pub struct Vacuum {
    /// The dataset to vacuum
    dataset: String,
    /// Keep whatever is newer than this, such as 12h or 30d [default: a week]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,
    /// List the files that would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    writing: Writing,
}

impl Vacuum {
    pub fn run(self) -> Result<()> {
        let options = apply(
            VacuumOptions::default(),
            self.older_than,
            VacuumOptions::older_than,
        )
        .dry_run(self.dry_run);
        let done = perform(self.writing.session(), |session| {
            session.open(&self.dataset)?.vacuum(options)
        })?;
        self.writing.work.report(done.stats);
        if self.dry_run {
            done.files.iter().try_for_each(|file| say(file))?;
        }
        let verb = if self.dry_run {
            "Would remove"
        } else {
            "Removed"
        };
        let versions = counted(done.versions_removed, "version");
        let files = counted(done.files.len() as u64, "file");
        say(&format!(
            "{verb} {versions} and {files} ({})",
            HumanBytes(done.bytes)
        ))
    }
}
