//! `worker`: serves parts of the queries that `sql --workers` spreads.

use std::path::PathBuf;

use clap::Args;
use pennon::{SessionBuilder, WorkerOptions};

use crate::failure::{Failure, Result};
use crate::flags::{Work, apply};
use crate::{console, signals};

#[derive(Args)]
pub struct Token {
    /// The secret that a cluster's workers and its coordinator share
    #[arg(long, env = "PENNON_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

/// The flags of `sql` that make it a coordinator.
#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct Cluster {
    /// Spread queries over these workers
    #[arg(long, value_name = "URL,...", value_delimiter = ',')]
    workers: Vec<String>,
    #[command(flatten)]
    token: Token,
    /// Call the workers over TLS, and trust the authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
}

impl Cluster {
    pub fn join(&self, session: SessionBuilder) -> SessionBuilder {
        let session = apply(session, self.tls_ca.as_ref(), SessionBuilder::tls_ca);
        apply(session, self.token.token.as_deref(), SessionBuilder::token).workers(&self.workers)
    }
}

#[derive(Args)]
pub struct Worker {
    /// HOST:PORT to listen on. Beyond loopback it needs a token [default: 127.0.0.1:7411]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    /// A folder or URL under which datasets may be read (repeatable) [default: the working folder]
    #[arg(long = "root", value_name = "PATH")]
    roots: Vec<String>,
    #[command(flatten)]
    token: Token,
    /// Serve only over TLS, with the certificate in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM file of that certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    work: Work,
}

impl Worker {
    pub fn run(self) -> Result<()> {
        let session =
            apply(self.work.session(), self.token.token, SessionBuilder::token).build()?;
        let options = apply(WorkerOptions::default(), self.listen, WorkerOptions::listen);
        let options = self.roots.iter().fold(options, WorkerOptions::root);
        let tls = self.tls_cert.zip(self.tls_key);
        let scheme = if tls.is_some() { "https" } else { "http" };
        let options = apply(options, tls, |options, (cert, key)| options.tls(cert, key));
        signals::interruptible(session, |session| {
            let mut worker = session.worker(options)?;
            console::say(&format!("listening on {scheme}://{}", worker.address()))?;
            worker.wait()?;
            self.work.report(worker.stats());
            Err(Failure::Interrupted)
        })
    }
}
