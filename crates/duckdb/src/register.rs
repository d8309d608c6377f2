//! Adds functions, a replacement scan and a setting to a database while the extension loads.

use pennon_format::{Error, Result};

use crate::host::{
    Context, ErrorSlot, LogicalType, RawContext, RawErrorSlot, Value, call, copy_string, get, own,
    sys, text,
};

pub const SCAN: &str = "pennon_scan";
const PUSHDOWN: &str = "pennon_exec_pushdown";

/// What DuckDB lends to the extension's entry point.
#[derive(Clone, Copy)]
pub struct Loader<'a> {
    extension: sys::duckdb_v2_extension_handle,
    context: Context<'a>,
}

impl<'a> Loader<'a> {
    /// # Safety
    /// The input is the one that DuckDB passed to the running entry point.
    pub unsafe fn new(input: &'a sys::duckdb_v2_extension_input) -> Self {
        // SAFETY: the input's handles are live until the entry point returns.
        let context = unsafe { Context::new(input.context) };
        Self {
            extension: input.extension,
            context,
        }
    }

    /// It is live for as long as the loader is.
    pub fn extension(self) -> sys::duckdb_v2_extension_handle {
        self.extension
    }

    pub fn context(self) -> Context<'a> {
        self.context
    }

    /// `describe` gets a live function, and sets its parameters and callbacks.
    pub fn table_function(
        self,
        name: &str,
        describe: impl FnOnce(sys::duckdb_v2_table_function_handle) -> Result<()>,
    ) -> Result<()> {
        let factory = self.context.factory()?;
        // SAFETY: the loader's handles are live.
        unsafe {
            let function = own!(
                duckdb_v2_table_function_create(factory),
                duckdb_v2_table_function_destroy
            )?;
            call!(duckdb_v2_table_function_set_name(
                function.raw(),
                &text(name)
            ))?;
            describe(function.raw())?;
            call!(duckdb_v2_extension_register_table_function(
                self.extension,
                function.raw()
            ))
        }
    }

    /// Reads `FROM 'x.lance'` as a scan.
    pub fn replacement_scan(self) -> Result<()> {
        let factory = self.context.factory()?;
        // SAFETY: the loader's handles are live, and the callback is written for this role.
        unsafe {
            let scan = own!(
                duckdb_v2_replacement_scan_create(factory),
                duckdb_v2_replacement_scan_destroy
            )?;
            call!(duckdb_v2_replacement_scan_set_callback(
                scan.raw(),
                Some(replace)
            ))?;
            call!(duckdb_v2_extension_register_replacement_scan(
                self.extension,
                scan.raw()
            ))
        }
    }

    pub fn pushdown_setting(self) -> Result<()> {
        let factory = self.context.factory()?;
        let default = Value::varchar(self.context, "auto")?;
        let varchar = LogicalType::parse(self.context, "VARCHAR")?;
        let description = "When Pennon computes aggregates inside its scan: auto, always or never";
        // SAFETY: all the handles are live, and the callback is written for this role.
        unsafe {
            let option = own!(
                duckdb_v2_custom_option_create(factory),
                duckdb_v2_custom_option_destroy
            )?;
            call!(duckdb_v2_custom_option_set_name(
                option.raw(),
                &text(PUSHDOWN)
            ))?;
            call!(duckdb_v2_custom_option_set_description(
                option.raw(),
                &text(description)
            ))?;
            call!(duckdb_v2_custom_option_set_type(
                option.raw(),
                varchar.raw()
            ))?;
            call!(duckdb_v2_custom_option_set_default_value(
                option.raw(),
                default.raw()
            ))?;
            call!(duckdb_v2_custom_option_set_update_callback(
                option.raw(),
                Some(check_pushdown)
            ))?;
            call!(duckdb_v2_extension_register_custom_option(
                self.extension,
                option.raw()
            ))
        }
    }
}

/// The name that a dataset goes by in a query: `events` for `data/events.lance`. `None` for any
/// other kind of path.
fn alias_of(path: &str) -> Option<&str> {
    let folder = path.trim_end_matches('/').rsplit('/').next()?;
    let (stem, extension) = folder.rsplit_once('.')?;
    let alias = if stem.is_empty() { folder } else { stem };
    extension.eq_ignore_ascii_case("lance").then_some(alias)
}

/// # Safety
/// Only DuckDB may call it, for a table name that it cannot find.
unsafe extern "C" fn replace(
    info: sys::duckdb_v2_replacement_scan_info_handle,
    context: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles for the call, and the parts of the name are copied while it
    // is live.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            // An unquoted `events.lance` arrives as a name of two parts.
            let name = own!(
                duckdb_v2_replacement_scan_get_name(info),
                duckdb_v2_qname_destroy
            )?;
            let part_count = get!(duckdb_v2_qname_get_part_count(name.raw()))?;
            let part = |index| {
                Ok(copy_string(get!(duckdb_v2_qname_get_part(
                    name.raw(),
                    index
                ))?))
            };
            let path = (0..part_count)
                .map(part)
                .collect::<Result<Vec<_>>>()?
                .join(".");
            let Some(alias) = alias_of(&path) else {
                return Ok(());
            };

            let function = own!(duckdb_v2_qname_parse(&text(SCAN)), duckdb_v2_qname_destroy)?;
            let argument = Value::varchar(Context::new(context), &path)?;
            call!(duckdb_v2_replacement_scan_set_function_name(
                info,
                function.raw()
            ))?;
            call!(duckdb_v2_replacement_scan_add_argument(
                info,
                argument.raw()
            ))?;
            call!(duckdb_v2_replacement_scan_set_alias(info, &text(alias)))
        });
    }
}

/// When aggregates are computed inside the scan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pushdown {
    Auto,
    Always,
    Never,
}

impl Pushdown {
    pub fn of(context: Context) -> Result<Self> {
        Self::parse(&context.setting(PUSHDOWN)?)
    }

    fn parse(value: &Value) -> Result<Self> {
        match value.text()?.to_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "always" => Ok(Self::Always),
            "never" => Ok(Self::Never),
            other => Err(Error::invalid(format!(
                "{PUSHDOWN} is 'auto', 'always' or 'never', not '{other}'"
            ))),
        }
    }
}

/// # Safety
/// Only DuckDB may call it, when the setting is changed.
unsafe extern "C" fn check_pushdown(
    info: sys::duckdb_v2_custom_option_update_info_handle,
    _: RawContext,
    error: RawErrorSlot,
) {
    // SAFETY: DuckDB lends the handles for the call, and the value is a copy for the caller.
    unsafe {
        ErrorSlot::new(error).guard(|| {
            let value = Value::from_raw(get!(duckdb_v2_custom_option_update_get_value(info))?);
            Pushdown::parse(&value).map(drop)
        });
    }
}
