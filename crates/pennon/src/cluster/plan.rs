//! The coordinator: plans a query for its workers, or for itself if they can't run it.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use datafusion::common::not_impl_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse, DistributedExt, DistributedLeafExec,
    NetworkBoundaryExt, RouteTasksEvent, RouteTasksEventResponse, ScaleUpLeafNodeEvent,
    ScaleUpLeafNodeEventResponse, SessionStateBuilderExt, WorkerResolver, display_plan_ascii,
};
use pennon_table::Job;
use url::Url;

use super::codec::Codec;
use super::crew::Crew;
use super::link::Links;
use super::network::{Network, name_of, parse_address};
use super::sendable::Sendable;
use super::tls::Authorities;
use super::{retry, settings};
use crate::error::{EngineResult, from_engine};
use crate::exec::{ScanExec, Spread};
use crate::search::SearchTable;
use crate::session::OnWarning;
use crate::{Result, rules};

type Node = Arc<dyn ExecutionPlan>;

/// The fewest partitions and tasks to plan for. With only one, a plan has no place to be cut into
/// stages, and would stay on the coordinator.
const LEAST_WIDTH: usize = 2;

pub(crate) struct Cluster {
    urls: Vec<Url>,
    network: Arc<Network>,
    authorities: Option<Authorities>,
    on_warning: Option<OnWarning>,
}

impl Cluster {
    /// `None` without workers.
    pub(crate) fn new(
        workers: &[String],
        token: Option<&str>,
        tls_ca: Option<&Path>,
        on_warning: Option<OnWarning>,
    ) -> Result<Option<Self>> {
        let mut urls = workers
            .iter()
            .map(|address| parse_address(address.trim(), tls_ca.is_some()))
            .collect::<Result<Vec<_>>>()?;
        urls.sort();
        urls.dedup();
        (!urls.is_empty())
            .then(|| {
                Ok(Self {
                    urls,
                    network: Network::start(token)?,
                    authorities: tls_ca.map(Authorities::read).transpose()?,
                    on_warning,
                })
            })
            .transpose()
    }

    /// Each worker's name, and a job whose meter counts that worker's part of the statement.
    pub(crate) fn parts(&self, job: &Job) -> Vec<(String, Job)> {
        let mut part = job.clone();
        let named = |url| {
            part.meter = job.meter.part();
            (name_of(url), part.clone())
        };
        self.urls.iter().map(named).collect()
    }

    /// Runs a query on the workers. `None` if the coordinator must run it alone.
    pub(crate) async fn query(
        &self,
        state: &SessionState,
        plan: &LogicalPlan,
        parts: &[(String, Job)],
    ) -> Result<Option<SendableRecordBatchStream>> {
        if only_searches(plan).map_err(from_engine)? {
            return Ok(None);
        }
        let meters = self
            .urls
            .iter()
            .cloned()
            .zip(parts.iter().map(|(_, part)| part.meter.clone()))
            .collect();
        let links = Links {
            network: self.network.clone(),
            authorities: self.authorities.clone(),
            meters,
            losses: Arc::default(),
        };
        let crew = Crew::gather(&self.urls, links, self.on_warning.clone()).await?;
        let rows = crew.start(state, plan).await?;
        Ok(rows.map(|rows| retry::until_first_row(rows, crew, state.clone(), plan.clone())))
    }
}

impl WorkerResolver for Crew {
    fn get_urls(&self) -> EngineResult<Vec<Url>> {
        Ok(self.urls.clone())
    }
}

impl Crew {
    /// Plans a query for these workers, and starts it. `None` if the coordinator must run it alone.
    pub(super) async fn start(
        &self,
        state: &SessionState,
        plan: &LogicalPlan,
    ) -> Result<Option<SendableRecordBatchStream>> {
        let spread = self.state(state).map_err(from_engine)?;
        let query = if let LogicalPlan::Explain(explain) = plan {
            &explain.plan
        } else {
            plan
        };
        let planned = match require_single_rows(query) {
            Ok(()) => spread.create_physical_plan(query).await,
            Err(error) => Err(error),
        };
        let physical = match planned {
            Ok(physical)
                if physical
                    .exists(|node| Ok(node.is_network_boundary()))
                    .map_err(from_engine)? =>
            {
                physical
            }
            Ok(_) => return Ok(None),
            Err(_) => {
                // A query that is wrong in itself gets its own error, and no warning.
                state
                    .create_physical_plan(query)
                    .await
                    .map_err(from_engine)?;
                self.warn("the workers can't run a part of this query, so it runs here alone");
                return Ok(None);
            }
        };
        let physical = if let LogicalPlan::Explain(_) = plan {
            explained(&physical)
        } else {
            Ok(physical)
        };
        physical
            .and_then(|physical| execute_stream(physical, spread.task_ctx()))
            .map(Some)
            .map_err(from_engine)
    }

