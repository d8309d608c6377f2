//! A worker: serves the tasks that coordinators send it.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;

use constant_time_eq::constant_time_eq;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::SessionState;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_distributed::{
    DistributedExt, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse, WorkerQueryContext,
};
use pennon_table::Job;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::codegen::http::{HeaderValue, Request};
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tower::ServiceExt;

use super::codec::Codec;
use super::datasets::Datasets;
use super::guard::guarded;
use super::link::Links;
use super::network::{Network, PATIENCE, PING_INTERVAL};
use super::tls::{self, Authorities, MOST_HEADER_BYTES};
use super::{RELEASE, settings};
use crate::error::EngineResult;
use crate::rows::block_on;
use crate::rules::RouteDynamicFilters;
use crate::settings::Settings;
use crate::statement::Statement;
use crate::{Error, ErrorKind, Result, Session, Stats};

/// Where a [`Worker`] listens, and what it may read.
#[derive(Clone, Debug)]
pub struct WorkerOptions {
    listen: String,
    roots: Vec<String>,
    /// The files of the certificate and of its key.
    tls: Option<(PathBuf, PathBuf)>,
}

impl Default for WorkerOptions {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:7411".to_owned(),
            roots: Vec::new(),
            tls: None,
        }
    }
}

impl WorkerOptions {
    /// `HOST:PORT`, by default `127.0.0.1:7411`. Port 0 picks a free one. Beyond loopback, the
    /// session needs a token.
    pub fn listen(self, address: impl Into<String>) -> Self {
        Self {
            listen: address.into(),
            ..self
        }
    }

    /// Adds a folder or a URL under which datasets may be read. Without any, that is the working
    /// folder.
    pub fn root(mut self, root: impl Into<String>) -> Self {
        self.roots.push(root.into());
        self
    }

    /// Serves only over TLS. `certificate` is a PEM file of the worker's certificate and any
    /// intermediate ones, and `key` one of its private key. Coordinators then need
    /// [`SessionBuilder::tls_ca`](crate::SessionBuilder::tls_ca).
    pub fn tls(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self {
            tls: Some((certificate.into(), key.into())),
            ..self
        }
    }
}

/// Runs parts of other sessions' queries until it is dropped. From [`Session::worker`].
pub struct Worker {
    address: SocketAddr,
    server: SpawnedTask<std::result::Result<(), tonic::transport::Error>>,
    tasks: Arc<Tasks>,
}

/// The state that all of a worker's tasks share.
struct Tasks {
    session: Session,
    job: Job,
    datasets: Arc<Datasets>,
    network: Arc<Network>,
    is_encrypted: bool,
}

impl Session {
    /// Starts to serve, with the session's threads, memory limit, storage options and token.
    pub fn worker(&self, options: WorkerOptions) -> Result<Worker> {
        let WorkerOptions { listen, roots, tls } = options;
        let server = match &tls {
            Some((certificate, key)) => tls::server(certificate, key)?,
            None => Server::builder(),
        };
        let network = Network::start(self.token())?;
        let roots = if roots.is_empty() {
            vec![".".to_owned()]
        } else {
            roots
        };
        let engine = self.0.engine.confined_to(&roots)?;
        let datasets = Arc::new(Datasets {
            engine,
            options: self.store_options().clone(),
        });
        let failed =
            |error| Error::new(ErrorKind::Io, format!("cannot listen on {listen}: {error}"));
        let wanted = listen.to_socket_addrs().map_err(failed)?.min();
        let wanted = wanted.ok_or_else(|| Error::invalid(format!("{listen} has no address")))?;
        if !wanted.ip().is_loopback() && network.authorization.is_none() {
            return Err(Error::invalid(format!(
                "{listen} is not a loopback address, so a worker there needs a token"
            )));
        }
        let _on_own_thread = network.runtime.handle.enter();
        let incoming = TcpIncoming::bind(wanted)
            .map_err(failed)?
            .with_nodelay(Some(true));
        let address = incoming.local_addr().map_err(failed)?;
        let tasks = Tasks {
            session: self.clone(),
            job: self.job(),
            datasets,
            network: network.clone(),
            is_encrypted: tls.is_some(),
        };
        let tasks = Arc::new(tasks);
        Ok(Worker {
            address,
            server: SpawnedTask::spawn(tasks.clone().serve(server, incoming)),
            tasks,
        })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.tasks.job.meter.interrupt();
    }
}

