//! Messages and progress. Unlike `println!`, nothing here panics when a stream is closed.

use std::io::{self, Write};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use pennon::Progress;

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

/// Draws progress in rows. The bar hides itself unless standard error is a terminal.
pub fn draw_progress(bar: &ProgressBar, progress: Progress) {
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
