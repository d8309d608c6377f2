//! `row_number`, `rank`, `dense_rank`, `lag` and `lead` over many small partitions. Rows are grouped
//! by hash and only each group is sorted, where DataFusion sorts everything and keeps a state for
//! each partition.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, UInt64Array};
use arrow::compute::{cast, take, take_arrays};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::{Result, ScalarValue};
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::{StandardWindowExpr, WindowExpr};
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::windows::WindowUDFExpr;

use super::Shortcut;
use super::buckets::counting_sort;
use super::keys::{table_for, types_of};

enum Call {
    RowNumber,
    Rank,
    DenseRank,
    /// The value that is some rows later.
    Shift(Arc<dyn PhysicalExpr>, isize),
}

impl Call {
    fn of(call: &Arc<dyn WindowExpr>) -> Option<Self> {
        let standard = call.as_any().downcast_ref::<StandardWindowExpr>()?;
        let function = standard.get_standard_func_expr().as_any();
        let function = function.downcast_ref::<WindowUDFExpr>()?;
        let direction = match function.fun().name() {
            "row_number" => return Some(Self::RowNumber),
            "rank" => return Some(Self::Rank),
            "dense_rank" => return Some(Self::DenseRank),
            "lag" => -1,
            "lead" => 1,
            _ => return None,
        };
        let (value, rows) = match function.args() {
            [value] => (value, 1),
            [value, offset] => match offset.downcast_ref::<Literal>()?.value() {
                ScalarValue::Int64(Some(rows)) => (value, i32::try_from(*rows).ok()?),
                _ => return None,
            },
            _ => return None,
        };
        // Under IGNORE NULLS the call needs whole partitions.
        let shift = Self::Shift(value.clone(), direction * rows as isize);
        call.uses_bounded_memory().then_some(shift)
    }
}

pub(crate) struct Ranks {
    partition_by: Vec<Arc<dyn PhysicalExpr>>,
    order_by: Vec<PhysicalSortExpr>,
    calls: Vec<Call>,
    /// A call, and the greatest of its results that anything above lets pass.
    cut: Option<(usize, u64)>,
}

/// The rows that are given, in order, and each call's result for them: a rank, or a row.
struct Ranked {
    rows: Vec<u32>,
    results: Vec<Vec<Option<u32>>>,
}

impl Ranks {
    pub(crate) fn like(
        window: &[Arc<dyn WindowExpr>],
        input: &Schema,
        cut: Option<(usize, u64)>,
    ) -> Option<Self> {
        let first = window.first()?;
        let is_alike = |call: &Arc<dyn WindowExpr>| {
            call.partition_by() == first.partition_by() && call.order_by() == first.order_by()
        };
        let sort_keys = first.order_by().iter().map(|key| &key.expr);
        let mut keys = first.partition_by().iter().chain(sort_keys);
        let is_flat = |key: &Arc<dyn PhysicalExpr>| {
            key.data_type(input)
                .is_ok_and(|key| !key.is_nested() && !key.is_null())
        };
        let calls: Vec<_> = window.iter().map(Call::of).collect::<Option<_>>()?;
        let is_rank = |&(call, _): &(usize, u64)| !matches!(calls[call], Call::Shift(..));
        let cut = cut.filter(is_rank);
        let fits =
            window.iter().all(is_alike) && !first.partition_by().is_empty() && keys.all(is_flat);
        fits.then(|| Self {
            partition_by: first.partition_by().to_vec(),
            order_by: first.order_by().to_vec(),
            cut,
            calls,
        })
    }
}

impl Shortcut for Ranks {
    fn describe(&self) -> Option<String> {
        Some(
            self.cut
                .map_or("ranks".into(), |(_, best)| format!("ranks up to {best}")),
        )
    }

