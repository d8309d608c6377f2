//! An index's settings, under Lance's names.

use pennon_format::{Error, IndexKind, IndexLayout, InvertedDetails, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::analyzer::Analyzer;

/// How text becomes tokens, and how they are stored. The defaults are pylance's.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// `text`, or `json` for an index of JSON values.
    pub(crate) lance_tokenizer: Option<String>,
    pub(crate) base_tokenizer: String,
    pub(crate) language: String,
    pub(crate) with_position: bool,
    pub(crate) max_token_length: Option<u32>,
    pub(crate) lower_case: bool,
    pub(crate) stem: bool,
    pub(crate) remove_stop_words: bool,
    pub(crate) custom_stop_words: Option<Vec<String>>,
    pub(crate) ascii_folding: bool,
    pub(crate) min_ngram_length: u32,
    pub(crate) max_ngram_length: u32,
    pub(crate) prefix_only: bool,
    pub(crate) block_size: u32,
    pub(crate) split_identifiers: bool,
    pub(crate) split_on_numerics: bool,
    pub(crate) preserve_original: bool,
    pub(crate) index_operators: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self::of_tokenizer("simple")
    }
}

/// Settings that are Lance's own business, and no options of `CREATE INDEX`.
const INTERNAL: [&str; 2] = ["lance_tokenizer", "block_size"];

impl Settings {
    fn of_tokenizer(name: &str) -> Self {
        let is_code = name == "code";
        let has_words = !is_code && name != "ngram";
        Self {
            lance_tokenizer: Some("text".to_owned()),
            base_tokenizer: name.to_owned(),
            language: "English".to_owned(),
            with_position: false,
            max_token_length: Some(40),
            lower_case: true,
            stem: has_words,
            remove_stop_words: has_words,
            custom_stop_words: None,
            ascii_folding: true,
            min_ngram_length: 3,
            max_ngram_length: 3,
            prefix_only: false,
            block_size: 128,
            split_identifiers: false,
            split_on_numerics: is_code,
            preserve_original: is_code,
            index_operators: false,
        }
    }

    /// The settings that a user asks for, each a name and its value as text.
    pub fn of_options(options: &[(String, String)]) -> Result<Self> {
        let is_tokenizer = |(name, _): &&(String, _)| name.eq_ignore_ascii_case("base_tokenizer");
        let defaults = match options.iter().find(is_tokenizer) {
            Some((_, tokenizer)) => Self::of_tokenizer(&tokenizer.to_lowercase()),
            None => Self::default(),
        };
        let mut fields: Map<_, _> =
            serde_json::from_str(&defaults.to_json()).map_err(Error::internal)?;
        fields.retain(|name, _| !INTERNAL.contains(&name.as_str()));
        for (name, text) in options {
            let name = name.to_lowercase();
            let Some(field) = fields.get_mut(&name) else {
                let known: Vec<_> = fields.keys().map(String::as_str).collect();
                return Err(Error::invalid(format!(
                    "an inverted index has no option {name}; it has {}",
                    known.join(", ")
                )));
            };
            *field = parse_option(&name, text, field)?;
        }
        let settings: Self = serde_json::from_value(fields.into()).map_err(Error::internal)?;
        let splits_code = settings.split_identifiers
            || settings.split_on_numerics
            || settings.preserve_original
            || settings.index_operators;
        if splits_code && settings.base_tokenizer != "code" {
            return Err(Error::invalid(
                "the options for identifiers and operators need base_tokenizer = 'code'",
            ));
        }
        Analyzer::new(&settings).map(|_| settings)
    }

