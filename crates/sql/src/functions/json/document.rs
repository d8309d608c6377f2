//! A parsed JSON text: its values in one list, in the order of the text.
//!
//! As in DuckDB, a key may repeat, a comma may end an array or an object, and `NaN`, `Infinity`
//! and numbers of any size are numbers. The usual parsers refuse or change some of these.

use std::borrow::Cow;
use std::iter::from_fn;

use crate::functions::rowwise::Fallible;

/// The most levels of arrays and objects. Parsing and writing recurse that deep.
pub(super) const MAX_DEPTH: usize = 500;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

struct Node<'a> {
    kind: Kind,
    /// A string without its quotes and escapes, or another scalar as it is written.
    text: Cow<'a, str>,
    /// How many nodes it has, with those inside. An object has one for each key.
    size: usize,
}

/// One value. Its own node comes first.
#[derive(Clone, Copy)]
pub(super) struct Json<'d, 'a>(&'d [Node<'a>]);

impl<'d, 'a> Json<'d, 'a> {
    pub fn kind(self) -> Kind {
        self.0[0].kind
    }

    pub fn text(self) -> &'d Cow<'a, str> {
        &self.0[0].text
    }

    /// How many keys and values come before this one, in a value that it is inside.
    pub fn place_in(self, outer: Self) -> usize {
        outer.0.element_offset(&self.0[0]).unwrap_or_default()
    }

    /// The values directly inside, if this is of that kind.
    fn inside(self, kind: Kind) -> impl Iterator<Item = Self> {
        let mut rest = if self.kind() == kind {
            &self.0[1..]
        } else {
            &[]
        };
        from_fn(move || {
            let first;
            (first, rest) = rest.split_at(rest.first()?.size);
            Some(Self(first))
        })
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        self.inside(Kind::Array)
    }

    pub fn members(self) -> impl Iterator<Item = (&'d Cow<'a, str>, Self)> {
        let mut inside = self.inside(Kind::Object);
        from_fn(move || Some((inside.next()?.text(), inside.next()?)))
    }

    pub fn member(self, key: &str) -> Option<Self> {
        self.members()
            .find(|(found, _)| *found == key)
            .map(|(_, value)| value)
    }

    /// The items of an array, or the values of an object.
    pub fn children(self) -> impl Iterator<Item = Self> {
        self.items().chain(self.members().map(|(_, value)| value))
    }

    /// This value and all inside it, but for keys.
    pub fn any(self, test: &dyn Fn(Self) -> bool) -> bool {
        test(self) || self.children().any(|child| child.any(test))
    }
}

/// Parses one text after another into the same memory.
#[derive(Default)]
pub(super) struct Parser<'a> {
    nodes: Vec<Node<'a>>,
    rest: &'a str,
    is_too_deep: bool,
}

impl<'a> Parser<'a> {
    /// `None` if the text is not JSON.
    pub fn try_parse(&mut self, text: &'a str) -> Fallible<Option<Json<'_, 'a>>> {
        Ok(self.read(text)?.then_some(Json(&self.nodes)))
    }

    pub fn parse(&mut self, text: &'a str) -> Fallible<Json<'_, 'a>> {
        if !self.read(text)? {
            let byte = text.len() - self.rest.len();
            return Err(format!("malformed JSON at byte {byte} of '{text:.100}'"));
        }
        Ok(Json(&self.nodes))
    }

    fn read(&mut self, text: &'a str) -> Fallible<bool> {
        self.nodes.clear();
        self.rest = text;
        let is_valid = self.value(0).is_some() && self.peek().is_none();
        if self.is_too_deep {
            return Err(format!(
                "JSON is nested past the limit of {MAX_DEPTH} levels"
            ));
        }
        Ok(is_valid)
    }

