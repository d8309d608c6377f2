//! Text and bytes in other spellings: hexadecimal, binary, base64 and URLs.

use std::sync::Arc;

use arrow::datatypes::DataType::{Binary, Int64, Utf8};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datafusion::functions::{encoding, string};
use datafusion::logical_expr::ScalarUDF;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sha1::{Digest, Sha1};

use super::ONE_TEXT;
use crate::functions::rowwise::Takes::{Bits, Bytes, Integer};
use crate::functions::rowwise::{Forms, Function, Outcome, Row, Value, by_row, check_size};

const BYTES: Forms = &[&[Bytes]];
const BYTES_OR_BITS: Forms = &[&[Bytes], &[Bits]];
const DIGITS: &[u8; 36] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

pub(super) fn functions() -> Vec<Function> {
    const TO_BASE: Forms = &[&[Integer, Integer], &[Integer, Integer, Integer]];
    vec![
        by_row("hex", BYTES_OR_BITS, Utf8, |row| spell(row, 4)),
        by_row("bin to_binary", BYTES_OR_BITS, Utf8, |row| spell(row, 1)),
        by_row("unhex from_hex", ONE_TEXT, Binary, |row| read(row, 4)),
        by_row("unbin from_binary", ONE_TEXT, Binary, |row| read(row, 1)),
        by_row("to_base", TO_BASE, Utf8, to_base),
        by_row("base64 to_base64", BYTES, Utf8, |row| {
            Ok(BASE64_STANDARD.encode(row.bytes(0)).into())
        }),
        by_row("from_base64", ONE_TEXT, Binary, |row| {
            let bytes = BASE64_STANDARD.decode(row.text(0));
            Ok(bytes
                .map_err(|error| format!("the text is not base64: {error}"))?
                .into())
        }),
        by_row("url_encode", ONE_TEXT, Utf8, |row| {
            Ok(Value::Text(
                utf8_percent_encode(row.text(0), RESERVED).into(),
            ))
        }),
        by_row("url_decode", ONE_TEXT, Utf8, |row| {
            let text = percent_decode_str(row.text(0)).decode_utf8();
            Ok(Value::Text(
                text.map_err(|_| "the decoded text is not UTF-8")?,
            ))
        }),
        by_row("sha1", BYTES, Utf8, |row| {
            Ok(format!("{:x}", Sha1::digest(row.bytes(0))).into())
        }),
    ]
}

pub(super) fn extensions() -> [Arc<ScalarUDF>; 4] {
    [
        by_row("octet_length", BYTES, Int64, |row| {
            Ok(row.bytes(0).len().into())
        })
        .extending(string::octet_length()),
        by_row("to_hex", BYTES_OR_BITS, Utf8, |row| spell(row, 4)).extending(string::to_hex()),
        by_row("encode", ONE_TEXT, Binary, |row| Ok(row.text(0).into()))
            .extending(encoding::encode()),
        by_row("decode", BYTES, Utf8, |row| {
            Ok(str::from_utf8(row.bytes(0))
                .map_err(|_| "the blob is not UTF-8")?
                .into())
        })
        .extending(encoding::decode()),
    ]
}

/// Spells bytes or an integer, with a digit for every so many `bits`.
fn spell(row: Row, bits: usize) -> Outcome {
    let radix = 1 << bits;
    match row.value(0) {
        Value::Integer(number) => return Ok(digits(number.cast_unsigned(), radix, 1).into()),
        Value::Unsigned(number) => return Ok(digits(number, radix, 1).into()),
        _ => check_size(row.bytes(0).len() * 8 / bits)?,
    }
    let mut text = String::new();
    for byte in row.bytes(0) {
        for shift in (0..8).step_by(bits).rev() {
            text.push(DIGITS[usize::from(byte >> shift) % radix as usize].into());
        }
    }
    Ok(text.into())
}

/// The first byte may have fewer digits than the others.
fn read(row: Row, bits: usize) -> Outcome {
    let mut bytes = Vec::new();
    for digits in row.bytes(0).rchunks(8 / bits).rev() {
        let mut byte = 0;
        for digit in digits {
            let digit = char::from(*digit).to_digit(1 << bits);
            let digit = digit
                .ok_or_else(|| format!("'{:.100}' has a digit outside its base", row.text(0)))?;
            byte = (byte << bits) | digit;
        }
        bytes.push(byte as u8);
    }
    Ok(bytes.into())
}

fn digits(mut number: u64, radix: u64, least: usize) -> String {
    let mut digits = Vec::new();
    while number > 0 || digits.len() < least {
        digits.push(char::from(DIGITS[(number % radix) as usize]));
        number /= radix;
    }
    digits.into_iter().rev().collect()
}

fn to_base(row: Row) -> Outcome {
    match (row.integer(0), row.integer(1), row.integer(2)) {
        (number @ 0.., radix @ 2..=36, least @ 0..=64) => {
            Ok(digits(number as u64, radix as u64, least.max(1) as usize).into())
        }
        (..0, ..) => Err("the number must not be negative".into()),
        (_, 2..=36, _) => Err("the least length must be from 0 to 64".into()),
        _ => Err("the base must be from 2 to 36".into()),
    }
}
