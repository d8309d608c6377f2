//! Turning bytes into text, and handing it to a parser one record at a time.

use std::io::{self, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

use super::MAX_RECORD_BYTES;
use super::encoding::{detect, not_text};
use crate::compression;
use crate::error::{Error, Result};

const FILE_BLOCK_BYTES: usize = 256 << 10;

/// Bytes that arrive in blocks.
pub(crate) trait BlockSource: Send {
    /// Waits for the next block, which is empty only at the end.
    fn block(&mut self) -> io::Result<Vec<u8>>;
    /// Whether `block` would return without waiting for a writer.
    fn is_ready(&mut self) -> bool;
}

impl BlockSource for compression::Decoder {
    fn block(&mut self) -> io::Result<Vec<u8>> {
        let mut block = Vec::with_capacity(FILE_BLOCK_BYTES);
        self.take(FILE_BLOCK_BYTES as u64).read_to_end(&mut block)?;
        Ok(block)
    }

    fn is_ready(&mut self) -> bool {
        true
    }
}

/// What a parser makes of the text ahead: the length of one record, `None` if the record isn't
/// all there yet, or what is wrong with it.
pub(crate) type RecordLength = std::result::Result<Option<usize>, String>;

/// Decoded text, with a position and a line number.
pub(crate) struct TextReader {
    pub name: String,
    source: Box<dyn BlockSource>,
    /// `None` while all has been ASCII, which says nothing about the encoding.
    decoder: Option<Decoder>,
    buffer: String,
    position: usize,
    line: u64,
    /// The last record ended with CR, so an LF that follows belongs to it.
    after_return: bool,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Nothing has been read yet.
    Fresh,
    Open,
    Ended,
    /// Reported only once the good text before it has been used.
    Malformed(&'static Encoding),
}

impl TextReader {
    pub fn new(
        name: &str,
        source: impl BlockSource + 'static,
        encoding: Option<&'static Encoding>,
    ) -> Self {
        Self {
            name: name.to_owned(),
            source: Box::new(source),
            decoder: encoding.map(Encoding::new_decoder),
            buffer: String::new(),
            position: 0,
            line: 1,
            after_return: false,
            state: State::Fresh,
        }
    }

    /// The line that the next record starts on.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// Gives `parse` the text ahead and whether that is all, until it finds a whole record.
    /// Returns false at the end, and also when the input pauses unless told to `wait`.
    pub fn next(
        &mut self,
        wait: bool,
        mut parse: impl FnMut(&str, bool) -> RecordLength,
    ) -> Result<bool> {
        loop {
            if self.after_return && !self.ahead().is_empty() {
                self.position += usize::from(self.ahead().starts_with('\n'));
                self.after_return = false;
            }
            let ahead = self.ahead();
            let ended = self.state == State::Ended;
            let parsed = if ahead.is_empty() {
                Ok(None)
            } else {
                parse(ahead, ended)
            };
            let length = parsed.map_err(|problem| self.error(problem))?;
            if length.unwrap_or(ahead.len()) > MAX_RECORD_BYTES {
                return Err(self.error(format!(
                    "this record is longer than the limit of {} MiB; is a quote left open?",
                    MAX_RECORD_BYTES >> 20
                )));
            }
            if let Some(length) = length {
                self.advance(length);
                return Ok(true);
            }
            if ended || !(wait || self.source.is_ready()) {
                return Ok(false);
            }
            // Doubling keeps the repeated parsing of a long record linear.
            let goal = (self.ahead().len() * 2).min(MAX_RECORD_BYTES + 1);
            self.fill()?;
            self.peek(goal)?;
        }
    }

    /// The text ahead and whether that is all, after taking in up to `bytes` without waiting.
    pub fn peek(&mut self, bytes: usize) -> Result<(&str, bool)> {
        while self.ahead().len() < bytes && self.state == State::Open && self.source.is_ready() {
            self.fill()?;
        }
        Ok((self.ahead(), self.state == State::Ended))
    }

    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::at_line(&self.name, self.line, problem)
    }

    fn ahead(&self) -> &str {
        &self.buffer[self.position..]
    }

    fn advance(&mut self, length: usize) {
        let record = &self.buffer[self.position..][..length];
        self.line += line_ends(record);
        self.after_return = record.ends_with('\r');
        self.position += length;
    }

    /// Drops the text that has been consumed, and decodes one more block.
    fn fill(&mut self) -> Result<()> {
        if let State::Malformed(encoding) = self.state {
            let problem = format!(
                "this is not valid {} text; name the file's encoding with --encoding",
                encoding.name()
            );
            return Err(Error::at_line(
                &self.name,
                self.line + line_ends(self.ahead()),
                problem,
            ));
        }
        self.buffer.drain(..self.position);
        self.position = 0;
        let block = self
            .source
            .block()
            .map_err(|error| Error::io(&self.name, error))?;
        if self.state == State::Fresh
            && let Some(problem) = not_text(&block)
        {
            return Err(Error::in_file(&self.name, problem));
        }
        if self.decoder.is_none() {
            self.decoder = detect(&block, self.state == State::Fresh).map(Encoding::new_decoder);
        }
        self.state = if block.is_empty() {
            State::Ended
        } else {
            State::Open
        };
        let Some(decoder) = &mut self.decoder else {
            self.buffer.push_str(&String::from_utf8_lossy(&block));
            return Ok(());
        };
        let room = decoder.max_utf8_buffer_length_without_replacement(block.len());
        self.buffer.reserve(room.unwrap_or_default());
        let (outcome, _) = decoder.decode_to_string_without_replacement(
            &block,
            &mut self.buffer,
            block.is_empty(),
        );
        if outcome != DecoderResult::InputEmpty {
            self.state = State::Malformed(decoder.encoding());
        }
        Ok(())
    }
}

/// Counts LF, CRLF and lone CR.
pub(crate) fn line_ends(text: &str) -> u64 {
    let line_feeds = text.matches('\n').count();
    let returns = text
        .match_indices('\r')
        .filter(|(at, _)| !text[at + 1..].starts_with('\n'));
    (line_feeds + returns.count()) as u64
}
