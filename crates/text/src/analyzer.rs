//! Turns text into tokens, exactly as Lance does.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field};
use foldhash::HashMap;
use lance_tokenizer::{
    AsciiFoldingFilter, CodeLexTokenizer, IcuTokenizer, Language, LowerCaser, NgramTokenizer,
    RawTokenizer, RemoveLongFilter, SimpleTokenizer, Stemmer, StopWordFilter, TextAnalyzer,
    WhitespaceTokenizer, WordDelimiterFilter,
};
use pennon_format::{Error, Result};

use crate::Settings;

/// Longer grams would make the tokens of a text many times its size.
const LONGEST_GRAM: u32 = 64;

pub(crate) struct Token {
    pub(crate) text: String,
    /// Its place among the words, of which those that were dropped count too.
    pub(crate) position: u32,
    /// The bytes of its word.
    pub(crate) span: Range<usize>,
}

/// Cuts text into words, and then makes a token of each word or drops it.
#[derive(Clone)]
pub(crate) struct Analyzer {
    splitter: TextAnalyzer,
    filters: TextAnalyzer,
}

impl Analyzer {
    pub(crate) fn new(settings: &Settings) -> Result<Self> {
        if let Some(kind) = settings.lance_tokenizer.as_ref().filter(|of| *of != "text") {
            return Err(lacks(kind));
        }
        Ok(Self {
            splitter: splitter(settings)?,
            filters: filters(settings)?,
        })
    }

    pub(crate) fn tokens(&mut self, text: &str) -> Vec<Token> {
        let mut tokens = Vec::new();
        let mut words = self.splitter.token_stream(text);
        while let Some(word) = words.next() {
            if let Some(token) = self.filters.token_stream(&word.text).next() {
                tokens.push(Token {
                    text: token.text.clone(),
                    position: word.position as u32,
                    span: word.offset_from..word.offset_to,
                });
            }
        }
        tokens
    }
}

fn lacks(tokenizer: &str) -> Error {
    Error::unsupported(format!(
        "not supported: the tokenizer {tokenizer}; \
         Pennon has simple, whitespace, raw, ngram, code, icu and icu/split"
    ))
}

fn splitter(settings: &Settings) -> Result<TextAnalyzer> {
    Ok(match settings.base_tokenizer.as_str() {
        "simple" => SimpleTokenizer::default().into(),
        "whitespace" => WhitespaceTokenizer::default().into(),
        "raw" => RawTokenizer::default().into(),
        "icu" => IcuTokenizer::default().into(),
        "icu/split" => IcuTokenizer::default().with_simple_split().into(),
        "code" if settings.split_identifiers => {
            let parts =
                WordDelimiterFilter::new(settings.preserve_original, settings.split_on_numerics);
            let identifiers = CodeLexTokenizer::new(settings.index_operators);
            TextAnalyzer::builder(identifiers).filter(parts).build()
        }
        "code" => CodeLexTokenizer::new(settings.index_operators).into(),
        "ngram" => {
            let (least, most) = (settings.min_ngram_length, settings.max_ngram_length);
            let grams = NgramTokenizer::new(least as usize, most as usize, settings.prefix_only);
            let grams = grams.ok().filter(|_| most <= LONGEST_GRAM).ok_or_else(|| {
                Error::invalid(format!(
                    "min_ngram_length and max_ngram_length must ascend from 1 to \
                     {LONGEST_GRAM}, and are {least} and {most}"
                ))
            })?;
            grams.into()
        }
        other => return Err(lacks(other)),
    })
}

fn filters(settings: &Settings) -> Result<TextAnalyzer> {
    let language: Language =
        serde_json::from_value(settings.language.as_str().into()).map_err(|error| {
            let known = error.to_string().replace('`', "");
            let known = known.rsplit("one of ").next().unwrap_or_default();
            let name = &settings.language;
            Error::unsupported(format!(
                "not supported: the language {name}; Pennon has {known}"
            ))
        })?;
    let mut chain = TextAnalyzer::builder(RawTokenizer::default()).dynamic();
    if let Some(bytes) = settings.max_token_length {
        chain = chain.filter_dynamic(RemoveLongFilter::limit(bytes as usize));
    }
    if settings.lower_case {
        chain = chain.filter_dynamic(LowerCaser);
    }
    if settings.stem {
        chain = chain.filter_dynamic(Stemmer::new(language));
    }
    let stop_words = match &settings.custom_stop_words {
        _ if !settings.remove_stop_words => None,
        Some(words) => Some(StopWordFilter::remove(words.clone())),
        None if settings.base_tokenizer.starts_with("icu") => Some(StopWordFilter::all()),
        None => StopWordFilter::new(language),
    };
    if let Some(stop_words) = stop_words {
        chain = chain.filter_dynamic(stop_words);
    }
    if settings.ascii_folding {
        chain = chain.filter_dynamic(AsciiFoldingFilter);
    }
    Ok(chain.build())
}

/// An analyzer for many texts. Stemming is slow and words repeat, so it remembers what each word's
/// token means to its user.
pub(crate) struct Lexer<T> {
    analyzer: Analyzer,
    known: HashMap<Box<str>, Option<T>>,
}

impl<T: Copy> Lexer<T> {
    const MOST_WORDS: usize = 200_000;
    const LONGEST_WORD: usize = 64;

    pub(crate) fn new(analyzer: &Analyzer) -> Self {
        Self {
            analyzer: analyzer.clone(),
            known: HashMap::default(),
        }
    }

    /// Calls `visit` with the meaning and the position of each token that has a meaning.
    pub(crate) fn read(
        &mut self,
        text: &str,
        mut meaning_of: impl FnMut(&str) -> Option<T>,
        mut visit: impl FnMut(T, u32),
    ) {
        let mut words = self.analyzer.splitter.token_stream(text);
        while let Some(word) = words.next() {
            let known = self.known.get(word.text.as_str()).copied();
            let meaning = known.unwrap_or_else(|| {
                let mut tokens = self.analyzer.filters.token_stream(&word.text);
                let meaning = tokens.next().and_then(|token| meaning_of(&token.text));
                if self.known.len() == Self::MOST_WORDS {
                    self.known.clear();
                }
                if word.text.len() <= Self::LONGEST_WORD {
                    self.known.insert(word.text.as_str().into(), meaning);
                }
                meaning
            });
            if let Some(meaning) = meaning {
                visit(meaning, word.position as u32);
            }
        }
    }
}

/// Calls `visit` with the row and the text of each value that is not NULL. The items of a list are
/// one text.
pub(crate) fn for_each_text(values: &ArrayRef, mut visit: impl FnMut(usize, &str)) -> Result<()> {
    if !values.data_type().is_list() {
        let texts = cast(values, &DataType::LargeUtf8)?;
        for (row, text) in texts.as_string::<i64>().iter().enumerate() {
            text.into_iter().for_each(|text| visit(row, text));
        }
        return Ok(());
    }
    let item = Arc::new(Field::new_list_field(DataType::LargeUtf8, true));
    let lists = cast(values, &DataType::LargeList(item))?;
    for (row, items) in lists.as_list::<i64>().iter().enumerate() {
        if let Some(items) = items {
            let texts: Vec<_> = items.as_string::<i64>().iter().flatten().collect();
            visit(row, &texts.join(" "));
        }
    }
    Ok(())
}
