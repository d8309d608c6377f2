//! Reading CSV as people and spreadsheets write it.

use arrow::datatypes::DataType;

use crate::support::*;

const CLEAN: &str =
    "id,name,price,day\n1,Zoë Müller,1234.5,2024-01-31\n2,\"café, crème\",0.25,2024-02-03\n";

/// The type and values of a file's second column, which holds these cells.
#[track_caller]
fn column(cells: &[&str]) -> String {
    let rows: String = cells.iter().map(|cell| format!("1,\"{cell}\"\n")).collect();
    show(read(format!("id,x\n{rows}"), &csv()))
        .remove(1)
        .split_off(2)
}

#[test]
fn untidy_files_read_like_the_clean_one() {
    let clean = show(read(CLEAN, &csv()));
    assert_eq!(
        clean,
        [
            "id Int64: 1|2",
            "name Utf8: Zoë Müller|café, crème",
            "price Float64: 1234.5|0.25",
            "day Date32: 2024-01-31|2024-02-03"
        ]
    );
    let german =
        "id;name;price;day\n1;Zoë Müller;1.234,5;31.01.2024\n2;café, crème;0,25;03.02.2024\n";
    let texts = [
        german.to_owned(),
        german.replace(';', "\t"),
        german.replace(';', "|"),
        format!("sep=:\n{}", german.replace(';', ":")),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', "\n\n,,,\n  \n"),
        CLEAN
            .replace(",\"", ", \"")
            .replace(",Z", ",  Z")
            .replace("r,", "r ,")
            .replace("name", " name "),
        CLEAN.trim_end().to_owned(),
        format!("Prices\n{CLEAN}"),
        format!("\nPrice list,,,\nExported,2024-03-01,,\n,,,\n{CLEAN}"),
        format!("# made by hand, mostly\n{CLEAN}"),
        format!("{CLEAN}\u{1a}"),
        CLEAN.replace("\n2,", "\n\u{feff}id,name,price,day\n2,"),
    ];
    for text in texts {
        assert_eq!(show(read(&text, &csv())), clean, "{text}");
    }
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>()
    };
    let marked = format!("\u{feff}{CLEAN}");
    let latin = encoding_rs::WINDOWS_1252.encode(CLEAN).0.into_owned();
    let encoded = [
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(CLEAN, u16::to_le_bytes),
    ];
    for bytes in encoded.into_iter().chain([latin]) {
        assert_eq!(show(read(bytes, &csv())), clean);
    }
}

#[test]
fn types_follow_from_every_cell() {
    let cases: &[(&[&str], &str)] = &[
        (&["TRUE", "false", ""], "Boolean: true|false|NULL"),
        (&["007", "12"], "Utf8: 007|12"),
        (&["+4915112345678", "12"], "Utf8: +4915112345678|12"),
        (&["555 123 456", "12"], "Utf8: 555 123 456|12"),
        (&["192.168.100.200"], "Utf8: 192.168.100.200"),
        (&["1.2.10", "2024.1.5"], "Utf8: 1.2.10|2024.1.5"),
        (&["1", "n/a"], "Int64: 1|NULL"),
        (&["NA", "DE"], "Utf8: NA|DE"),
        (
            &["-9223372036854775808", "9223372036854775807"],
            "Int64: -9223372036854775808|9223372036854775807",
        ),
        (
            &["9223372036854775808", "1"],
            "Decimal128(38, 0): 9223372036854775808|1",
        ),
        (
            &["9007199254740993", "0.5"],
            "Decimal128(38, 1): 9007199254740993.0|0.5",
        ),
        (&["9007199254740993", "1e3"], "Utf8: 9007199254740993|1e3"),
        (&["1,234,567", "1,000"], "Int64: 1234567|1000"),
        (
            &["1 234,5", "(2,5)", "\u{2212}3"],
            "Float64: 1234.5|-2.5|-3.0",
        ),
        (
            &["1.234", "1e-2", "NaN", "-inf"],
            "Float64: 1.234|0.01|NaN|-inf",
        ),
        (
            &["01/02/2024", "13/02/2024"],
            "Date32: 2024-02-01|2024-02-13",
        ),
        (&["01/02/2024", "2/13/24"], "Date32: 2024-01-02|2024-02-13"),
        (
            &["31 Jan 2024", "March 5, 2024", "2024/12/01"],
            "Date32: 2024-01-31|2024-03-05|2024-12-01",
        ),
        (
            &["1/31/2024 12:05 AM", "2024-02-01"],
            "Timestamp(µs): 2024-01-31T00:05:00|2024-02-01T00:00:00",
        ),
        (
            &["2024-01-31T13:00:00.5+02:00"],
            "Timestamp(µs, \"UTC\"): 2024-01-31T11:00:00.500Z",
        ),
        (
            &["2024-01-31 13:00:00.000000001"],
            "Timestamp(ns): 2024-01-31T13:00:00.000000001",
        ),
        (
            &["9999-12-31 23:59:59.9999999"],
            "Utf8: 9999-12-31 23:59:59.9999999",
        ),
        (&["5 Sept 2024"], "Date32: 2024-09-05"),
        (&["13:05:09", "1:05 PM"], "Time64(µs): 13:05:09|13:05:00"),
    ];
    for (cells, expected) in cases {
        assert_eq!(column(cells), *expected);
    }
}

