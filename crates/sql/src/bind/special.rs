//! The calls that stand for syntax, or whose meaning depends on a constant among their arguments.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    Array, CastKind, DataType, DictionaryField, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArguments, Value,
};

use super::build;
use crate::functions::{JSON_TEXTS, Strictness, structure_type};

pub(super) fn expand(call: &Function, name: &str) -> Result<Expr> {
    let arguments: Option<Vec<_>> =
        build::arguments(call).map(|given| given.into_iter().cloned().collect());
    match (name, &arguments) {
        ("list_value", Some(items)) => Ok(Expr::Array(Array {
            elem: items.clone(),
            named: false,
        })),
        ("list_aggregate", Some(arguments))
            if let Some(Expr::Value(literal)) = arguments.get(1)
                && let Value::SingleQuotedString(aggregate) = &literal.value =>
        {
            let function = format!("list_{aggregate}");
            let others = [&arguments[..1], &arguments[2..]].concat();
            Ok(Expr::Function(build::call(&function, others)))
        }
        ("struct_pack", _) if let FunctionArguments::List(list) = &call.args => list
            .args
            .iter()
            .map(field)
            .collect::<Result<_>>()
            .map(Expr::Dictionary),
        ("struct_insert" | "struct_update", _)
            if let FunctionArguments::List(list) = &call.args
                && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(old)), new @ ..] =
                    &list.args[..] =>
        {
            let new = Expr::Dictionary(new.iter().map(field).collect::<Result<_>>()?);
            let function = if name == "struct_insert" {
                "struct_concat"
            } else {
                "struct_merge"
            };
            Ok(Expr::Function(build::call(
                function,
                vec![old.clone(), new],
            )))
        }
        ("from_json" | "from_json_strict", Some(arguments))
            if let [json, Expr::Value(literal)] = &arguments[..]
                && let Some(structure) = literal.value.clone().into_string() =>
        {
            Ok(from_json(
                json,
                structure_type(&structure)?,
                name == "from_json_strict",
            ))
        }
        ("from_json" | "from_json_strict", _) => {
            plan_err!("{name} takes some JSON, and its structure in quotes")
        }
        ("list_aggregate", _) => {
            plan_err!("{name} takes a list, and an aggregate's name in quotes")
        }
        _ => plan_err!("{name} takes its arguments by position"),
    }
}

fn field(argument: &FunctionArg) -> Result<DictionaryField> {
    let (key, value) = match argument {
        FunctionArg::Named {
            name,
            arg: FunctionArgExpr::Expr(value),
            ..
        } => (name, value),
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value @ Expr::Identifier(name))) => {
            (name, value)
        }
        _ => return plan_err!("a struct's fields are given as name := value"),
    };
    Ok(DictionaryField {
        key: key.clone(),
        value: Box::new(value.clone()),
    })
}

fn from_json(json: &Expr, to: DataType, is_strict: bool) -> Expr {
    let (kind, strictness) = match is_strict {
        true => (CastKind::Cast, Strictness::Strict),
        false => (CastKind::TryCast, Strictness::Lenient),
    };
    let cast = |kind, value| Expr::Cast {
        kind,
        expr: Box::new(value),
        data_type: to.clone(),
        array: false,
        format: None,
    };
    let null = cast(CastKind::Cast, Expr::value(Value::Null));
    let arguments = vec![json.clone(), null, build::number(strictness as usize)];
    cast(kind, Expr::Function(build::call(JSON_TEXTS, arguments)))
}
