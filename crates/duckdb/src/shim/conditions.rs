//! The shim's conditions as the scan's filters: translated where that is exact, and otherwise evaluated by DuckDB.

use std::ffi::c_void;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use pennon_format::Result;
use pennon_scan::{Dynamic, Key, Opaque, Order, Predicate, Scan};

use super::engine::listed;
use crate::filter::Translator;
use crate::host::{CHUNK_ROWS, Context, ErrorSlot, Expression, Owned, check, get, sys};
use crate::table::Table;
use crate::vector::{Chunk, Route, fill};

#[derive(Clone, Copy)]
#[repr(u8)]
#[expect(dead_code, reason = "only the shim makes these")]
enum Duty {
    Required,
    /// It only spares work, as do the next two.
    Hint,
    /// A join's keys, in a form that only DuckDB can read.
    Sieve,
    /// A top-N's bound, which tightens.
    Threshold,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Term {
    duty: Duty,
    condition: *mut c_void,
    columns: *const usize,
    column_count: usize,
    latest: extern "C" fn(*mut c_void) -> Expression,
    select: extern "C" fn(
        *mut c_void,
        Chunk,
        &mut [u32; CHUNK_ROWS],
        &mut usize,
        ErrorSlot,
    ) -> sys::DUCKDB_V2_ERROR,
    may_pass: Option<extern "C" fn(*mut c_void, i64, i64) -> bool>,
}

struct Condition {
    term: Term,
    context: Context,
    table: Arc<Table>,
    routes: Vec<Route>,
}

// SAFETY: the shim's side of a condition has a lock, and the shim keeps it and the context until the run is over.
unsafe impl Send for Condition {}
// SAFETY: as above.
unsafe impl Sync for Condition {}

struct Sieve(Arc<Condition>);

pub fn add(scan: &mut Scan, context: Context, table: &Arc<Table>, terms: &[Term]) -> Result<()> {
    let mut filters = Vec::new();
    for &term in terms {
        let routes = listed(term.columns, term.column_count)
            .iter()
            .map(|&column| table.route(column))
            .collect();
        let condition = Arc::new(Condition {
            term,
            context,
            table: table.clone(),
            routes,
        });
        match term.duty {
            Duty::Required => filters.push(
                condition
                    .translated()?
                    .unwrap_or(Predicate::Opaque(condition)),
            ),
            Duty::Hint => filters.extend(condition.translated()?),
            Duty::Sieve => scan.dynamic.push(Arc::new(Sieve(condition))),
            Duty::Threshold => scan.dynamic.push(condition),
        }
    }
    scan.filter = Predicate::all(filters);
    Ok(())
}

impl Condition {
    fn translated(&self) -> Result<Option<Predicate>> {
        Translator {
            table: &self.table,
            column_of: &Ok,
            rechecked: false,
        }
        .predicate((self.term.latest)(self.term.condition))
    }
}

impl Dynamic for Condition {
    fn generation(&self) -> u64 {
        (self.term.latest)(self.term.condition).0.addr() as u64
    }

    fn current(&self) -> Predicate {
        self.translated().ok().flatten().unwrap_or_default()
    }
}

impl Dynamic for Sieve {
    fn generation(&self) -> u64 {
        0
    }

    fn current(&self) -> Predicate {
        Predicate::Opaque(self.0.clone())
    }
}

impl Opaque for Condition {
    fn columns(&self) -> &[usize] {
        listed(self.term.columns, self.term.column_count)
    }

    fn evaluate(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<BooleanBuffer> {
        let types: Vec<_> = self
            .columns()
            .iter()
            .map(|&column| self.table.columns[column].sql_type.0.raw)
            .collect();
        let (factory, mut passes) = (self.context.factory()?, BooleanBufferBuilder::new(rows));
        for start in (0..rows).step_by(CHUNK_ROWS) {
            let chunk = get!(duckdb_v2_data_chunk_create(
                factory,
                types.as_ptr(),
                types.len() as u64
            ))?;
            let (chunk, len) = (
                Owned::new(chunk, sys::duckdb_v2_data_chunk_destroy),
                CHUNK_ROWS.min(rows - start),
            );
            fill(self.context, chunk.raw, &self.routes, &columns, start, len)?;
            let (mut passing, mut count, mut error) = ([0; CHUNK_ROWS], 0, std::ptr::null_mut());
            check(
                (self.term.select)(
                    self.term.condition,
                    chunk.raw,
                    &mut passing,
                    &mut count,
                    &mut error,
                ),
                error,
            )?;
            passes.append_n(len, count == len);
            if count < len {
                let bits = passes.as_slice_mut();
                passing[..count]
                    .iter()
                    .for_each(|&row| bits[(start + row as usize) / 8] |= 1 << (row % 8));
            }
        }
        Ok(passes.finish())
    }

    fn bounded_column(&self) -> Option<usize> {
        let column = *self.term.may_pass.and(self.columns().first())?;
        Order::of_column(&self.table.schema.columns[column]).map(|_| column)
    }

    fn may_pass(&self, bounds: &[Key; 2]) -> bool {
        let numbers = self.table.columns[self.columns()[0]].whole_numbers(bounds);
        self.term
            .may_pass
            .zip(numbers)
            .is_none_or(|(ask, [least, greatest])| ask(self.term.condition, least, greatest))
    }
}