impl Worker {
    /// The address that the worker listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// What all its tasks have cost so far.
    pub fn stats(&self) -> Stats {
        self.tasks.job.stats()
    }

    /// Blocks until [`Session::interrupt`] stops it.
    pub fn wait(&mut self) -> Result<()> {
        let mut stop = self.tasks.session.0.stop.subscribe();
        let meter = &self.tasks.job.meter;
        block_on(async {
            tokio::select! {
                () = async { while meter.check().is_ok() && stop.changed().await.is_ok() {} } => Ok(()),
                ended = &mut self.server => Err(Error::new(ErrorKind::Io, format!("the worker has failed: {ended:?}"))),
            }
        })
    }
}

impl Tasks {
    async fn serve(
        self: Arc<Self>,
        server: Server,
        incoming: TcpIncoming,
    ) -> std::result::Result<(), tonic::transport::Error> {
        let tasks = self.clone();
        let worker = datafusion_distributed::Worker::from_session_builder(move |query| {
            std::future::ready(tasks.state(query))
        });
        let worker = worker
            .with_version(format!("{RELEASE} {}", self.job.threads))
            .into_worker_server();
        let service = tower::service_fn(move |request: Request<Body>| {
            let tasks = self.clone();
            let worker = worker.clone();
            async move {
                if !tasks.admits(request.headers().get(AUTHORIZATION)) {
                    return Ok(Status::unauthenticated("the token is missing or wrong").into_http());
                }
                // Its tasks are failing, so a coordinator must not take it for a sound worker.
                if tasks.job.meter.check().is_err() {
                    return Ok(Status::unavailable("it is stopping").into_http());
                }
                // Tasks that a request spawns stay on the runtime that handles it, so handle it on
                // the session's threads.
                let reply = tasks
                    .session
                    .0
                    .engine
                    .workers()
                    .spawn(worker.oneshot(request))
                    .await;
                reply.unwrap_or_else(|error| {
                    Ok::<_, Infallible>(Status::internal(error.to_string()).into_http())
                })
            }
        });
        server
            .http2_max_header_list_size(MOST_HEADER_BYTES)
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(PATIENCE))
            .serve_with_incoming(service, incoming)
            .await
    }

    fn admits(&self, given: Option<&HeaderValue>) -> bool {
        let wanted = self.network.authorization.as_ref();
        wanted.is_none_or(|wanted| {
            given.is_some_and(|given| constant_time_eq(given.as_bytes(), wanted.as_bytes()))
        })
    }

    fn state(&self, mut query: WorkerQueryContext) -> EngineResult<SessionState> {
        let mut config = query
            .builder
            .config()
            .take()
            .unwrap_or_default()
            .with_option_extension(Settings::default());
        settings::apply(&query.headers, config.options_mut())?;
        self.session.0.engine.fit_to_memory(config.options_mut());
        config.set_distributed_user_codec(Codec(Some(self.datasets.clone())));
        // A worker that serves over TLS never calls another without it.
        let trust_nobody = self.is_encrypted.then(Authorities::default);
        config.set_distributed_channel_resolver(Links {
            network: self.network.clone(),
            authorities: Authorities::from_headers(&query.headers).or(trust_nobody),
            meters: HashMap::new(),
            losses: Arc::default(),
        });
        // A dynamic filter is shared state that can't be serialized, so each worker routes its own.
        config.set_distributed_worker_plan_rewrite_handler(|event: WorkerPlanRewriteEvent| {
            let options = event.session_config.options();
            let routed = RouteDynamicFilters.optimize(event.plan.clone(), options)?;
            // Rebuilding a union counts its partitions anew, without those of other tasks' inputs.
            // The coordinator asks for as many as it planned.
            let partitions =
                |plan: &dyn ExecutionPlan| plan.properties().partitioning.partition_count();
            let is_same_width = partitions(routed.as_ref()) == partitions(event.plan.as_ref());
            let plan = if is_same_width { routed } else { event.plan };
            guarded(plan).map(WorkerPlanRewriteEventResponse::new)
        });
        let mut builder =
            pennon_sql::session_state(config, self.datasets.engine.environment.clone());
        builder
            .aggregate_functions()
            .get_or_insert_default()
            .extend(pennon_sql::extremes());
        let functions = builder.scalar_functions().get_or_insert_default();
        functions.push(Arc::new(crate::search::highlight()));
        let mut state = builder.build();
        Statement::begin(state.config_mut(), &self.job, None);
        Ok(state)
    }
}
