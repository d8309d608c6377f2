//! Carries what SET has changed from a coordinator to its workers.

use std::collections::BTreeMap;

use datafusion::common::config::ConfigOptions;
use datafusion::common::exec_datafusion_err;
use tonic::codegen::http::{HeaderMap, HeaderValue};

use crate::error::EngineResult;
use crate::settings::Settings;

const HEADER: &str = "pennon-settings";

/// Encodes the changed execution options and `pennon.dynamic_filters` as a JSON header. Scans carry
/// their own switches, and workers need no planner options.
pub(super) fn to_headers(options: &ConfigOptions) -> EngineResult<HeaderMap> {
    let defaults = ConfigOptions::default().entries();
    let changed = options.entries().into_iter().filter(|entry| {
        entry.key.starts_with("datafusion.execution.")
            && !defaults
                .iter()
                .any(|default| default.key == entry.key && default.value == entry.value)
    });
    let mut settings: BTreeMap<_, _> = changed
        .filter_map(|entry| Some((entry.key, entry.value?)))
        .collect();
    settings.insert(
        "pennon.dynamic_filters".to_owned(),
        Settings::of(options).dynamic_filters.to_string(),
    );
    let json = serde_json::to_vec(&settings).map_err(|error| exec_datafusion_err!("{error}"))?;
    let value = HeaderValue::from_bytes(&json).map_err(|error| exec_datafusion_err!("{error}"))?;
    Ok(HeaderMap::from_iter([(
        HEADER
            .try_into()
            .map_err(|error| exec_datafusion_err!("{error}"))?,
        value,
    )]))
}

pub(super) fn apply(headers: &HeaderMap, options: &mut ConfigOptions) -> EngineResult<()> {
    let json = headers
        .get(HEADER)
        .map_or(&b"{}"[..], HeaderValue::as_bytes);
    let settings: BTreeMap<String, String> =
        serde_json::from_slice(json).map_err(|error| exec_datafusion_err!("{error}"))?;
    settings
        .iter()
        .try_for_each(|(key, value)| options.set(key, value))
}
