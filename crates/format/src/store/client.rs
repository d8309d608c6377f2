//! A connection to one bucket. Requests run on an I/O thread, apart from the CPU workers.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, mpsc};

use bytes::Bytes;
use object_store::ObjectStore;
use object_store::path::Path;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::download::Download;
use super::settings::{self, Retries, Settings};
use crate::threads::waiting;
use crate::{CacheKey, Error, ErrorKind, Resources, Result};

/// The most requests in flight to one bucket.
pub(crate) const MAX_REQUESTS: usize = 64;

#[derive(Hash, PartialEq, Eq)]
struct ClientKey {
    bucket: String,
    /// From the profile, the environment and the caller.
    settings: [Settings; 3],
}

impl CacheKey for ClientKey {
    type Value = Arc<Client>;
}

pub(super) struct Client {
    /// The URL up to the bucket's name.
    pub(super) bucket: String,
    store: Arc<dyn ObjectStore>,
    pub(super) resources: Arc<Resources>,
    runtime: Handle,
    permits: Semaphore,
    download_retries: u32,
    /// The values of secret settings, to redact from error messages.
    secrets: Vec<String>,
    pub(super) is_express: bool,
    /// Set once a probe has shown that the bucket honours conditional puts.
    pub(super) has_conditional_puts: AtomicBool,
}

