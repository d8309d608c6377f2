//! Finding the encoding of a text file.
//!
//! `chardetng` guesses it, and `encoding_rs` lets a byte-order mark overrule the guess. The rules
//! here cover only the files that those two misread. The tests in `tests/files/libraries.rs` show
//! one for each rule.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// The encoding of a block, or `None` if it is plain ASCII, which says nothing about what follows.
pub(super) fn detect(block: &[u8], at_start: bool) -> Option<&'static Encoding> {
    match block {
        // The detector never answers UTF-16.
        [1..=127, 0, 1..=127, 0, ..] if at_start => Some(UTF_16LE),
        [0, 1..=127, 0, 1..=127, ..] if at_start => Some(UTF_16BE),
        _ if block.is_ascii() => None,
        _ if is_mostly_utf8(block) => Some(UTF_8),
        _ if has_only_lone_signs(block) => Some(WINDOWS_1252),
        _ => {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(block, false);
            Some(detector.guess(None, Utf8Detection::Allow))
        }
    }
}

/// One bad byte makes the detector take UTF-8 for a legacy encoding, which garbles a file that
/// should be refused.
fn is_mostly_utf8(block: &[u8]) -> bool {
    let mut valid_characters = 0;
    let mut invalid_bytes = 0;
    for chunk in block.utf8_chunks() {
        valid_characters += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
        invalid_bytes += chunk.invalid().len();
    }
    valid_characters > invalid_bytes
}

/// Whether no byte beyond ASCII is part of a word. The detector goes by words, and without any it
/// misreads £5.
fn has_only_lone_signs(block: &[u8]) -> bool {
    let is_letter = |byte: u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
    let in_word = |pair: &[u8]| !pair.is_ascii() && pair.iter().copied().all(is_letter);
    // The block's last byte may start a word that goes on in the next block.
    block.last().is_some_and(u8::is_ascii) && !block.windows(2).any(in_word)
}

/// Advice for a file that starts like another format. The detector would find a legacy encoding for
/// any of them.
pub(super) fn not_text(start: &[u8]) -> Option<&'static str> {
    Some(match start {
        [0x1f, 0x8b, ..]
        | [0x28, 0xb5, 0x2f, 0xfd, ..]
        | [0xfd, b'7', b'z', b'X', b'Z', ..]
        | [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => {
            "it is compressed, and not just with gzip or zstd; unpack it first"
        }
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
