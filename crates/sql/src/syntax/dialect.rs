//! The grammar: the part of sqlparser's generic dialect that DataFusion can plan, with a bound on
//! backtracking.

use std::any::TypeId;
use std::cell::Cell;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Statement};
use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, PostgreSqlDialect, Precedence};
use datafusion::sql::sqlparser::keywords::{
    Keyword, RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_IDENTIFIER,
};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::script::is_word_part;
use super::tokens::is_word;
use crate::bind::build;

/// The dialect. After a syntax error the parser retries each enclosing `CAST(`, `CASE` or `NOT` as
/// a plain name, in time exponential in their depth, so attempts at expressions are limited.
#[derive(Debug)]
pub(super) struct Grammar {
    attempts_left: Cell<usize>,
    /// Whether a keyword that starts an expression, such as CASE, can never be a name.
    reserves_keywords: bool,
    /// Whether the statement is an INSERT with AS after its table. If the parser looked for an alias
    /// in any other, it would take the FROM of `INSERT INTO t FROM u` for one.
    has_insert_alias: Cell<bool>,
}

impl Grammar {
    pub fn for_tokens(count: usize) -> Self {
        Self {
            attempts_left: Cell::new(20_000 + 4 * count),
            reserves_keywords: false,
            has_insert_alias: Cell::new(false),
        }
    }

    pub fn with_reserved_keywords(self) -> Self {
        Self {
            reserves_keywords: true,
            ..self
        }
    }

    pub fn gave_up(&self) -> bool {
        self.attempts_left.get() == 0
    }
}

pub(crate) const GLOB: &str = "GLOB";

/// Whether the next word is the operator GLOB. Without a pattern after it, it is an alias.
fn is_glob(parser: &Parser) -> bool {
    is_word(&parser.peek_token_ref().token, GLOB)
        && match &parser.peek_nth_token_ref(1).token {
            Token::Word(next) => !RESERVED_FOR_COLUMN_ALIAS.contains(&next.keyword),
            next => matches!(next, Token::SingleQuotedString(_) | Token::LParen),
        }
}

/// Takes the `[NOT] IN` of `x IN list`, which has no parentheses, and says whether it has NOT.
fn take_bare_in(parser: &mut Parser) -> Option<bool> {
    let token = |place| &parser.peek_nth_token_ref(place).token;
    let is_negated = is_word(token(0), "NOT");
    let words = 1 + usize::from(is_negated);
    let is_bare = *token(words) != Token::LParen && !is_word(token(words), "UNNEST");
    (is_word(token(words - 1), "IN") && is_bare).then(|| {
        (0..words).for_each(|_| parser.advance_token());
        is_negated
    })
}

macro_rules! enable {
    ($($feature:ident),* $(,)?) => { $(fn $feature(&self) -> bool { true })* };
}