impl Client {
    pub(super) fn of(
        url: &str,
        options: &Settings,
        resources: &Arc<Resources>,
    ) -> Result<Arc<Self>> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let name = rest.split('/').next().unwrap_or_default();
        if name.contains(':') && rest.contains('@') {
            return Err(Error::invalid(
                "a URL must not hold credentials: give them as storage options or in the environment",
            ));
        }
        let prefix = match scheme {
            "s3" | "s3a" => "aws_",
            "gs" if cfg!(feature = "gcp") => "google_",
            "az" if cfg!(feature = "azure") => "azure_",
            "gs" | "az" => {
                return Err(Error::unsupported(format!(
                    "{scheme}:// needs a build with the `gcp` or `azure` feature"
                )));
            }
            _ => {
                return Err(Error::unsupported(format!(
                    "Pennon does not read {scheme}:// URLs"
                )));
            }
        };
        let environment = settings::environment(prefix);
        let options: Settings = options
            .iter()
            .map(|(key, value)| (key.to_lowercase(), value.clone()))
            .collect();
        let profile = if prefix == "aws_" {
            settings::profile(&environment)
        } else {
            Settings::new()
        };
        let bucket = format!("{scheme}://{name}");
        let sources = [profile, environment, options];
        let [profile, environment, options] = &sources;
        let key = ClientKey {
            bucket: bucket.clone(),
            settings: sources.clone(),
        };
        resources.cache().get_or_load(key, || {
            // Fails only if the host has chosen a provider already.
            #[allow(deprecated, reason = "the other provider needs cmake to build")]
            let _ = rustls::crypto::ring::default_provider().install_default();
            let is_secret = |key: &str| {
                ["key", "token", "secret"]
                    .iter()
                    .any(|word| key.contains(word))
            };
            let secrets: Vec<_> = sources
                .iter()
                .flatten()
                .filter(|(key, value)| is_secret(key) && value.len() > 3)
                .map(|(_, value)| value.clone())
                .collect();
            let mut options = options.clone();
            let retries = Retries::take(&mut options)?;
            // The builders of the three kinds of store have the same methods, but share no trait.
            macro_rules! build {
                ($builder:expr) => {{
                    let builder = $builder.with_url(&bucket).with_retry(retries.requests);
                    let builder = builder.with_http_connector(settings::connector(
                        prefix,
                        environment,
                        &options,
                    ));
                    builder
                        .build()
                        .map(|store| Arc::new(store) as Arc<dyn ObjectStore>)
                }};
            }
            let store = match prefix {
                #[cfg(feature = "gcp")]
                "google_" => build!(settings::checked(environment, &options)?.into_iter().fold(
                    object_store::gcp::GoogleCloudStorageBuilder::new(),
                    |builder, (key, value)| builder.with_config(key, value)
                )),
                #[cfg(feature = "azure")]
                "azure_" => build!(settings::checked(environment, &options)?.into_iter().fold(
                    object_store::azure::MicrosoftAzureBuilder::new(),
                    |builder, (key, value)| builder.with_config(key, value)
                )),
                "aws_" => build!(settings::s3(profile, environment, &options)?),
                _ => return Err(Error::internal("a store has no builder")),
            };
            let store = store.map_err(|error| {
                Error::invalid(format!("cannot use {bucket}: {}", redact(&error, &secrets)))
            })?;
            let client = Self {
                is_express: prefix == "aws_"
                    && settings::is_express(&bucket, environment, &options),
                bucket,
                store,
                resources: resources.clone(),
                runtime: resources.io_threads()?.clone(),
                permits: Semaphore::new(MAX_REQUESTS),
                download_retries: retries.downloads,
                secrets,
                has_conditional_puts: AtomicBool::new(false),
            };
            Ok((Arc::new(client), 16 << 10))
        })
    }

    fn spawn<T, F>(
        self: &Arc<Self>,
        url: &str,
        request: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F + Send + 'static,
        done: impl FnOnce(object_store::Result<T>) + Send + 'static,
    ) where
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send,
    {
        let client = self.clone();
        let path = Path::parse(&url[self.bucket.len()..]);
        tracing::trace!(url, "request");
        self.runtime.spawn(async move {
            let _permit = client.permits.acquire().await;
            done(match path {
                Ok(path) => request(client.store.clone(), path).await,
                Err(error) => Err(error.into()),
            });
        });
    }

    /// Makes a request about one object and waits for the reply.
    pub(super) fn try_call<T, F>(
        self: &Arc<Self>,
        url: &str,
        request: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F + Send + 'static,
    ) -> object_store::Result<T>
    where
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send,
    {
        let (sender, receiver) = mpsc::sync_channel(1);
        self.spawn(url, request, move |reply| drop(sender.send(reply)));
        waiting(|| receiver.recv()).map_err(|error| object_store::Error::Generic {
            store: "client",
            source: error.into(),
        })?
    }

    pub(super) fn call<T, F>(
        self: &Arc<Self>,
        action: &str,
        url: &str,
        request: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F + Send + 'static,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send,
    {
        self.try_call(url, request)
            .map_err(|error| self.explain(action, url, &error))
    }

    /// Like [`Self::call`], but retries a listing whose reply is cut short, which `object_store`
    /// does not.
    pub(super) fn list<T, F>(
        self: &Arc<Self>,
        url: &str,
        request: fn(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        const RETRIES: u32 = 5;
        for attempt in 0..RETRIES {
            match self.try_call(url, request) {
                Err(error) if error.to_string().contains("list response body") => {
                    std::thread::sleep(std::time::Duration::from_millis(25 << attempt));
                }
                listed => return listed.map_err(|error| self.explain("list", url, &error)),
            }
        }
        self.call("list", url, request)
    }

    pub(super) fn fetch(self: &Arc<Self>, url: &str) -> Result<Bytes> {
        let retries = self.download_retries;
        let download = self.call("read", url, move |store, path| {
            Download::get(store, path, None, retries)
        })?;
        Ok(download.bytes(0..download.len()))
    }

    pub(super) fn fetch_range(
        self: &Arc<Self>,
        url: &str,
        range: Range<u64>,
        done: impl FnOnce(Result<Download>) + Send + 'static,
    ) {
        let client = self.clone();
        let name = url.to_owned();
        let len = range.end - range.start;
        let retries = self.download_retries;
        let request = move |store, path| Download::get(store, path, Some(range), retries);
        self.spawn(url, request, move |reply| {
            done(match reply {
                Ok(download) if download.len() == len => Ok(download),
                Ok(_) => Err(Error::damaged("it is shorter than it was written").in_file(&name)),
                Err(error) => Err(client.explain("read", &name, &error)),
            });
        });
    }

    pub(super) fn explain(&self, action: &str, url: &str, error: &object_store::Error) -> Error {
        use object_store::Error::{Generic, NotFound, PermissionDenied, Unauthenticated};
        let detail = redact(error, &self.secrets);
        let (kind, cause) = match error {
            // No request was sent, for want of credentials.
            Generic { source, .. } if source.is::<Error>() => (ErrorKind::Io, source.to_string()),
            _ if detail.contains("NoSuchBucket") => {
                (ErrorKind::Io, "the bucket does not exist".to_owned())
            }
            _ if detail.contains("ContainerNotFound") => {
                (ErrorKind::Io, "the container does not exist".to_owned())
            }
            NotFound { .. } => (ErrorKind::NotFound, "no such object".to_owned()),
            // `object_store` does not classify a listing's errors by status, so check the text too.
            _ if matches!(error, PermissionDenied { .. } | Unauthenticated { .. })
                || detail.contains("403 Forbidden") =>
            {
                (
                    ErrorKind::Io,
                    format!("access denied; check the credentials ({detail})"),
                )
            }
            _ => (ErrorKind::Io, detail),
        };
        Error::new(kind, format!("cannot {action} {url}: {cause}"))
    }
}

/// The error and its root cause, without secrets: a server may echo what it was sent.
fn redact(error: &object_store::Error, secrets: &[String]) -> String {
    let mut text = error.to_string();
    let root = std::iter::successors(std::error::Error::source(error), |cause| cause.source())
        .last()
        .map(ToString::to_string);
    if let Some(root) = root.filter(|root| !text.contains(root)) {
        text = format!("{text}: {root}");
    }
    // What follows the message is the signed request, which holds tokens from any source of
    // credentials.
    text.truncate(text.find("</Message>").unwrap_or(text.len()));
    secrets
        .iter()
        .fold(text, |text, secret| text.replace(secret, "***"))
}
