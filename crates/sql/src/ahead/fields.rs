//! Select items that stand for the fields of a struct: `s.*`, and `unnest(x, recursive := true)`.

use std::path::Path;

use arrow::datatypes::{DataType, Fields};
use datafusion::common::{Result, not_impl_err, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident,
    SelectItem, SelectItemQualifiedWildcardKind, TableFactor, TableWithJoins, Value,
    WildcardAdditionalOptions,
};

use crate::bind::{alias_of, build, same_name, spelling};
use crate::functions::{item_of, type_name};
use crate::limits;
use crate::message::{closest, unknown};

/// An item whose columns depend on the type of its value.
pub(super) struct Spread {
    pub value: Expr,
    form: Form,
}

enum Form {
    Star(Box<WildcardAdditionalOptions>),
    Unnest { levels: usize, alias: Option<Ident> },
}

impl Spread {
    pub fn of(item: &SelectItem, from: &mut [TableWithJoins]) -> Result<Option<Self>> {
        use SelectItemQualifiedWildcardKind as Starred;
        let (expr, alias) = match item {
            SelectItem::QualifiedWildcard(starred, options) => {
                let value = match starred {
                    Starred::Expr(value) => Some(value.clone()),
                    Starred::ObjectName(name) => {
                        let path = name.0.iter().filter_map(|part| part.as_ident().cloned());
                        as_column(path.collect(), from)
                    }
                };
                let form = Form::Star(Box::new(options.clone()));
                return Ok(value.map(|value| Self { value, form }));
            }
            SelectItem::UnnamedExpr(expr) => (expr, None),
            SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias)),
            _ => return Ok(None),
        };
        let spread = |(value, levels): (&Expr, usize)| Self {
            value: value.clone(),
            form: Form::Unnest {
                levels,
                alias: alias.cloned(),
            },
        };
        Ok(deep_unnest(expr)?.map(spread))
    }

    /// Whether the value is a name, which may be a table's that is misspelled.
    pub fn may_be_table(&self) -> bool {
        matches!(
            (&self.form, &self.value),
            (
                Form::Star(_),
                Expr::Identifier(_) | Expr::CompoundIdentifier(_)
            )
        )
    }

    pub fn items(self, data_type: &DataType) -> Result<Vec<SelectItem>> {
        match (self.form, data_type) {
            (Form::Star(options), DataType::Struct(fields)) => star(&self.value, fields, &options),
            (Form::Unnest { levels, alias }, nested) if nested.is_nested() || nested.is_null() => {
                unnest(self.value, nested, levels, alias)
            }
            _ => plan_err!(
                "{} is a {}, and has no fields",
                self.value,
                type_name(data_type)
            ),
        }
    }
}

/// A dotted name as an expression, unless it may be that of one of the tables.
fn as_column(mut path: Vec<Ident>, from: &mut [TableWithJoins]) -> Option<Expr> {
    match &path[..] {
        [.., last] if has_table(from, &last.value) => None,
        [_] => path.pop().map(Expr::Identifier),
        _ => Some(Expr::CompoundIdentifier(path)),
    }
}

fn has_table(from: &mut [TableWithJoins], name: &str) -> bool {
    let is_called = |table: &Ident| {
        let stem = Path::new(&table.value).file_stem().unwrap_or_default();
        same_name(&table.value, name) || same_name(&stem.to_string_lossy(), name)
    };
    let factors = from.iter_mut().flat_map(|table| {
        let joined = table.joins.iter_mut().map(|join| &mut join.relation);
        joined.chain([&mut table.relation])
    });
    { factors }.any(|factor| {
        if let Some(Some(alias)) = alias_of(factor) {
            return is_called(&alias.name);
        }
        match factor {
            TableFactor::Table { name, .. } => name
                .0
                .last()
                .and_then(|last| last.as_ident())
                .is_some_and(is_called),
            TableFactor::NestedJoin {
                table_with_joins, ..
            } => has_table(std::slice::from_mut(table_with_joins), name),
            _ => false,
        }
    })
}

