//! AWS credentials that no setting spells out, and that the AWS SDK therefore fetches.

mod http;
mod renewal;

use std::error::Error as StdError;

use aws_config::Region;
use aws_config::ecs::EcsCredentialsProvider;
use aws_config::imds::credentials::ImdsCredentialsProvider;
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::web_identity_token::WebIdentityTokenCredentialsProvider;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use object_store::ClientOptions;
use object_store::aws::AmazonS3ConfigKey as Key;

use self::renewal::Renewed;
use super::settings::{Settings, fits_header, profile_name};
use crate::{Error, ErrorKind, Result};

/// The entries by which a profile says how to fetch its credentials.
pub(super) const PROFILE_SOURCES: [&str; 4] = [
    "credential_process",
    "role_arn",
    "sso_account_id",
    "sso_role_name",
];

const ACCESS_KEY: [Key; 2] = [Key::AccessKeyId, Key::SecretAccessKey];
/// `object_store`'s own settings for an instance's role, which the SDK does not know.
const INSTANCE_ROLE: [Key; 2] = [Key::MetadataEndpoint, Key::ImdsV1Fallback];
const CONTAINER_ROLE: [Key; 3] = [
    Key::ContainerCredentialsRelativeUri,
    Key::ContainerCredentialsFullUri,
    Key::ContainerAuthorizationTokenFile,
];
const WEB_IDENTITY: [Key; 4] = [
    Key::WebIdentityTokenFile,
    Key::RoleArn,
    Key::RoleSessionName,
    Key::StsEndpoint,
];

/// `None` if `object_store` is to go by the settings: they hold keys, or something that the SDK
/// would miss. `chosen` is the merge of the three sources, in rising order of precedence.
pub(super) fn from_sdk(
    chosen: &[(Key, &String)],
    profile: &Settings,
    environment: &Settings,
    options: &Settings,
) -> Option<Renewed> {
    let has = |source: &Settings, keys: &[Key]| {
        let mut given = source.keys().filter_map(|key| key.parse().ok());
        given.any(|key| keys.contains(&key))
    };
    let value_of = |wanted: Key| {
        let last = chosen.iter().rfind(|(key, _)| *key == wanted);
        last.map(|(_, value)| value.as_str())
    };
    let name = profile_name(environment);
    // A profile that is its own source has its keys only to assume its role with.
    let is_own_source = profile.contains_key("role_arn")
        && profile.get("source_profile").map(String::as_str) == Some(name);
    let has_keys = has(options, &ACCESS_KEY)
        || has(environment, &ACCESS_KEY)
        || has(profile, &ACCESS_KEY) && !is_own_source;
    let has_web_identity = value_of(Key::WebIdentityTokenFile).is_some();
    // The SDK sees no storage options.
    let options_name_role = has(options, &INSTANCE_ROLE)
        || has(options, &CONTAINER_ROLE)
        || has(options, &WEB_IDENTITY) && has_web_identity;
    if has_keys || options_name_role {
        return None;
    }
    let follows_profile = PROFILE_SOURCES.iter().any(|key| profile.contains_key(*key));
    // The SDK would take the bucket's endpoint for that of STS too, and send the token there.
    let would_miss_sts = has_web_identity
        && value_of(Key::Endpoint).is_some()
        && value_of(Key::StsEndpoint).is_none();
    if !follows_profile && (has(environment, &INSTANCE_ROLE) || would_miss_sts) {
        return None;
    }
    let mut client = ClientOptions::new();
    for (key, value) in chosen {
        if let Key::Client(key) = key {
            client = client.with_config(*key, *value);
        }
    }
    let region = value_of(Key::Region).or(value_of(Key::DefaultRegion));
    Some(Renewed::new(Chain {
        profile: follows_profile.then(|| name.to_owned()),
        region: Region::new(region.unwrap_or("us-east-1").to_owned()),
        client,
    }))
}

/// Where the SDK looks for credentials.
struct Chain {
    /// The profile to follow. Without one, it is the role that the process runs under.
    profile: Option<String>,
    region: Region,
    client: ClientOptions,
}

impl Chain {
    /// Builds the SDK's providers anew, since they remember a failure and the files as they were.
    async fn fetch(&self) -> Result<Credentials> {
        let client = http::client(self.client.clone()).map_err(|error| self.explain(&error))?;
        let config = ProviderConfig::without_region()
            .with_region(Some(self.region.clone()))
            .with_http_client(client);
        let fetched = match &self.profile {
            // Nothing follows it in a chain: a broken profile must not become the machine's role.
            Some(name) => {
                let profile = ProfileFileCredentialsProvider::builder().configure(&config);
                let profile = profile.profile_name(name).build();
                profile.provide_credentials().await
            }
            None => own_role(&config).provide_credentials().await,
        };
        let credentials = fetched.map_err(|error| match error {
            CredentialsError::CredentialsNotLoaded(_) if self.profile.is_none() => Error::new(
                ErrorKind::Io,
                "found no AWS credentials in the storage options, the environment or the profile, \
                 and no role of this machine. A public bucket needs skip_signature=true",
            ),
            error => self.explain(&error),
        })?;
        let token = credentials.session_token().unwrap_or_default();
        if !fits_header(credentials.access_key_id()) || !fits_header(token) {
            let problem = "their key or token has a space or a character that is not ASCII";
            return Err(self.explain(&Error::invalid(problem)));
        }
        Ok(credentials)
    }

    /// Lists the causes by their messages alone. Their debug form has whole replies, and so tokens.
    fn explain(&self, error: &(dyn StdError + 'static)) -> Error {
        let mut text = match &self.profile {
            Some(name) => format!("cannot get the credentials of the AWS profile {name}"),
            None => "cannot get the credentials of this machine's AWS role".to_owned(),
        };
        let causes = std::iter::successors(Some(error), |&cause| cause.source());
        // These wrappers only say that credentials could not be loaded.
        let is_wrapper = |cause: &(dyn StdError + 'static)| {
            cause.is::<CredentialsError>() && cause.source().is_some()
        };
        for cause in causes.filter(|cause| !is_wrapper(*cause)) {
            let cause = cause.to_string();
            if !text.contains(cause.trim()) {
                text = format!("{text}: {}", cause.trim());
            }
        }
        Error::new(ErrorKind::Io, text)
    }
}

/// The end of the SDK's default chain, which does not fail for a profile that it can't parse.
fn own_role(config: &ProviderConfig) -> CredentialsProviderChain {
    let web_identity = WebIdentityTokenCredentialsProvider::builder().configure(config);
    let container = EcsCredentialsProvider::builder().configure(config);
    let instance = ImdsCredentialsProvider::builder().configure(config);
    CredentialsProviderChain::first_try("web identity", web_identity.build())
        .or_else("container", container.build())
        .or_else("instance", instance.build())
}
