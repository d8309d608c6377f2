//! Reading a script, as editors save it.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::HumanBytes;
use pennon::MAX_SQL_BYTES;

use crate::failure::{Failure, Result};

pub fn from_file(path: &Path) -> Result<String> {
    let file = File::open(path)
        .map_err(|error| Failure::io(format!("cannot open {}", path.display()), error))?;
    read(file, path.display())
}

/// Reads UTF-8, or UTF-16 that has a byte-order mark, and stops just past the limit on size.
pub fn read(source: impl Read, name: impl Display) -> Result<String> {
    let limit = MAX_SQL_BYTES as u64;
    let decoded = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(source);
    let mut bytes = Vec::new();
    decoded
        .take(limit + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Failure::io(format!("cannot read {name}"), error))?;
    if bytes.len() > MAX_SQL_BYTES {
        return Err(Failure::Failed(format!(
            "the SQL in {name} is longer than the limit of {}",
            HumanBytes(limit)
        )));
    }
    String::from_utf8(bytes).map_err(|error| {
        Failure::Failed(format!(
            "{name} is not UTF-8 text: see byte {}",
            error.utf8_error().valid_up_to() + 1
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_picks_the_encoding() {
        let marked = "\u{feff}SELECT 'é'";
        let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [marked.as_bytes(), &little, &big] {
            assert_eq!(read(bytes, "q.sql"), Ok("SELECT 'é'".into()));
        }
    }

    #[test]
    fn other_encodings_are_refused() {
        assert_eq!(
            read(&b"'\xe9'"[..], "q.sql"),
            Err(Failure::Failed(
                "q.sql is not UTF-8 text: see byte 2".into()
            ))
        );
    }

    #[test]
    fn endless_input_is_refused() {
        let outcome = read(std::io::repeat(b' '), "q.sql");
        assert!(
            matches!(outcome, Err(Failure::Failed(message)) if message.contains("longer than the limit"))
        );
    }
}
