//! Random rows, deletions, conditions, orderings and windows, against a plain evaluation in memory.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use pennon::arrow::array::{
    ArrayRef, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray,
};
use rand::prelude::*;

use crate::fixture::{Database, SWITCHES};

const NAMES: [&str; 5] = ["id", "rising", "few", "float", "text"];
const FLOATS: [f64; 8] = [
    f64::NEG_INFINITY,
    -1.5,
    -0.0,
    0.0,
    2.25,
    f64::INFINITY,
    f64::NAN,
    -f64::NAN,
];

#[derive(Clone, Debug)]
enum Value {
    Integer(i64),
    Float(f64),
    Text(String),
}

type Row = [Option<Value>; 5];
/// `None` is SQL's unknown.
type Test = Box<dyn Fn(&Row) -> Option<bool>>;

impl Value {
    fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => {
                a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
            }
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            _ => unreachable!("a column has one type"),
        }
    }

    fn sql(&self) -> String {
        match self {
            Self::Integer(number) => number.to_string(),
            Self::Float(number) => format!("'{number}'::DOUBLE"),
            Self::Text(text) => format!("'{text}'"),
        }
    }
}

fn integer(value: &Option<Value>) -> Option<i64> {
    if let Some(Value::Integer(number)) = value {
        Some(*number)
    } else {
        None
    }
}

fn text(value: &Option<Value>) -> Option<&str> {
    if let Some(Value::Text(text)) = value {
        Some(text)
    } else {
        None
    }
}

fn rows(random: &mut StdRng) -> Vec<Row> {
    let count = random.random_range(9000..13_000);
    let null_share = *[0.0, 0.001, 0.2].choose(random).unwrap();
    let prefix = "m".repeat(*[0, 6, 70].choose(random).unwrap());
    let row = |id: i64| {
        let stretch = (id / 3000) as usize;
        let values = [
            Value::Integer(id),
            Value::Integer(id / 7 - 500 + random.random_range(0..40)),
            Value::Integer(random.random_range(-3..6)),
            Value::Float(FLOATS[(stretch + random.random_range(0..3)) % FLOATS.len()]),
            Value::Text(format!(
                "{prefix}{}{}",
                ["", "ab", "b", "é"][stretch % 4],
                random.random_range(0..300)
            )),
        ];
        let mut row = values.map(|value| (!random.random_bool(null_share)).then_some(value));
        row[0] = Some(Value::Integer(id));
        row[2].take_if(|_| (4000..8300).contains(&id));
        row
    };
    (0..count).map(row).collect()
}

fn batch(rows: &[Row]) -> RecordBatch {
    let float = |row: &Row| {
        if let Some(Value::Float(number)) = row[3] {
            Some(number)
        } else {
            None
        }
    };
    let columns: [ArrayRef; 5] = [
        Arc::new(
            rows.iter()
                .map(|row| integer(&row[0]))
                .collect::<Int64Array>(),
        ),
        Arc::new(
            rows.iter()
                .map(|row| integer(&row[1]))
                .collect::<Int64Array>(),
        ),
        Arc::new(
            rows.iter()
                .map(|row| integer(&row[2]).map(|number| number as i32))
                .collect::<Int32Array>(),
        ),
        Arc::new(rows.iter().map(float).collect::<Float64Array>()),
        Arc::new(
            rows.iter()
                .map(|row| text(&row[4]))
                .collect::<StringArray>(),
        ),
    ];
    RecordBatch::try_from_iter(NAMES.into_iter().zip(columns)).unwrap()
}

