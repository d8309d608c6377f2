//! The functions that the shim may call. Every declaration here has its twin in `shim/api.hpp`.
//!
//! A reference in these signatures is the shim's pointer to a value that it made, or that it was
//! given here as an [`Opaque`]. A function is `unsafe` if it needs more of the shim than its
//! signature can say.

use std::mem::MaybeUninit;
use std::sync::Arc;

use pennon_scan::{Order, Preference, Window, zones};

use super::abi::{List, assert_layout, assert_values};
use super::conditions::{self, Term};
use super::fuse::{self, Fused, PartialAggregate};
use crate::host::sys::{self, duckdb_v2_opaque as Opaque};
use crate::host::{Context, ErrorSlot, Value, into_opaque, text};
use crate::register::Pushdown;
use crate::run::{Cursor, Run, Step};
use crate::table::{Table, Target};
use crate::vector::{RawChunk, fill};

/// Stands for no limit, or for no column.
const NONE: usize = usize::MAX;

assert_layout!(Opaque, 24, { ptr: 0, destroy: 8, equals: 16 });
assert_layout!(sys::duckdb_v2_str, 16, { ptr: 0, len: 8 });
assert_values!(Step, { Finished: 0, Rows: 1, Paused: 2 });

/// What DuckDB allows a run, read when the run starts.
#[repr(C)]
struct Execution<'a> {
    context: Context<'a>,
    threads: usize,
}
assert_layout!(Execution, 16, { context: 0, threads: 8 });

/// What the plan above a scan does with its rows: a LIMIT and an OFFSET, or a top-N.
#[repr(C)]
struct LimitAndOrder {
    skip: usize,
    fetch: usize,
    /// The column that a top-N sorts on first.
    preferred_column: usize,
    descending: bool,
    nulls_first: bool,
}
assert_layout!(LimitAndOrder, 32, { skip: 0, fetch: 8, preferred_column: 16, descending: 24, nulls_first: 25 });

impl LimitAndOrder {
    fn window(&self) -> Window {
        Window {
            skip: self.skip,
            fetch: (self.fetch != NONE).then_some(self.fetch),
        }
    }

    fn preference(&self, table: &Table) -> Option<Preference> {
        let column = self.preferred_column;
        Order::of_column(table.schema.columns.get(column)?)?;
        Some(Preference {
            column,
            descending: self.descending,
            nulls_first: self.nulls_first,
        })
    }
}

/// What to read.
#[repr(C)]
struct Request<'a> {
    table: &'a Arc<Table>,
    /// An aggregate whose partial rows are given in place of `columns`.
    fused: Option<&'a Fused>,
    columns: List<'a, usize>,
    terms: List<'a, Term<'a>>,
    limit_and_order: LimitAndOrder,
}
assert_layout!(Request, 80, { table: 0, fused: 8, columns: 16, terms: 32, limit_and_order: 48 });

#[repr(C)]
struct TableInfo {
    /// It borrows from the table.
    location: sys::duckdb_v2_str,
    columns: usize,
    /// At least as many as are live.
    rows: u64,
}
assert_layout!(TableInfo, 32, { location: 0, columns: 16, rows: 24 });

/// The statistics of a whole column.
#[repr(C)]
struct Range {
    least: i64,
    greatest: i64,
    has_nulls: bool,
    is_known: bool,
}
assert_layout!(Range, 24, { least: 0, greatest: 8, has_nulls: 16, is_known: 17 });

/// What a run has done so far.
#[repr(C)]
struct Report {
    progress: f64,
    partitions: u64,
    rows_scanned: u64,
    bytes_read: u64,
    zones_skipped: u64,
    sources_opened: u64,
}
assert_layout!(Report, 48, {
    progress: 0, partitions: 8, rows_scanned: 16, bytes_read: 24, zones_skipped: 32, sources_opened: 40,
});

#[repr(C)]
pub struct Api {
    open: unsafe extern "C" fn(
        Context,
        &[sys::duckdb_v2_value_handle; 3],
        &mut Opaque,
        &mut TableInfo,
        ErrorSlot,
    ),
    column: extern "C" fn(
        &Arc<Table>,
        usize,
        &mut MaybeUninit<sys::duckdb_v2_str>,
    ) -> sys::duckdb_v2_logical_type_handle,
    range: extern "C" fn(&Arc<Table>, usize, &mut Range, ErrorSlot),
    fuse: unsafe extern "C" fn(
        Context,
        &Arc<Table>,
        *const usize,
        usize,
        *const PartialAggregate,
        usize,
        &mut Opaque,
        ErrorSlot,
    ),
    start: unsafe extern "C" fn(&Execution, &Request, &mut Opaque, ErrorSlot),
    report: extern "C" fn(&Run) -> Report,
    cursor: extern "C" fn(&Run, &mut Opaque, ErrorSlot),
    next: unsafe extern "C" fn(Context, &mut Cursor, RawChunk, &mut Step, &mut usize, ErrorSlot),
    take: unsafe extern "C" fn(Context, &Request, *const u64, usize, RawChunk, ErrorSlot),
}
assert_layout!(Api, 72, {
    open: 0, column: 8, range: 16, fuse: 24, start: 32, report: 40, cursor: 48, next: 56, take: 64,
});

pub static API: Api = Api {
    open,
    column,
    range,
    fuse,
    start,
    report,
    cursor,
    next,
    take,
};

