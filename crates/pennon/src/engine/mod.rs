//! What a session's work runs on: its threads, its memory budget, its caches and its policy on
//! paths.
//!
//! A session adds names and settings.

// Only a cluster's worker is confined to some paths.
#![cfg_attr(not(feature = "distributed"), allow(dead_code))]

mod pool;
mod roots;

use std::num::NonZero;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::execution::object_store::{DefaultObjectStoreRegistry, ObjectStoreUrl};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use pennon_format::{Resources, Store, StoreOptions, Threads, WORKER_THREAD};
use tokio::runtime::{Builder, Handle};

use self::pool::Pool;
use self::roots::Roots;
use crate::error::from_engine;
use crate::{Error, Result};

const MOST_THREADS: usize = 1024;

/// The threads, memory budget and caches behind a session. Clones share them.
#[derive(Clone)]
pub(crate) struct Engine {
    pub(crate) threads: usize,
    pub(crate) resources: Arc<Resources>,
    /// DataFusion's view of the budget, and its folder for spilled rows.
    pub(crate) environment: Arc<RuntimeEnv>,
    /// The paths that the engine may open, or `None` for any.
    roots: Option<Arc<Roots>>,
    running: Arc<Running>,
}

/// Owns the threads, and cleans up when the engine's last clone is dropped.
struct Running {
    workers: Threads,
    resources: Arc<Resources>,
    environment: Arc<RuntimeEnv>,
}

impl Engine {
    pub(crate) fn start(threads: Option<usize>, memory_limit: Option<usize>) -> Result<Self> {
        let threads =
            threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get));
        if !(1..=MOST_THREADS).contains(&threads) {
            return Err(Error::invalid(format!(
                "the number of threads must be from 1 to {MOST_THREADS}"
            )));
        }
        let mut builder = Builder::new_multi_thread();
        builder
            .worker_threads(threads)
            .thread_name(WORKER_THREAD)
            .thread_stack_size(pennon_sql::STACK_BYTES);
        let workers = Threads::start(builder.enable_all())?;

        let resources = Resources::new(memory_limit);
        let environment =
            RuntimeEnvBuilder::new().with_memory_pool(Arc::new(Pool::new(&resources)));
        let environment = environment.build_arc().map_err(from_engine)?;
        tracing::debug!(
            threads,
            memory_limit = resources.memory_limit(),
            "the engine has started"
        );
        let running = Arc::new(Running {
            workers,
            resources: resources.clone(),
            environment: environment.clone(),
        });
        Ok(Self {
            threads,
            resources,
            environment,
            roots: None,
            running,
        })
    }

    /// A clone that opens nothing outside some folders and URLs.
    pub(crate) fn confined_to(&self, roots: &[String]) -> Result<Self> {
        // DataFusion's own readers and writers would reach past the roots.
        let environment = RuntimeEnvBuilder::from_runtime_env(&self.environment)
            .with_object_store_registry(Arc::new(DefaultObjectStoreRegistry::new()))
            .build_arc()
            .map_err(from_engine)?;
        environment
            .deregister_object_store(ObjectStoreUrl::local_filesystem().as_ref())
            .map_err(from_engine)?;
        Ok(Self {
            environment,
            roots: Some(Arc::new(Roots::new(roots)?)),
            ..self.clone()
        })
    }

    /// Fails for a path or URL outside the roots.
    pub(crate) fn admit(&self, location: &str) -> Result<()> {
        self.roots
            .as_ref()
            .map_or(Ok(()), |roots| roots.require(location))
    }

    pub(crate) fn open(&self, location: &str, options: &StoreOptions) -> Result<Store> {
        self.admit(location)?;
        Store::open(location, options)
    }

    pub(crate) fn workers(&self) -> &Handle {
        &self.running.workers.handle
    }

    /// Keeps the memory that each sort sets aside for merging within a small limit.
    pub(crate) fn fit_to_memory(&self, options: &mut ConfigOptions) {
        let set_aside = &mut options.execution.sort_spill_reservation_bytes;
        *set_aside = (*set_aside).min(self.resources.memory_limit() / self.threads / 8);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.resources.close();
        // Remove spill files now: a failed query's tasks end on other threads, which an exiting
        // process does not wait for.
        for folder in self.environment.disk_manager.temp_dir_paths() {
            let _ = std::fs::remove_dir_all(folder);
        }
    }
}