fn condition(random: &mut StdRng, rows: &[Row], depth: u32) -> (String, Test) {
    let column = random.random_range(0..NAMES.len());
    let sample = |random: &mut StdRng, column: usize| {
        std::iter::repeat_with(|| rows.choose(random).unwrap()[column].clone())
            .flatten()
            .next()
            .unwrap()
    };
    let name = NAMES[column];
    match random.random_range(if depth == 0 { 3 } else { 0 }..10) {
        0 => {
            let (sql, test) = condition(random, rows, depth - 1);
            (
                format!("NOT ({sql})"),
                Box::new(move |row| test(row).map(|passes| !passes)),
            )
        }
        kind @ (1 | 2) => {
            let (a, first) = condition(random, rows, depth - 1);
            let (b, second) = condition(random, rows, depth - 1);
            let (word, decisive) = if kind == 1 {
                ("AND", Some(false))
            } else {
                ("OR", Some(true))
            };
            let test = move |row: &Row| {
                if [first(row), second(row)].contains(&decisive) {
                    decisive
                } else {
                    first(row).and(second(row))
                }
            };
            (format!("({a}) {word} ({b})"), Box::new(test))
        }
        3 => (
            format!("{name} IS NULL"),
            Box::new(move |row| Some(row[column].is_none())),
        ),
        4 => {
            let values: Vec<_> = (0..*[1, 4, 30].choose(random).unwrap())
                .map(|_| sample(random, column))
                .collect();
            let sql = format!(
                "{name} IN ({})",
                values.iter().map(Value::sql).collect::<Vec<_>>().join(", ")
            );
            (
                sql,
                Box::new(move |row| {
                    row[column]
                        .as_ref()
                        .map(|own| values.iter().any(|value| value.compare(own).is_eq()))
                }),
            )
        }
        5 => {
            let whole = text(&Some(sample(random, 4)))
                .unwrap()
                .chars()
                .collect::<Vec<_>>();
            let cut = whole.len() - random.random_range(0..3).min(whole.len());
            let start = String::from_iter(&whole[..cut]);
            let part = random.random_range(0..12).to_string();
            let part = if random.random() { part } else { String::new() };
            let sql = format!("text LIKE '{start}%{part}%'");
            (
                sql,
                Box::new(move |row| {
                    text(&row[4]).map(|own| {
                        own.strip_prefix(&start)
                            .is_some_and(|rest| rest.contains(&part))
                    })
                }),
            )
        }
        6 => (
            "rising % 3 = few".into(),
            Box::new(|row| Some(integer(&row[1])? % 3 == integer(&row[2])?)),
        ),
        _ => {
            let comparisons = [
                ("=", Ordering::is_eq as fn(Ordering) -> bool),
                ("<>", Ordering::is_ne),
                ("<", Ordering::is_lt),
                ("<=", Ordering::is_le),
                (">", Ordering::is_gt),
                (">=", Ordering::is_ge),
            ];
            let (operator, holds) = *comparisons.choose(random).unwrap();
            let value = sample(random, column);
            (
                format!("{name} {operator} {}", value.sql()),
                Box::new(move |row| Some(holds(row[column].as_ref()?.compare(&value)))),
            )
        }
    }
}

fn show(value: Option<impl ToString>) -> String {
    value.map_or("NULL".into(), |value| value.to_string())
}

/// A page of rows, sorted or in stored order.
fn page(random: &mut StdRng, filter: &str, mut passing: Vec<&Row>) -> (String, Vec<String>) {
    let keys: Vec<(usize, bool, bool)> = (0..random.random_range(0..3))
        .map(|_| (random.random_range(0..5), random.random(), random.random()))
        .collect();
    let by = |a: &Row, b: &Row, &(column, descending, nulls_first): &(usize, bool, bool)| match (
        &a[column], &b[column],
    ) {
        (Some(a), Some(b)) if descending => b.compare(a),
        (Some(a), Some(b)) => a.compare(b),
        (a, b) => (a.is_some() == nulls_first).cmp(&(b.is_some() == nulls_first)),
    };
    passing.sort_by(|a, b| {
        keys.iter()
            .fold(Ordering::Equal, |order, key| order.then(by(a, b, key)))
    });
    let spell = |&(column, descending, nulls_first): &(usize, bool, bool)| {
        format!(
            "{} {} NULLS {}, ",
            NAMES[column],
            if descending { "DESC" } else { "ASC" },
            if nulls_first { "FIRST" } else { "LAST" }
        )
    };
    let order = if keys.is_empty() {
        String::new()
    } else {
        format!("ORDER BY {}id", keys.iter().map(spell).collect::<String>())
    };
    let limit = *[1, 10, 200].choose(random).unwrap();
    let offset = *[0, 0, 7, 5000].choose(random).unwrap();
    let expected = passing.iter().skip(offset).take(limit);
    let expected = expected.map(|row| {
        format!(
            "{} {} {}",
            show(integer(&row[0])),
            show(integer(&row[1])),
            show(text(&row[4]))
        )
    });
    (
        format!(
            "SELECT id, rising, text FROM t WHERE {filter} {order} LIMIT {limit} OFFSET {offset}"
        ),
        expected.collect(),
    )
}

