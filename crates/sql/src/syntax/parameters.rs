//! Puts the tokens of a constant in place of each parameter, so that it is planned exactly as that
//! constant would be.
//!
//! A text value becomes one token, and is never read as SQL.

use std::collections::BTreeMap;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use datafusion::common::{Result, ScalarValue, not_impl_err, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::tokens::first_keyword;
use crate::limits;

/// The values of a statement's parameters.
#[derive(Clone, Debug, Default)]
pub struct Parameters {
    /// For `?` and `$1`.
    pub positional: Vec<ScalarValue>,
    /// For `$name`.
    pub named: BTreeMap<String, ScalarValue>,
}

pub(super) fn substitute(
    tokens: Vec<TokenWithSpan>,
    parameters: &Parameters,
) -> Result<Vec<TokenWithSpan>> {
    if first_keyword(&tokens) == Keyword::PREPARE {
        return Ok(tokens);
    }
    let mut constants = Constants::default();
    let mut result = Vec::with_capacity(tokens.len());
    let mut highest = 0;
    let mut follows_in = false;
    for token in tokens {
        let is_in = match &token.token {
            Token::Whitespace(_) => follows_in,
            other => matches!(other, Token::Word(word) if word.keyword == Keyword::IN),
        };
        if let Token::Placeholder(name) = &token.token {
            let position = if name == "?" {
                Some(highest + 1)
            } else {
                name[1..].parse().ok()
            };
            highest = highest.max(position.unwrap_or(0));
            let value = match position {
                Some(position) => parameters.positional.get(usize::wrapping_sub(position, 1)),
                None => parameters.named.get(&name[1..]),
            };
            let shown = position.map_or_else(|| name.clone(), |position| position.to_string());
            let value =
                value.ok_or_else(|| plan_datafusion_err!("parameter {shown} has no value"))?;
            match items(value).filter(|_| follows_in) {
                Some(items) if items.is_empty() => constants.code("(SELECT NULL WHERE false)"),
                Some(items) => constants.list(Token::LParen, &items, Token::RParen),
                None => constants.value(value),
            }?;
            result.extend(
                constants
                    .tokens
                    .drain(..)
                    .map(|constant| TokenWithSpan::new(constant, token.span)),
            );
        } else {
            result.push(token);
        }
        follows_in = is_in;
    }
    match parameters.positional.len() {
        given if given > highest => {
            plan_err!("too many parameters: the statement takes {highest}, not {given}")
        }
        _ => Ok(result),
    }
}

fn items(value: &ScalarValue) -> Option<ArrayRef> {
    match value {
        _ if value.is_null() => None,
        ScalarValue::List(list) => Some(list.value(0)),
        ScalarValue::LargeList(list) => Some(list.value(0)),
        ScalarValue::FixedSizeList(list) => Some(list.value(0)),
        _ => None,
    }
}

#[derive(Default)]
struct Constants {
    tokens: Vec<Token>,
    /// The tokens emitted for all parameters so far, since a statement may repeat a large one.
    count: usize,
    bytes: usize,
}

impl Constants {
    fn push(&mut self, token: Token) -> Result<()> {
        if let Token::SingleQuotedString(text) | Token::HexStringLiteral(text) = &token {
            self.bytes += text.len();
        }
        self.count += 1;
        self.tokens.push(token);
        limits::TOKENS
            .check(self.count)
            .and(limits::BYTES.check(self.bytes))
    }

    fn code(&mut self, sql: &str) -> Result<()> {
        let tokens = Tokenizer::new(&GenericDialect, sql)
            .tokenize()
            .map_err(ParserError::from)?;
        tokens.into_iter().try_for_each(|token| self.push(token))
    }

    fn list(&mut self, open: Token, items: &ArrayRef, close: Token) -> Result<()> {
        self.push(open)?;
        for index in 0..items.len() {
            if index > 0 {
                self.push(Token::Comma)?;
            }
            self.value(&ScalarValue::try_from_array(items, index)?)?;
        }
        self.push(close)
    }

    fn value(&mut self, value: &ScalarValue) -> Result<()> {
        use DataType::*;
        if let Some(items) = items(value) {
            return self.list(Token::LBracket, &items, Token::RBracket);
        }
        let text = || -> Result<_> { Ok(array_value_to_string(&value.to_array()?, 0)?) };
        match value.data_type() {
            _ if value.is_null() => self.code("NULL"),
            Utf8 | LargeUtf8 | Utf8View => self.push(Token::SingleQuotedString(text()?)),
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => {
                self.push(Token::HexStringLiteral(text()?))
            }
            Boolean => self.code(&text()?),
            Float16 | Float32 | Float64 => self.code(&format!("CAST('{}' AS DOUBLE)", text()?)),
            number if number.is_numeric() => match text()? {
                negative if negative.starts_with('-') => self.code(&format!("({negative})")),
                digits => self.push(Token::Number(digits, false)),
            },
            Duration(_) => {
                self.value(&value.cast_to(&Interval(arrow::datatypes::IntervalUnit::MonthDayNano))?)
            }
            time if time.is_temporal() => {
                self.code("arrow_cast(")?;
                let quoted = [text()?, time.to_string()].map(Token::SingleQuotedString);
                quoted
                    .into_iter()
                    .zip([Token::Comma, Token::RParen])
                    .flat_map(<[_; 2]>::from)
                    .try_for_each(|t| self.push(t))
            }
            other => not_impl_err!("a parameter of type {other}"),
        }
    }
}
