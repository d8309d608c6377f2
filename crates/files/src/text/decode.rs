//! Turning bytes into text, and handing it to a parser one record at a time.

use std::io::{self, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::MAX_RECORD_BYTES;
use crate::error::{Error, Result};
use crate::location::Cursor;

const FILE_BLOCK_BYTES: usize = 256 << 10;

/// Bytes that arrive in blocks.
pub(crate) trait Feed: Send {
    /// Waits for the next block, which is empty only at the end.
    fn block(&mut self) -> io::Result<Vec<u8>>;
    /// Whether `block` would return without waiting for a writer.
    fn is_ready(&mut self) -> bool;
}

impl Feed for Cursor {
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
pub(crate) type Step = std::result::Result<Option<usize>, String>;

/// Decoded text, with a position and a line number.
pub(crate) struct Text {
    pub name: String,
    feed: Box<dyn Feed>,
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
    Fresh,
    Open,
    Ended,
    /// Reported only once the good text before it has been used.
    Malformed(&'static Encoding),
}

impl Text {
    pub fn new(name: &str, feed: impl Feed + 'static, encoding: Option<&'static Encoding>) -> Self {
        Self {
            name: name.to_owned(),
            feed: Box::new(feed),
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
    pub fn next(&mut self, wait: bool, mut parse: impl FnMut(&str, bool) -> Step) -> Result<bool> {
        loop {
            if self.after_return && !self.ahead().is_empty() {
                self.position += usize::from(self.ahead().starts_with('\n'));
                self.after_return = false;
            }
            let (ahead, ended) = (self.ahead(), self.state == State::Ended);
            let step = if ahead.is_empty() {
                Ok(None)
            } else {
                parse(ahead, ended)
            };
            let length = step.map_err(|problem| self.error(problem))?;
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
            if ended || !(wait || self.feed.is_ready()) {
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
        while self.ahead().len() < bytes && self.state == State::Open && self.feed.is_ready() {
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
        self.buffer.drain(..std::mem::take(&mut self.position));
        let block = self
            .feed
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
    let feeds = text.matches('\n').count();
    let returns = text
        .match_indices('\r')
        .filter(|(at, _)| !text[at + 1..].starts_with('\n'));
    (feeds + returns.count()) as u64
}

/// What to do with a file that starts like another format, any of which would decode as some legacy encoding.
fn not_text(start: &[u8]) -> Option<&'static str> {
    Some(match start {
        [0x1f, 0x8b, ..]
        | [0x28, 0xb5, 0x2f, 0xfd, ..]
        | [0xfd, b'7', b'z', b'X', b'Z', ..]
        | [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => "it is compressed; unpack it first",
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            "it is a workbook or an archive; save or unpack it as CSV"
        }
        [b'P', b'A', b'R', b'1', 0x15, ..] => "it is Parquet; give --input-format parquet",
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xff, 0xff, 0xff, 0xff, ..] => {
            "it is Arrow; give --input-format arrow"
        }
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => "it is UTF-32; save it as UTF-8",
        _ => return None,
    })
}

/// The encoding, unless the block is plain ASCII. A byte-order mark overrules it in the decoder.
fn detect(block: &[u8], at_start: bool) -> Option<&'static Encoding> {
    match block {
        [1..=127, 0, 1..=127, 0, ..] if at_start => return Some(UTF_16LE),
        [0, 1..=127, 0, 1..=127, ..] if at_start => return Some(UTF_16BE),
        _ if block.is_ascii() => return None,
        _ => {}
    }
    // UTF-8 with a few bad bytes is damaged, and must not pass as some other encoding.
    let (mut good, mut bad) = (0, 0);
    for chunk in block.utf8_chunks() {
        good += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
        bad += chunk.invalid().len();
    }
    if good > bad {
        return Some(UTF_8);
    }
    // The detector goes by words. With none to go by, it takes the sign in £5 for a Polish letter.
    let is_letter = |byte: u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
    let in_word = |pair: &[u8]| !pair.is_ascii() && pair.iter().copied().all(is_letter);
    if block.last().is_some_and(u8::is_ascii) && !block.windows(2).any(in_word) {
        return Some(WINDOWS_1252);
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(block, false);
    Some(detector.guess(None, Utf8Detection::Allow))
}
