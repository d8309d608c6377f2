//! Ctrl-C, and the signals that would otherwise end the process without a word.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;
use std::{fs, io, thread};

use pennon::Session;
use signal_hook::consts::{SIGBUS, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level;

use crate::failure::{Failure, Result};

/// How long interrupted work has to end by itself. A blocked read of standard input never does.
const GRACE: Duration = Duration::from_secs(1);

static INTERRUPTED: AtomicBool = AtomicBool::new(false);
static IN_SHELL: AtomicBool = AtomicBool::new(false);
static SESSION: Mutex<Option<Session>> = Mutex::new(None);
/// A C string in a `OnceLock`, so that a signal handler can use it with no lock and no allocation.
static UNFINISHED_OUTPUT: OnceLock<CString> = OnceLock::new();

pub fn install() -> io::Result<()> {
    explain_bus_errors()?;
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGXFSZ])?;
    thread::Builder::new()
        .name("signals".into())
        .spawn(move || {
            for signal in &mut signals {
                match signal {
                    SIGINT => interrupt(),
                    SIGTERM => {
                        remove_unfinished_output();
                        let _ = low_level::emulate_default_handler(signal);
                    }
                    // With SIGXFSZ caught, a write past the limit on file sizes fails like any
                    // other.
                    _ => {}
                }
            }
        })?;
    Ok(())
}

/// Runs `work` with Ctrl-C directed at `session`.
pub fn interruptible<T>(session: Session, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
    *current_session() = Some(session.clone());
    let outcome = check().and_then(|()| work(&session));
    // A session removes its spill files when its last clone goes.
    *current_session() = None;
    outcome
}

/// Fails once Ctrl-C has been pressed, for the times when the session has nothing running to stop.
pub fn check() -> Result<()> {
    if INTERRUPTED.load(SeqCst) {
        Err(Failure::Interrupted)
    } else {
        Ok(())
    }
}

/// Forgets any earlier Ctrl-C, and lets the process outlive the next one.
pub fn begin_shell_entry() {
    IN_SHELL.store(true, SeqCst);
    INTERRUPTED.store(false, SeqCst);
}

/// Names the one temporary file to remove if a signal ends the process, when no destructor runs.
pub fn remove_on_exit(path: &Path) {
    if let Ok(path) = CString::new(path.as_os_str().as_bytes()) {
        UNFINISHED_OUTPUT.get_or_init(|| path);
    }
}

fn current_session() -> MutexGuard<'static, Option<Session>> {
    SESSION.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Asks the work to stop. A second Ctrl-C ends the process, as does the end of [`GRACE`] outside
/// the shell.
fn interrupt() {
    if INTERRUPTED.swap(true, SeqCst) {
        abandon();
    }
    if !IN_SHELL.load(SeqCst) {
        thread::spawn(|| {
            thread::sleep(GRACE);
            abandon()
        });
    }
    if let Some(session) = current_session().as_ref() {
        session.interrupt();
    }
}

/// Ends the process at once. It prints nothing, since the work may be stuck on the pipe that it
/// would print to.
fn abandon() -> ! {
    remove_unfinished_output();
    low_level::exit(Failure::Interrupted.status().into())
}

fn remove_unfinished_output() {
    if let Some(path) = UNFINISHED_OUTPUT.get() {
        let _ = fs::remove_file(OsStr::from_bytes(path.as_bytes()));
    }
}

/// Reading a mapped page that is no longer in its file raises SIGBUS. The read can't fail or be
/// skipped, so the error has to be reported from inside the handler, for which there is no safe
/// API.
#[allow(unsafe_code)]
fn explain_bus_errors() -> io::Result<()> {
    const MESSAGE: &[u8] =
        b"error: a data file was truncated, or its disk failed, while it was being read\n";
    static REPORTED: AtomicBool = AtomicBool::new(false);

    // SAFETY: the handler uses only atomics and the async-signal-safe `write`, `unlink` and
    // `_exit`, and its pointers are to statics.
    unsafe {
        // Otherwise Rust's own handler runs first and restores the default, which a second thread's
        // fault then meets.
        libc::signal(SIGBUS, libc::SIG_DFL);
        low_level::register(SIGBUS, || {
            // Other threads return, and fault again until the first has ended the process.
            if !REPORTED.swap(true, SeqCst) {
                libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
                if let Some(path) = UNFINISHED_OUTPUT.get() {
                    libc::unlink(path.as_ptr());
                }
                libc::_exit(1);
            }
        })?;
    }
    Ok(())
}
