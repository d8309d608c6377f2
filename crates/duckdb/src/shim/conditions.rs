//! The shim's conditions as the scan's filters: translated where that is exact, and otherwise
//! evaluated by DuckDB.

use std::ffi::c_void;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::util::bit_util::set_bit;
use pennon_format::Result;
use pennon_scan::{Dynamic, Key, Opaque, Order, Predicate, Scan};

use super::abi::{List, assert_layout, assert_values};
use crate::filter::Translator;
use crate::host::{CHUNK_ROWS, Context, Expression, RawErrorSlot, check, sys};
use crate::table::Table;
use crate::vector::{Conversion, RawChunk, fill, new_chunk};

/// What a condition is for. All but a required one only spare work, and may be ignored.
#[derive(Clone, Copy)]
#[repr(u8)]
enum Role {
    Required,
    Hint,
    /// A join's keys, in a form that only DuckDB can read.
    JoinFilter,
    /// A top-N's bound, which tightens.
    Threshold,
}
assert_values!(Role, { Required: 0, Hint: 1, JoinFilter: 2, Threshold: 3 });

// The shim's `select` may write this many rows.
const _: () = assert!(CHUNK_ROWS == 2048);

/// Gives a condition's current expression, which lives as long as the condition. Null if that
/// fails.
type Latest = unsafe extern "C" fn(*mut c_void) -> sys::duckdb_v2_expression_handle;
/// Counts the rows of a chunk that pass, and lists them unless they all do.
type Select = unsafe extern "C" fn(
    *mut c_void,
    RawChunk,
    &mut [u32; CHUNK_ROWS],
    &mut usize,
    RawErrorSlot,
) -> sys::DUCKDB_V2_ERROR;
/// False only if no value from the least to the greatest passes.
type MayPass = unsafe extern "C" fn(*mut c_void, i64, i64) -> bool;

/// One term of a scan's filter, as the shim describes it. Each callback takes `condition` first.
#[repr(C)]
pub struct Term<'a> {
    role: Role,
    condition: *mut c_void,
    columns: List<'a, usize>,
    latest: Latest,
    select: Select,
    may_pass: Option<MayPass>,
}
assert_layout!(Term, 56, { role: 0, condition: 8, columns: 16, latest: 32, select: 40, may_pass: 48 });

/// A term that the scan keeps while it runs.
struct Condition {
    raw: *mut c_void,
    latest: Latest,
    select: Select,
    may_pass: Option<MayPass>,
    /// It lives only as long as the run, and so must never be handed out.
    context: Context<'static>,
    table: Arc<Table>,
    columns: Vec<usize>,
    conversions: Vec<Conversion>,
}

// SAFETY: the shim's side of a condition has a lock, and DuckDB's threads all share a statement's
// context.
unsafe impl Send for Condition {}
// SAFETY: as above.
unsafe impl Sync for Condition {}

/// A condition that is complete before the scan starts, and that the scan need not apply.
struct JoinFilter(Arc<Condition>);

/// Sets a scan's static and dynamic filters.
///
/// # Safety
/// The context, and the shim's conditions behind the terms, outlive every copy of those filters.
pub unsafe fn add(
    scan: &mut Scan,
    context: Context,
    table: &Arc<Table>,
    terms: &[Term],
) -> Result<()> {
    let mut filters = Vec::new();
    for term in terms {
        // SAFETY: only the scan's filters keep the condition.
        let condition = Arc::new(unsafe { Condition::new(term, context, table) });
        match term.role {
            Role::Required => filters.push(
                condition
                    .translate()?
                    .unwrap_or(Predicate::Opaque(condition)),
            ),
            Role::Hint => filters.extend(condition.translate()?),
            Role::JoinFilter => scan.dynamic.push(Arc::new(JoinFilter(condition))),
            Role::Threshold => scan.dynamic.push(condition),
        }
    }
    scan.filter = Predicate::all(filters);
    Ok(())
}

