//! What a manifest records of an inverted index. Lance's own type for it lies in a crate that needs
//! DataFusion.

use prost::Message;

use crate::Index;

/// The tokenizers that need no dictionary from outside.
const BUILT_IN_TOKENIZERS: [&str; 7] = [
    "simple",
    "whitespace",
    "raw",
    "ngram",
    "code",
    "icu",
    "icu/split",
];

#[derive(Clone, PartialEq, Message)]
pub struct InvertedDetails {
    /// `None` if the writer recorded no settings.
    #[prost(string, optional, tag = "1")]
    pub base_tokenizer: Option<String>,
    /// In JSON's quotes.
    #[prost(string, tag = "2")]
    pub language: String,
    #[prost(bool, tag = "3")]
    pub with_position: bool,
    #[prost(uint32, optional, tag = "4")]
    pub max_token_length: Option<u32>,
    #[prost(bool, tag = "5")]
    pub lower_case: bool,
    #[prost(bool, tag = "6")]
    pub stem: bool,
    #[prost(bool, tag = "7")]
    pub remove_stop_words: bool,
    #[prost(bool, tag = "8")]
    pub ascii_folding: bool,
    #[prost(uint32, tag = "9")]
    pub min_ngram_length: u32,
    #[prost(uint32, tag = "10")]
    pub max_ngram_length: u32,
    #[prost(bool, tag = "11")]
    pub prefix_only: bool,
    #[prost(uint32, optional, tag = "12")]
    pub block_size: Option<u32>,
    #[prost(message, optional, tag = "13")]
    pub code: Option<CodeDetails>,
    /// 0 if a document is a row, and 1 if it is an item of a list.
    #[prost(int32, tag = "14")]
    pub granularity: i32,
    #[prost(uint32, optional, tag = "15")]
    pub posting_format_version: Option<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct CodeDetails {
    #[prost(bool, tag = "1")]
    pub split_identifiers: bool,
    #[prost(bool, optional, tag = "2")]
    pub split_on_numerics: Option<bool>,
    #[prost(bool, optional, tag = "3")]
    pub preserve_original: Option<bool>,
    #[prost(bool, tag = "4")]
    pub index_operators: bool,
}

impl InvertedDetails {
    pub fn to_bytes(&self) -> Vec<u8> {
        self.encode_to_vec()
    }

    /// Whether Pennon could make the same documents of a row.
    pub(super) fn is_writable(&self) -> bool {
        let tokenizer = self.base_tokenizer.as_deref();
        self.granularity == 0 && tokenizer.is_none_or(|of| BUILT_IN_TOKENIZERS.contains(&of))
    }
}

impl Index {
    /// Empty unless the record has sound details of an inverted index.
    pub fn inverted_details(&self) -> InvertedDetails {
        let details = self.stored.index_details.as_ref();
        let decoded = details.and_then(|details| InvertedDetails::decode(&details.value[..]).ok());
        decoded.unwrap_or_default()
    }
}
