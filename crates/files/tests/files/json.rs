//! Reading JSON Lines and JSON arrays.

use arrow::datatypes::DataType;

use crate::support::*;

#[test]
fn lines_and_arrays_read_alike_and_keep_key_order() {
    let first = r#"{"z":1,"a":"x\u00e9"}"#;
    let second = r#"{"m":true, "z":2}"#;
    let texts = [
        format!("{first}\n{second}"),
        format!("\u{feff}{first}\r\n\r\n{second}\r\n"),
        format!("[{first},{second}]"),
        format!("[\n  {},\n  {second}\n]\n", first.replace(',', ",\n")),
    ];
    for text in texts {
        assert_eq!(
            show(read(text, &json())),
            ["z Int64: 1|2", "a Utf8: xé|NULL", "m Boolean: NULL|true"]
        );
    }
}

#[test]
fn types_follow_from_every_value() {
    let cases = [
        ("1", "2.5", "Float64: 1.0|2.5"),
        ("1.50", "\"x\"", "Utf8: 1.50|x"),
        ("[1]", "{\"k\":2}", "Utf8: [1]|{\"k\":2}"),
        ("\"12\"", "null", "Utf8: 12|NULL"),
        ("null", "null", "Utf8: NULL|NULL"),
        ("\"NaN\"", "-Infinity", "Float64: NaN|-inf"),
        (
            "1",
            "123456789012345678901",
            "Decimal128(38, 0): 1|123456789012345678901",
        ),
        ("\"2024-01-31\"", "null", "Date32: 2024-01-31|NULL"),
        ("[]", "[1,null,2.5]", "List(Float64): []|[1.0, NULL, 2.5]"),
        (
            "{\"b\":1}",
            "{\"a\":[]}",
            "Struct(\"b\": Int64, \"a\": List(Utf8)): {b: 1, a: NULL}|{b: NULL, a: []}",
        ),
    ];
    for (first, second, expected) in cases {
        let text = format!("{{\"v\":{first}}}\n{{\"v\":{second}}}\n");
        assert_eq!(show(read(text, &json())), [format!("v {expected}")]);
    }
    let late = "{\"v\":1}\n".repeat(20_000) + "{\"v\":0.5,\"w\":1}";
    assert_eq!(
        show(read(late, &json()).map(|all| all.slice(19_999, 2))),
        ["v Float64: 1.0|0.5", "w Int64: NULL|1"]
    );
}

#[test]
fn expected_columns_are_parsed_straight_to_their_types() {
    let vector = DataType::new_fixed_size_list(DataType::Float32, 2, false);
    let table = schema([("cost", DataType::Decimal128(20, 2)), ("v", vector)]);
    let batch = read_as(
        "{\"COST\":123456789012345678.91,\"v\":[1,2]}\n{\"cost\":\"1\"}",
        &json(),
        &table,
    );
    assert_eq!(
        show(batch),
        [
            "cost Decimal128(20, 2): 123456789012345678.91|1.00",
            "v FixedSizeList(2 x non-null Float32): [1.0, 2.0]|NULL"
        ]
    );
    for (value, problem) in [
        ("[1]", "must have 2"),
        ("[1,null]", "null"),
        ("[1,\"x\"]", "\"x\""),
        ("3", "array"),
    ] {
        let text = format!("{{\"v\":null}}\n{{\"v\":{value}}}\n");
        assert_fails(
            read_as(text, &json(), &table),
            &["line 2, column \"v\"", problem],
        );
    }
    assert_eq!(read_as("", &json(), &table).unwrap().num_rows(), 0);
}

#[test]
fn malformed_rows_name_the_line() {
    let deep = format!("{{\"a\":{}", "[".repeat(100_000));
    let keys: Vec<String> = (0..10_001).map(|key| format!("\"{key}\":1")).collect();
    let wide = format!("{{{}}}", keys.join(","));
    let cases = [
        ("{\"a\":1\n{\"a\":2}", "expected ',' or '}'"),
        ("{\"a\":", "ends in the middle"),
        ("{\"a\":tru}", "expected a value"),
        ("{\"a\":\"\\é\"}", "bad escape"),
        ("{\"a\":1,\"a\":2}", "twice"),
        ("17", "must be a JSON object"),
        ("[{\"a\":1},", "ends before"),
        (&deep, "32 levels"),
        (&wide, "10000 different keys"),
    ];
    for (row, problem) in cases {
        assert_fails(
            read(format!("{{\"a\":0}}\n\n{row}"), &json()),
            &["line 3", problem],
        );
    }
}
