//! CREATE INDEX, DROP INDEX and SHOW INDEXES, whose table may be a path.

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::sql::sqlparser::keywords::Keyword::{
    self, CREATE, DROP, EXISTS, FROM, IF, IN, INDEX, NOT, ON, OR, REPLACE, SHOW, UNIQUE, USING,
    WITH,
};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::Parameters;
use super::own::{parse_own, table_name};
use super::tokens::is_word;

#[derive(Debug, PartialEq, Eq)]
pub enum IndexStatement {
    Create {
        name: Option<String>,
        table: String,
        /// A column, and the fields that lead into it.
        column: Vec<String>,
        kind: Option<String>,
        /// Each option's name, and its value as text. A list's items are separated by spaces.
        options: Vec<(String, String)>,
        or_replace: bool,
        if_not_exists: bool,
    },
    Drop {
        name: String,
        table: String,
        if_exists: bool,
    },
    Show {
        table: String,
    },
}

impl IndexStatement {
    /// `None` for any other statement.
    pub fn parse(sql: &str, parameters: &Parameters) -> Result<Option<Self>> {
        parse_own(
            sql,
            parameters,
            &["index", "indexes", "indices"],
            Self::parse_any,
        )
    }

    fn parse_any(parser: &mut Parser) -> Result<Option<Self>> {
        let statement = if parser.parse_keywords(&[CREATE, INDEX]) {
            create(parser, false)?
        } else if parser.parse_keywords(&[CREATE, OR, REPLACE, INDEX]) {
            create(parser, true)?
        } else if parser.parse_keywords(&[CREATE, UNIQUE, INDEX]) {
            return not_impl_err!("a UNIQUE index; a table's PRIMARY KEY is unique");
        } else if parser.parse_keywords(&[DROP, INDEX]) {
            drop(parser)?
        } else if parser.parse_keyword(SHOW) && is_index_word(&parser.next_token().token) {
            let table = table_after(parser, &[ON, FROM, IN])?;
            Self::Show { table }
        } else {
            return Ok(None);
        };
        Ok(Some(statement))
    }
}

fn is_index_word(token: &Token) -> bool {
    ["INDEX", "INDEXES", "INDICES"]
        .iter()
        .any(|word| is_word(token, word))
}

fn name(parser: &mut Parser) -> Result<String> {
    Ok(parser.parse_identifier()?.value)
}

fn table_after(parser: &mut Parser, keywords: &[Keyword]) -> Result<String> {
    if parser.parse_one_of_keywords(keywords).is_none() {
        return Ok(parser.expected("ON and the index's table", parser.peek_token())?);
    }
    table_name(parser)
}

fn kind(parser: &mut Parser) -> Result<Option<String>> {
    parser
        .parse_keyword(USING)
        .then(|| name(parser))
        .transpose()
}

fn create(parser: &mut Parser, or_replace: bool) -> Result<IndexStatement> {
    let if_not_exists = parser.parse_keywords(&[IF, NOT, EXISTS]);
    if if_not_exists && or_replace {
        return plan_err!("CREATE INDEX takes OR REPLACE or IF NOT EXISTS, but not both");
    }
    let index = (!parser.peek_keyword(ON))
        .then(|| name(parser))
        .transpose()?;
    let table = table_after(parser, &[ON])?;
    let first_kind = kind(parser)?;
    parser.expect_token(&Token::LParen)?;
    let mut column = vec![name(parser)?];
    while parser.consume_token(&Token::Period) {
        column.push(name(parser)?);
    }
    match parser.peek_token().token {
        Token::Comma => return not_impl_err!("an index on several columns; make one on each"),
        Token::RParen | Token::EOF => parser.expect_token(&Token::RParen)?,
        _ => return not_impl_err!("an index on anything but a column or a struct's field"),
    };
    let kind = first_kind.map_or_else(|| kind(parser), |kind| Ok(Some(kind)))?;
    let mut options = Vec::new();
    if parser.parse_keyword(WITH) {
        parser.expect_token(&Token::LParen)?;
        loop {
            let option = name(parser)?;
            parser.expect_token(&Token::Eq)?;
            options.push((option, option_value(parser)?));
            if !parser.consume_token(&Token::Comma) {
                break;
            }
        }
        parser.expect_token(&Token::RParen)?;
    }
    Ok(IndexStatement::Create {
        name: index,
        table,
        column,
        kind,
        options,
        or_replace,
        if_not_exists,
    })
}

fn option_value(parser: &mut Parser) -> Result<String> {
    let single = |parser: &mut Parser| {
        let found = parser.next_token();
        match found.token {
            Token::Word(word) => Ok(word.value),
            Token::SingleQuotedString(text) | Token::Number(text, _) => Ok(text),
            _ => parser.expected("the option's value", found),
        }
    };
    if !parser.consume_token(&Token::LBracket) {
        return Ok(single(parser)?);
    }
    let items = parser.parse_comma_separated0(single, Token::RBracket)?;
    parser.expect_token(&Token::RBracket)?;
    Ok(items.join(" "))
}

fn drop(parser: &mut Parser) -> Result<IndexStatement> {
    Ok(IndexStatement::Drop {
        if_exists: parser.parse_keywords(&[IF, EXISTS]),
        name: name(parser)?,
        table: table_after(parser, &[ON])?,
    })
}
