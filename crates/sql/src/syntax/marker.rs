//! Names that carry DuckDB's syntax through a parser that lacks it. They are in square brackets, and
//! since the tokenizer takes those for lists, no user can write one.

use datafusion::sql::sqlparser::ast::{Expr, Function, Ident, SelectItem};
use datafusion::sql::sqlparser::tokenizer::Token;

const QUOTE: char = '[';

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Marker(&'static str);

impl Marker {
    /// `FROM source SELECT [pivot], keys, [using], aggregates GROUP BY groups`
    pub const PIVOT: Self = Self("pivot");
    pub const USING: Self = Self("using");
    /// `[group](groups)`, in the place of a standard PIVOT's default value.
    pub const GROUP: Self = Self("group");
    /// `FROM source SELECT [unpivot], columns, [name], name, [value], values`
    pub const UNPIVOT: Self = Self("unpivot");
    /// The same, where rows with NULL values are kept.
    pub const UNPIVOT_ALL: Self = Self("unpivot all");
    pub const NAME: Self = Self("name");
    pub const VALUE: Self = Self("value");
    /// `FROM (query) AS [summarize]`
    pub const SUMMARIZE: Self = Self("summarize");
    /// `FROM (query) AS [describe]`
    pub const DESCRIBE: Self = Self("describe");
    /// `[unpack](COLUMNS(...))`
    pub const UNPACK: Self = Self("unpack");
    /// `LIMIT [percent](amount)`
    pub const PERCENT: Self = Self("percent");
    /// `INSERT INTO t ([by name])`
    pub const BY_NAME: Self = Self("by name");
    /// The type of a text that holds JSON.
    pub const JSON: Self = Self("json");
    /// `[sample](amount, 'unit', seed)`, after TABLESAMPLE or as the last table in FROM.
    pub const SAMPLE: Self = Self("sample");

    pub(super) fn token(self) -> Token {
        Token::make_word(self.0, Some(QUOTE))
    }

    pub fn name(self) -> Ident {
        Ident::with_quote(QUOTE, self.0)
    }

    pub fn item(self) -> SelectItem {
        SelectItem::UnnamedExpr(Expr::Identifier(self.name()))
    }

    pub fn is(self, name: &Ident) -> bool {
        name.quote_style == Some(QUOTE) && name.value == self.0
    }

    pub fn is_item(self, item: &SelectItem) -> bool {
        matches!(item, SelectItem::UnnamedExpr(Expr::Identifier(name)) if self.is(name))
    }

    pub fn is_call(self, call: &Function) -> bool {
        let name = call.name.0.first().and_then(|part| part.as_ident());
        name.is_some_and(|name| self.is(name))
    }

    /// The items that follow this marker in a select list, which are taken out with it.
    pub fn split_off(self, items: &mut Vec<SelectItem>) -> Vec<SelectItem> {
        let place = items.iter().position(|item| self.is_item(item));
        place.map_or(Vec::new(), |place| items.drain(place..).skip(1).collect())
    }
}
