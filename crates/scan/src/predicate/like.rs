//! LIKE patterns, as the literal parts between their wildcards.

use memchr::memmem::Finder;

/// A LIKE pattern whose only wildcard is `%`.
#[derive(Debug)]
pub struct Like {
    pub(super) prefix: Vec<u8>,
    middles: Vec<Finder<'static>>,
    /// `None` if the pattern has no wildcard at all.
    pub(super) suffix: Option<Vec<u8>>,
}

impl Like {
    /// `None` for a pattern that has `_`, or that ends in its escape.
    pub fn parse(pattern: &str, escape: Option<char>) -> Option<Self> {
        let mut parts = vec![String::new()];
        let mut characters = pattern.chars();
        while let Some(character) = characters.next() {
            match character {
                _ if Some(character) == escape => parts.last_mut()?.push(characters.next()?),
                '%' => parts.push(String::new()),
                '_' => return None,
                _ => parts.last_mut()?.push(character),
            }
        }
        Some(Self::of_parts(parts.into_iter().map(String::into_bytes)))
    }

    /// The pattern that has a `%` between each two of the parts.
    pub fn of_parts(mut parts: impl DoubleEndedIterator<Item = Vec<u8>>) -> Self {
        let prefix = parts.next().unwrap_or_default();
        let suffix = parts.next_back();
        let middles = parts
            .filter(|part| !part.is_empty())
            .map(|part| Finder::new(&part).into_owned())
            .collect();
        Self {
            prefix,
            middles,
            suffix,
        }
    }

    /// The longest literal between two wildcards, which every match must contain.
    pub(crate) fn anchor(&self) -> Option<&Finder<'static>> {
        self.middles
            .iter()
            .max_by_key(|middle| middle.needle().len())
    }

    pub(crate) fn matches(&self, text: &[u8]) -> bool {
        let Some(suffix) = &self.suffix else {
            return text == self.prefix;
        };
        let between = text
            .strip_prefix(&self.prefix[..])
            .and_then(|rest| rest.strip_suffix(&suffix[..]));
        let after = |rest, middle: &Finder| {
            middle
                .find(rest)
                .map(|at| &rest[at + middle.needle().len()..])
        };
        between
            .and_then(|between| self.middles.iter().try_fold(between, after))
            .is_some()
    }
}