fn unnest_arguments(expr: &Expr) -> Option<&[FunctionArg]> {
    match expr {
        Expr::Function(Function {
            name,
            args: FunctionArguments::List(list),
            ..
        }) if name.to_string().eq_ignore_ascii_case("unnest") => Some(&list.args),
        _ => None,
    }
}

/// The value of an `unnest` that has an option, and how many levels of it to open.
fn deep_unnest(expr: &Expr) -> Result<Option<(&Expr, usize)>> {
    let Some([FunctionArg::Unnamed(FunctionArgExpr::Expr(value)), option]) = unnest_arguments(expr)
    else {
        return Ok(None);
    };
    let levels = match option {
        FunctionArg::Named {
            name,
            arg: FunctionArgExpr::Expr(Expr::Value(given)),
            ..
        } => match (name.value.to_lowercase().as_str(), &given.value) {
            ("recursive", Value::Boolean(true)) => Some(usize::MAX),
            ("recursive", Value::Boolean(false)) => Some(1),
            ("max_depth", Value::Number(digits, _)) => digits.parse().ok(),
            _ => None,
        },
        _ => None,
    };
    match levels {
        Some(levels @ 1..) => Ok(Some((value, levels))),
        _ => plan_err!("unnest takes a value, and then recursive := true or max_depth := 2"),
    }
}

/// Opens lists into rows, and then structs into columns. A list inside a struct stays a list.
fn unnest(
    mut value: Expr,
    mut data_type: &DataType,
    mut levels: usize,
    alias: Option<Ident>,
) -> Result<Vec<SelectItem>> {
    let is_opened = item_of(data_type).is_some();
    while let Some(item) = item_of(data_type).filter(|_| levels > 0) {
        value = Expr::Function(build::call("unnest", vec![value]));
        data_type = item.data_type();
        levels -= 1;
    }
    if !is_opened && !matches!(data_type, DataType::Struct(_)) {
        value = Expr::Function(build::call("unnest", vec![value]));
    }
    let name = alias.as_ref().map_or("unnest", |alias| &alias.value);
    let mut items = Vec::new();
    flatten(value, name, data_type, levels, &mut items)?;
    Ok(items)
}

fn flatten(
    value: Expr,
    name: &str,
    data_type: &DataType,
    levels: usize,
    items: &mut Vec<SelectItem>,
) -> Result<()> {
    let (DataType::Struct(fields), 1..) = (data_type, levels) else {
        items.push(build::aliased(value, name));
        return limits::COLUMNS.check(items.len());
    };
    fields.iter().try_for_each(|field| {
        let member = field_of(&value, field.name());
        flatten(member, field.name(), field.data_type(), levels - 1, items)
    })
}

fn field_of(parent: &Expr, name: &str) -> Expr {
    build::with_fields(build::enclosed(parent.clone()), [name])
}

fn star(
    value: &Expr,
    fields: &Fields,
    options: &WildcardAdditionalOptions,
) -> Result<Vec<SelectItem>> {
    if options.opt_replace.is_some() || options.opt_rename.is_some() || options.opt_except.is_some()
    {
        return not_impl_err!("an option other than EXCLUDE after the * of a struct");
    }
    let names = || fields.iter().map(|field| field.name().as_str());
    let excluded = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
        Some(ExcludeSelectItem::Multiple(names)) => names.as_slice(),
        None => &[],
    };
    let mut kept: Vec<_> = names().collect();
    let given = excluded.iter().filter_map(|name| name.0.last()?.as_ident());
    for Ident { value: name, .. } in given {
        let field = spelling(name, names())?.ok_or_else(|| {
            plan_datafusion_err!("{}", unknown("struct field", name, closest(name, names())))
        })?;
        kept.retain(|other| *other != field);
    }
    limits::COLUMNS.check(kept.len())?;
    let item = |name| build::aliased(field_of(value, name), name);
    Ok(kept.into_iter().map(item).collect())
}
