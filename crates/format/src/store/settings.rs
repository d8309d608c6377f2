//! How to reach a bucket: explicit options, then the environment, then the AWS profile.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use configparser::ini::Ini;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{BackoffConfig, ClientConfigKey, RetryConfig};

use super::credentials;
use super::progress::Connector;
use crate::{Error, Result};

/// Keys are in lower case.
pub(super) type Settings = BTreeMap<String, String>;

/// Settings that only make sense together, so a stronger source replaces a whole group.
const GROUPS: [&[Key]; 2] = [
    &[Key::AccessKeyId, Key::SecretAccessKey, Key::Token],
    &[Key::Endpoint, Key::S3Endpoint],
];

pub(super) fn environment(prefix: &str) -> Settings {
    let all = std::env::vars_os()
        .filter_map(|(key, value)| Some((key.to_str()?.to_lowercase(), value.into_string().ok()?)));
    all.filter(|(key, value)| key.starts_with(prefix) && !value.is_empty())
        .collect()
}

pub(super) fn profile_name(environment: &Settings) -> &str {
    environment
        .get("aws_profile")
        .map_or("default", String::as_str)
}

/// The settings of the profile that the environment names, or else of the default one.
///
/// The SDK has a reader too, but it rejects a whole file for an indented line.
pub(super) fn profile(environment: &Settings) -> Settings {
    let name = profile_name(environment);
    let mut settings = Settings::new();
    for (variable, file) in [
        ("aws_config_file", ".aws/config"),
        ("aws_shared_credentials_file", ".aws/credentials"),
    ] {
        let path = environment
            .get(variable)
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(file)));
        let mut ini = Ini::new_cs();
        // A secret may hold `#` or `;`.
        ini.set_inline_comment_symbols(Some(&[]));
        let sections = path
            .and_then(|path| ini.load(path).ok())
            .unwrap_or_default();
        for (section, entries) in sections {
            if section.strip_prefix("profile ").unwrap_or(&section).trim() == name {
                settings.extend(
                    entries
                        .into_iter()
                        .filter_map(|(key, value)| Some((key.to_lowercase(), value?))),
                );
            }
        }
    }
    let known = [
        "aws_access_key_id",
        "aws_secret_access_key",
        "aws_session_token",
        "region",
        "endpoint_url",
        "source_profile",
    ];
    settings.retain(|key, _| {
        known.contains(&key.as_str()) || credentials::PROFILE_SOURCES.contains(&key.as_str())
    });
    settings
}

/// The options that Lance adds to those of the `object_store` crate, for every kind of store.
pub(super) struct Retries {
    pub(super) requests: RetryConfig,
    /// How many times a broken download is restarted.
    pub(super) downloads: u32,
}

impl Retries {
    /// Removes Lance's options from `options`.
    pub(super) fn take(options: &mut Settings) -> Result<Self> {
        let retries = Self {
            requests: RetryConfig {
                backoff: BackoffConfig {
                    init_backoff: Duration::from_millis(25),
                    max_backoff: Duration::from_secs(3),
                    base: 3.0,
                },
                max_retries: take_number(options, "client_max_retries")?.unwrap_or(10),
                retry_timeout: Duration::from_secs(
                    take_number(options, "client_retry_timeout")?.unwrap_or(60),
                ),
            },
            downloads: take_number(options, "download_retry_count")?.unwrap_or(3),
        };
        // These say when Lance is to ask a catalog for new credentials, and how it is to size its
        // reads.
        for unused in ["expires_at_millis", "refresh_offset_millis", "block_size"] {
            take_number::<u64>(options, unused)?;
        }
        Ok(retries)
    }
}

fn take_number<T: FromStr>(options: &mut Settings, key: &str) -> Result<Option<T>> {
    let invalid = |_| Error::invalid(format!("the storage option {key} must be a whole number"));
    options
        .remove(key)
        .map(|text| text.parse().map_err(invalid))
        .transpose()
}

/// The settings that a kind of store recognises, in rising order of precedence. Unknown keys are
/// ignored in the environment, but are an error in `options`.
fn known<'a, K: FromStr>(
    environment: &'a Settings,
    options: &'a Settings,
) -> Result<Vec<(K, &'a String)>> {
    if let Some(unknown) = options.keys().find(|key| key.parse::<K>().is_err()) {
        return Err(Error::invalid(format!("unknown storage option {unknown}")));
    }
    Ok(environment
        .iter()
        .chain(options)
        .filter_map(|(key, value)| Some((key.parse().ok()?, value)))
        .collect())
}

