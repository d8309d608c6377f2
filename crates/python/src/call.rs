//! Waits for work on other threads, without the GIL, so that the caller's thread is free to notice
//! Ctrl-C.

use std::ops::ControlFlow::{Break, Continue};
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use pennon::{Error, Interrupt, Result};
use pyo3::prelude::*;
use tokio::runtime::{Builder, Handle};

use crate::errors::{ForkError, caught, exception};

const SIGNAL_INTERVAL: Duration = Duration::from_millis(20);
/// How long interrupted work has to end by itself. A read of a source that is blocked never does.
const INTERRUPT_GRACE: Duration = Duration::from_secs(2);
const FORK_GRACE: Duration = Duration::from_secs(1);

/// The number of calls in progress. It rises only under the GIL. A forked child inherits the count
/// of calls that will never end there, and so learns that it was forked during one.
static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// One call, counted in [`RUNNING`] until this is dropped. That must not need the GIL, which
/// [`before_fork`] holds.
struct Running(Handle);

impl Running {
    fn begin(py: Python) -> PyResult<Self> {
        let helpers = helpers(py)?;
        RUNNING.fetch_add(1, SeqCst);
        Ok(Self(helpers))
    }

    fn on_helper<T: Send + 'static>(
        self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Receiver<Result<T>> {
        let (sender, receiver) = mpsc::sync_channel(1);
        self.0.clone().spawn_blocking(move || {
            let outcome = caught(work);
            drop(self);
            let _ = sender.send(outcome);
        });
        receiver
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, SeqCst);
    }
}

/// The pool of helper threads. A forked child has none of its parent's, and makes its own.
fn helpers(_: Python) -> PyResult<Handle> {
    // Locked only under the GIL, so never while another thread forks.
    static HELPERS: Mutex<Option<(u32, Handle)>> = Mutex::new(None);
    let mut current = HELPERS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, handle)) = current
        .as_ref()
        .filter(|(process, _)| *process == std::process::id())
    {
        return Ok(handle.clone());
    }
    if RUNNING.load(SeqCst) > 0 {
        return Err(ForkError::new_err(
            "this process was forked in the middle of a call to Pennon, whose locks may never be released; \
             fork between calls, or use the 'spawn' or 'forkserver' start method",
        ));
    }
    let runtime = Builder::new_current_thread()
        .thread_name("pennon-call")
        .thread_stack_size(8 << 20)
        .build()?;
    // It is never dropped, since that would wait for its threads.
    let handle = Box::leak(Box::new(runtime)).handle();
    *current = Some((std::process::id(), handle.clone()));
    Ok(handle.clone())
}

/// Waits a little for other threads' calls to end. It keeps the GIL, so that no more begin.
#[pyfunction]
pub fn before_fork() {
    let started = Instant::now();
    while RUNNING.load(SeqCst) > 0 && started.elapsed() < FORK_GRACE {
        thread::sleep(Duration::from_millis(1));
    }
}

/// Runs blocking work on a helper thread.
pub fn call<T: Send + 'static>(
    py: Python,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    call_under(py, &Interrupt::new(), work)
}

/// [`call`] with the caller's own interrupt, for work that later calls continue, such as a
/// statement's rows.
pub fn call_under<T: Send + 'static>(
    py: Python,
    interrupt: &Interrupt,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    watch(py, interrupt, begin(py, interrupt, work)?)
}

/// Starts blocking work on a helper thread. Its outcome is for [`watch`] or [`abandon`].
pub fn begin<T: Send + 'static>(
    py: Python,
    interrupt: &Interrupt,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<Receiver<Result<T>>> {
    let running = Running::begin(py)?;
    let scope = interrupt.clone();
    caught(|| Ok(running.on_helper(move || scope.scope(work)))).map_err(exception)
}

/// Waits for a future, which must never block.
///
/// It moves to a helper thread only if it is not soon ready, which spares a quick lookup two
/// switches of thread.
pub fn wait<T: Send + 'static>(
    py: Python,
    interrupt: &Interrupt,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> PyResult<T> {
    let running = Running::begin(py)?;
    let mut work = Box::pin(work);
    let start = move || match poll_for(work.as_mut(), SIGNAL_INTERVAL) {
        Some(outcome) => outcome.map(Break),
        None => Ok(Continue(running.on_helper(move || block_on(work)))),
    };
    match py.detach(|| caught(start)).map_err(exception)? {
        Break(output) => Ok(output),
        Continue(receiver) => watch(py, interrupt, receiver),
    }
}

/// Waits for a helper's outcome, and interrupts its work if one of Python's signal handlers raises
/// an exception.
pub fn watch<T: Send>(
    py: Python,
    interrupt: &Interrupt,
    mut receiver: Receiver<Result<T>>,
) -> PyResult<T> {
    loop {
        let waiting = &mut receiver;
        match py.detach(move || waiting.recv_timeout(SIGNAL_INTERVAL)) {
            Ok(outcome) => return outcome.map_err(exception),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(exception(Error::internal("a call gave no outcome")));
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
        if let Err(raised) = py.check_signals() {
            abandon(py, interrupt, receiver);
            return Err(raised);
        }
    }
}

/// Interrupts a helper's work, and gives it a moment to clean up.
pub fn abandon<T: Send>(py: Python, interrupt: &Interrupt, receiver: Receiver<Result<T>>) {
    interrupt.trigger();
    let _ = py.detach(move || receiver.recv_timeout(INTERRUPT_GRACE));
}

/// Blocks until a future is ready. It ignores signals, so it is for use on a helper thread.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    loop {
        if let Some(output) = poll_for(work.as_mut(), SIGNAL_INTERVAL) {
            return output;
        }
    }
}

/// `None` if the future is still pending after `longest`.
fn poll_for<T>(work: Pin<&mut impl Future<Output = T>>, longest: Duration) -> Option<T> {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Arc::new(Unpark(thread::current())).into();
    let started = Instant::now();
    // Tokio makes a task yield after so much work. No scheduler polls this one, so it would stay
    // pending for good.
    let mut work = pin!(tokio::task::unconstrained(work));
    loop {
        match work.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return Some(output),
            Poll::Pending => thread::park_timeout(longest.checked_sub(started.elapsed())?),
        }
    }
}
