//! Generated columns, written by Lance's own encoder in every way that it can be steered to.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::array::{
    ArrayRef, BooleanArray, FixedSizeBinaryArray, FixedSizeListArray, Float32Array, Int64Array,
    ListArray, RecordBatch, StringArray, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use pennon_format::{
    ColumnReader, Fragment, FragmentWriter, Resources, Result, Selection, Staging, Store,
    StoreOptions, TableSchema, ZONE_ROWS,
};
use rand::prelude::*;
use tempfile::TempDir;

static RESOURCES: LazyLock<Arc<Resources>> = LazyLock::new(|| Resources::new(None));

const HINTS: [&[(&str, &str)]; 10] = [
    &[],
    &[("compression", "none")],
    &[("compression", "lz4")],
    &[("compression", "zstd")],
    &[("compression", "fsst")],
    &[("compression", "lz4"), ("bss", "on")],
    &[("compression", "zstd"), ("bss", "on")],
    &[("rle-threshold", "1.0")],
    &[("dict-divisor", "1000000")],
    &[("structural-encoding", "fullzip")],
];

pub struct Generated {
    pub values: ArrayRef,
    pub hints: &'static [(&'static str, &'static str)],
    pub schema: Arc<TableSchema>,
    pub fragment: Arc<Fragment>,
    pub folder: TempDir,
}

fn numbers(random: &mut StdRng, rows: usize) -> Vec<i64> {
    let bits = random.random_range(1..64);
    let distinct = random.random_range(1..300);
    let run = random.random_range(1..400);
    let pool: Vec<i64> = (0..distinct)
        .map(|_| random.random::<i64>() >> random.random_range(0..64))
        .collect();
    match random.random_range(0..6) {
        0 => (0..rows).map(|_| random.random()).collect(),
        1 => (0..rows)
            .map(|_| (random.random::<u64>() >> bits) as i64)
            .collect(),
        2 => (0..rows).map(|_| *pool.choose(random).unwrap()).collect(),
        3 => (0..rows).map(|row| pool[row / run % distinct]).collect(),
        4 => (0..rows as i64).collect(),
        _ => vec![pool[0]; rows],
    }
}

fn values(random: &mut StdRng, rows: usize) -> ArrayRef {
    use DataType::*;
    let numbers = numbers(random, rows);
    let integers =
        |modulus: i64| Int64Array::from_iter_values(numbers.iter().map(|number| number % modulus));
    let unsigned = |modulus: i64| {
        Int64Array::from_iter_values(numbers.iter().map(|number| number.rem_euclid(modulus)))
    };
    let words = ["", "é", "carefully final ", "deposits sleep slyly "];
    let text = |&number: &i64| {
        format!(
            "{}{number}",
            words[number as usize % 4].repeat(number as usize % 3)
        )
    };
    let texts = || StringArray::from_iter_values(numbers.iter().map(text));
    match random.random_range(0..16) {
        0 => Ok(Arc::new(BooleanArray::from_iter(
            numbers.iter().map(|number| Some(number % 2 == 0)),
        )) as _),
        1 => cast(&integers(128), &Int8),
        2 => cast(&unsigned(1 << 16), &UInt16),
        3 => cast(&integers(1 << 31), &Int32),
        4 => cast(&unsigned(i64::MAX), &UInt64),
        5 => cast(&integers(i64::MAX), &Int64),
        6 => cast(&integers(i64::MAX), &Float32),
        7 => cast(&integers(i64::MAX), &Float64),
        8 => cast(&integers(i64::MAX), &Decimal128(30, 4)),
        9 => cast(&integers(i64::MAX), &Timestamp(TimeUnit::Microsecond, None)),
        10 => FixedSizeBinaryArray::try_from_iter(
            numbers
                .iter()
                .map(|number| number.to_le_bytes()[..5].to_vec()),
        )
        .map(|array| Arc::new(array) as _),
        11 => cast(
            &StringArray::from_iter_values(
                numbers.iter().map(|&number| words[number as usize % 4]),
            ),
            &Utf8,
        ),
        12 => cast(&texts(), &LargeUtf8),
        13 => cast(&texts(), &Binary),
        _ => cast(&texts(), &Utf8),
    }
    .unwrap()
}

fn with_nulls(values: ArrayRef, random: &mut StdRng) -> ArrayRef {
    let share = *[0.0, 0.0, 0.001, 0.3, 0.999, 1.0].choose(random).unwrap();
    let is_null = (0..values.len()).map(|_| Some(random.random_bool(share)));
    nullif(&values, &is_null.collect()).unwrap()
}

