//! The files for which the crate has code of its own, because a library alone misreads or refuses
//! them.
//!
//! If a library learns to read one, its test fails, and that code can go.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};

use crate::support::*;

/// The text as the encoding libraries alone read it, or `None` if they find it malformed.
fn by_libraries(bytes: &[u8]) -> Option<String> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    let (text, _, is_malformed) = detector.guess(None, Utf8Detection::Allow).decode(bytes);
    (!is_malformed).then(|| text.into_owned())
}

#[test]
fn utf16_without_a_byte_order_mark() {
    let text = "name\nZoë\n";
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<u8> = text.encode_utf16().flat_map(to_bytes).collect();
        assert_ne!(by_libraries(&bytes).as_deref(), Some(text));
        assert_eq!(show(read(bytes, &csv())), ["name Utf8: Zoë"]);
    }
}

#[test]
fn currency_signs_in_a_file_that_is_otherwise_ascii() {
    let bytes = b"id,price\n1,\xa35\n2,\xa37\n";
    assert!(!by_libraries(bytes).unwrap().contains('£'));
    assert_eq!(show(read(bytes, &csv()))[1], "price Utf8: £5|£7");
}

#[test]
fn utf8_with_one_bad_byte() {
    let bytes = ["name\nZoë Müller\ncafé crème\nJos".as_bytes(), b"\xe9\n"].concat();
    assert!(!by_libraries(&bytes).unwrap().contains("Müller"));
    assert_fails(read(bytes, &csv()), &["line 4", "UTF-8"]);
}

#[test]
fn another_format_than_text() {
    let workbook = b"PK\x03\x04\x14\0\xe9a";
    assert!(by_libraries(workbook).is_some());
    assert_fails(read(workbook, &csv()), &["workbook"]);
}

#[test]
fn json_as_scripts_write_it() {
    let cases = [
        ("NaN", "Float64: NaN"),
        ("[-Infinity]", "List(Float64): [-inf]"),
        ("007", "Utf8: 007"),
        ("\"a\tb\"", "Utf8: a\tb"),
    ];
    for (value, expected) in cases {
        let row = format!("{{\"v\": {value}}}");
        assert!(serde_json::from_str::<serde_json::Value>(&row).is_err());
        assert_eq!(show(read(row, &json())), [format!("v {expected}")]);
    }
}
