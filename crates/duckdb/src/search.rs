//! `pennon_search(path, column, words)`, on every host.
//!
//! As with the [plain](crate::plain) scan, DuckDB keeps every filter and the search uses them to
//! spare work. It tells of no limit, so the hits come in pages that grow until it stops asking.
//!
//! The function's bind data is a [`BindData`], and its global state a locked [`Cursor`].

use std::sync::{Mutex, PoisonError};

use pennon_format::{Error, Result};
use pennon_table::{Hits, Job, Search};

use crate::host::{
    Context, ErrorSlot, LogicalType, RawContext, RawErrorSlot, Value, borrow_opaque, call, get,
    into_opaque, sys, text,
};
use crate::plain::{self, BindData, Signature};
use crate::register::Loader;
use crate::run::{Cursor, Step};
use crate::table::Target;
use crate::types::SqlType;
use crate::vector::Conversion;

const SEARCH: Signature = Signature {
    name: "pennon_search",
    parameters: &["path", "text_column", "words", "version", "storage_options"],
    required: 3,
};

pub fn register(loader: Loader) -> Result<()> {
    // SAFETY: the function is live, and each callback is written for the role that it is given.
    plain::register_function(loader, SEARCH, |function| unsafe {
        call!(duckdb_v2_table_function_set_bind_callback(
            function,
            Some(bind)
        ))?;
        call!(duckdb_v2_table_function_set_init_global_callback(
            function,
            Some(init_global)
        ))?;
        call!(duckdb_v2_table_function_set_exec_callback(
            function,
            Some(exec)
        ))
    })
}

/// A name, or a list of them.
fn names(value: Value) -> Result<Vec<String>> {
    let missing = || Error::invalid("the column of a search cannot be NULL");
    let value = value.present()?.ok_or_else(missing)?;
    if value.logical_type()?.sql_type()?.is_some() {
        return Ok(vec![value.text()?]);
    }
    let name = |item: Value| item.present()?.ok_or_else(missing)?.text();
    value.children()?.into_iter().map(name).collect()
}

fn start(data: &BindData, context: Context, columns: &[usize]) -> Result<Cursor> {
    let search = data.search.as_ref();
    let search = search.ok_or_else(|| Error::internal("a scan was taken for a search"))?;
    let (table, scan) = data.scan(context, columns)?;
    let conversion = |(conversion, &column)| match column == table.columns.len() {
        true => Conversion::Direct(SqlType::Float),
        false => conversion,
    };
    let conversions = table
        .conversions(columns)
        .into_iter()
        .zip(columns)
        .map(conversion);
    let job = Job::new(
        context.threads()?,
        table.snapshot.manifest.store.resources(),
    );
    let hits = Hits::new(search, &table.snapshot, scan, false, job);
    Ok(Cursor::of_hits(hits, conversions.collect()))
}

/// # Safety
/// Only DuckDB may call this and the callbacks below, each in the role that [`register`] gives it.
unsafe extern "C" fn bind(
    info: sys::duckdb_v2_function_bind_info_handle,
    result: sys::duckdb_v2_table_function_bind_info_handle,
    context: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles for the call, and each argument is a copy for the caller.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            let context = Context::new(context);
            let argument = |index| {
                get!(duckdb_v2_function_bind_get_arg_value(info, index))
                    .map(|raw| Value::from_raw(raw))
            };
            let words = argument(2)?.present()?.map(|words| words.text());
            let search = Search {
                columns: names(argument(1)?)?,
                words: words.transpose()?.unwrap_or_default(),
            };
            let target = Target::new(context, [argument(0)?, argument(3)?, argument(4)?])?;
            let mut data = BindData::new(target, context)?;
            search.check(&data.table.schema)?;

            let rank = search.rank_field();
            let float = LogicalType::parse(context, "FLOAT")?;
            let stored = data.table.columns.iter().map(|column| match &column.name {
                // Each column keeps its number, so one of the same name is renamed, as in a join.
                name if name.eq_ignore_ascii_case(rank.name()) => {
                    (format!("{name}_1"), &column.logical_type)
                }
                name => (name.clone(), &column.logical_type),
            });
            for (name, logical_type) in stored.chain([(rank.name().clone(), &float)]) {
                call!(duckdb_v2_table_function_bind_add_result_column(
                    result,
                    &text(&name),
                    logical_type.raw()
                ))?;
            }
            data.search = Some(search);
            call!(duckdb_v2_function_bind_set_bind_data(
                info,
                &mut into_opaque(data)
            ))
        });
    }
}

unsafe extern "C" fn init_global(
    info: sys::duckdb_v2_table_function_init_global_info_handle,
    context: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles for the call, with the data that `bind` set.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            let (data, columns) = plain::request(info)?;
            let cursor = start(data, Context::new(context), &columns)?;
            call!(duckdb_v2_table_function_init_global_set_max_threads(
                info, 1
            ))?;
            call!(duckdb_v2_table_function_init_global_set_global_state(
                info,
                &mut into_opaque(Mutex::new(cursor))
            ))
        });
    }
}

unsafe extern "C" fn exec(
    info: sys::duckdb_v2_table_function_exec_info_handle,
    context: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles for the call, with the state that `init_global` set. The
    // chunk is empty, and has the types that `bind` declared, which `BindData::scan` found unchanged.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            let cursor: &Mutex<Cursor> =
                borrow_opaque(get!(duckdb_v2_table_function_exec_get_global_state(info))?);
            let mut cursor = cursor.lock().unwrap_or_else(PoisonError::into_inner);
            let chunk = get!(duckdb_v2_table_function_exec_get_output_chunk(info))?;
            while cursor.next(Context::new(context), chunk)? == Step::Paused {}
            Ok(())
        });
    }
}
