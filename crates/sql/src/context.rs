//! The tables and functions that one statement is planned against.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::{SchemaProvider, TableFunctionArgs};
use datafusion::common::config::ConfigOptions;
use datafusion::common::file_options::file_type::FileType;
use datafusion::common::{DFSchema, DataFusionError, Result, TableReference, plan_datafusion_err};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::file_format::format_as_file_type;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{
    ContextProvider, ExprPlanner, RelationPlanner, TypePlanner,
};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, ScalarUDF, TableSource, WindowUDF,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::{PlannerContext, SqlToRel, object_name_to_table_reference};
use datafusion::sql::sqlparser::ast::{self, ObjectName, TableFactor, VisitorMut};

use crate::functions::{Body, Traversal, Vocabulary, lambda_function};
use crate::message::{closest, unknown};
use crate::relations::Relations;
use crate::syntax::{Flow, flow, visit_statement};
use crate::{limits, planners};

type Source = Arc<dyn TableSource>;

/// Tables that hide the catalog's, as an extension of one statement's configuration.
pub struct OwnTables(pub Arc<dyn SchemaProvider>);

pub(crate) struct Context<'a> {
    state: &'a SessionState,
    /// The result of each lookup. An error is raised only when the table is used, because the name
    /// may turn out to be a CTE or a new table.
    tables: HashMap<TableReference, Result<Source, Arc<DataFusionError>>>,
    /// The table functions called so far, by name and arguments.
    calls: RefCell<Vec<(String, Vec<Expr>, Source)>>,
    relation_planners: [Arc<dyn RelationPlanner>; 1],
    /// The functions that the statement's lambdas have become.
    lambdas: RefCell<HashMap<String, Arc<ScalarUDF>>>,
    vocabulary: OnceCell<Arc<Vocabulary>>,
    divides_integers: OnceCell<bool>,
}

impl<'a> Context<'a> {
    /// Asks the catalog for every table that the statement names.
    pub async fn load(state: &'a SessionState, statement: &mut Statement) -> Result<Self> {
        let mut names = TableNames::default();
        visit_statement(statement, &mut names)?;
        if is_show(statement) {
            names
                .found
                .extend(state.resolve_table_references(statement)?);
        }
        let mut tables = HashMap::new();
        for name in names.found {
            if let Some(table) = find_table(state, &name).await.transpose() {
                tables.insert(name, table.map_err(Arc::new));
            }
        }
        Ok(Self {
            state,
            tables,
            calls: RefCell::default(),
            lambdas: RefCell::default(),
            vocabulary: OnceCell::new(),
            divides_integers: OnceCell::new(),
            relation_planners: [Arc::new(Relations::default())],
        })
    }

    /// Whether `/` on integers drops the remainder. The host's options have the setting.
    pub fn divides_integers(&self) -> bool {
        *self.divides_integers.get_or_init(|| {
            let hosts = self.options().extensions.iter();
            let mut settings = hosts.flat_map(|(_, options)| options.entries());
            let setting = settings.find(|setting| setting.key.ends_with("integer_division"));
            setting.is_none_or(|setting| setting.value.as_deref() != Some("false"))
        })
    }

    /// Makes a function of a lambda, and gives its name.
    pub fn define(&self, traversal: Traversal, values: usize, body: Body) -> String {
        let vocabulary = self
            .vocabulary
            .get_or_init(|| Arc::new(Vocabulary::of(self.state)));
        let function = lambda_function(traversal, values, body, vocabulary, &self.lambdas.borrow());
        let name = function.name().to_owned();
        self.lambdas.borrow_mut().insert(name.clone(), function);
        name
    }

    /// Plans a bound expression that uses no column.
    pub fn plan_constant(&self, expr: ast::Expr) -> Result<Expr> {
        SqlToRel::new(self).sql_to_expr(expr, &DFSchema::empty(), &mut PlannerContext::new())
    }

    /// Computes as much of such an expression as can be.
    pub fn fold(&self, expr: Expr) -> Result<Expr> {
        let context = SimplifyContext::builder()
            .with_config_options(Arc::clone(self.state.config_options()))
            .with_query_execution_start_time(
                self.state.execution_props().query_execution_start_time,
            );
        let simplifier = ExprSimplifier::new(context.build());
        simplifier.simplify(simplifier.coerce(expr, &DFSchema::empty())?)
    }

    /// The schemas of the tables found so far.
    pub fn schemas(&self) -> Vec<SchemaRef> {
        let calls = self.calls.borrow();
        self.tables
            .values()
            .flatten()
            .chain(calls.iter().map(|call| &call.2))
            .map(|table| table.schema())
            .collect()
    }
}

