//! `COPY ... TO 'x.lance'`. Each statement commits one version, or nothing.

mod export;
mod pipe;

use std::ffi::c_void;
use std::sync::Mutex;

use arrow::array::RecordBatch;
use pennon_format::{Error, Result, Store};
use pennon_table::{Feed, ImportOptions, Job, Mode, import, merge_last};

use self::export::Export;
use self::pipe::Pipe;
use crate::host::sys::duckdb_v2_context_handle as RawContext;
use crate::host::{
    Context, ErrorSlot, LogicalType, Owned, Value, call, get, give, given, guard, string_of, sys,
    text,
};
use crate::register::Loader;
use crate::table::store;

/// DuckDB gathers this many rows before it hands them over.
const BATCH_ROWS: u64 = 8192;

struct Bound {
    export: Export,
    destination: Destination,
}

#[derive(Clone)]
struct Destination {
    store: Store,
    /// `None` for an upsert.
    mode: Option<Mode>,
    key: Option<Vec<String>>,
    rows_per_fragment: Option<usize>,
}

pub fn register(loader: Loader) -> Result<()> {
    let factory = loader.context.factory()?;
    let function = Owned::new(
        get!(duckdb_v2_copy_function_create(factory))?,
        sys::duckdb_v2_copy_function_destroy,
    );
    call!(duckdb_v2_copy_function_set_name(
        function.raw,
        &text("lance")
    ))?;
    call!(duckdb_v2_copy_function_set_file_extension(
        function.raw,
        &text("lance")
    ))?;
    call!(duckdb_v2_copy_to_set_bind_callback(
        function.raw,
        Some(bind)
    ))?;
    call!(duckdb_v2_copy_to_set_batch_size_callback(
        function.raw,
        Some(batch_size)
    ))?;
    call!(duckdb_v2_copy_to_set_init_callback(
        function.raw,
        Some(start)
    ))?;
    call!(duckdb_v2_copy_to_set_batch_callback(
        function.raw,
        Some(convert)
    ))?;
    call!(duckdb_v2_copy_to_set_flush_callback(
        function.raw,
        Some(send)
    ))?;
    call!(duckdb_v2_copy_to_set_finalize_callback(
        function.raw,
        Some(finish)
    ))?;
    call!(duckdb_v2_extension_register_copy_function(
        loader.extension,
        function.raw
    ))
}

