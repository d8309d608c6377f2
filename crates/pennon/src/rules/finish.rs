//! The last changes to a plan, which need the statement that it is for.

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::execution::SessionState;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;

use super::{interrupts, large, memory};
use crate::error::EngineResult;
use crate::exec::{FlattenExec, Spread};
use crate::settings::Settings;
use crate::statement::Statement;

type Node = Arc<dyn ExecutionPlan>;

/// Has no statement on a cluster, since its budget and its interrupt can't be sent to a worker.
pub(super) struct Finish(Option<Arc<Statement>>);

impl Finish {
    pub(super) fn of(state: &SessionState) -> Self {
        let config = state.config();
        Self(
            config
                .get_extension()
                .filter(|_| !Spread::is_wanted(config)),
        )
    }
}

impl fmt::Debug for Finish {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl PhysicalOptimizerRule for Finish {
    fn name(&self) -> &str {
        "Finish"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, mut plan: Node, options: &ConfigOptions) -> EngineResult<Node> {
        let Some(statement) = &self.0 else {
            return Ok(plan);
        };
        let settings = Settings::of(options);
        plan = memory::bound_operators(plan, statement)?;
        if settings.flatten {
            plan = FlattenExec::substitute(plan)?;
        }
        plan = interrupts::watch_joins(plan, &statement.job.meter)?;
        large::substitute(plan, &settings)
    }
}