#[test]
fn the_end_of_a_long_file_counts() {
    let mut bytes = format!("a,b\n{}", "1.50,2\n".repeat(50_000)).into_bytes();
    bytes.extend(b"caf\xe9 cr\xe8me,2.5\n");
    let batch = read(bytes, &csv()).unwrap();
    assert_eq!(
        show(Ok(batch.slice(49_999, 2))),
        ["a Utf8: 1.50|café crème", "b Float64: 2.0|2.5"]
    );
}

#[test]
fn what_is_ambiguous_names_the_flag_that_settles_it() {
    let dates = "id,day\n1,01/01/2024\n2,01/02/2024\n";
    assert_fails(
        read(dates, &csv()),
        &[
            "standard input, line 3, column \"day\"",
            "01/02/2024",
            "--date-format",
        ],
    );
    assert_eq!(
        show(read(dates, &csv().date_format("%m/%d/%Y")))[1],
        "day Date32: 2024-01-01|2024-01-02"
    );

    let numbers = "id;n\n1;1.234\n";
    assert_fails(
        read(numbers, &csv()),
        &["line 2, column \"n\"", "--decimal-separator"],
    );
    assert_eq!(
        show(read(numbers, &csv().decimal_separator(',')))[1],
        "n Int64: 1234"
    );
    assert_eq!(show(read("x;n\n0,5;1.234\n", &csv()))[1], "n Int64: 1234");

    let years = "country,2023,2024\nPeru,1,2\n";
    assert_fails(read(years, &csv()), &["line 1", "--header"]);
    assert_eq!(show(read(years, &csv().header(true)))[1], "2023 Int64: 1");
}

#[test]
fn small_and_odd_tables() {
    let cases: &[(&str, &[&str])] = &[
        ("a;b\n", &["a Utf8: ", "b Utf8: "]),
        (
            "full name\nAnn Lee\nBo Chan\n",
            &["full name Utf8: Ann Lee|Bo Chan"],
        ),
        ("day\n2024/01/31\n", &["day Date32: 2024-01-31"]),
        (
            "1,Ann\n2,Bo\n",
            &["column1 Int64: 1|2", "column2 Utf8: Ann|Bo"],
        ),
        (
            "1,2024-01-31,x\n",
            &[
                "column1 Int64: 1",
                "column2 Date32: 2024-01-31",
                "column3 Utf8: x",
            ],
        ),
        (
            "a,,c\nAnn,x,Oslo\nBo,y,Rome\nCy,3,Bern\n",
            &[
                "a Utf8: Ann|Bo|Cy",
                "column2 Utf8: x|y|3",
                "c Utf8: Oslo|Rome|Bern",
            ],
        ),
        ("a,b\nx,y\na,b\n", &["a Utf8: x|a", "b Utf8: y|b"]),
        (
            "id,zip\n1,=\"00123\"\n",
            &["id Int64: 1", "zip Utf8: 00123"],
        ),
        (
            ",a,a\n0,x,y\n",
            &["column1 Int64: 0", "a Utf8: x", "a_2 Utf8: y"],
        ),
        (
            "a,b\n\"x\"\"\ny\",5\" disk\n\"\",\n",
            &["a Utf8: x\"\ny|", "b Utf8: 5\" disk|NULL"],
        ),
    ];
    for (text, expected) in cases {
        assert_eq!(show(read(text, &csv())), *expected, "{text}");
    }
}

#[test]
fn a_footer_is_neither_read_nor_dropped_unasked() {
    let clean = show(read(CLEAN, &csv()));
    let footers = [
        ("Total,,1234.75,\n", 1, "--skip-footer 1"),
        ("Source: the shop,,,\n", 1, "--skip-footer 1"),
        (
            ",,,\n,TOTAL:,1234.75,\n\nPage 1 of 1,,,\n,,,\n",
            2,
            "--skip-footer 2",
        ),
        ("\n(2 rows)", 1, "--skip-footer"),
    ];
    for (footer, lines, advice) in footers {
        for end in ["\n", "\r\n", "\r"] {
            let text = format!("{CLEAN}{footer}").replace('\n', end);
            assert_fails(read(&text, &csv()), &[advice]);
            assert_eq!(
                show(read(&text, &csv().skip_footer(lines))),
                clean,
                "{text}"
            );
        }
    }
    let firms = "firm,n\nBP,1\nEni,2\nTotal,3\n";
    assert_eq!(
        show(read(firms, &csv().skip_footer(0)))[0],
        "firm Utf8: BP|Eni|Total"
    );
    assert_eq!(
        show(read(format!("{firms}Shell plc,4\nA B,\n"), &csv()))[1],
        "n Int64: 1|2|3|4|NULL"
    );
}

