//! Logging and the panic hook. Both are process-wide, so only a front end installs them.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

/// The message and source location of the last few panics. This is global because the thread that
/// turns a panic into an error may not be the one that panicked.
static PANICS: Mutex<VecDeque<(String, String)>> = Mutex::new(VecDeque::new());
const KEPT_PANICS: usize = 16;

/// Logs to standard error as `PENNON_LOG` asks, and keeps panics quiet until they are reported as
/// errors.
pub fn install() {
    std::panic::set_hook(Box::new(|panic| {
        let message = message_of(panic.payload()).to_owned();
        let place = panic.location().map_or_else(String::new, |at| {
            format!("{}:{}", from_crate(at.file()), at.line())
        });
        tracing::error!(place, "panic: {message}");
        let mut panics = PANICS.lock().unwrap_or_else(PoisonError::into_inner);
        panics.truncate(KEPT_PANICS - 1);
        panics.push_front((message, place));
    }));
    match std::env::var("PENNON_LOG").map(|wanted| wanted.parse::<Targets>()) {
        Ok(Ok(targets)) => {
            // The AWS SDK logs whole replies, with the credentials in them.
            let targets = targets.with_target("aws_", LevelFilter::OFF);
            let lines = tracing_subscriber::fmt::layer()
                .with_writer(std::io::stderr)
                .with_span_events(FmtSpan::CLOSE);
            // This fails only if a subscriber is already installed.
            let _ = tracing::subscriber::set_global_default(
                tracing_subscriber::registry().with(lines).with(targets),
            );
        }
        Ok(Err(error)) => eprintln!("warning: PENNON_LOG is ignored: {error}"),
        Err(_) => {}
    }
}

/// A source file's path from its crate's folder on, without the folders of the machine that built
/// it.
fn from_crate(path: &str) -> &str {
    let crate_start = path.rfind("/src/").and_then(|end| path[..end].rfind('/'));
    crate_start.map_or(path, |slash| &path[slash + 1..])
}

fn message_of(payload: &(dyn Any + Send)) -> &str {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    formatted
        .or(payload.downcast_ref::<&str>().copied())
        .unwrap_or("unknown cause")
}

/// A panic's message, with its place if [`install`] has been called.
pub(crate) fn describe_panic(payload: &(dyn Any + Send)) -> String {
    let message = message_of(payload);
    let panics = PANICS.lock().unwrap_or_else(PoisonError::into_inner);
    match panics.iter().find(|(known, _)| known == message) {
        Some((_, place)) => format!("{message} (at {place})"),
        None => message.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use crate::Error;

    #[test]
    fn an_error_has_the_message_and_the_place_of_a_panic_on_another_thread() {
        super::install();
        let line = line!() + 1;
        let payload = std::thread::spawn(|| panic!("row {}", 7))
            .join()
            .unwrap_err();
        let expected = format!("internal error: row 7 (at format/src/diagnostics.rs:{line})");
        assert_eq!(Error::from_panic(payload).to_string(), expected);
    }
}