/// Opens the table that the arguments of `pennon_scan` name.
///
/// # Safety
/// The arguments are live values, which this takes over.
unsafe extern "C" fn open(
    context: Context,
    arguments: &[sys::duckdb_v2_value_handle; 3],
    opened: &mut Opaque,
    info: &mut TableInfo,
    error: ErrorSlot,
) {
    error.guard(|| {
        // SAFETY: the caller gives them up.
        let arguments = arguments.map(|raw| unsafe { Value::from_raw(raw) });
        let table = Target::new(context, arguments)?.open(context)?;
        *info = TableInfo {
            location: text(&table.location),
            columns: table.columns.len(),
            rows: table.max_rows(),
        };
        *opened = into_opaque(table);
        Ok(())
    });
}

/// Lends a column's name and type for as long as the table lives.
extern "C" fn column(
    table: &Arc<Table>,
    index: usize,
    name: &mut MaybeUninit<sys::duckdb_v2_str>,
) -> sys::duckdb_v2_logical_type_handle {
    let Some(column) = table.columns.get(index) else {
        return std::ptr::null_mut();
    };
    name.write(text(&column.name));
    column.logical_type.raw()
}

/// Sets a column's range, if it is known. DuckDB orders joins and picks hash tables by these.
extern "C" fn range(table: &Arc<Table>, index: usize, range: &mut Range, error: ErrorSlot) {
    error.guard(|| {
        if let Some(column) = table
            .columns
            .get(index)
            .filter(|column| column.has_integer_bounds())
            && let Some((bounds, has_nulls)) =
                zones::range(&table.sources, &table.schema.columns[index])
            && let Some([least, greatest]) = column.integer_bounds(&bounds)
        {
            *range = Range {
                least,
                greatest,
                has_nulls,
                is_known: true,
            };
        }
        Ok(())
    });
}

/// Sets `fused` if the scan should compute these partial aggregates.
///
/// # Safety
/// Each pointer and the count after it are those of a vector that is unchanged during the call.
unsafe extern "C" fn fuse(
    context: Context,
    table: &Arc<Table>,
    keys: *const usize,
    key_count: usize,
    partials: *const PartialAggregate,
    partial_count: usize,
    fused: &mut Opaque,
    error: ErrorSlot,
) {
    // SAFETY: the caller lends the vector for the call.
    let keys = unsafe { List::new(keys, key_count) };
    // SAFETY: as above.
    let partials = unsafe { List::new(partials, partial_count) };
    error.guard(|| {
        let pushdown = Pushdown::of(context)?;
        if let Some(found) = fuse::fuse(table, keys.as_slice(), partials.as_slice(), pushdown)? {
            *fused = into_opaque(found);
        }
        Ok(())
    });
}

/// Plans a scan.
///
/// # Safety
/// The context, and the conditions behind the request's terms, outlive the run and its cursors.
unsafe extern "C" fn start(
    execution: &Execution,
    request: &Request,
    run: &mut Opaque,
    error: ErrorSlot,
) {
    error.guard(|| {
        let table = request.table;
        let columns = request.columns.as_slice();
        let (mut scan, conversions) = match request.fused {
            Some(fused) => (
                table.scan(&fused.aggregation.columns()),
                fused.conversions.clone(),
            ),
            None => (table.scan(columns), table.conversions(columns)),
        };
        // SAFETY: only the run and its cursors hold the scan's filters.
        unsafe {
            conditions::add(
                &mut scan,
                execution.context,
                table,
                request.terms.as_slice(),
            )
        }?;
        scan.window = request.limit_and_order.window();
        scan.preference = request.limit_and_order.preference(table);
        let aggregation = request.fused.map(|fused| fused.aggregation.clone());
        *run = into_opaque(Run::start(
            scan,
            conversions,
            aggregation,
            execution.threads,
        )?);
        Ok(())
    });
}

extern "C" fn report(run: &Run) -> Report {
    let counters = run.queue.meter.counters();
    Report {
        progress: run.queue.progress(),
        partitions: counters.partitions,
        rows_scanned: counters.rows_scanned,
        bytes_read: counters.bytes_read,
        zones_skipped: counters.zones_skipped,
        sources_opened: counters.sources_opened,
    }
}

/// Adds a thread to a run.
extern "C" fn cursor(run: &Run, cursor: &mut Opaque, error: ErrorSlot) {
    error.guard(|| {
        *cursor = into_opaque(run.cursor());
        Ok(())
    });
}

/// # Safety
/// That of [`Cursor::next`].
unsafe extern "C" fn next(
    context: Context,
    cursor: &mut Cursor,
    chunk: RawChunk,
    step: &mut Step,
    morsel: &mut usize,
    error: ErrorSlot,
) {
    error.guard(|| {
        // SAFETY: the contracts are the same.
        *step = unsafe { cursor.next(context, chunk) }?;
        *morsel = cursor.morsel;
        Ok(())
    });
}

/// Fetches the request's columns for the rows at some addresses.
///
/// # Safety
/// There are `rows` addresses. The chunk is live and empty, and has the types of the request's
/// columns.
unsafe extern "C" fn take(
    context: Context,
    request: &Request,
    addresses: *const u64,
    rows: usize,
    chunk: RawChunk,
    error: ErrorSlot,
) {
    // SAFETY: the caller lends the addresses for the call.
    let addresses = unsafe { List::new(addresses, rows) };
    error.guard(|| {
        let columns = request.columns.as_slice();
        let scan = request.table.scan(columns);
        let arrays = pennon_scan::take(&scan, addresses.as_slice(), &Arc::default())?;
        // SAFETY: the conversions are those of the columns whose types the chunk has.
        unsafe {
            fill(
                context,
                chunk,
                &request.table.conversions(columns),
                arrays.columns(),
                0,
                rows,
            )
        }
    });
}
