//! The fast decoders give what Lance's own decoder gives, and both give what was written.

use arrow::array::UInt32Array;
use arrow::compute::take;
use rand::prelude::*;

use crate::columns::Generated;

#[test]
fn fast_and_reference_decoders_agree() {
    const FLAT_COLUMNS: u64 = 250;
    const NESTED_COLUMNS: u64 = 120;
    let mut fell_back = Vec::new();
    for seed in 0..FLAT_COLUMNS + NESTED_COLUMNS {
        let random = &mut StdRng::seed_from_u64(seed);
        let column = match seed {
            ..FLAT_COLUMNS => Generated::new(random),
            _ => Generated::nested(random),
        };
        let case = format!(
            "seed {seed}: {} with {:?}",
            column.values.data_type(),
            column.hints
        );
        let mut fast = column.reader().unwrap();
        let mut reference = column.reader().unwrap();
        reference.forgo_fast_decoders();
        for _ in 0..4 {
            let (rows, selections) = column.some_rows(random);
            let written = take(&column.values, &UInt32Array::from(rows), None).unwrap();
            assert!(
                *reference.read(&selections, usize::MAX).expect(&case) == *written,
                "{case}: the reference decoder differs"
            );
            assert!(
                *fast.read(&selections, usize::MAX).expect(&case) == *written,
                "{case}: the fast decoder differs"
            );
        }
        assert!(reference.take_usage().fallback_values > 0, "{case}");
        fell_back.extend((fast.take_usage().fallback_values > 0).then_some(case));
    }
    assert!(fell_back.is_empty(), "no fast decoder took {fell_back:#?}");
}
