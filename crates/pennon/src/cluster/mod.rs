//! Spreads a query over workers. `datafusion-distributed` cuts the plan into stages and moves their
//! rows.

mod codec;
mod crew;
mod datasets;
mod guard;
mod link;
mod measures;
mod nearest;
mod network;
mod plan;
mod retry;
mod sendable;
mod settings;
mod tls;
mod worker;

pub(crate) use plan::Cluster;
pub use worker::{Worker, WorkerOptions};

/// Plans and pins are not stable, so a coordinator and its workers must be of one release.
const RELEASE: &str = env!("CARGO_PKG_VERSION");
