//! Finds the rows of a join's build side that may pass its inequalities.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::row::{RowConverter, SortField};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinSide, Result};
use datafusion::logical_expr::Operator::{Gt, GtEq, Lt, LtEq};
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::joins::utils::JoinFilter;

type Expr = Arc<dyn PhysicalExpr>;

const FAN_OUT: usize = 8;
const MOST_BOUNDS: usize = 4;

/// An inequality between a value of each side.
pub(super) struct Bound {
    pub(super) build: Expr,
    pub(super) probe: Expr,
    is_build_greater: bool,
}

impl Bound {
    pub(super) fn all_in(condition: &Expr, filter: &JoinFilter) -> Vec<Self> {
        let terms = split_conjunction(condition).into_iter();
        terms
            .filter_map(|term| Self::of(term, filter))
            .take(MOST_BOUNDS)
            .collect()
    }

    fn of(term: &Expr, filter: &JoinFilter) -> Option<Self> {
        let binary = term
            .downcast_ref::<BinaryExpr>()
            .filter(|_| !is_volatile(term))?;
        let (lesser, greater) = match binary.op() {
            Lt | LtEq => (binary.left(), binary.right()),
            Gt | GtEq => (binary.right(), binary.left()),
            _ => return None,
        };
        let data_type = lesser.data_type(filter.schema()).ok()?;
        if data_type.is_nested() || data_type != greater.data_type(filter.schema()).ok()? {
            return None;
        }
        let with = |build, probe, is_build_greater| {
            Some(Self {
                build: on_side(build, JoinSide::Left, filter)?,
                probe: on_side(probe, JoinSide::Right, filter)?,
                is_build_greater,
            })
        };
        with(greater, lesser, true).or_else(|| with(lesser, greater, false))
    }

    /// For each row of one side a number, such that a pair can pass only if the build row's is at
    /// least the probe row's. `None` stands for NULL.
    pub(super) fn keys(&self, side: &Expr, batch: &RecordBatch) -> Result<Vec<Option<u128>>> {
        let values = side.evaluate(batch)?.into_array(batch.num_rows())?;
        let nulls = values.logical_nulls();
        let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
        let rows = converter.convert_columns(&[values])?;
        let key = |row: usize| {
            // The first byte only tells NULL from a value.
            let bytes = rows.row(row).data().get(1..).unwrap_or_default();
            let mut prefix = [0; 16];
            let len = bytes.len().min(prefix.len());
            prefix[..len].copy_from_slice(&bytes[..len]);
            let key = u128::from_be_bytes(prefix);
            let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
            is_valid.then_some(if self.is_build_greater { key } else { !key })
        };
        Ok((0..batch.num_rows()).map(key).collect())
    }
}

/// An expression of the filter as one on a side's own columns, if it has no others.
fn on_side(expr: &Expr, side: JoinSide, filter: &JoinFilter) -> Option<Expr> {
    let origin = |column: &Column| &filter.column_indices()[column.index()];
    let columns = collect_columns(expr);
    if columns.is_empty() || columns.iter().any(|column| origin(column).side != side) {
        return None;
    }
    let moved = expr
        .clone()
        .transform_up(|part| match part.downcast_ref::<Column>() {
            Some(own) => Ok(Transformed::yes(
                Arc::new(Column::new(own.name(), origin(own).index)) as _,
            )),
            None => Ok(Transformed::no(part)),
        });
    Some(moved.ok()?.data)
}

/// The build rows in the order of their first keys, under nodes that hold their greatest keys.
pub(super) struct Tree {
    rows: Vec<u32>,
    /// From the rows up. Each entry is `width` keys.
    levels: Vec<Vec<u128>>,
    width: usize,
}

impl Tree {
    /// The memory that a row takes while the tree is built.
    pub(super) const ROW_BYTES: usize = 56 * MOST_BOUNDS;

    pub(super) fn new(keys: &[Vec<Option<u128>>]) -> Self {
        let has_keys = |&row: &u32| keys.iter().all(|keys| keys[row as usize].is_some());
        let mut rows: Vec<u32> = (0..keys[0].len() as u32).filter(has_keys).collect();
        rows.sort_unstable_by_key(|&row| keys[0][row as usize]);
        let own = |&row: &u32| keys.iter().filter_map(move |keys| keys[row as usize]);
        let mut levels: Vec<Vec<u128>> = vec![rows.iter().flat_map(own).collect()];
        let width = keys.len();
        while let Some(below) = levels.last().filter(|top| top.len() > FAN_OUT * width) {
            let greatest = |children: &[u128], bound: usize| {
                children[bound..].iter().step_by(width).copied().max()
            };
            let nodes = below.chunks(FAN_OUT * width);
            let level = nodes.flat_map(|node| (0..width).filter_map(move |at| greatest(node, at)));
            levels.push(level.collect());
        }
        Self {
            rows,
            levels,
            width,
        }
    }

    /// Adds the rows whose keys are all at least those given.
    pub(super) fn find(&self, least: &[u128], found: &mut Vec<u32>) {
        self.descend(self.levels.len() - 1, 0, least, found);
    }

    fn descend(&self, level: usize, first: usize, least: &[u128], found: &mut Vec<u32>) {
        let entries = self.levels[level][first * self.width..].chunks_exact(self.width);
        for (place, keys) in (first..first + FAN_OUT).zip(entries) {
            if keys.iter().zip(least).all(|(key, least)| key >= least) {
                match level {
                    0 => found.push(self.rows[place]),
                    _ => self.descend(level - 1, place * FAN_OUT, least, found),
                }
            }
        }
    }
}