#[test]
fn other_formats_do_not_pass_as_text() {
    assert_fails(read(b"\xfd7zXZ\0a,b\n", &csv()), &["compressed"]);
    assert_fails(read(b"PK\x03\x04\x14\0", &csv()), &["workbook"]);
    assert_fails(read(b"\xff\xfe\0\0a\0\0\0", &json()), &["UTF-32"]);
    for format in [
        pennon_files::FileFormat::Parquet,
        pennon_files::FileFormat::Arrow,
    ] {
        let bytes = write(format, &read(CLEAN, &csv()).unwrap());
        assert_fails(read(bytes, &csv()), &[&format!("--input-format {format}")]);
    }
}

#[test]
fn overrides() {
    let options = csv()
        .delimiter(b'~')
        .skip_rows(2)
        .null("-")
        .encoding("koi8-r")
        .date_format("%Y%m%d");
    let options = options
        .column_type("ID", "text")
        .column_type("v", "float[2]");
    let batch = read(
        b"x~y\n\nid~w~day~v\n1~\xc4\xc1~20240131~[1,2]\n-~-~-~-\n",
        &options,
    );
    let columns = [
        "id Utf8: 1|NULL",
        "w Utf8: да|NULL",
        "day Date32: 2024-01-31|NULL",
    ];
    assert_eq!(
        show(batch),
        [
            &columns[..],
            &["v FixedSizeList(2 x Float32): [1.0, 2.0]|NULL"]
        ]
        .concat()
    );
    assert_eq!(
        show(read("a\r\n1\r\n\r\n2\r\n", &csv().null(""))),
        ["a Int64: 1|NULL|2"]
    );

    assert_fails(
        read(CLEAN, &csv().column_type("id", "number")),
        &["unknown type"],
    );
    assert_fails(read(CLEAN, &csv().column_type("idd", "int")), &["\"idd\""]);
    assert_fails(read(CLEAN, &csv().encoding("klingon")), &["--encoding"]);
    assert_fails(
        read(CLEAN, &csv().date_format("DD/MM/YYYY")),
        &["--date-format"],
    );
}

#[test]
fn expected_columns_are_parsed_straight_to_their_types() {
    let table = schema([
        ("code", DataType::Utf8),
        ("n", DataType::Int8),
        ("cost", DataType::Decimal128(20, 2)),
    ]);
    let batch = read_as(
        "CODE,Cost,n\n1.0,123456789012345678.9,007\n2,1e2,12.0\n",
        &csv(),
        &table,
    );
    assert_eq!(
        show(batch),
        [
            "code Utf8: 1.0|2",
            "cost Decimal128(20, 2): 123456789012345678.90|100.00",
            "n Int8: 7|12"
        ]
    );
    for (column, cell) in [
        ("n", "128"),
        ("n", "1.5"),
        ("n", "x"),
        ("cost", "0.125"),
        ("cost", "1e30"),
    ] {
        let text = format!("{column}\n1\n{cell}\n");
        assert_fails(read_as(text, &csv(), &table), &["line 3", column, cell]);
    }
}

#[test]
fn malformed_files_name_the_line() {
    assert_fails(
        read("a,b\r\n\"x\r\ny\",2\r\n\r\n3\r\n", &csv()),
        &["line 5", "expected 2 fields", "found 1"],
    );
    assert_fails(read("a,b\n1,2,3\n4,5,6\n", &csv()), &["line 2", "found 3"]);
    assert_fails(
        read("name\nLee, Ann\nChan, Bo\n", &csv()),
        &["line 2", "--delimiter"],
    );
    assert_fails(
        read("a,b\n1,2\n3,\"x\n4,5\n", &csv()),
        &["line 3", "never closed"],
    );
    assert_fails(
        read(b"a\n\xc3\xa9\xc3\xa9\n\xff\n", &csv()),
        &["line 3", "UTF-8", "--encoding"],
    );
    assert_fails(read("\n", &csv()), &["empty"]);
}

#[test]
fn limits() {
    assert_fails(
        read("a,".repeat(10_001), &csv()),
        &["line 1", "10000 columns"],
    );
    assert_fails(
        read(
            format!("a\n{}\"{}", "x\n".repeat(100), "x".repeat(65 << 20)),
            &csv(),
        ),
        &["line 102", "64 MiB"],
    );
}