    fn apply(&self, batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
        let (mut order, starts) = self.group(batch)?;
        let keys = self.sort_keys(batch)?;
        let mut ranked = Ranked {
            rows: Vec::with_capacity(order.len()),
            results: self
                .calls
                .iter()
                .map(|_| Vec::with_capacity(order.len()))
                .collect(),
        };
        for bounds in starts.windows(2) {
            let partition = &mut order[bounds[0] as usize..bounds[1] as usize];
            self.rank(partition, keys.as_ref(), &mut ranked);
        }

        let mut columns = take_arrays(batch.columns(), &UInt32Array::from(ranked.rows), None)?;
        for (call, results) in self.calls.iter().zip(ranked.results) {
            let values: ArrayRef = match call {
                Call::Shift(value, _) => {
                    let values = value.evaluate(batch)?.into_array(batch.num_rows())?;
                    take(&values, &UInt32Array::from(results), None)?
                }
                _ => {
                    let ranks = results.into_iter().flatten().map(u64::from);
                    Arc::new(UInt64Array::from_iter_values(ranks))
                }
            };
            columns.push(cast(&values, schema.field(columns.len()).data_type())?);
        }
        Ok(RecordBatch::try_new(schema.clone(), columns)?)
    }
}

impl Ranks {
    /// The rows by partition, and where each partition starts. The last start is the end.
    fn group(&self, batch: &RecordBatch) -> Result<(Vec<u32>, Vec<u32>)> {
        let keys = evaluate_expressions_to_arrays(&self.partition_by, batch)?;
        let mut table = table_for(&types_of(&keys), batch.num_rows().min(1 << 15))?;
        let mut groups = Vec::new();
        table.intern(&keys, &mut groups)?;
        Ok(counting_sort(groups.iter().copied(), table.len()))
    }

    fn sort_keys(&self, batch: &RecordBatch) -> Result<Option<Rows>> {
        if self.order_by.is_empty() {
            return Ok(None);
        }
        let converter = key_converter(&self.order_by, batch.schema_ref())?;
        let keys =
            evaluate_expressions_to_arrays(self.order_by.iter().map(|key| &key.expr), batch)?;
        Ok(Some(converter.convert_columns(&keys)?))
    }

    /// Sorts the rows of one partition, and adds those that are wanted.
    fn rank(&self, mut rows: &mut [u32], keys: Option<&Rows>, ranked: &mut Ranked) {
        let key = |row: &u32| keys.map(|keys| keys.row(*row as usize));
        if let ([Call::RowNumber], Some((_, best))) = (&self.calls[..], self.cut)
            && (1..rows.len() as u64).contains(&best)
        {
            rows.select_nth_unstable_by_key(best as usize - 1, key);
            rows = &mut rows[..best as usize];
        }
        rows.sort_unstable_by_key(key);
        let has_ties = |call: &Call| matches!(call, Call::Rank | Call::DenseRank);
        let minds_ties = self.calls.iter().any(has_ties);
        let (mut rank, mut dense_rank) = (0, 0);
        for (place, row) in rows.iter().enumerate() {
            if minds_ties && (place == 0 || key(row) != key(&rows[place - 1])) {
                (rank, dense_rank) = (place as u32 + 1, dense_rank + 1);
            }
            let result = |call: &Call| match call {
                Call::RowNumber => Some(place as u32 + 1),
                Call::Rank => Some(rank),
                Call::DenseRank => Some(dense_rank),
                Call::Shift(_, offset) => rows.get(place.checked_add_signed(*offset)?).copied(),
            };
            let is_past = |(call, best)| result(&self.calls[call]).map(u64::from) > Some(best);
            if self.cut.is_some_and(is_past) {
                return;
            }
            ranked.rows.push(*row);
            for (call, results) in self.calls.iter().zip(&mut ranked.results) {
                results.push(result(call));
            }
        }
    }
}

/// Makes bytes that sort as the keys do.
pub(super) fn key_converter(keys: &[PhysicalSortExpr], input: &Schema) -> Result<RowConverter> {
    let field = |key: &PhysicalSortExpr| {
        Ok(SortField::new_with_options(
            key.expr.data_type(input)?,
            key.options,
        ))
    };
    Ok(RowConverter::new(
        keys.iter().map(field).collect::<Result<_>>()?,
    )?)
}
