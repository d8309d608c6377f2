//! `COPY ... TO 'x.lance'`. Each statement commits one version, or nothing.
//!
//! The function's bind data is a [`BindData`], its init data a [`Pipe`] behind a lock, and its
//! batch data a list of Arrow batches.

mod export;
mod file_options;
mod pipe;

use std::io::Write as _;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use pennon_format::{Error, Result, Store};
use pennon_table::{Feed, ImportOptions, Job, Mode, import, merge_last};

use self::export::Export;
use self::file_options::guard_connection;
use self::pipe::Pipe;
use crate::host::{
    Context, ErrorSlot, LogicalType, RawContext, RawErrorSlot, Value, borrow_opaque, call,
    copy_string, get, into_opaque, own, sys, text,
};
use crate::register::Loader;
use crate::table::store;
use crate::vector::Declaration;

/// DuckDB gathers this many rows before it hands them over.
const BATCH_ROWS: u64 = 8192;

struct BindData {
    export: Export,
    destination: Destination,
}

/// Where and how to write.
#[derive(Clone)]
struct Destination {
    store: Store,
    /// `None` for an upsert.
    mode: Option<Mode>,
    key: Option<Vec<String>>,
    rows_per_fragment: Option<usize>,
}

pub fn register(loader: Loader) -> Result<()> {
    guard_connection(loader.context());
    let factory = loader.context().factory()?;
    // SAFETY: the loader's handles are live, and each callback is written for the role that it is
    // given.
    unsafe {
        let function = own!(
            duckdb_v2_copy_function_create(factory),
            duckdb_v2_copy_function_destroy
        )?;
        call!(duckdb_v2_copy_function_set_name(
            function.raw(),
            &text("lance")
        ))?;
        call!(duckdb_v2_copy_function_set_file_extension(
            function.raw(),
            &text("lance")
        ))?;
        call!(duckdb_v2_copy_to_set_bind_callback(
            function.raw(),
            Some(bind)
        ))?;
        call!(duckdb_v2_copy_to_set_batch_size_callback(
            function.raw(),
            Some(batch_size)
        ))?;
        call!(duckdb_v2_copy_to_set_init_callback(
            function.raw(),
            Some(init)
        ))?;
        call!(duckdb_v2_copy_to_set_batch_callback(
            function.raw(),
            Some(batch)
        ))?;
        call!(duckdb_v2_copy_to_set_flush_callback(
            function.raw(),
            Some(flush)
        ))?;
        call!(duckdb_v2_copy_to_set_finalize_callback(
            function.raw(),
            Some(finalize)
        ))?;
        call!(duckdb_v2_extension_register_copy_function(
            loader.extension(),
            function.raw()
        ))
    }
}

/// `None` for an upsert.
fn parse_mode(value: &Value) -> Result<Option<Mode>> {
    match value.text()?.to_lowercase().as_str() {
        "create" => Ok(Some(Mode::Create)),
        "append" => Ok(Some(Mode::Append)),
        "overwrite" => Ok(Some(Mode::Overwrite)),
        "upsert" => Ok(None),
        other => Err(Error::invalid(format!(
            "MODE is 'create', 'append', 'overwrite' or 'upsert', not '{other}'"
        ))),
    }
}

impl Destination {
    fn new(context: Context, path: &str, options: Vec<(String, Value)>) -> Result<Self> {
        let mut mode = Some(Mode::Create);
        let mut key = None;
        let mut rows_per_fragment = None;
        let mut storage_options = None;
        for (name, value) in options {
            match name.to_uppercase().as_str() {
                "MODE" => mode = parse_mode(&value)?,
                "KEY" => {
                    let several = value.children()?;
                    let names = if several.is_empty() {
                        vec![value]
                    } else {
                        several
                    };
                    key = Some(names.iter().map(Value::text).collect::<Result<_>>()?);
                }
                "ROWS_PER_FRAGMENT" => {
                    rows_per_fragment = Some(value.integer()?.try_into().unwrap_or(0))
                }
                "STORAGE_OPTIONS" => storage_options = value.present()?,
                other => {
                    let known = "MODE, KEY, ROWS_PER_FRAGMENT and STORAGE_OPTIONS";
                    return Err(Error::invalid(format!(
                        "FORMAT lance has no option {other}; it has {known}"
                    )));
                }
            }
        }
        let store = store(context, path, storage_options)?;
        Ok(Self {
            store,
            mode,
            key,
            rows_per_fragment,
        })
    }

    fn write(self, feed: Feed, job: &Job) -> Result<()> {
        let mut options = ImportOptions::default().mode(self.mode.unwrap_or_default());
        if let Some(key) = self.key {
            options = options.key(key);
        }
        if let Some(rows) = self.rows_per_fragment {
            options = options.rows_per_fragment(rows);
        }
        let write = if self.mode.is_some() {
            import
        } else {
            merge_last
        };
        write(&self.store, feed, &options, job).map(drop)
    }
}

