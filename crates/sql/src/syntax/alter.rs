//! ALTER TABLE, whose table may be a path, and whose column may be a struct's field.

use datafusion::common::{Result, not_impl_err};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, CastKind, DataType, Expr, Ident, SelectItem, Value};
use datafusion::sql::sqlparser::keywords::Keyword::{
    ADD, ALTER, COLUMN, COLUMNS, CONSTRAINT, DATA, DEFAULT, DROP, EXISTS, IF, KEY, NOT, NULL,
    PRIMARY, RENAME, SET, TABLE, TO, TYPE, USING,
};
use datafusion::sql::sqlparser::parser::{IsOptional, Parser};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::own::{bounded, parse_own, table_name};
use super::{Parameters, checked};
use crate::bind::build;
use crate::merge::TARGET;

pub struct AlterTable {
    pub table: String,
    pub action: AlterAction,
}

/// A path is a column, and the fields that lead into it. A type is a query whose one column has it.
pub enum AlterAction {
    Add {
        path: Vec<String>,
        data_type: Statement,
        is_nullable: bool,
        /// A query on [`TARGET`] for the column's values, and each row's address.
        values: Option<Box<Statement>>,
        if_not_exists: bool,
    },
    /// The same kind of query, for any number of columns.
    AddComputed(Statement),
    AddKey(Vec<String>),
    Drop {
        path: Vec<String>,
        if_exists: bool,
    },
    Rename {
        path: Vec<String>,
        name: String,
    },
    SetType {
        path: Vec<String>,
        data_type: Statement,
    },
    SetNullable {
        path: Vec<String>,
        is_nullable: bool,
    },
}

impl AlterTable {
    /// `None` for any other statement. `address` names the column that has each row's address.
    pub fn parse(sql: &str, parameters: &Parameters, address: &str) -> Result<Option<Self>> {
        parse_own(sql, parameters, &["alter"], |parser| {
            if !parser.parse_keywords(&[ALTER, TABLE]) {
                return Ok(None);
            }
            if parser.parse_keywords(&[IF, EXISTS]) {
                return not_impl_err!("ALTER TABLE IF EXISTS");
            }
            let table = table_name(parser)?;
            let action = match parser.expect_one_of_keywords(&[ADD, DROP, RENAME, ALTER])? {
                ADD => add(parser, (&table, address))?,
                DROP => drop(parser)?,
                RENAME => rename(parser)?,
                _ => alter(parser)?,
            };
            if parser.peek_token().token == Token::Comma {
                return not_impl_err!("several changes in one ALTER TABLE");
            }
            Ok(Some(Self { table, action }))
        })
    }
}

fn path(parser: &mut Parser) -> Result<Vec<String>> {
    let mut path = vec![parser.parse_identifier()?.value];
    while parser.consume_token(&Token::Period) {
        path.push(parser.parse_identifier()?.value);
    }
    Ok(path)
}

fn cast(value: Expr, data_type: &DataType) -> Expr {
    Expr::Cast {
        kind: CastKind::Cast,
        expr: Box::new(value),
        data_type: data_type.clone(),
        array: false,
        format: None,
    }
}

/// Selects some items, and if a table is given, the addresses of its rows.
fn query(mut items: Vec<SelectItem>, from: Option<(&str, &str)>) -> Result<Statement> {
    let mut query = build::template()?;
    let select = build::select_of(&mut query.body)?;
    select.from.clear();
    if let Some((table, address)) = from {
        select
            .from
            .push(build::table(TARGET, build::table_alias(table, &[])));
        items.push(SelectItem::UnnamedExpr(Expr::Identifier(Ident::new(
            address,
        ))));
    }
    select.projection = items;
    checked(Statement::Statement(Box::new(ast::Statement::Query(query))))
}

fn query_of_type(data_type: &DataType) -> Result<Statement> {
    let null = cast(Expr::value(Value::Null), data_type);
    query(vec![SelectItem::UnnamedExpr(null)], None)
}

