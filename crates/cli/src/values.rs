//! Parsers for the values of flags. Their errors follow clap's "invalid value 'x' for '--flag':".

use std::ffi::OsStr;

use arrow::compute::kernels::cast_utils::string_to_datetime;
use chrono::Utc;
use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use clap::{Arg, Command};
use pennon::Version;

type Parsed<T> = Result<T, &'static str>;

pub fn positive(text: &str) -> Parsed<usize> {
    text.parse()
        .ok()
        .filter(|&number| number > 0)
        .ok_or("expected a whole number, at least 1")
}

pub fn threads(text: &str) -> Parsed<usize> {
    positive(text)
        .ok()
        .filter(|&count| count <= 1024)
        .ok_or("expected a whole number, at least 1 and at most 1024")
}

pub fn size(text: &str) -> Parsed<usize> {
    let bytes = parse_size::parse_size(text)
        .ok()
        .and_then(|bytes| usize::try_from(bytes).ok());
    bytes
        .filter(|&bytes| bytes > 0)
        .ok_or("expected a size above zero, such as 500MB or 4GiB")
}

pub fn delimiter(text: &str) -> Parsed<u8> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"\"" | b"\n" | b"\r" => Err("a quote or a line break can't separate fields"),
        &[byte] => Ok(byte),
        _ => Err("expected one ASCII character, or 'tab'"),
    }
}

pub fn decimal_separator(text: &str) -> Parsed<char> {
    text.parse()
        .ok()
        .filter(|mark| matches!(mark, '.' | ','))
        .ok_or("expected '.' or ','")
}

/// A path may hold `=`, so the first one splits.
pub fn named_path(text: &str) -> Parsed<(String, String)> {
    both(text.split_once('=')).ok_or("expected NAME=PATH")
}

/// A column's name may hold `=`, so the last one splits.
pub fn column_type(text: &str) -> Parsed<(String, String)> {
    both(text.rsplit_once('=')).ok_or("expected COL=TYPE")
}

/// `KEY=VALUE`. Unlike clap's own, its error does not repeat the text, which may hold a secret.
#[derive(Clone)]
pub struct Setting;

impl TypedValueParser for Setting {
    type Value = (String, String);

    fn parse_ref(
        &self,
        _: &Command,
        _: Option<&Arg>,
        text: &OsStr,
    ) -> Result<Self::Value, clap::Error> {
        let is_key = |key: &str| {
            key.bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        both(
            text.to_str()
                .and_then(|text| text.split_once('='))
                .filter(|(key, _)| is_key(key)),
        )
        .ok_or_else(|| {
            clap::Error::raw(
                ErrorKind::ValueValidation,
                "--storage-option expects KEY=VALUE\n",
            )
        })
    }
}

fn both(halves: Option<(&str, &str)>) -> Option<(String, String)> {
    halves
        .filter(|(left, right)| !left.is_empty() && !right.is_empty())
        .map(|(left, right)| (left.into(), right.into()))
}

pub fn version(text: &str) -> Parsed<Version> {
    if let Ok(number) = text.parse() {
        return Ok(Version::Number(number));
    }
    if let Ok(time) = string_to_datetime(&Utc, text) {
        return Ok(Version::Time(time.into()));
    }
    match text.strip_prefix("tag:").unwrap_or(text) {
        "" => Err("expected a number, a tag or a time"),
        tag => Ok(Version::Tag(tag.into())),
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn sizes_are_decimal_or_binary() {
        assert_eq!(
            ["2MB", "2MiB", "17"].map(size),
            [Ok(2_000_000), Ok(2 << 20), Ok(17)]
        );
        assert!(["0", "-1", "lots", ""].map(size).iter().all(Result::is_err));
    }

    #[test]
    fn a_delimiter_is_one_byte() {
        assert_eq!(
            [";", "tab", "\\t", "\t"].map(delimiter),
            [b';', b'\t', b'\t', b'\t'].map(Ok)
        );
        assert!(
            ["", "||", "§", "\""]
                .map(delimiter)
                .iter()
                .all(Result::is_err)
        );
    }

    #[test]
    fn pairs_split_away_from_the_half_that_may_hold_an_equals_sign() {
        assert_eq!(
            named_path("t=year=2024/t.lance"),
            Ok(("t".into(), "year=2024/t.lance".into()))
        );
        assert_eq!(column_type("a=b=int"), Ok(("a=b".into(), "int".into())));
        assert!(["t", "=x", "t="].map(named_path).iter().all(Result::is_err));
    }

    #[test]
    fn a_version_is_a_number_a_time_or_a_tag() {
        assert!(matches!(version("12"), Ok(Version::Number(12))));
        assert!(matches!(version("v1.0"), Ok(Version::Tag(tag)) if tag == "v1.0"));
        assert!(matches!(version("tag:2024"), Ok(Version::Tag(tag)) if tag == "2024"));
        let second_day = UNIX_EPOCH + Duration::from_secs(86_400);
        for text in [
            "1970-01-02",
            "1970-01-02 00:00:00",
            "1970-01-02T09:00:00+09:00",
        ] {
            assert!(
                matches!(version(text), Ok(Version::Time(time)) if time == second_day),
                "{text}"
            );
        }
    }
}