    fn state(&self, state: &SessionState) -> EngineResult<SessionState> {
        let mut config = state
            .config()
            .clone()
            .with_target_partitions(self.threads.max(LEAST_WIDTH))
            .with_extension(Arc::new(Spread));
        let urls = self.urls.clone();
        let tasks = self.urls.len().max(LEAST_WIDTH);
        config.set_distributed_passthrough_headers(settings::to_headers(config.options())?)?;
        config.set_distributed_worker_resolver(self.clone());
        config.set_distributed_channel_resolver(self.links.clone());
        config.set_distributed_user_codec(Codec(None));
        config.set_distributed_max_tasks_per_stage(tasks)?;
        config.set_distributed_desired_task_count_handler(move |event: DesiredTaskCountEvent| {
            let scan = event
                .plan
                .downcast_ref::<ScanExec>()
                .filter(|scan| !scan.request.is_ordered);
            scan.map(|_| Ok(DesiredTaskCountEventResponse::desired(tasks)))
        });
        config.set_distributed_scale_up_leaf_node_handler(|event: ScaleUpLeafNodeEvent| {
            let scan = event
                .plan
                .downcast_ref::<ScanExec>()
                .filter(|_| event.task_count > 1)?;
            let shares = scan
                .shares(event.task_count)
                .into_iter()
                .map(|share| Arc::new(share) as Node);
            let leaf = DistributedLeafExec::try_new(event.plan.clone(), shares);
            Some(leaf.map(|leaf| ScaleUpLeafNodeEventResponse::new(Arc::new(leaf))))
        });
        // Send each share to the same worker every time, so that its caches stay warm.
        config.set_distributed_route_tasks_handler(move |event: RouteTasksEvent| {
            (event.task_count == urls.len()).then(|| Ok(RouteTasksEventResponse::new(urls.clone())))
        });
        let builder = SessionStateBuilder::new_from_existing(state.clone()).with_config(config);
        let builder = builder.with_physical_optimizer_rules(rules::physical(None));
        Ok(builder
            .with_query_planner(Arc::new(Sendable))
            .with_distributed_planner()
            .build())
    }
}

/// Whether a plan reads the hits of searches and nothing else. A search shares one heap, so it runs
/// on one machine, and there is then nothing for the workers to do.
fn only_searches(plan: &LogicalPlan) -> EngineResult<bool> {
    let mut are_searches = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            are_searches.push(SearchTable::of(&scan.source).is_some());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(!are_searches.is_empty() && !are_searches.contains(&false))
}

/// Refuses an uncorrelated scalar subquery that may have several rows. A distributed plan makes it
/// a join, which would repeat rows instead of failing.
fn require_single_rows(plan: &LogicalPlan) -> EngineResult<()> {
    let check = |expr: &Expr| match expr {
        Expr::ScalarSubquery(query)
            if query.outer_ref_columns.is_empty()
                && query.subquery.max_rows().is_none_or(|rows| rows > 1) =>
        {
            not_impl_err!("a subquery that may have several rows")
        }
        _ => Ok(TreeNodeRecursion::Continue),
    };
    plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(check)))
        .map(drop)
}

fn explained(plan: &Node) -> EngineResult<Node> {
    let cells = [
        "physical_plan".to_owned(),
        display_plan_ascii(plan.as_ref(), false),
    ];
    let columns = cells.map(|cell| Arc::new(StringArray::from(vec![cell])) as _);
    let batch = RecordBatch::try_new(LogicalPlan::explain_schema(), columns.into())?;
    Ok(MemorySourceConfig::try_new_exec(
        &[vec![batch]],
        LogicalPlan::explain_schema(),
        None,
    )?)
}