fn add(parser: &mut Parser, from: (&str, &str)) -> Result<AlterAction> {
    if parser.peek_keyword(COLUMNS) && parser.peek_nth_token(1).token == Token::LParen {
        parser.advance_token();
        parser.advance_token();
        let items = bounded(parser.parse_comma_separated(Parser::parse_select_item)?)?;
        parser.expect_token(&Token::RParen)?;
        if !items
            .iter()
            .all(|item| matches!(item, SelectItem::ExprWithAlias { .. }))
        {
            return not_impl_err!("a new column with no name; write AS and its name");
        }
        return query(items, Some(from)).map(AlterAction::AddComputed);
    }
    if parser.parse_keyword(CONSTRAINT) {
        parser.parse_identifier()?;
        if !parser.peek_keyword(PRIMARY) {
            return not_impl_err!("a constraint other than PRIMARY KEY");
        }
    }
    if parser.parse_keywords(&[PRIMARY, KEY]) {
        let columns = parser.parse_parenthesized_column_list(IsOptional::Mandatory, false)?;
        return Ok(AlterAction::AddKey(
            columns.into_iter().map(|name| name.value).collect(),
        ));
    }

    let _ = parser.parse_keyword(COLUMN);
    let if_not_exists = parser.parse_keywords(&[IF, NOT, EXISTS]);
    let path = path(parser)?;
    let data_type = parser.parse_data_type()?;
    let mut is_nullable = !parser.parse_keywords(&[NOT, NULL]);
    let _ = is_nullable && parser.parse_keyword(NULL);
    let mut values = None;
    if parser.parse_keyword(DEFAULT) {
        let mut value = bounded(parser.parse_expr()?)?;
        // The parser takes a NOT NULL after the value for a test of it.
        if let Expr::IsNotNull(tested) = &mut value
            && data_type != DataType::Boolean
            && data_type != DataType::Bool
        {
            (value, is_nullable) = (build::take(tested), false);
        }
        let [name] = &path[..] else {
            return not_impl_err!(
                "DEFAULT for a struct's field; add it, and then set it with UPDATE"
            );
        };
        let item = SelectItem::ExprWithAlias {
            expr: cast(value, &data_type),
            alias: build::quoted(name),
        };
        values = Some(Box::new(query(vec![item], Some(from))?));
    }
    is_nullable &= !parser.parse_keywords(&[NOT, NULL]);
    let data_type = query_of_type(&data_type)?;
    Ok(AlterAction::Add {
        path,
        data_type,
        is_nullable,
        values,
        if_not_exists,
    })
}

fn drop(parser: &mut Parser) -> Result<AlterAction> {
    if parser.peek_keyword(CONSTRAINT) || parser.peek_keyword(PRIMARY) {
        return not_impl_err!("dropping a key");
    }
    let _ = parser.parse_keyword(COLUMN);
    let if_exists = parser.parse_keywords(&[IF, EXISTS]);
    Ok(AlterAction::Drop {
        path: path(parser)?,
        if_exists,
    })
}

fn rename(parser: &mut Parser) -> Result<AlterAction> {
    if parser.peek_keyword(TO) {
        return not_impl_err!("renaming a table; move its folder");
    }
    let _ = parser.parse_keyword(COLUMN);
    let path = path(parser)?;
    parser.expect_keyword_is(TO)?;
    Ok(AlterAction::Rename {
        path,
        name: parser.parse_identifier()?.value,
    })
}

fn alter(parser: &mut Parser) -> Result<AlterAction> {
    let _ = parser.parse_keyword(COLUMN);
    let path = path(parser)?;
    for (verb, is_nullable) in [(SET, false), (DROP, true)] {
        if parser.parse_keywords(&[verb, NOT, NULL]) {
            return Ok(AlterAction::SetNullable { path, is_nullable });
        }
    }
    let _ = parser.parse_keywords(&[SET, DATA]) || parser.parse_keyword(SET);
    if !parser.parse_keyword(TYPE) {
        return Ok(parser.expected("TYPE, SET NOT NULL or DROP NOT NULL", parser.peek_token())?);
    }
    let data_type = query_of_type(&parser.parse_data_type()?)?;
    if parser.peek_keyword(USING) {
        return not_impl_err!("USING in ALTER COLUMN; add a computed column instead");
    }
    Ok(AlterAction::SetType { path, data_type })
}