impl Dialect for Grammar {
    /// The parser enables some syntax by the dialect's type rather than by a method.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        is_word_part(c)
    }

    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        use Keyword::{CASE, CAST, CEIL, EXTRACT, FLOOR, NOT, OVERLAY, SUBSTRING, TRY_CAST};
        let starts_expression = matches!(
            keyword,
            CASE | CAST | CEIL | EXTRACT | FLOOR | NOT | OVERLAY | SUBSTRING | TRY_CAST
        );
        self.reserves_keywords && starts_expression || RESERVED_FOR_IDENTIFIER.contains(&keyword)
    }

    /// Operators bind as in PostgreSQL and DuckDB, where `a || b + 1` adds first and `a | b & c`
    /// goes from the left.
    fn prec_value(&self, precedence: Precedence) -> u8 {
        PostgreSqlDialect {}.prec_value(precedence)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match &parser.peek_token_ref().token {
            Token::Tilde
            | Token::TildeAsterisk
            | Token::ExclamationMarkTilde
            | Token::ExclamationMarkTildeAsterisk => Some(Ok(self.prec_value(Precedence::Like))),
            token if is_word(token, "ISNULL") => Some(Ok(self.prec_value(Precedence::Is))),
            _ if is_glob(parser) => Some(Ok(self.prec_value(Precedence::Like))),
            _ => PostgreSqlDialect {}.get_next_precedence(parser),
        }
    }

    fn parse_statement(&self, parser: &mut Parser) -> Option<Result<Statement, ParserError>> {
        let token = |place| &parser.peek_nth_token_ref(place).token;
        let into = [1, 3].into_iter().find(|&at| is_word(token(at), "INTO"));
        let has_alias = into.is_some_and(|into| is_word(token(into + 2), "AS"));
        self.has_insert_alias.set(has_alias);
        None
    }

    fn supports_insert_table_alias(&self) -> bool {
        self.has_insert_alias.get()
    }

    /// The ON of `INSERT INTO t SELECT 1 ON CONFLICT` is no alias.
    fn is_select_item_alias(&self, explicit: bool, word: &Keyword, parser: &mut Parser) -> bool {
        explicit
            || matches!(word, Keyword::TOP | Keyword::VIEW)
            || *word != Keyword::ON && self.is_column_alias(word, parser)
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        self.attempts_left
            .set(self.attempts_left.get().saturating_sub(1));
        if self.gave_up() {
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        super::lambda::parse_prefix(parser)
    }

    /// Parses ISNULL, GLOB, IN of a list and `IS [NOT] DISTINCT FROM`. For the latter, the stock parser would take all
    /// that follows as the right operand, ANDs and ORs too.
    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        use Keyword::{DISTINCT, FROM, IS, NOT};
        // The stock parser would take ISNULL for an alias.
        if is_word(&parser.peek_token_ref().token, "ISNULL") {
            parser.advance_token();
            return Some(Ok(Expr::IsNull(Box::new(left.clone()))));
        }
        if let Some(is_negated) = take_bare_in(parser) {
            let test = |whole| {
                let call = Expr::Function(build::call("contains", vec![whole, left.clone()]));
                if is_negated { build::not(call) } else { call }
            };
            return Some(parser.parse_subexpr(precedence).map(test));
        }
        if is_glob(parser) {
            parser.advance_token();
            let glob = |pattern| {
                build::binary(
                    left.clone(),
                    BinaryOperator::Custom(GLOB.to_owned()),
                    pattern,
                )
            };
            return Some(parser.parse_subexpr(precedence).map(glob));
        }
        let compare = if parser.parse_keywords(&[IS, DISTINCT, FROM]) {
            Expr::IsDistinctFrom
        } else {
            parser
                .parse_keywords(&[IS, NOT, DISTINCT, FROM])
                .then_some(Expr::IsNotDistinctFrom)?
        };
        Some(
            parser
                .parse_subexpr(precedence)
                .map(|right| compare(Box::new(left.clone()), Box::new(right))),
        )
    }

    enable!(
        allow_extract_custom,
        allow_extract_single_quotes,
        support_map_literal_syntax,
        supports_array_typedef_with_brackets,
        supports_bitwise_shift_operators,
        supports_comma_separated_trim,
        supports_dictionary_syntax,
        supports_filter_during_aggregation,
        supports_from_first_select,
        supports_group_by_expr,
        supports_left_associative_joins_without_parens,
        supports_limit_comma,
        supports_named_fn_args_with_assignment_operator,
        supports_nested_comments,
        supports_notnull_operator,
        supports_numeric_literal_underscores,
        supports_order_by_all,
        supports_parens_around_table_factor,
        supports_projection_trailing_commas,
        supports_select_expr_star,
        supports_select_wildcard_except,
        supports_select_wildcard_exclude,
        supports_select_wildcard_rename,
        supports_select_wildcard_replace,
        supports_string_escape_constant,
        supports_struct_literal,
        supports_unicode_string_literal,
        supports_values_as_table_factor,
        supports_window_clause_named_window_reference,
        supports_window_function_null_treatment_arg,
    );
}
