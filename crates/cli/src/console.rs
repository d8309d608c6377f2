//! Messages and progress. Unlike `println!`, nothing here panics when a stream is closed.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use pennon::{Progress, SessionBuilder};

use crate::failure::Result;
use crate::render::text::escape_lines;

/// Prints lines of a result on standard output.
pub fn say(text: &str) -> Result<()> {
    Ok(io::stdout().write_all(escape_lines(text).as_bytes())?)
}

/// Prints lines on standard error. If that fails, there is nowhere left to say so.
pub fn note(text: &str) {
    let _ = io::stderr().write_all(escape_lines(text).as_bytes());
}

/// "1 row", "2,000 rows".
pub fn counted(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        HumanCount(count),
        if count == 1 { "" } else { "s" }
    )
}

/// Shows a session's progress, in rows, if standard error is a terminal.
#[derive(Clone, Default)]
pub struct Bar(Arc<Mutex<Option<ProgressBar>>>);

impl Bar {
    pub fn follow(&self, session: SessionBuilder) -> SessionBuilder {
        let bar = self.clone();
        session.on_progress(move |progress| {
            let mut shown = bar.shown();
            draw(shown.get_or_insert_with(ProgressBar::no_length), progress);
        })
    }

    /// Takes the bar off the screen, until there is more progress.
    pub fn clear(&self) {
        if let Some(shown) = self.shown().take() {
            shown.finish_and_clear();
        }
    }

    fn shown(&self) -> MutexGuard<'_, Option<ProgressBar>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn draw(bar: &ProgressBar, progress: Progress) {
    let template = match progress.total {
        Some(_) => "{wide_bar} {human_pos} of {human_len} rows, {eta} left",
        None => "{spinner} {human_pos} rows in {elapsed}",
    };
    if let Ok(style) = ProgressStyle::with_template(template) {
        bar.set_style(style);
    }
    bar.update(|state| {
        state.set_len(progress.total.unwrap_or(u64::MAX));
        state.set_pos(progress.done);
    });
}
