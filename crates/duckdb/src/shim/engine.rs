//! What the shim may call. Every declaration here has its twin in `shim/engine.hpp`.
//!
//! A reference in these signatures is the shim's pointer to a value that it made, or that it was given here.

use std::sync::Arc;

use pennon_scan::{Order, Preference, Window, take, zones};

use super::conditions::{self, Term};
use super::fuse::{self, Fused, Wanted};
use crate::host::sys::{self, duckdb_v2_opaque as Given};
use crate::host::{Context, ErrorSlot, Value, give, guard, text};
use crate::register::Pushdown;
use crate::run::{Cursor, Run, Step};
use crate::table::{Table, Target};
use crate::vector::{Chunk, fill};

const NONE: usize = usize::MAX;

/// What DuckDB allows a run, read when the run starts.
#[repr(C)]
struct Execution {
    context: Context,
    threads: usize,
}

#[repr(C)]
struct Request<'a> {
    table: &'a Arc<Table>,
    fused: Option<&'a Fused>,
    columns: *const usize,
    column_count: usize,
    terms: *const Term,
    term_count: usize,
    skip: usize,
    fetch: usize,
    preferred_column: usize,
    descending: bool,
    nulls_first: bool,
}

#[repr(C)]
struct Outline {
    location: sys::duckdb_v2_str,
    columns: usize,
    rows: u64,
}

#[repr(C)]
struct Range {
    least: i64,
    greatest: i64,
    has_nulls: bool,
    is_known: bool,
}

#[repr(C)]
struct Report {
    progress: f64,
    partitions: u64,
    rows_scanned: u64,
    bytes_read: u64,
    zones_skipped: u64,
    sources_opened: u64,
}

#[repr(C)]
pub struct Engine {
    open: extern "C" fn(
        Context,
        &[sys::duckdb_v2_value_handle; 3],
        &mut Given,
        &mut Outline,
        ErrorSlot,
    ),
    column: extern "C" fn(
        &Arc<Table>,
        usize,
        &mut sys::duckdb_v2_str,
    ) -> sys::duckdb_v2_logical_type_handle,
    range: extern "C" fn(&Arc<Table>, usize, &mut Range, ErrorSlot),
    fuse: extern "C" fn(
        Context,
        &Arc<Table>,
        *const usize,
        usize,
        *const Wanted,
        usize,
        &mut Given,
        ErrorSlot,
    ),
    start: extern "C" fn(Option<&Execution>, &Request, &mut Given, ErrorSlot),
    report: extern "C" fn(&Run) -> Report,
    join: extern "C" fn(&Run, &mut Given, ErrorSlot),
    next: extern "C" fn(Context, &mut Cursor, Chunk, &mut Step, &mut usize, ErrorSlot),
    take: extern "C" fn(Context, &Request, *const u64, usize, Chunk, ErrorSlot),
}

pub static ENGINE: Engine = Engine {
    open,
    column,
    range,
    fuse,
    start,
    report,
    join,
    next,
    take: fetch,
};

/// The contents of one of the shim's vectors.
pub(super) fn listed<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: the shim leaves the vector alone for as long as what it was passed with is in use.
    if count == 0 {
        &[]
    } else {
        unsafe { std::slice::from_raw_parts(first, count) }
    }
}

/// Takes over the arguments.
extern "C" fn open(
    context: Context,
    arguments: &[sys::duckdb_v2_value_handle; 3],
    opened: &mut Given,
    outline: &mut Outline,
    error: ErrorSlot,
) {
    guard(error, || {
        let table = Target::new(context, arguments.map(Value::new))?.open(context)?;
        *outline = Outline {
            location: text(&table.location),
            columns: table.columns.len(),
            rows: table.most_rows(),
        };
        *opened = give(table);
        Ok(())
    });
}