/// `prefix` is the optional prefix of this kind of store's keys, such as `aws_`.
pub(super) fn connector(prefix: &str, environment: &Settings, options: &Settings) -> Connector {
    let mut keys = environment.keys().chain(options.keys());
    Connector {
        keeps_timeout: keys.any(|key| key.strip_prefix(prefix).unwrap_or(key) == "timeout"),
    }
}

/// Whether the bucket is S3 Express, going by the option or by the suffix of its name.
pub(super) fn is_express(bucket: &str, environment: &Settings, options: &Settings) -> bool {
    let mut settings = options.iter().chain(environment);
    let chosen =
        settings.find(|(key, _)| key.parse::<Key>().is_ok_and(|key| key == Key::S3Express));
    bucket.ends_with("--x-s3")
        || chosen.is_some_and(|(_, value)| value.eq_ignore_ascii_case("true"))
}

/// Whether a value may go into a request's headers. The client would panic on any other.
pub(super) fn fits_header(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_graphic())
}

/// Refuses a value on which the client would panic. `key` is `object_store`'s own name for it.
fn check(key: &str, value: &str) -> Result<()> {
    let is_url = || {
        let url = url::Url::parse(value);
        url.is_ok_and(|url| url.scheme().starts_with("http") && url.password().is_none())
    };
    match key {
        "aws_endpoint" | "aws_endpoint_url_s3" | "azure_storage_endpoint" | "google_base_url"
            if !is_url() =>
        {
            Err(Error::invalid(
                "the endpoint must be an http:// or https:// URL without credentials",
            ))
        }
        "aws_access_key_id"
        | "aws_region"
        | "aws_session_token"
        | "azure_storage_account_name"
        | "azure_storage_token"
        | "google_bearer_token"
            if !fits_header(value) =>
        {
            Err(Error::invalid(format!(
                "the setting {key} has a space or a character that is not ASCII"
            )))
        }
        _ => Ok(()),
    }
}

/// Like [`known`], with each value checked.
#[cfg(any(feature = "azure", feature = "gcp"))]
pub(super) fn checked<'a, K: FromStr + AsRef<str>>(
    environment: &'a Settings,
    options: &'a Settings,
) -> Result<Vec<(K, &'a String)>> {
    let settings = known::<K>(environment, options)?;
    for (key, value) in &settings {
        check(key.as_ref(), value)?;
    }
    Ok(settings)
}

pub(super) fn s3(
    profile: &Settings,
    environment: &Settings,
    options: &Settings,
) -> Result<AmazonS3Builder> {
    known::<Key>(environment, options)?;
    let mut chosen: Vec<(Key, &String)> = Vec::new();
    for source in [profile, environment, options] {
        // `AWS_REGION` overrides `AWS_DEFAULT_REGION`, and either overrides the profile's region.
        let is_default_region = |key: &String| key == "aws_default_region";
        let outranked = |key: &String| is_default_region(key) && source.contains_key("aws_region");
        let key_of = |key: &String| {
            if is_default_region(key) {
                Some(Key::Region)
            } else {
                key.parse().ok()
            }
        };
        let given = source.iter().filter(|(key, _)| !outranked(key));
        let given: Vec<_> = given
            .filter_map(|(key, value)| Some((key_of(key)?, value)))
            .collect();
        // An access key's id may come from one source and its secret from a weaker one, so that the
        // secret can be kept off the command line.
        for group in GROUPS
            .iter()
            .filter(|group| given.iter().any(|(key, _)| group[..2].contains(key)))
        {
            let halves = [Key::AccessKeyId, Key::SecretAccessKey];
            let is_half = halves
                .iter()
                .filter(|half| given.iter().any(|(key, _)| key == *half))
                .count()
                == 1;
            chosen.retain(|(key, _)| !group.contains(key) || is_half && halves.contains(key));
        }
        chosen.extend(given);
    }
    let is_plain = chosen
        .iter()
        .any(|(key, value)| GROUPS[1].contains(key) && value.starts_with("http://"));
    let builder = AmazonS3Builder::new().with_allow_http(is_plain);
    // Loading the system's certificates takes as long as a round trip. With a plain HTTP endpoint,
    // only a credentials provider could need them, and an explicit key rules that out.
    let needs_no_tls = is_plain && chosen.iter().any(|(key, _)| *key == Key::AccessKeyId);
    let builder = builder.with_config(
        Key::Client(ClientConfigKey::NoSystemCertificates),
        needs_no_tls.to_string(),
    );
    for (key, value) in &chosen {
        check(key.as_ref(), value)?;
    }
    let builder = match credentials::from_sdk(&chosen, profile, environment, options) {
        Some(provider) => builder.with_credentials(Arc::new(provider)),
        None => builder,
    };
    Ok(chosen.into_iter().fold(builder, |builder, (key, value)| {
        builder.with_config(key, value)
    }))
}
