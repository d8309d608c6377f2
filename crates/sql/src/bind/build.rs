//! Makes the pieces of syntax tree that the binder puts in place of others.

use datafusion::common::{Result, internal_err};
use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, Ident, ObjectName, Query, Select, SelectItem, SetExpr, Subscript,
    TableAlias, TableAliasColumnDef, TableFactor, TableWithJoins, UnaryOperator, Value,
};

use crate::syntax::parse_template;

pub(crate) fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

pub(crate) fn number(number: usize) -> Expr {
    Expr::value(Value::Number(number.to_string(), false))
}

pub(crate) fn text(text: &str) -> Expr {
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

pub(crate) fn not(condition: Expr) -> Expr {
    Expr::UnaryOp {
        op: UnaryOperator::Not,
        expr: Box::new(condition),
    }
}

pub(crate) fn call(name: &str, arguments: Vec<Expr>) -> Function {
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

pub(crate) fn with_fields<'a>(parent: Expr, names: impl IntoIterator<Item = &'a str>) -> Expr {
    accessed(parent, names.into_iter().map(field_access).collect())
}

pub(super) fn accessed(parent: Expr, access_chain: Vec<AccessExpr>) -> Expr {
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

pub(crate) fn derived(subquery: Box<Query>, alias: Option<TableAlias>) -> TableFactor {
    TableFactor::Derived {
        lateral: false,
        subquery,
        alias,
        sample: None,
    }
}

/// `SELECT * FROM t`, for the caller to fill in.
pub(crate) fn template() -> Result<Box<Query>> {
    parse_template("SELECT * FROM t", |parser| parser.parse_query())
}

pub(crate) fn select_of(body: &mut SetExpr) -> Result<&mut Select> {
    match body {
        SetExpr::Select(select) => Ok(select),
        _ => internal_err!("a query's body is no SELECT"),
    }
}

/// Turns `body` into `SELECT * FROM (body) AS alias`.
pub(crate) fn select_all_from(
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
pub(crate) fn enclose(query: &mut Box<Query>, alias: Option<TableAlias>) -> Result<()> {
    let inner = std::mem::replace(query, template()?);
    select_of(&mut query.body)?.from[0].relation = derived(inner, alias);
    Ok(())
}

/// Turns `query` into `select`, in which it takes the place of the table `t`.
pub(crate) fn select_from(query: &mut Box<Query>, select: &str) -> Result<()> {
    let outer = parse_template(select, |parser| parser.parse_query())?;
    let inner = std::mem::replace(query, outer);
    let table = &mut select_of(&mut query.body)?.from[0].relation;
    let alias = super::alias_of(table).and_then(Option::take);
    *table = derived(inner, alias);
    Ok(())
}

pub(crate) fn aliased(expr: Expr, alias: &str) -> SelectItem {
    SelectItem::ExprWithAlias {
        expr,
        alias: quoted(alias),
    }
}

/// An expression in parentheses, if its text could be misread without them.
pub(crate) fn enclosed(expr: Expr) -> Expr {
    use Expr::*;
    match expr {
        Identifier(_) | CompoundIdentifier(_) | Value(_) | Function(_) | Nested(_) | Array(_) => {
            expr
        }
        _ => Nested(Box::new(expr)),
    }
}

/// The members of `(a, b)`. Any other expression is its own only member.
pub(crate) fn members(expr: Expr) -> Vec<Expr> {
    match expr {
        Expr::Tuple(members) => members,
        Expr::Nested(inner) => members(*inner),
        other => vec![other],
    }
}

/// A call's arguments, if all are expressions that are given by position.
pub(crate) fn arguments(call: &Function) -> Option<Vec<&Expr>> {
    let FunctionArguments::List(list) = &call.args else {
        return None;
    };
    let values = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    });
    values.collect()
}

pub(super) fn prepend_argument(call: &mut Function, argument: Expr) {
    if let FunctionArguments::List(list) = &mut call.args {
        list.args
            .insert(0, FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)));
    }
}
