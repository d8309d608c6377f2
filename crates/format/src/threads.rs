//! A Tokio runtime that can be dropped anywhere, even on one of its own threads or inside another
//! runtime, where a plain drop would panic.

use std::sync::mpsc::{self, SendError};
use std::thread;

use tokio::runtime::{Builder, Handle, Runtime};

use crate::{Error, ErrorKind, Result};

pub struct Threads {
    runtime: Option<Runtime>,
    pub handle: Handle,
}

impl Threads {
    pub fn start(builder: &mut Builder) -> Result<Self> {
        let runtime = builder.build();
        let runtime = runtime
            .map_err(|error| Error::new(ErrorKind::Io, format!("cannot start threads: {error}")))?;
        Ok(Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
        })
    }
}

/// The name of the threads that run queries.
pub const WORKER_THREAD: &str = "pennon-worker";

/// Runs `wait`, which blocks on an object store. If this thread is a query worker, another thread
/// takes over its other tasks meanwhile.
pub(crate) fn waiting<T>(wait: impl FnOnce() -> T) -> T {
    // A host's runtime may be of a kind on which `block_in_place` panics.
    if thread::current().name() == Some(WORKER_THREAD) {
        tokio::task::block_in_place(wait)
    } else {
        wait()
    }
}

impl Drop for Threads {
    /// Hands the runtime to a helper thread, which joins its threads. Detaching a thread just as it
    /// exits can crash in glibc, which may have unmapped its stack.
    fn drop(&mut self) {
        let (sender, receiver) = mpsc::channel::<Runtime>();
        // The helper is safe to detach: it can't exit yet, since it waits to receive the runtime.
        drop(
            thread::Builder::new()
                .name("pennon-stop".into())
                .spawn(move || drop(receiver.recv())),
        );
        if let Some(Err(SendError(runtime))) =
            self.runtime.take().map(|runtime| sender.send(runtime))
        {
            runtime.shutdown_background();
        }
    }
}