fn totals(random: &mut StdRng, filter: &str, passing: Vec<&Row>) -> (String, Vec<String>) {
    let keys = *[&[][..], &[], &[2], &[4], &[2, 1], &[4, 2, 1]]
        .choose(random)
        .unwrap();
    let mut groups =
        BTreeMap::<String, Vec<&Row>>::from_iter(keys.is_empty().then(Default::default));
    let spell = |value: &Option<Value>| {
        text(value).map_or_else(|| show(integer(value)), str::to_owned) + " "
    };
    passing.into_iter().for_each(|row| {
        groups
            .entry(keys.iter().map(|&key| spell(&row[key])).collect())
            .or_default()
            .push(row)
    });
    let total = |(key, rows): (String, Vec<&Row>)| {
        let of = |column: usize| rows.iter().filter_map(move |row| integer(&row[column]));
        let sum = rows
            .iter()
            .filter_map(|row| Some(integer(&row[1])? * (integer(&row[2])? + 1)))
            .reduce(|a, b| a + b);
        format!(
            "{key}{} {} {} {} {}",
            rows.len(),
            of(2).count(),
            show(of(1).min()),
            show(of(2).max()),
            show(sum)
        )
    };
    let mut expected: Vec<_> = groups.into_iter().map(total).collect();
    expected.sort();
    let names: String = keys
        .iter()
        .map(|&key| format!("{}, ", NAMES[key]))
        .collect();
    let measures = "count(*), count(few), min(rising), max(few), sum(rising * (few + 1))";
    (
        format!("SELECT {names}{measures} FROM t WHERE {filter} GROUP BY ALL"),
        expected,
    )
}

#[test]
fn answers_equal_a_plain_evaluation() {
    for seed in 0..4 {
        let random = &mut StdRng::seed_from_u64(seed);
        let database = Database::new([1, 4][seed as usize % 2]);
        let all = rows(random);
        database.import(
            "t",
            batch(&all),
            *[3000, 8192, 30_000].choose(random).unwrap(),
        );
        if seed % 3 == 0 {
            // The same files under another name have no statistics, stored or cached, until a scan
            // learns them.
            std::fs::remove_dir_all(format!("{}/_pennon", database.path("t"))).unwrap();
            std::fs::rename(database.path("t"), database.path("bare")).unwrap();
            database
                .session
                .register("t", &database.path("bare"))
                .unwrap();
        }
        let mut live: Vec<_> = all.iter().collect();
        for round in 0..42 {
            let (filter, test) = match round % 6 {
                0 => ("true".to_owned(), Box::new(|_: &Row| Some(true)) as Test),
                _ => condition(random, &all, 3),
            };
            let passing: Vec<_> = live
                .iter()
                .copied()
                .filter(|row| test(row) == Some(true))
                .collect();
            if round % 10 == 9 && passing.len() * 3 < live.len() {
                assert_eq!(
                    database.rows(&format!("DELETE FROM t WHERE {filter}")),
                    [passing.len().to_string()],
                    "{filter}"
                );
                live.retain(|row| test(row) != Some(true));
                continue;
            }
            let is_page = random.random_bool(0.6);
            let (sql, expected) = if is_page {
                page(random, &filter, passing)
            } else {
                totals(random, &filter, passing)
            };
            let switch = SWITCHES[round % SWITCHES.len()];
            for is_on in [false, true] {
                database.rows(&format!("SET pennon.{switch} = {is_on}"));
                let mut answer = database.rows(&sql);
                if !is_page {
                    answer.sort();
                }
                assert!(
                    answer == expected,
                    "seed {seed}, with {switch} = {is_on}: {sql}\n{:?}\n{:?}",
                    answer.first(),
                    expected.first()
                );
            }
        }
    }
}