/// Long strings, vectors, and lists and structs of anything, with NULLs at every level.
fn nested(random: &mut StdRng, rows: usize, depth: usize) -> ArrayRef {
    let item = |items: &ArrayRef| Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let values: ArrayRef = match random.random_range(0..5) {
        0 | 1 if depth > 0 => {
            let longest = *[1, 3, 9].choose(random).unwrap();
            let lengths: Vec<_> = (0..rows)
                .map(|_| random.random_range(0..=longest))
                .collect();
            let items = nested(random, lengths.iter().sum::<usize>() + 1, depth - 1);
            let offsets = OffsetBuffer::from_lengths(lengths);
            Arc::new(ListArray::new(item(&items), offsets, items, None))
        }
        2 if depth > 0 => {
            let fields = ["a", "b"].map(|name| (name, nested(random, rows, depth - 1)));
            let field = |(name, values): (_, ArrayRef)| {
                (
                    Arc::new(Field::new(name, values.data_type().clone(), true)),
                    values,
                )
            };
            Arc::new(StructArray::from(fields.map(field).to_vec()))
        }
        3 if rows < 20_000 => {
            let len = *[2, 70].choose(random).unwrap();
            let items = (0..rows * len).map(|_| random.random::<f32>());
            let items = Arc::new(Float32Array::from_iter_values(items)) as ArrayRef;
            Arc::new(FixedSizeListArray::new(
                item(&items),
                len as i32,
                items,
                None,
            ))
        }
        4 if rows < 20_000 => {
            let long = |row: usize| format!("row {row} é ").repeat(row % 7 * 15);
            Arc::new(StringArray::from_iter_values((0..rows).map(long)))
        }
        _ => values(random, rows),
    };
    with_nulls(values, random)
}

impl Generated {
    pub fn new(random: &mut StdRng) -> Self {
        let rows = *[1, 63, 1024, 1025, ZONE_ROWS, 2 * ZONE_ROWS + 77]
            .choose_weighted(random, |&rows| rows.min(2000) + 200)
            .unwrap();
        let values = with_nulls(values(random, rows), random);
        let is_text = values.data_type().primitive_width().is_none();
        let hints = *HINTS
            .iter()
            .filter(|hints| {
                *values.data_type() != DataType::Boolean
                    || !hints.contains(&("structural-encoding", "fullzip"))
            })
            .filter(|hints| is_text || !hints.contains(&("compression", "fsst")))
            .choose(random)
            .unwrap();
        Self::write(values, hints)
    }

    pub fn nested(random: &mut StdRng) -> Self {
        let rows = *[1, 63, 1025, ZONE_ROWS + 77].choose(random).unwrap();
        Self::write(nested(random, rows, 3), &[])
    }

    pub fn write(values: ArrayRef, hints: &'static [(&'static str, &'static str)]) -> Self {
        let metadata = hints
            .iter()
            .map(|(name, value)| (format!("lance-encoding:{name}"), value.to_string()));
        let field = Field::new("c", values.data_type().clone(), true)
            .with_metadata(metadata.collect::<HashMap<_, _>>());
        let schema = TableSchema::design(&Schema::new(vec![field]), None).unwrap();

        let folder = TempDir::new().unwrap();
        let options = StoreOptions {
            sync: false,
            ..StoreOptions::new(&RESOURCES)
        };
        let staging =
            Staging::new(&Store::open(folder.path().to_str().unwrap(), &options).unwrap());
        let mut writer = FragmentWriter::create(&staging, &schema, None).unwrap();
        writer
            .write(&RecordBatch::try_new(schema.arrow.clone(), vec![values.clone()]).unwrap())
            .unwrap();
        let fragment = writer.finish().unwrap();
        staging.keep();
        Self {
            values,
            hints,
            schema,
            fragment,
            folder,
        }
    }

    pub fn reader(&self) -> Result<ColumnReader> {
        self.fragment.reader(&self.schema.columns[0])
    }

    /// All the rows, a run of them, or a sprinkling.
    pub fn some_rows(&self, random: &mut StdRng) -> (Vec<u32>, Vec<Selection>) {
        let all = self.values.len() as u32;
        let start = random.random_range(0..all);
        let share = *[0.001, 0.05, 0.5, 0.99].choose(random).unwrap();
        let rows: Vec<_> = match random.random_range(0..4) {
            0 => (0..all).collect(),
            1 => (start..random.random_range(start..all) + 1).collect(),
            _ => (0..all)
                .filter(|&row| row == start || random.random_bool(share))
                .collect(),
        };
        (rows.clone(), Selection::of_rows(rows))
    }
}
