//! Cuts an unfinished statement into words, as far as completion needs them.

/// The keywords that are offered. The parser knows hundreds more, which belong to other dialects.
pub const KEYWORDS: &str = "\
    ADD ALL ALTER ANALYZE AND ANTI ANY AS ASC ASOF BETWEEN BIGINT BLOB BOOLEAN BY CASE CAST COLUMN \
    COLUMNS COPY CREATE CROSS CUBE CURRENT DATE DECIMAL DEFAULT DELETE DESC DESCRIBE DISTINCT \
    DOUBLE DROP ELSE END EXCEPT EXCLUDE EXISTS EXPLAIN FALSE FILTER FIRST FLOAT FOLLOWING FORMAT \
    FROM FULL FUNCTIONS GROUP GROUPING HAVING IF ILIKE IN INDEX INDEXES INNER INSERT INTEGER \
    INTERSECT INTERVAL INTO IS JOIN KEY LAST LEFT LIKE LIMIT MATCHED MERGE NATURAL NOT NULL NULLS \
    OFFSET ON OR ORDER OUTER OVER PARTITION PIVOT PRECEDING PRIMARY QUALIFY RANGE RECURSIVE RENAME \
    REPLACE RESET RIGHT ROLLUP ROW ROWS SAMPLE SELECT SEMI SET SETS SHOW SMALLINT SUMMARIZE TABLE \
    TABLES TEMPORARY THEN TIME TIMESTAMP TIMESTAMPTZ TO TRUE TRUNCATE TRY_CAST UNBOUNDED UNION \
    UNPIVOT UPDATE USING VALUES VARCHAR VIEW WHEN WHERE WINDOW WITH";

/// The words that a table follows.
const BEFORE_TABLES: [&str; 9] = [
    "COPY",
    "DESCRIBE",
    "FROM",
    "INTO",
    "JOIN",
    "SUMMARIZE",
    "TABLE",
    "TRUNCATE",
    "UPDATE",
];

/// A keyword, a name, or text in quotes.
pub struct Word<'a> {
    /// Where it starts in the statement.
    pub start: usize,
    /// As it was typed, with its quotes.
    pub text: &'a str,
}

impl Word<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn is_string(&self) -> bool {
        self.text.starts_with('\'')
    }

    /// Whether it ends in the quote that it starts with.
    pub fn is_closed(&self) -> bool {
        let quote = self.text.chars().next().filter(|&first| is_quote(first));
        quote.is_some_and(|quote| self.text.matches(quote).count().is_multiple_of(2))
    }

    pub fn precedes_a_table(&self) -> bool {
        let mut keywords = BEFORE_TABLES.iter();
        keywords.any(|keyword| keyword.eq_ignore_ascii_case(self.text))
    }

    /// The name that it spells, in lower case.
    pub fn name(&self) -> String {
        let inner = self.text.trim_matches('"');
        inner.replace("\"\"", "\"").to_lowercase()
    }
}

fn is_quote(letter: char) -> bool {
    matches!(letter, '\'' | '"')
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The last word may lack its closing quote, which a tokenizer would refuse.
pub fn words(statement: &str) -> Vec<Word<'_>> {
    let mut words = Vec::new();
    let mut start = 0;
    while let Some(first) = statement[start..].chars().next() {
        let rest = &statement[start..];
        let len = match first {
            _ if rest.starts_with("--") => rest.find('\n'),
            _ if is_quote(first) => quoted_len(rest, first),
            _ if is_in_name(first) => rest.find(|letter| !is_in_name(letter)),
            _ => Some(first.len_utf8()),
        };
        let text = &rest[..len.unwrap_or(rest.len())];
        if is_quote(first) || is_in_name(first) {
            words.push(Word { start, text });
        }
        start += text.len();
    }
    words
}

/// The length up to the closing quote. One that is doubled closes nothing.
fn quoted_len(text: &str, quote: char) -> Option<usize> {
    let mut len = 0;
    while text[len..].starts_with(quote) {
        len += text[len + 1..].find(quote)? + 2;
    }
    Some(len)
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A name as SQL, in quotes if it may need them.
pub fn spelled(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| !first.is_numeric())
        && name.chars().all(is_in_name)
        && !KEYWORDS
            .split(' ')
            .any(|keyword| keyword.eq_ignore_ascii_case(name));
    if is_plain {
        name.to_owned()
    } else {
        quoted(name)
    }
}
