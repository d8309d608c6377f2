//! Runs a call's work on another thread, so that the caller's is free to notice Ctrl-C.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use pennon::{Error, Interrupt, Result};
use pyo3::prelude::*;
use tokio::runtime::{Builder, Handle};

use crate::errors::{ForkError, caught, exception};

const SIGNAL_INTERVAL: Duration = Duration::from_millis(20);
/// How long interrupted work has to end by itself. A read of a source that is blocked never does.
const INTERRUPT_GRACE: Duration = Duration::from_secs(2);
const FORK_GRACE: Duration = Duration::from_secs(1);

/// The calls in progress. It rises only under the GIL, and in a forked child it keeps those of the parent for good.
static RUNNING: AtomicUsize = AtomicUsize::new(0);

fn helpers(_: Python) -> PyResult<Handle> {
    // Locked only under the GIL, so never while another thread forks.
    static HELPERS: Mutex<Option<(u32, Handle)>> = Mutex::new(None);
    let mut current = HELPERS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, handle)) = current.as_ref().filter(|(process, _)| *process == std::process::id()) {
        return Ok(handle.clone());
    }
    if RUNNING.load(SeqCst) > 0 {
        return Err(ForkError::new_err(
            "this process was forked in the middle of a call to Pennon, whose locks may never be released; \
             fork between calls, or use the 'spawn' or 'forkserver' start method",
        ));
    }
    let runtime = Builder::new_current_thread().thread_name("pennon-call").thread_stack_size(8 << 20).build()?;
    Ok(current.insert((std::process::id(), Box::leak(Box::new(runtime)).handle().clone())).1.clone())
}

/// Lets other threads' calls end. It keeps the GIL, so that no more begin.
#[pyfunction]
pub fn before_fork() {
    let started = Instant::now();
    while RUNNING.load(SeqCst) > 0 && started.elapsed() < FORK_GRACE {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Waits for `work` without the GIL.
pub fn call<T: Send + 'static>(py: Python, work: impl FnOnce() -> Result<T> + Send + 'static) -> PyResult<T> {
    call_under(py, &Interrupt::new(), work)
}

/// The same, for work that an earlier call may have started under `interrupt`.
pub fn call_under<T: Send + 'static>(
    py: Python,
    interrupt: &Interrupt,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let (helpers, scope, (sender, mut receiver)) = (helpers(py)?, interrupt.clone(), mpsc::sync_channel(1));
    RUNNING.fetch_add(1, SeqCst);
    let task = move || {
        let outcome = caught(|| scope.scope(work));
        RUNNING.fetch_sub(1, SeqCst);
        let _ = sender.send(outcome);
    };
    caught(|| Ok(helpers.spawn_blocking(task))).map_err(exception)?;
    let mut wait = |longest| {
        let receiver = &mut receiver;
        py.detach(move || receiver.recv_timeout(longest))
    };
    loop {
        match wait(SIGNAL_INTERVAL) {
            Ok(outcome) => return outcome.map_err(exception),
            Err(RecvTimeoutError::Disconnected) => return Err(exception(Error::internal("a call gave no outcome"))),
            Err(RecvTimeoutError::Timeout) => {}
        }
        if let Err(raised) = py.check_signals() {
            interrupt.trigger();
            let _ = wait(INTERRUPT_GRACE);
            return Err(raised);
        }
    }
}
