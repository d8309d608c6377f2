//! Adds names to a database while the extension loads.

use pennon_format::{Error, Result};

use crate::host::{
    Context, ErrorSlot, LogicalType, Owned, Value, call, get, guard, string_of, sys, text,
};

pub const SCAN: &str = "pennon_scan";
const PUSHDOWN: &str = "pennon_exec_pushdown";

#[derive(Clone, Copy)]
pub struct Loader {
    pub extension: sys::duckdb_v2_extension_handle,
    pub context: Context,
}

impl Loader {
    /// `describe` sets the function's parameters and callbacks.
    pub fn table_function(
        self,
        name: &str,
        describe: impl FnOnce(sys::duckdb_v2_table_function_handle) -> Result<()>,
    ) -> Result<()> {
        let factory = self.context.factory()?;
        let function = Owned::new(
            get!(duckdb_v2_table_function_create(factory))?,
            sys::duckdb_v2_table_function_destroy,
        );
        call!(duckdb_v2_table_function_set_name(function.raw, &text(name)))?;
        describe(function.raw)?;
        call!(duckdb_v2_extension_register_table_function(
            self.extension,
            function.raw
        ))
    }

    /// Reads `FROM 'x.lance'` as a scan.
    pub fn replacement_scan(self) -> Result<()> {
        let factory = self.context.factory()?;
        let scan = Owned::new(
            get!(duckdb_v2_replacement_scan_create(factory))?,
            sys::duckdb_v2_replacement_scan_destroy,
        );
        call!(duckdb_v2_replacement_scan_set_callback(
            scan.raw,
            Some(replace)
        ))?;
        call!(duckdb_v2_extension_register_replacement_scan(
            self.extension,
            scan.raw
        ))
    }

    pub fn pushdown_setting(self) -> Result<()> {
        let (factory, default) = (
            self.context.factory()?,
            Value::of_text(self.context, "auto")?,
        );
        let varchar = LogicalType::parse(self.context, "VARCHAR")?;
        let option = Owned::new(
            get!(duckdb_v2_custom_option_create(factory))?,
            sys::duckdb_v2_custom_option_destroy,
        );
        let description = "When Pennon computes aggregates inside its scan: auto, always or never";
        call!(duckdb_v2_custom_option_set_name(
            option.raw,
            &text(PUSHDOWN)
        ))?;
        call!(duckdb_v2_custom_option_set_description(
            option.raw,
            &text(description)
        ))?;
        call!(duckdb_v2_custom_option_set_type(option.raw, varchar.0.raw))?;
        call!(duckdb_v2_custom_option_set_default_value(
            option.raw,
            default.0.raw
        ))?;
        call!(duckdb_v2_custom_option_set_update_callback(
            option.raw,
            Some(check_pushdown)
        ))?;
        call!(duckdb_v2_extension_register_custom_option(
            self.extension,
            option.raw
        ))
    }
}

extern "C" fn replace(
    info: sys::duckdb_v2_replacement_scan_info_handle,
    context: sys::duckdb_v2_context_handle,
    error: ErrorSlot,
) {
    guard(error, || {
        let name = Owned::new(
            get!(duckdb_v2_replacement_scan_get_name(info))?,
            sys::duckdb_v2_qname_destroy,
        );
        let part = |index| get!(duckdb_v2_qname_get_part(name.raw, index)).map(string_of);
        let path = (0..get!(duckdb_v2_qname_get_part_count(name.raw))?)
            .map(part)
            .collect::<Result<Vec<_>>>()?
            .join(".");
        let folder = path
            .trim_end_matches('/')
            .rsplit('/')
            .next()
            .unwrap_or_default();
        let Some((stem, _)) = folder
            .rsplit_once('.')
            .filter(|(_, ending)| ending.eq_ignore_ascii_case("lance"))
        else {
            return Ok(());
        };
        let function = Owned::new(
            get!(duckdb_v2_qname_parse(&text(SCAN)))?,
            sys::duckdb_v2_qname_destroy,
        );
        let argument = Value::of_text(Context(context), &path)?;
        call!(duckdb_v2_replacement_scan_set_function_name(
            info,
            function.raw
        ))?;
        call!(duckdb_v2_replacement_scan_add_argument(
            info,
            argument.0.raw
        ))?;
        call!(duckdb_v2_replacement_scan_set_alias(
            info,
            &text(if stem.is_empty() { folder } else { stem })
        ))
    });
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

extern "C" fn check_pushdown(
    info: sys::duckdb_v2_custom_option_update_info_handle,
    _: sys::duckdb_v2_context_handle,
    error: ErrorSlot,
) {
    guard(error, || {
        Pushdown::parse(&Value::new(get!(
            duckdb_v2_custom_option_update_get_value(info)
        )?))
        .map(drop)
    });
}