/// Whether DataFusion answers the statement from `information_schema`.
fn is_show(statement: &Statement) -> bool {
    use ast::Statement::{ShowColumns, ShowCreate, ShowTables, ShowVariable};
    let Statement::Statement(statement) = statement else {
        return false;
    };
    matches!(
        **statement,
        ShowColumns { .. } | ShowCreate { .. } | ShowTables { .. } | ShowVariable { .. }
    )
}

async fn find_table(state: &SessionState, name: &TableReference) -> Result<Option<Source>> {
    let own = state
        .config()
        .get_extension::<OwnTables>()
        .map(|own| own.0.clone());
    let own = own.filter(|own| name.schema().is_none() && own.table_exist(name.table()));
    let Some(schema) = own.or_else(|| state.schema_for_ref(name.clone()).ok()) else {
        return Ok(None);
    };
    Ok(schema.table(name.table()).await?.map(provider_as_source))
}

#[derive(Default)]
struct TableNames {
    found: BTreeSet<TableReference>,
    next_is_function: bool,
}

impl TableNames {
    fn add(&mut self, name: &mut ObjectName) -> Result<()> {
        for qualifier in name.0.iter_mut().rev().skip(1) {
            if let ast::ObjectNamePart::Identifier(qualifier) = qualifier
                && qualifier.quote_style.is_none()
            {
                qualifier.value.make_ascii_lowercase();
            }
        }
        self.found
            .insert(object_name_to_table_reference(name.clone(), false)?);
        limits::PLAN_SIZE.check(self.found.len())
    }
}

impl VisitorMut for TableNames {
    type Break = DataFusionError;

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> Flow {
        self.next_is_function = matches!(factor, TableFactor::Table { args: Some(_), .. });
        Flow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> Flow {
        flow(if std::mem::take(&mut self.next_is_function) {
            Ok(())
        } else {
            self.add(name)
        })
    }
}

pub(crate) fn find_function<T>(functions: &HashMap<String, Arc<T>>, name: &str) -> Option<Arc<T>> {
    functions
        .get(name)
        .or_else(|| functions.get(&name.to_lowercase()))
        .cloned()
}

impl ContextProvider for Context<'_> {
    fn get_table_source(&self, name: TableReference) -> Result<Source> {
        if let Some(table) = self.tables.get(&name) {
            return table.clone().map_err(DataFusionError::Shared);
        }
        let mut known = self
            .state
            .schema_for_ref(name.clone())
            .map(|schema| schema.table_names())
            .unwrap_or_default();
        known.extend(
            self.state
                .config()
                .get_extension::<OwnTables>()
                .iter()
                .flat_map(|own| own.0.table_names()),
        );
        let suggestion = closest(name.table(), known.iter().map(String::as_str));
        Err(DataFusionError::Plan(unknown(
            "table",
            &name.to_string(),
            suggestion,
        )))
    }

    fn get_table_function_source(&self, name: &str, args: Vec<Expr>) -> Result<Source> {
        if let Some((.., source)) = self
            .calls
            .borrow()
            .iter()
            .find(|call| call.0 == name && call.1 == args)
        {
            return Ok(Arc::clone(source));
        }
        let functions = self.state.table_functions();
        let function = find_function(functions, name).ok_or_else(|| {
            DataFusionError::Plan(unknown(
                "table function",
                name,
                closest(name, functions.keys().map(String::as_str)),
            ))
        })?;
        let values = args
            .iter()
            .map(|arg| self.fold(arg.clone()))
            .collect::<Result<Vec<_>>>()?;
        let table = function
            .create_table_provider_with_args(TableFunctionArgs::new(&values, self.state))?;
        let source = provider_as_source(table);
        self.calls
            .borrow_mut()
            .push((name.to_owned(), args, Arc::clone(&source)));
        Ok(source)
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> Result<Source> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(
            name, schema,
        ))))
    }

    fn get_file_type(&self, extension: &str) -> Result<Arc<dyn FileType>> {
        let format = self.state.get_file_format_factory(extension);
        format
            .map(format_as_file_type)
            .ok_or_else(|| plan_datafusion_err!("unknown file format \"{extension}\""))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        self.state.expr_planners()
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        &self.relation_planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(planners::Types))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let lambda = || self.lambdas.borrow().get(name).cloned();
        find_function(self.state.scalar_functions(), name).or_else(lambda)
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        find_function(self.state.higher_order_functions(), name)
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        find_function(self.state.aggregate_functions(), name)
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        find_function(self.state.window_functions(), name)
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.state.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.state.scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        self.state
            .higher_order_functions()
            .keys()
            .cloned()
            .collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.state.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.state.window_functions().keys().cloned().collect()
    }
}