extern "C" fn column(
    table: &Arc<Table>,
    index: usize,
    name: &mut sys::duckdb_v2_str,
) -> sys::duckdb_v2_logical_type_handle {
    let Some(column) = table.columns.get(index) else {
        return std::ptr::null_mut();
    };
    *name = text(&column.name);
    column.sql_type.0.raw
}

/// DuckDB orders joins and picks hash tables by these.
extern "C" fn range(table: &Arc<Table>, index: usize, range: &mut Range, error: ErrorSlot) {
    guard(error, || {
        if let Some(column) = table.columns.get(index).filter(|column| column.is_whole())
            && let Some((bounds, has_nulls)) =
                zones::range(&table.sources, &table.schema.columns[index])
            && let Some([least, greatest]) = column.whole_numbers(&bounds)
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

extern "C" fn fuse(
    context: Context,
    table: &Arc<Table>,
    keys: *const usize,
    key_count: usize,
    wanted: *const Wanted,
    wanted_count: usize,
    fused: &mut Given,
    error: ErrorSlot,
) {
    guard(error, || {
        if let Some(found) = fuse::fuse(
            table,
            listed(keys, key_count),
            listed(wanted, wanted_count),
            Pushdown::of(context)?,
        )? {
            *fused = give(found);
        }
        Ok(())
    });
}

extern "C" fn start(
    execution: Option<&Execution>,
    request: &Request,
    run: &mut Given,
    error: ErrorSlot,
) {
    guard(error, || {
        let (context, threads) = execution.map_or((Context(std::ptr::null_mut()), 1), |given| {
            (given.context, given.threads)
        });
        let &Request {
            table,
            skip,
            fetch,
            preferred_column: column,
            descending,
            nulls_first,
            ..
        } = request;
        let (mut scan, routes) = match request.fused {
            Some(fused) => (
                table.scan(&fused.aggregation.columns()).0,
                fused.routes.clone(),
            ),
            None => table.scan(listed(request.columns, request.column_count)),
        };
        conditions::add(
            &mut scan,
            context,
            table,
            listed(request.terms, request.term_count),
        )?;
        scan.window = Window {
            skip,
            fetch: (fetch != NONE).then_some(fetch),
        };
        let order = table
            .schema
            .columns
            .get(column)
            .and_then(|column| Order::of_column(column));
        scan.preference = order.map(|_| Preference {
            column,
            descending,
            nulls_first,
        });
        *run = give(Run::start(
            scan,
            routes,
            request.fused.map(|fused| fused.aggregation.clone()),
            threads,
        )?);
        Ok(())
    });
}

extern "C" fn report(run: &Run) -> Report {
    let pennon_scan::Counters {
        partitions,
        rows_scanned,
        bytes_read,
        zones_skipped,
        sources_opened,
        ..
    } = run.queue.meter.counters();
    Report {
        progress: run.queue.progress(),
        partitions,
        rows_scanned,
        bytes_read,
        zones_skipped,
        sources_opened,
    }
}

extern "C" fn join(run: &Run, cursor: &mut Given, error: ErrorSlot) {
    guard(error, || {
        *cursor = give(run.cursor());
        Ok(())
    });
}

extern "C" fn next(
    context: Context,
    cursor: &mut Cursor,
    chunk: Chunk,
    step: &mut Step,
    morsel: &mut usize,
    error: ErrorSlot,
) {
    guard(error, || {
        (*step, *morsel) = (cursor.next(context, chunk)?, cursor.morsel);
        Ok(())
    });
}

extern "C" fn fetch(
    context: Context,
    request: &Request,
    addresses: *const u64,
    rows: usize,
    chunk: Chunk,
    error: ErrorSlot,
) {
    guard(error, || {
        let (scan, routes) = request
            .table
            .scan(listed(request.columns, request.column_count));
        fill(
            context,
            chunk,
            &routes,
            &take(&scan, listed(addresses, rows), &Arc::default())?,
            0,
            rows,
        )
    });
}