impl BindData {
    /// Starts the write. `path` is where DuckDB means to write, which its options for files make
    /// differ from the statement's.
    fn start(&self, context: Context, path: &str) -> Result<Pipe> {
        let destination = self.destination.clone();
        let root = destination.store.root();
        let is_elsewhere = if destination.store.is_remote() {
            path.trim_end_matches('/') != root
        } else {
            store(context, path, None)?.root() != root
        };
        if is_elsewhere {
            let options = "PARTITION_BY, PER_THREAD_OUTPUT, USE_TMP_FILE and the like";
            return Err(Error::invalid(format!(
                "a Lance dataset is one folder: {root} must not be a file, and {options} do not apply"
            )));
        }
        let job = Job::new(context.threads()?, destination.store.resources());
        // The host's C interface has no channel for warnings.
        job.meter.listen(Arc::new(|warning| {
            _ = writeln!(std::io::stderr(), "warning: {warning}")
        }));
        Pipe::open(self.export.schema.clone(), move |feed| {
            destination.write(feed, &job)
        })
    }
}

/// # Safety
/// Only DuckDB may call this and the callbacks below, each in the role that [`register`] gives it.
unsafe extern "C" fn bind(
    info: sys::duckdb_v2_copy_to_bind_info_handle,
    context: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles and the strings for the call. Values and types are copies
    // for the caller.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            let context = Context::new(context);
            guard_connection(context);
            let mut options = Vec::new();
            for index in 0..get!(duckdb_v2_copy_to_bind_get_option_count(info))? {
                let name = copy_string(get!(duckdb_v2_copy_to_bind_get_option_name(info, index))?);
                let value =
                    Value::from_raw(get!(duckdb_v2_copy_to_bind_get_option_value(info, index))?);
                options.push((name, value));
            }
            let mut columns = Vec::new();
            for index in 0..get!(duckdb_v2_copy_to_bind_get_column_count(info))? {
                let name = copy_string(get!(duckdb_v2_copy_to_bind_get_column_name(info, index))?);
                let logical_type = LogicalType::from_raw(get!(
                    duckdb_v2_copy_to_bind_get_column_type(info, index)
                )?);
                columns.push(Declaration { name, logical_type });
            }
            let path = copy_string(get!(duckdb_v2_copy_to_bind_get_file_path(info))?);
            let destination = Destination::new(context, &path, options)?;
            let export = Export::new(context, columns)?;
            let data = BindData {
                export,
                destination,
            };
            call!(duckdb_v2_copy_to_bind_set_bind_data(
                info,
                &mut into_opaque(data)
            ))
        });
    }
}

unsafe extern "C" fn batch_size(
    info: sys::duckdb_v2_copy_to_batch_size_info_handle,
    _: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles for the call.
    unsafe {
        ErrorSlot::new(error)
            .guard(|| call!(duckdb_v2_copy_to_batch_size_set_target(info, BATCH_ROWS)));
    }
}

unsafe extern "C" fn init(
    info: sys::duckdb_v2_copy_to_init_info_handle,
    context: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles and the path for the call, with the data that `bind` set.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            let data: &BindData = borrow_opaque(get!(duckdb_v2_copy_to_init_get_bind_data(info))?);
            let path = copy_string(get!(duckdb_v2_copy_to_init_get_file_path(info))?);
            let pipe = data.start(Context::new(context), &path)?;
            call!(duckdb_v2_copy_to_init_set_init_data(
                info,
                &mut into_opaque(Mutex::new(pipe))
            ))
        });
    }
}

/// Converts some rows, on any of DuckDB's threads.
unsafe extern "C" fn batch(
    info: sys::duckdb_v2_copy_to_batch_info_handle,
    context: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles for the call, with the data that `bind` set and rows of the
    // columns that it saw.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            let rows = own!(
                duckdb_v2_copy_to_batch_take_input(info),
                duckdb_v2_column_data_collection_destroy
            )?;
            let data: &BindData = borrow_opaque(get!(duckdb_v2_copy_to_batch_get_bind_data(info))?);
            let batches = data.export.batches(Context::new(context), rows.raw())?;
            call!(duckdb_v2_copy_to_batch_set_batch_data(
                info,
                &mut into_opaque(batches)
            ))
        });
    }
}

/// Hands converted rows to the write.
unsafe extern "C" fn flush(
    info: sys::duckdb_v2_copy_to_flush_info_handle,
    _: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles for the call, with the data that `batch` and `init` set.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            let batches: &Vec<RecordBatch> =
                borrow_opaque(get!(duckdb_v2_copy_to_flush_get_batch_data(info))?);
            let pipe: &Mutex<Pipe> =
                borrow_opaque(get!(duckdb_v2_copy_to_flush_get_init_data(info))?);
            let mut pipe = pipe.lock().map_err(Error::internal)?;
            batches
                .iter()
                .try_for_each(|batch| pipe.send(batch.clone()))
        });
    }
}

unsafe extern "C" fn finalize(
    info: sys::duckdb_v2_copy_to_finalize_info_handle,
    _: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles for the call, with the data that `init` set.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            let pipe: &Mutex<Pipe> =
                borrow_opaque(get!(duckdb_v2_copy_to_finalize_get_init_data(info))?);
            pipe.lock().map_err(Error::internal)?.finish()
        });
    }
}
