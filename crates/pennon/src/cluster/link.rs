//! A statement's calls to workers. They carry the token, say which worker has failed, and add up
//! what each has read.

use std::collections::{BTreeMap, HashMap};
use std::error::Error as _;
use std::sync::{Arc, Mutex};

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
use pennon_scan::{Counters, Meter};
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::codegen::http::{HeaderMap, Request};
use tonic::{Code, Status};
use tower::ServiceExt;
use url::Url;

use super::network::{Network, causes, name_of};
use super::tls::{self, Authorities};
use crate::error::{EngineResult, to_engine};
use crate::exec::{counters_in, is_added};
use crate::statement::lock;
use crate::{Error, ErrorKind};

/// Workers that can't be reached, each with the failure that showed it.
pub(super) type Losses = BTreeMap<Url, Error>;

/// The connections of one statement.
#[derive(Clone)]
pub(super) struct Links {
    pub(super) network: Arc<Network>,
    /// `None` in a cluster that is not encrypted.
    pub(super) authorities: Option<Authorities>,
    /// On a coordinator, where each worker's counters go.
    pub(super) meters: HashMap<Url, Arc<Meter>>,
    /// The workers whose connections have broken.
    pub(super) losses: Arc<Mutex<Losses>>,
}

#[async_trait]
impl ChannelResolver for Links {
    async fn get_worker_client_for_url(&self, url: &Url) -> EngineResult<Box<dyn WorkerChannel>> {
        let authorization = self.network.authorization.clone();
        let channel = self.network.channel(url, self.authorities.as_ref());
        let channel = channel
            .map_err(to_engine)?
            .map_request(move |mut request: Request<_>| {
                request
                    .headers_mut()
                    .extend(authorization.clone().map(|token| (AUTHORIZATION, token)));
                request
            });
        let client = create_worker_client(BoxCloneSyncChannel::new(channel));
        Ok(Box::new(Link {
            client,
            url: url.clone(),
            authorities: self.authorities.clone(),
            losses: self.losses.clone(),
            meter: self.meters.get(url).cloned(),
        }))
    }
}

struct Link {
    client: Box<dyn WorkerChannel>,
    url: Url,
    authorities: Option<Authorities>,
    losses: Arc<Mutex<Losses>>,
    meter: Option<Arc<Meter>>,
}

impl Link {
    /// Names the worker in a failure of the connection. An error of the query itself passes
    /// unchanged.
    fn blame(&self) -> impl Fn(DataFusionError) -> DataFusionError + use<> {
        let (url, losses) = (self.url.clone(), self.losses.clone());
        move |error| {
            let DataFusionError::External(cause) = &error else {
                return error;
            };
            let Some(status) = cause.downcast_ref::<Status>() else {
                return error;
            };
            let failure = explain(&url, status);
            // A status that the worker itself sent has no source.
            if failure.kind() == ErrorKind::Io && status.source().is_some() {
                lock(&losses).insert(url.clone(), failure.clone());
            }
            to_engine(failure)
        }
    }
}

/// A worker that is set up wrongly gives an `Invalid` error, and one that is gone an `Io` error.
fn explain(url: &Url, status: &Status) -> Error {
    let name = name_of(url);
    if let Some(failure) = tls::failure_in(status) {
        return Error::invalid(format!("the worker {name} {}", tls::explain(failure)));
    }
    let cause = causes(status).skip(1).last();
    let cause = cause.map_or_else(|| status.message().to_owned(), ToString::to_string);
    match status.code() {
        Code::Unauthenticated => Error::invalid(format!("the worker {name} refused: {cause}")),
        _ => Error::new(
            ErrorKind::Io,
            format!("the worker {name} is not answering: {cause}"),
        ),
    }
}

#[async_trait]
impl WorkerChannel for Link {
    async fn coordinator_channel(
        &mut self,
        mut headers: HeaderMap,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
    ) -> EngineResult<BoxStream<'static, EngineResult<WorkerToCoordinatorMsg>>> {
        if let Some(authorities) = &self.authorities {
            headers.extend(authorities.to_headers());
        }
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