impl Condition {
    /// # Safety
    /// The context, and the shim's condition behind the term, outlive the result.
    unsafe fn new(term: &Term, context: Context, table: &Arc<Table>) -> Self {
        let columns = term.columns.as_slice();
        Self {
            raw: term.condition,
            latest: term.latest,
            select: term.select,
            may_pass: term.may_pass,
            // SAFETY: the caller keeps it alive.
            context: unsafe { Context::new(context.raw()) },
            table: table.clone(),
            columns: columns.to_vec(),
            conversions: table.conversions(columns),
        }
    }

    fn translate(&self) -> Result<Option<Predicate>> {
        // SAFETY: the shim's condition is live, and neither frees nor changes an expression that it
        // has given.
        let expression = unsafe { Expression::new((self.latest)(self.raw)) };
        // The shim has already made each column reference a position in the table's schema.
        let translator = Translator {
            table: &self.table,
            position: &Ok,
            is_rechecked: false,
        };
        translator.predicate(expression)
    }

    /// Has DuckDB evaluate `rows` rows from `start`. Returns how many pass, and lists them unless
    /// they all do.
    fn select(
        &self,
        arrays: &[ArrayRef],
        start: usize,
        rows: usize,
        passing: &mut [u32; CHUNK_ROWS],
    ) -> Result<usize> {
        let types = self
            .columns
            .iter()
            .map(|&column| &self.table.columns[column].logical_type);
        let chunk = new_chunk(self.context, types)?;
        let mut count = 0;
        let mut error = std::ptr::null_mut();
        // SAFETY: the new chunk has the types of the condition's columns, and the shim's condition
        // is live.
        unsafe {
            fill(
                self.context,
                chunk.raw(),
                &self.conversions,
                arrays,
                start,
                rows,
            )?;
            let code = (self.select)(self.raw, chunk.raw(), passing, &mut count, &mut error);
            check(code, error)?;
        }
        Ok(count)
    }
}

impl Dynamic for Condition {
    /// Each new bound is a new expression, and the old ones are kept, so its address tells it from
    /// them.
    fn generation(&self) -> u64 {
        // SAFETY: the shim's condition is live.
        let expression = unsafe { (self.latest)(self.raw) };
        expression.addr() as u64
    }

    fn current(&self) -> Predicate {
        self.translate().ok().flatten().unwrap_or_default()
    }
}

impl Dynamic for JoinFilter {
    fn generation(&self) -> u64 {
        0
    }

    fn current(&self) -> Predicate {
        Predicate::Opaque(self.0.clone())
    }
}

impl Opaque for Condition {
    fn columns(&self) -> &[usize] {
        &self.columns
    }

    fn evaluate(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<BooleanBuffer> {
        let mut passes = BooleanBufferBuilder::new(rows);
        let mut passing = [0; CHUNK_ROWS];
        for start in (0..rows).step_by(CHUNK_ROWS) {
            let len = CHUNK_ROWS.min(rows - start);
            let count = self.select(&columns, start, len, &mut passing)?;
            passes.append_n(len, count == len);
            if count < len {
                let bits = passes.as_slice_mut();
                for &row in &passing[..count] {
                    set_bit(bits, start + row as usize);
                }
            }
        }
        Ok(passes.finish())
    }

    fn bounded_column(&self) -> Option<usize> {
        self.may_pass?;
        let column = *self.columns.first()?;
        Order::of_column(&self.table.schema.columns[column])?;
        Some(column)
    }

    fn may_pass(&self, bounds: &[Key; 2]) -> bool {
        let column = &self.table.columns[self.columns[0]];
        match (self.may_pass, column.integer_bounds(bounds)) {
            // SAFETY: the shim's condition is live.
            (Some(may_pass), Some([least, greatest])) => unsafe {
                may_pass(self.raw, least, greatest)
            },
            _ => true,
        }
    }
}