    /// The next byte after any white space.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match self.rest.bytes().next()? {
                b' ' | b'\t' | b'\n' | b'\r' => self.rest = &self.rest[1..],
                byte => return Some(byte),
            }
        }
    }

    fn take(&mut self, symbol: u8) -> Option<()> {
        (self.peek()? == symbol).then(|| self.rest = &self.rest[1..])
    }

    fn push(&mut self, kind: Kind, text: Cow<'a, str>) {
        self.nodes.push(Node {
            kind,
            text,
            size: 1,
        });
    }

    fn value(&mut self, depth: usize) -> Option<()> {
        match self.peek()? {
            b'"' => self.string(),
            b'[' => self.container(Kind::Array, b']', depth),
            b'{' => self.container(Kind::Object, b'}', depth),
            _ => self.word(),
        }
    }

    fn container(&mut self, kind: Kind, end: u8, depth: usize) -> Option<()> {
        if depth == MAX_DEPTH {
            self.is_too_deep = true;
            return None;
        }
        let start = self.nodes.len();
        self.push(kind, "".into());
        self.rest = &self.rest[1..];
        while self.take(end).is_none() {
            if kind == Kind::Object {
                self.string()?;
                self.take(b':')?;
            }
            self.value(depth + 1)?;
            if self.peek()? != end {
                self.take(b',')?;
            }
        }
        self.nodes[start].size = self.nodes.len() - start;
        Some(())
    }

    fn word(&mut self) -> Option<()> {
        let is_of_word =
            |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.');
        let (word, rest) = self
            .rest
            .split_at(self.rest.bytes().take_while(is_of_word).count());
        let kind = match word {
            "null" => Kind::Null,
            "true" | "false" => Kind::Boolean,
            _ => is_number(word).then_some(Kind::Number)?,
        };
        self.push(kind, word.into());
        self.rest = rest;
        Some(())
    }

    fn string(&mut self) -> Option<()> {
        self.take(b'"')?;
        let mut text = Cow::Borrowed(self.plain_text()?);
        while let Some(rest) = self.rest.strip_prefix('\\') {
            self.rest = rest;
            text.to_mut().push(self.escape()?);
            text.to_mut().push_str(self.plain_text()?);
        }
        self.rest = self.rest.strip_prefix('"')?;
        self.push(Kind::String, text);
        Some(())
    }

    /// What comes before the next quote, backslash or control character.
    fn plain_text(&mut self) -> Option<&'a str> {
        let end = self
            .rest
            .bytes()
            .position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
        let text;
        (text, self.rest) = self.rest.split_at(end);
        Some(text)
    }

    fn escape(&mut self) -> Option<char> {
        let letter;
        (letter, self.rest) = self.rest.split_at_checked(1)?;
        Some(match letter {
            "\"" | "\\" | "/" => letter.chars().next()?,
            "b" => '\u{8}',
            "f" => '\u{c}',
            "n" => '\n',
            "r" => '\r',
            "t" => '\t',
            "u" => match self.code_unit()? {
                high @ 0xD800..0xDC00 => {
                    self.rest = self.rest.strip_prefix(r"\u")?;
                    char::decode_utf16([high, self.code_unit()?]).next()?.ok()?
                }
                unit => char::from_u32(unit.into())?,
            },
            _ => return None,
        })
    }

    fn code_unit(&mut self) -> Option<u16> {
        let digits;
        (digits, self.rest) = self.rest.split_at_checked(4)?;
        u16::from_str_radix(digits, 16)
            .ok()
            .filter(|_| !digits.starts_with('+'))
    }
}

fn is_number(word: &str) -> bool {
    /// What follows one or more digits.
    fn after_digits(text: &str) -> Option<&str> {
        let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
        (rest.len() < text.len()).then_some(rest)
    }
    let size = word.strip_prefix('-').unwrap_or(word);
    let left_over = || {
        let mut rest = size.strip_prefix('0').or_else(|| after_digits(size))?;
        if let Some(fraction) = rest.strip_prefix('.') {
            rest = after_digits(fraction)?;
        }
        if let Some(exponent) = rest.strip_prefix(['e', 'E']) {
            rest = after_digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent))?;
        }
        Some(rest)
    };
    left_over() == Some("")
        || ["nan", "inf", "infinity"]
            .iter()
            .any(|name| name.eq_ignore_ascii_case(size))
}
