//! A runtime that can be dropped anywhere: on one of its own threads, or in the caller's runtime, where waiting panics.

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

impl Drop for Threads {
    /// Another thread joins them. To detach a thread as it ends can crash in glibc, which may just have unmapped its stack.
    fn drop(&mut self) {
        let (sender, receiver) = mpsc::channel::<Runtime>();
        // That one can't end before it has been detached, since it waits for the runtime.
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
