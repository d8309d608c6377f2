//! How to reach an S3 bucket: explicit options, then the environment, then the AWS profile.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{BackoffConfig, ClientConfigKey, RetryConfig};

use crate::{Error, Result};

/// Keys are in lower case.
pub(super) type Settings = BTreeMap<String, String>;

/// Settings that only make sense together, so that one source of settings gives all or none.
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

/// The keys and the region of the profile that the environment names, or else of the default one.
pub(super) fn profile(environment: &Settings) -> Settings {
    let name = environment
        .get("aws_profile")
        .map_or("default", String::as_str);
    let mut settings = Settings::new();
    for (variable, file) in [
        ("aws_config_file", ".aws/config"),
        ("aws_shared_credentials_file", ".aws/credentials"),
    ] {
        let path = environment
            .get(variable)
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(file)));
        let text = path
            .and_then(|path| std::fs::read_to_string(path).ok())
            .unwrap_or_default();
        let mut is_wanted = false;
        for line in text.lines().map(str::trim) {
            if let Some((section, _)) = line.strip_prefix('[').and_then(|line| line.split_once(']'))
            {
                is_wanted = section.strip_prefix("profile ").unwrap_or(section).trim() == name;
            } else if let Some((key, value)) = line.split_once('=').filter(|_| is_wanted) {
                settings.insert(key.trim().to_lowercase(), value.trim().to_owned());
            }
        }
    }
    let known = [
        "aws_access_key_id",
        "aws_secret_access_key",
        "aws_session_token",
        "region",
        "endpoint_url",
    ];
    settings.retain(|key, _| known.contains(&key.as_str()));
    settings
}

pub(super) fn s3(
    profile: &Settings,
    environment: &Settings,
    options: &Settings,
) -> Result<AmazonS3Builder> {
    let mut options = options.clone();
    let mut number = |key: &str, default| {
        let invalid =
            |_| Error::invalid(format!("the storage option {key} must be a whole number"));
        options
            .remove(key)
            .map_or(Ok(default), |text| text.parse::<u32>().map_err(invalid))
    };
    let retry = RetryConfig {
        backoff: BackoffConfig {
            init_backoff: Duration::from_millis(25),
            max_backoff: Duration::from_secs(3),
            base: 3.0,
        },
        max_retries: number("client_max_retries", 10)? as usize,
        retry_timeout: Duration::from_secs(number("client_retry_timeout", 60)?.into()),
    };
    if let Some(unknown) = options.keys().find(|key| key.parse::<Key>().is_err()) {
        return Err(Error::invalid(format!("unknown storage option {unknown}")));
    }
    let mut chosen: Vec<(Key, &String)> = Vec::new();
    for source in [profile, environment, &options] {
        // The profile's region yields to either variable, and the default one to the other.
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
        // A key's id may come from one source and its secret from a weaker one, which keeps it off a command line.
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
    let builder = AmazonS3Builder::new()
        .with_retry(retry)
        .with_allow_http(is_plain);
    // Loading the system's certificates takes as long as a round trip. Only a source of credentials could need them.
    let needs_no_tls = is_plain && chosen.iter().any(|(key, _)| *key == Key::AccessKeyId);
    let builder = builder.with_config(
        Key::Client(ClientConfigKey::NoSystemCertificates),
        needs_no_tls.to_string(),
    );
    for (_, endpoint) in chosen.iter().filter(|(key, _)| GROUPS[1].contains(key)) {
        if !url::Url::parse(endpoint)
            .is_ok_and(|url| url.scheme().starts_with("http") && url.password().is_none())
        {
            return Err(Error::invalid(
                "the endpoint must be an http:// or https:// URL without credentials",
            ));
        }
    }
    // These go into a request's headers, where the client would panic on anything else.
    let in_headers = [Key::AccessKeyId, Key::Token, Key::Region];
    let is_sound = |value: &str| value.bytes().all(|byte| byte.is_ascii_graphic());
    if let Some((key, _)) = chosen
        .iter()
        .find(|(key, value)| in_headers.contains(key) && !is_sound(value))
    {
        return Err(Error::invalid(format!(
            "the setting {} has a space or a character that is not ASCII",
            key.as_ref()
        )));
    }
    Ok(chosen.into_iter().fold(builder, |builder, (key, value)| {
        builder.with_config(key, value)
    }))
}