    pub(crate) fn of_json(json: &str) -> Result<Self> {
        let settings = serde_json::from_str::<Self>(json).ok();
        let mut settings = settings
            .filter(|settings| [128, 256].contains(&settings.block_size))
            .ok_or_else(|| Error::damaged("its settings are malformed"))?;
        // Lance leaves this out of an index that has seen no rows.
        settings
            .lance_tokenizer
            .get_or_insert_with(|| "text".to_owned());
        Ok(settings)
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// What a manifest says of the settings, which is all but their own stop words.
    pub(crate) fn of_details(details: &InvertedDetails) -> Self {
        let Some(tokenizer) = &details.base_tokenizer else {
            return Self::default();
        };
        let code = details.code.clone().unwrap_or_default();
        let defaults = Self::of_tokenizer(tokenizer);
        Self {
            language: details.language.trim_matches('"').to_owned(),
            with_position: details.with_position,
            max_token_length: details.max_token_length,
            lower_case: details.lower_case,
            stem: details.stem,
            remove_stop_words: details.remove_stop_words,
            ascii_folding: details.ascii_folding,
            min_ngram_length: details.min_ngram_length,
            max_ngram_length: details.max_ngram_length,
            prefix_only: details.prefix_only,
            block_size: details
                .block_size
                .filter(|&size| size == 256)
                .unwrap_or(128),
            split_identifiers: code.split_identifiers,
            split_on_numerics: code.split_on_numerics.unwrap_or(defaults.split_on_numerics),
            preserve_original: code.preserve_original.unwrap_or(defaults.preserve_original),
            index_operators: code.index_operators,
            ..defaults
        }
    }

    pub(crate) fn details(&self) -> InvertedDetails {
        let mut details = InvertedDetails {
            base_tokenizer: Some(self.base_tokenizer.clone()),
            language: format!("\"{}\"", self.language),
            with_position: self.with_position,
            max_token_length: self.max_token_length,
            lower_case: self.lower_case,
            stem: self.stem,
            remove_stop_words: self.remove_stop_words,
            ascii_folding: self.ascii_folding,
            min_ngram_length: self.min_ngram_length,
            max_ngram_length: self.max_ngram_length,
            prefix_only: self.prefix_only,
            block_size: Some(self.block_size),
            posting_format_version: Some(self.version()),
            ..InvertedDetails::default()
        };
        if self.base_tokenizer == "code" {
            let code = details.code.get_or_insert_default();
            code.split_identifiers = self.split_identifiers;
            code.split_on_numerics = Some(self.split_on_numerics);
            code.preserve_original = Some(self.preserve_original);
            code.index_operators = self.index_operators;
        }
        details
    }

    /// The version of the files that Pennon writes: 2, unless Lance demands 3 for the settings.
    pub(crate) fn version(&self) -> u32 {
        if self.block_size == 256 || self.base_tokenizer == "code" {
            3
        } else {
            2
        }
    }

    pub fn layout(&self) -> IndexLayout {
        IndexLayout {
            kind: IndexKind::Inverted,
            version: self.version() as i32,
        }
    }

    /// A short name that other settings are unlikely to have.
    pub fn checksum(&self) -> u32 {
        crc32fast::hash(self.to_json().as_bytes())
    }
}

/// Reads an option's value as the kind of value that its `default` is.
fn parse_option(name: &str, text: &str, default: &Value) -> Result<Value> {
    let lowercase = text.to_lowercase();
    let malformed = |wanted| Error::invalid(format!("option {name} takes {wanted}, not '{text}'"));
    Ok(match (name, default) {
        ("max_token_length" | "custom_stop_words", _) if lowercase == "null" => Value::Null,
        ("custom_stop_words", _) => text.split_whitespace().collect(),
        ("language", _) => {
            let (first, rest) = lowercase.split_at_checked(1).unwrap_or(("", &lowercase));
            (first.to_uppercase() + rest).into()
        }
        (_, Value::String(_)) => lowercase.into(),
        (_, Value::Bool(_)) => {
            let flag: bool = lowercase.parse().map_err(|_| malformed("true or false"))?;
            flag.into()
        }
        _ => {
            let number: u32 = text.parse().map_err(|_| malformed("a whole number"))?;
            number.into()
        }
    })
}