impl Destination {
    fn new(context: Context, path: &str, options: Vec<(String, Value)>) -> Result<Self> {
        let (mut mode, mut key, mut rows_per_fragment, mut storage_options) =
            (Some(Mode::Create), None, None, None);
        for (name, value) in options {
            match name.to_uppercase().as_str() {
                "MODE" => {
                    mode = match value.text()?.to_lowercase().as_str() {
                        "create" => Some(Mode::Create),
                        "append" => Some(Mode::Append),
                        "overwrite" => Some(Mode::Overwrite),
                        "upsert" => None,
                        other => {
                            return Err(Error::invalid(format!(
                                "MODE is 'create', 'append', 'overwrite' or 'upsert', not '{other}'"
                            )));
                        }
                    }
                }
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
        Ok(Self {
            store: store(context, path, storage_options)?,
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

fn bound<'a>(data: *mut c_void) -> &'a Bound {
    // SAFETY: `bind` gave it.
    unsafe { given(data) }
}

fn with_pipe(data: *mut c_void, work: impl FnOnce(&mut Pipe) -> Result<()>) -> Result<()> {
    // SAFETY: `start` gave it.
    work(
        &mut *unsafe { given::<Mutex<Pipe>>(data) }
            .lock()
            .map_err(Error::internal)?,
    )
}

extern "C" fn bind(
    info: sys::duckdb_v2_copy_to_bind_info_handle,
    context: RawContext,
    error: ErrorSlot,
) {
    guard(error, || {
        let option = |index| {
            let name = string_of(get!(duckdb_v2_copy_to_bind_get_option_name(info, index))?);
            Ok((
                name,
                Value::new(get!(duckdb_v2_copy_to_bind_get_option_value(info, index))?),
            ))
        };
        let column = |index| {
            let name = string_of(get!(duckdb_v2_copy_to_bind_get_column_name(info, index))?);
            Ok((
                name,
                LogicalType::new(get!(duckdb_v2_copy_to_bind_get_column_type(info, index))?),
            ))
        };
        let options = (0..get!(duckdb_v2_copy_to_bind_get_option_count(info))?)
            .map(option)
            .collect::<Result<_>>()?;
        let columns = (0..get!(duckdb_v2_copy_to_bind_get_column_count(info))?)
            .map(column)
            .collect::<Result<_>>()?;
        let path = string_of(get!(duckdb_v2_copy_to_bind_get_file_path(info))?);
        let bound = Bound {
            destination: Destination::new(Context(context), &path, options)?,
            export: Export::new(Context(context), columns)?,
        };
        call!(duckdb_v2_copy_to_bind_set_bind_data(info, &mut give(bound)))
    });
}

extern "C" fn batch_size(
    info: sys::duckdb_v2_copy_to_batch_size_info_handle,
    _: RawContext,
    error: ErrorSlot,
) {
    guard(error, || {
        call!(duckdb_v2_copy_to_batch_size_set_target(info, BATCH_ROWS))
    });
}

extern "C" fn start(
    info: sys::duckdb_v2_copy_to_init_info_handle,
    context: RawContext,
    error: ErrorSlot,
) {
    guard(error, || {
        let (bound, context) = (
            bound(get!(duckdb_v2_copy_to_init_get_bind_data(info))?),
            Context(context),
        );
        let (destination, path) = (
            bound.destination.clone(),
            string_of(get!(duckdb_v2_copy_to_init_get_file_path(info))?),
        );
        let root = destination.store.root();
        let is_elsewhere = match destination.store.is_remote() {
            true => path.trim_end_matches('/') != root,
            false => store(context, &path, None)?.root() != root,
        };
        if is_elsewhere {
            let options = "PARTITION_BY, PER_THREAD_OUTPUT, USE_TMP_FILE and the like";
            return Err(Error::invalid(format!(
                "a Lance dataset is one folder: {root} must not be a file, and {options} do not apply"
            )));
        }
        let job = Job::new(context.threads()?);
        let pipe = Pipe::open(bound.export.schema.clone(), move |feed| {
            destination.write(feed, &job)
        })?;
        call!(duckdb_v2_copy_to_init_set_init_data(
            info,
            &mut give(Mutex::new(pipe))
        ))
    });
}

extern "C" fn convert(
    info: sys::duckdb_v2_copy_to_batch_info_handle,
    context: RawContext,
    error: ErrorSlot,
) {
    guard(error, || {
        let rows = Owned::new(
            get!(duckdb_v2_copy_to_batch_take_input(info))?,
            sys::duckdb_v2_column_data_collection_destroy,
        );
        let batches = bound(get!(duckdb_v2_copy_to_batch_get_bind_data(info))?)
            .export
            .batches(Context(context), rows.raw)?;
        call!(duckdb_v2_copy_to_batch_set_batch_data(
            info,
            &mut give(batches)
        ))
    });
}

extern "C" fn send(
    info: sys::duckdb_v2_copy_to_flush_info_handle,
    _: RawContext,
    error: ErrorSlot,
) {
    guard(error, || {
        let batches = get!(duckdb_v2_copy_to_flush_get_batch_data(info))?;
        // SAFETY: `convert` gave it.
        let batches = unsafe { given::<Vec<RecordBatch>>(batches) };
        with_pipe(get!(duckdb_v2_copy_to_flush_get_init_data(info))?, |pipe| {
            batches
                .iter()
                .try_for_each(|batch| pipe.send(batch.clone()))
        })
    });
}

extern "C" fn finish(
    info: sys::duckdb_v2_copy_to_finalize_info_handle,
    _: RawContext,
    error: ErrorSlot,
) {
    guard(error, || {
        with_pipe(
            get!(duckdb_v2_copy_to_finalize_get_init_data(info))?,
            Pipe::finish,
        )
    });
}
