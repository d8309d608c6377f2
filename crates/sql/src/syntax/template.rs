//! A simple query with a placeholder in place of each constant, so that one plan can serve all the
//! queries that differ only in those.

use datafusion::common::{Result, ScalarValue};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tokens::{first_keyword, keyword};
use super::{Parameters, complete, parse_tokens, tokens_as_written};

/// A longer statement is not likely to be repeated.
const MOST_BYTES: usize = 16 << 10;
const MOST_TOKENS: usize = 1024;

pub struct Template {
    /// The same for all the queries that the template stands for.
    pub tokens: Vec<Token>,
    /// The name that follows FROM.
    pub table: String,
    /// The integers and strings of this query, for `$1`, `$2` and so on. A parameter is one of
    /// those by now.
    pub values: Vec<ScalarValue>,
}

/// Whether the tokens may be those of a query that only picks rows and columns of one table.
fn may_be_lookup(tokens: &[TokenWithSpan]) -> bool {
    use Keyword::{GROUP, JOIN, ORDER, SELECT};
    let keywords = tokens.iter().map(|token| keyword(&token.token));
    let mut others = keywords
        .filter(|word| matches!(word, SELECT | JOIN | GROUP | ORDER))
        .skip(1);
    first_keyword(tokens) == SELECT && others.next().is_none()
}

fn constant(token: &Token) -> Option<ScalarValue> {
    match token {
        Token::SingleQuotedString(text) => Some(text.as_str().into()),
        Token::Number(digits, false) => {
            let signed = digits.parse::<i64>().map(ScalarValue::from);
            signed
                .or_else(|_| digits.parse::<u64>().map(ScalarValue::from))
                .ok()
        }
        _ => None,
    }
}

impl Template {
    /// `None` for a statement that is plainly no lookup, or that has a mistake.
    pub fn of(sql: &str, parameters: &Parameters) -> Option<Self> {
        let values = parameters
            .positional
            .iter()
            .chain(parameters.named.values());
        if sql.len() + values.map(ScalarValue::size).sum::<usize>() > MOST_BYTES {
            return None;
        }
        let written = tokens_as_written(sql)
            .ok()
            .filter(|tokens| may_be_lookup(tokens))?;
        let tokens = complete(written, parameters)
            .ok()?
            .into_iter()
            .map(|token| token.token);
        let mut tokens: Vec<_> = tokens
            .filter(|token| !matches!(token, Token::Whitespace(_)))
            .collect();
        // A subquery that starts with FROM has only now got its SELECT.
        let selects = tokens
            .iter()
            .filter(|token| keyword(token) == Keyword::SELECT);
        if tokens.len() > MOST_TOKENS || selects.count() > 1 {
            return None;
        }

        let from = tokens
            .iter()
            .position(|token| keyword(token) == Keyword::FROM)?;
        let (name, clauses) = tokens[from + 1..].split_first_mut()?;
        let table = match name {
            _ if matches!(clauses.first(), Some(Token::LParen | Token::Period)) => return None,
            Token::Word(name) => name.value.clone(),
            Token::SingleQuotedString(path) => path.clone(),
            _ => return None,
        };
        let mut values = Vec::new();
        let is_before_conditions = |token: &&mut Token| {
            !matches!(
                keyword(token),
                Keyword::WHERE | Keyword::LIMIT | Keyword::OFFSET
            )
        };
        for token in clauses.iter_mut().skip_while(is_before_conditions) {
            if let Some(value) = constant(token) {
                values.push(value);
                *token = Token::Placeholder(format!("${}", values.len()));
            }
        }
        Some(Self {
            tokens,
            table,
            values,
        })
    }

    pub fn parse(&self) -> Result<Statement> {
        let tokens = || {
            self.tokens
                .iter()
                .cloned()
                .map(TokenWithSpan::wrap)
                .collect()
        };
        parse_tokens(tokens(), || Ok(tokens()))
    }
}
