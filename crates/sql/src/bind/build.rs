//! Makes the pieces of syntax tree that the binder puts in place of others.

use datafusion::common::{Result, internal_err};
use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, Ident, ObjectName, Query, Select, SetExpr, Subscript, TableAlias,
    TableAliasColumnDef, TableFactor, TableWithJoins, Value,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

pub(crate) fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

pub(crate) fn number(number: usize) -> Expr {
    Expr::value(Value::Number(number.to_string(), false))
}

pub(super) fn text(text: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(text.to_owned()))
}

/// Moves an expression out, and leaves NULL.
pub(crate) fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

pub(crate) fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp {
        left: Box::new(left),
        op,
        right: Box::new(right),
    }
}

pub(crate) fn and(left: Expr, right: Expr) -> Expr {
    binary(left, BinaryOperator::And, right)
}

pub(super) fn call(name: &str, arguments: Vec<Expr>) -> Function {
    let args = arguments
        .into_iter()
        .map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)))
        .collect();
    Function {
        name: ObjectName::from(vec![Ident::new(name)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    }
}

/// `['name']`, which unlike `.name` can't be mistaken for a table's column.
pub(super) fn field_access(name: &str) -> AccessExpr {
    AccessExpr::Subscript(Subscript::Index { index: text(name) })
}

pub(super) fn with_fields<'a>(parent: Expr, names: impl IntoIterator<Item = &'a str>) -> Expr {
    let access_chain: Vec<_> = names.into_iter().map(field_access).collect();
    if access_chain.is_empty() {
        parent
    } else {
        Expr::CompoundFieldAccess {
            root: Box::new(parent),
            access_chain,
        }
    }
}

pub(crate) fn table_alias(name: &str, columns: &[String]) -> TableAlias {
    let columns = columns.iter().map(TableAliasColumnDef::from_name).collect();
    TableAlias {
        explicit: true,
        name: Ident::new(name),
        columns,
        at: None,
    }
}

pub(crate) fn table(name: &str, alias: TableAlias) -> TableWithJoins {
    let relation = TableFactor::Table {
        name: Ident::new(name).into(),
        alias: Some(alias),
        args: None,
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    };
    TableWithJoins {
        relation,
        joins: Vec::new(),
    }
}

pub(super) fn derived(subquery: Box<Query>, alias: Option<TableAlias>) -> TableFactor {
    TableFactor::Derived {
        lateral: false,
        subquery,
        alias,
        sample: None,
    }
}

/// `SELECT * FROM t`, for the caller to fill in.
pub(crate) fn template() -> Result<Box<Query>> {
    Ok(Parser::new(&GenericDialect)
        .try_with_sql("SELECT * FROM t")?
        .parse_query()?)
}

pub(crate) fn select_of(body: &mut SetExpr) -> Result<&mut Select> {
    match body {
        SetExpr::Select(select) => Ok(select),
        _ => internal_err!("a query's body is no SELECT"),
    }
}

/// Turns `body` into `SELECT * FROM (body) AS alias`.
pub(super) fn select_all_from(
    body: &mut SetExpr,
    alias: Option<TableAlias>,
) -> Result<&mut Select> {
    let mut inner = template()?;
    std::mem::swap(body, &mut inner.body);
    let select = select_of(body)?;
    select.from[0].relation = derived(inner, alias);
    Ok(select)
}

/// Turns `query` into `SELECT * FROM (query) AS alias`.
pub(super) fn enclose(query: &mut Box<Query>, alias: Option<TableAlias>) -> Result<()> {
    let inner = std::mem::replace(query, template()?);
    select_of(&mut query.body)?.from[0].relation = derived(inner, alias);
    Ok(())
}
