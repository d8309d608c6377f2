//! Plans a lambda's body as a query of one expression, under the same rules as any other.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, Result, TableReference, internal_err, not_impl_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::{
    AggregateUDF, EmptyRelation, HigherOrderUDF, LogicalPlan, LogicalPlanBuilder, ScalarUDF,
    TableSource, WindowUDF, cast,
};
use datafusion::optimizer::{Analyzer, Optimizer, OptimizerContext};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast;

use crate::context::find_function;
use crate::{planners, rules};

type Functions = HashMap<String, Arc<ScalarUDF>>;

/// A bound expression, whose only names are those of [`parameter_name`] and [`capture_name`].
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Body {
    pub expr: ast::Expr,
    /// How many lambdas are around it.
    pub level: usize,
    pub parameters: usize,
    pub is_volatile: bool,
}

pub(crate) fn parameter_name(level: usize, place: usize) -> String {
    format!("__parameter_{level}_{place}")
}

pub(crate) fn capture_name(place: usize) -> String {
    format!("__captured_{place}")
}

/// What planning an expression needs of a session. A view keeps this, so it holds no tables.
#[derive(Debug)]
pub(crate) struct Vocabulary {
    functions: Functions,
    planners: Vec<Arc<dyn ExprPlanner>>,
    options: Arc<ConfigOptions>,
}

impl Vocabulary {
    pub fn of(state: &SessionState) -> Self {
        Self {
            functions: state.scalar_functions().clone(),
            planners: state.expr_planners().to_vec(),
            options: Arc::clone(state.config_options()),
        }
    }
}

pub(super) struct Planner {
    pub body: Body,
    vocabulary: Arc<Vocabulary>,
    inner: Functions,
}

impl std::fmt::Debug for Planner {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}", self.body.expr)
    }
}

#[derive(Debug, Clone)]
pub(super) struct Compiled {
    expr: Arc<dyn PhysicalExpr>,
    /// The parameters that the lambda declares, and then the captured values.
    schema: SchemaRef,
    pub result_type: DataType,
    pub options: Arc<ConfigOptions>,
}

impl Planner {
    pub fn new(body: Body, vocabulary: &Arc<Vocabulary>, lambdas: &Functions) -> Self {
        let mut inner = Functions::new();
        let _ = ast::visit_expressions(&body.expr, |part| {
            if let ast::Expr::Function(call) = part {
                let used = lambdas.get_key_value(&call.name.to_string());
                inner.extend(used.map(|(name, function)| (name.clone(), Arc::clone(function))));
            }
            std::ops::ControlFlow::<()>::Continue(())
        });
        Self {
            body,
            vocabulary: Arc::clone(vocabulary),
            inner,
        }
    }

    /// Plans the body for these types, of which it may declare fewer `parameters`.
    pub fn compile(
        &self,
        parameters: &[DataType],
        captures: &[DataType],
        result_type: Option<DataType>,
    ) -> Result<Compiled> {
        let parameter_names =
            (0..self.body.parameters).map(|place| parameter_name(self.body.level, place));
        let inputs = parameter_names
            .zip(parameters)
            .chain((0..).map(capture_name).zip(captures));
        let fields = inputs.map(|(name, data_type)| Field::new(name, data_type.clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let input = Arc::new(DFSchema::try_from(Arc::clone(&schema))?);

        let mut expr = SqlToRel::new(self).sql_to_expr(
            self.body.expr.clone(),
            &input,
            &mut PlannerContext::new(),
        )?;
        if let Some(wanted) = result_type {
            expr = cast(expr, wanted);
        }
        let row = EmptyRelation {
            produce_one_row: true,
            schema: Arc::clone(&input),
        };
        let plan = LogicalPlanBuilder::from(LogicalPlan::EmptyRelation(row))
            .project([expr.alias("result")])?;
        let options = &self.vocabulary.options;
        let analyzed = Analyzer::with_rules(rules::analyzer()).execute_and_check(
            plan.build()?,
            options,
            |_, _| {},
        )?;
        let context = OptimizerContext::new_with_config_options(Arc::clone(options));
        let simplified = Optimizer::with_rules(rules::rules_for_expressions()).optimize(
            analyzed.clone(),
            &context,
            |_, _| {},
        );
        // A constant that can't be folded fails when it is evaluated, where TRY can catch that.
        let LogicalPlan::Projection(plan) = rules::checked_plan(simplified.unwrap_or(analyzed))?
        else {
            return internal_err!("a lambda's plan is no projection");
        };
        let mut properties = ExecutionProps::new();
        properties.mark_start_execution(Arc::clone(options));
        let expr = create_physical_expr(&plan.expr[0], &input, &properties)?;
        Ok(Compiled {
            result_type: expr.data_type(&schema)?,
            options: Arc::clone(options),
            expr,
            schema,
        })
    }
}

impl Compiled {
    /// The body's value in each of some rows. Parameters that it does not declare are ignored.
    pub fn evaluate(
        &self,
        parameters: &[ArrayRef],
        captures: &[ArrayRef],
        rows: usize,
    ) -> Result<ArrayRef> {
        let declared = self.schema.fields().len() - captures.len();
        let columns = [&parameters[..declared], captures].concat();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &options)?;
        self.expr.evaluate(&batch)?.into_array(rows)
    }
}

impl ContextProvider for Planner {
    fn get_table_source(&self, _: TableReference) -> Result<Arc<dyn TableSource>> {
        not_impl_err!("a subquery inside a lambda")
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.vocabulary.planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(planners::Types))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        find_function(&self.vocabulary.functions, name).or_else(|| find_function(&self.inner, name))
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, _: &str) -> Option<Arc<AggregateUDF>> {
        None
    }

    fn get_window_meta(&self, _: &str) -> Option<Arc<WindowUDF>> {
        None
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &self.vocabulary.options
    }

    fn udf_names(&self) -> Vec<String> {
        self.vocabulary.functions.keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}
