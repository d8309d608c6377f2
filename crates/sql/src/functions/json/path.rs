//! Paths into a JSON value: JSONPath, JSON Pointer, a key or a position.

use super::document::{Json, Kind};
use crate::functions::rowwise::Fallible;

/// The most values that a path may find in one text. Each `..` can multiply them.
const MAX_MATCHES: usize = 10_000_000;

pub(super) enum Step {
    Key(String),
    /// A negative one counts from the end.
    Position(i64),
    /// The place after an array's last item.
    End,
    /// `#-0`, which DuckDB reads as the first item, and edits as the end.
    MinusZero,
    /// A part of a pointer: a key in an object, and a position in an array.
    Token(String),
    Members,
    Items,
    Children,
    /// The value and all inside it, level by level.
    Descendants,
}

pub(super) struct Path(pub Vec<Step>);

impl Path {
    pub fn position(position: i64) -> Self {
        Self(vec![Step::Position(position)])
    }

    pub fn parse(text: &str) -> Fallible<Self> {
        let token = |token: &str| Step::Token(token.replace("~1", "/").replace("~0", "~"));
        Ok(Self(match text.split_at_checked(1) {
            Some(("$", rest)) => {
                steps(rest).ok_or_else(|| format!("'{text:.100}' is not a valid JSON path"))?
            }
            Some(("/", rest)) => rest.split('/').map(token).collect(),
            _ if text.is_empty() => Vec::new(),
            _ => vec![Step::Key(text.into())],
        }))
    }

    pub fn has_wildcard(&self) -> bool {
        !self.0.iter().all(|step| {
            matches!(
                step,
                Step::Key(_) | Step::Position(_) | Step::End | Step::MinusZero | Step::Token(_)
            )
        })
    }

    /// For a path with no wildcard.
    pub fn find<'d, 'a>(&self, json: Json<'d, 'a>) -> Option<Json<'d, 'a>> {
        self.0.iter().try_fold(json, |json, step| step.find(json))
    }

    pub fn find_all<'d, 'a>(&self, json: Json<'d, 'a>) -> Fallible<Vec<Json<'d, 'a>>> {
        let mut found = vec![json];
        for step in &self.0 {
            for json in std::mem::take(&mut found) {
                step.find_all(json, &mut found);
                if found.len() > MAX_MATCHES {
                    return Err(format!(
                        "a path finds more than the limit of {MAX_MATCHES} values"
                    ));
                }
            }
        }
        Ok(found)
    }
}

impl Step {
    /// Whether it names the place after the last item of an array of this length.
    pub fn is_end_of(&self, length: usize) -> bool {
        match self {
            Self::End => true,
            Self::Position(position) => usize::try_from(*position) == Ok(length),
            Self::Token(token) => token == "-" || *token == length.to_string(),
            _ => false,
        }
    }

    pub fn find<'d, 'a>(&self, json: Json<'d, 'a>) -> Option<Json<'d, 'a>> {
        match self {
            Self::Token(token) if json.kind() == Kind::Array => {
                let position = token
                    .parse()
                    .ok()
                    .filter(|position: &usize| position.to_string() == *token);
                json.items().nth(position?)
            }
            Self::Key(key) | Self::Token(key) => json.member(key),
            Self::MinusZero => json.items().next(),
            Self::Position(position) => {
                let start = if *position < 0 {
                    json.items().count() as i64
                } else {
                    0
                };
                json.items().nth((start + position).try_into().ok()?)
            }
            _ => None,
        }
    }

    fn find_all<'d, 'a>(&self, json: Json<'d, 'a>, found: &mut Vec<Json<'d, 'a>>) {
        match self {
            Self::Members => found.extend(json.members().map(|(_, value)| value)),
            Self::Items => found.extend(json.items()),
            Self::Children => found.extend(json.children()),
            Self::Descendants => {
                let mut next = found.len();
                found.push(json);
                while let Some(parent) = found.get(next).copied() {
                    found.extend(parent.children());
                    next += 1;
                }
            }
            _ => found.extend(self.find(json)),
        }
    }
}

/// What follows the `$` of a JSONPath.
fn steps(mut rest: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let step;
        (step, rest) = if let Some(after) = rest.strip_prefix("..*") {
            steps.push(Step::Descendants);
            (Step::Children, after)
        } else if rest == ".**" {
            steps.push(Step::Descendants);
            (Step::Children, "")
        } else if let Some(after) = rest.strip_prefix(".**") {
            (Step::Descendants, after)
        } else if rest.starts_with("..") {
            (
                Step::Descendants,
                &rest[if rest.starts_with("..[") { 2 } else { 1 }..],
            )
        } else if let Some(after) = rest.strip_prefix(".*") {
            (Step::Members, after)
        } else if let Some(after) = rest.strip_prefix('.') {
            let (key, after) = key(after).filter(|(key, _)| !key.is_empty())?;
            (Step::Key(key), after)
        } else {
            let (inside, after) = rest.strip_prefix('[')?.split_once(']')?;
            (subscript(inside)?, after)
        };
        steps.push(step);
    }
    Some(steps)
}

/// A key, perhaps in quotes, and what follows it.
fn key(text: &str) -> Option<(String, &str)> {
    let Some(quoted) = text.strip_prefix('"') else {
        let (key, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
        return Some((key.into(), rest));
    };
    let mut key = String::new();
    let mut characters = quoted.chars();
    loop {
        match characters.next()? {
            '"' => return Some((key, characters.as_str())),
            '\\' if characters.as_str().starts_with(['"', '\\']) => key.extend(characters.next()),
            character => key.push(character),
        }
    }
}

/// `#` is the length of the array.
fn subscript(text: &str) -> Option<Step> {
    match text {
        "*" => Some(Step::Items),
        "#" => Some(Step::End),
        "#-0" => Some(Step::MinusZero),
        _ if text.starts_with('+') => None,
        _ => {
            let from_end = text.strip_prefix('#').filter(|rest| rest.starts_with('-'));
            from_end.unwrap_or(text).parse().ok().map(Step::Position)
        }
    }
}
