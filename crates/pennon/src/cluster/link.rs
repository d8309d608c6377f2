//! Connections to workers. They carry the token, notice a worker that stalls, and add up what each
//! has read.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::common::DataFusionError;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest,
    GetWorkerInfoResponse, TaskMetrics, WorkerChannel, WorkerToCoordinatorMsg,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use pennon_format::Threads;
use pennon_scan::{Counters, Meter};
use tokio::runtime::Builder;
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::codegen::http::{HeaderMap, HeaderValue, Request};
use tonic::transport::Channel;
use tonic::{Code, Status};
use tower::ServiceExt;
use url::Url;

use crate::error::{EngineResult, to_engine};
use crate::exec::{counters_in, is_added};
use crate::statement::lock;
use crate::{Error, ErrorKind, Result};

pub(super) const PING_INTERVAL: Duration = Duration::from_secs(2);
/// How long a peer may take to accept a connection, or to answer a ping.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

/// A process's connections, on a thread of their own, so that a busy query never looks like a dead
/// peer.
pub(super) struct Network {
    pub(super) runtime: Threads,
    pub(super) authorization: Option<HeaderValue>,
    channels: Mutex<HashMap<Url, Channel>>,
}

impl Network {
    pub(super) fn start(token: Option<&str>) -> Result<Arc<Self>> {
        let header = |token: &str| {
            let is_plain = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
            let header = HeaderValue::try_from(format!("Bearer {token}"))
                .ok()
                .filter(|_| is_plain);
            let mut header = header
                .ok_or_else(|| Error::invalid("a token is printable ASCII, without spaces"))?;
            header.set_sensitive(true);
            Ok::<_, Error>(header)
        };
        let authorization = token.map(header).transpose()?;
        let runtime = Threads::start(
            Builder::new_multi_thread()
                .worker_threads(1)
                .thread_name("pennon-network")
                .enable_all(),
        )?;
        Ok(Arc::new(Self {
            runtime,
            authorization,
            channels: Mutex::default(),
        }))
    }

    /// The cached channel to a worker. It connects on first use, and reconnects after a failure.
    fn channel(&self, url: &Url) -> Result<Channel> {
        let mut channels = lock(&self.channels);
        if let Some(channel) = channels.get(url) {
            return Ok(channel.clone());
        }
        let endpoint = Channel::from_shared(url.to_string())
            .map_err(Error::invalid)?
            .connect_timeout(PATIENCE);
        let endpoint = endpoint
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PATIENCE);
        let _on_own_thread = self.runtime.handle.enter();
        Ok(channels
            .entry(url.clone())
            .or_insert(endpoint.http2_adaptive_window(true).connect_lazy())
            .clone())
    }
}

/// Parses `HOST:PORT` or `http://HOST:PORT`.
pub(super) fn parse_address(address: &str) -> Result<Url> {
    let url = Url::parse(&if address.contains("://") {
        address.to_owned()
    } else {
        format!("http://{address}")
    });
    let is_bare = |url: &Url| {
        url.scheme() == "http" && url.as_str() == url.origin().ascii_serialization() + "/"
    };
    url.ok()
        .filter(is_bare)
        .ok_or_else(|| Error::invalid("a worker's address is HOST:PORT or http://HOST:PORT"))
}

pub(super) fn name_of(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// The connections of one statement.
#[derive(Clone)]
pub(super) struct Links {
    pub(super) network: Arc<Network>,
    /// On a coordinator, where each worker's counters go.
    pub(super) meters: HashMap<Url, Arc<Meter>>,
}

#[async_trait]
impl ChannelResolver for Links {
    async fn get_worker_client_for_url(&self, url: &Url) -> EngineResult<Box<dyn WorkerChannel>> {
        let authorization = self.network.authorization.clone();
        let channel = self.network.channel(url).map_err(to_engine)?.map_request(
            move |mut request: Request<_>| {
                request
                    .headers_mut()
                    .extend(authorization.clone().map(|token| (AUTHORIZATION, token)));
                request
            },
        );
        let client = create_worker_client(BoxCloneSyncChannel::new(channel));
        Ok(Box::new(Link {
            client,
            name: name_of(url).into(),
            meter: self.meters.get(url).cloned(),
        }))
    }
}

struct Link {
    client: Box<dyn WorkerChannel>,
    name: Arc<str>,
    meter: Option<Arc<Meter>>,
}

impl Link {
    /// Names the worker in a failure of the connection. An error of the query itself passes
    /// unchanged.
    fn blame(&self) -> impl Fn(DataFusionError) -> DataFusionError + use<> {
        let name = self.name.clone();
        move |error| {
            let DataFusionError::External(cause) = &error else {
                return error;
            };
            let Some(status) = cause.downcast_ref::<Status>() else {
                return error;
            };
            let causes =
                std::iter::successors(std::error::Error::source(status), |cause| cause.source());
            let cause = causes
                .last()
                .map_or_else(|| status.message().to_owned(), ToString::to_string);
            to_engine(match status.code() {
                Code::Unauthenticated => {
                    Error::invalid(format!("the worker {name} refused: {cause}"))
                }
                _ => Error::new(
                    ErrorKind::Io,
                    format!("the worker {name} is not answering: {cause}"),
                ),
            })
        }
    }
}

#[async_trait]
impl WorkerChannel for Link {
    async fn coordinator_channel(
        &mut self,
        headers: HeaderMap,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
    ) -> EngineResult<BoxStream<'static, EngineResult<WorkerToCoordinatorMsg>>> {
        let meter = self.meter.clone();
        let replies = self
            .client
            .coordinator_channel(headers, messages)
            .await
            .map_err(self.blame())?;
        let replies = replies.map_err(self.blame()).map_ok(move |mut reply| {
            if let (WorkerToCoordinatorMsg::TaskMetrics(task), Some(meter)) = (&mut reply, &meter) {
                count(task, meter);
            }
            reply
        });
        Ok(replies.boxed())
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> EngineResult<Vec<BoxStream<'static, EngineResult<RecordBatch>>>> {
        let streams = self
            .client
            .execute_task(headers, request, metrics, context)
            .await
            .map_err(self.blame())?;
        Ok(streams
            .into_iter()
            .map(|stream| stream.map_err(self.blame()).boxed())
            .collect())
    }

    async fn get_worker_info(
        &mut self,
        request: GetWorkerInfoRequest,
    ) -> EngineResult<GetWorkerInfoResponse> {
        self.client
            .get_worker_info(request)
            .await
            .map_err(self.blame())
    }
}

/// Adds a task's counters to its worker's meter. Also drops the metrics of nodes that the worker
/// added, since EXPLAIN ANALYZE matches metrics to nodes by position.
fn count(task: &mut TaskMetrics, meter: &Meter) {
    task.pre_order_plan_metrics
        .retain(|metrics| !is_added(metrics));
    let counters = task.pre_order_plan_metrics.iter().map(counters_in);
    counters
        .filter(|counters| *counters != Counters::default())
        .for_each(|counters| meter.add(counters));
}
