//! A connection to one bucket. Requests run on an I/O thread, apart from the CPU workers.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, mpsc};

use bytes::Bytes;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::runtime::{Builder, Handle};
use tokio::sync::Semaphore;

use super::settings::{self, Settings};
use crate::process::PerProcess;
use crate::{Cache, Error, ErrorKind, Result};

/// Requests in flight to one bucket.
pub(super) const MAX_REQUESTS: usize = 64;

/// A bucket, and the settings from the profile, the environment and the caller.
type ClientKey = (String, [Settings; 3]);
static CLIENTS: LazyLock<Cache<ClientKey, Arc<Client>>> = LazyLock::new(|| Cache::new(4));

fn runtime() -> Result<Handle> {
    static RUNTIME: PerProcess<Mutex<Option<Handle>>> = PerProcess::new();
    let mut current = RUNTIME
        .get(Mutex::default)
        .lock()
        .unwrap_or_else(PoisonError::into_inner);
    if let Some(handle) = &*current {
        return Ok(handle.clone());
    }
    let mut builder = Builder::new_multi_thread();
    builder
        .worker_threads(2)
        .max_blocking_threads(2 * MAX_REQUESTS)
        .thread_name("pennon-io")
        .enable_all();
    let runtime = Box::leak(Box::new(
        builder
            .build()
            .map_err(|error| Error::io("start", "the I/O threads", &error))?,
    ));
    Ok(current.insert(runtime.handle().clone()).clone())
}

/// Starts work that mostly waits for an object store, and that nothing depends on.
pub fn in_background(work: impl FnOnce() + Send + 'static) {
    if let Ok(runtime) = runtime() {
        runtime.spawn_blocking(work);
    }
}

pub(super) struct Client {
    /// The URL up to the bucket's name.
    pub(super) bucket: String,
    store: Arc<dyn ObjectStore>,
    runtime: Handle,
    permits: Semaphore,
    secrets: Vec<String>,
    pub(super) has_conditional_puts: AtomicBool,
}

impl Client {
    pub(super) fn of(url: &str, options: &Settings) -> Result<Arc<Self>> {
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
        CLIENTS.get_or_load(&(bucket.clone(), sources.clone()), || {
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
            let store = match prefix {
                "aws_" => settings::s3(profile, environment, options)?
                    .with_url(&bucket)
                    .build()
                    .map(|s3| Arc::new(s3) as _),
                _ => other(&bucket, environment.iter().chain(options)),
            };
            let store = store.map_err(|error| {
                Error::invalid(format!("cannot use {bucket}: {}", redact(&error, &secrets)))
            })?;
            let (permits, has_conditional_puts) =
                (Semaphore::new(MAX_REQUESTS), AtomicBool::new(false));
            Ok((
                Arc::new(Self {
                    bucket,
                    store,
                    runtime: runtime()?,
                    permits,
                    secrets,
                    has_conditional_puts,
                }),
                16 << 10,
            ))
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
        let (client, path) = (self.clone(), Path::parse(&url[self.bucket.len()..]));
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
        receiver
            .recv()
            .map_err(|error| object_store::Error::Generic {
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

    /// Like [`Self::call`], for a listing. The library does not retry one whose reply is cut short.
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

    pub(super) fn fetch_range(
        self: &Arc<Self>,
        url: &str,
        range: Range<u64>,
        done: impl FnOnce(Result<Bytes>) + Send + 'static,
    ) {
        let (client, name, len) = (self.clone(), url.to_owned(), range.end - range.start);
        let request = async move |store: Arc<dyn ObjectStore>, path: Path| {
            store.get_range(&path, range).await
        };
        self.spawn(url, request, move |reply| {
            done(match reply {
                Ok(bytes) if bytes.len() as u64 == len => Ok(bytes),
                Ok(_) => Err(Error::damaged("it is shorter than it was written").in_file(&name)),
                Err(error) => Err(client.explain("read", &name, &error)),
            });
        });
    }

    pub(super) fn explain(&self, action: &str, url: &str, error: &object_store::Error) -> Error {
        use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
        let detail = redact(error, &self.secrets);
        let (kind, cause) = match error {
            _ if detail.contains("NoSuchBucket") => {
                (ErrorKind::Io, "the bucket does not exist".to_owned())
            }
            NotFound { .. } => (ErrorKind::NotFound, "no such object".to_owned()),
            // A listing's errors are not sorted by their status.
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
    // What follows the message is the signed request, which holds tokens from any source of credentials.
    text.truncate(text.find("</Message>").unwrap_or(text.len()));
    secrets
        .iter()
        .fold(text, |text, secret| text.replace(secret, "***"))
}

fn other<'a>(
    bucket: &str,
    settings: impl Iterator<Item = (&'a String, &'a String)>,
) -> object_store::Result<Arc<dyn ObjectStore>> {
    let url = bucket
        .parse()
        .map_err(|error: url::ParseError| object_store::Error::Generic {
            store: "URL",
            source: error.into(),
        })?;
    Ok(object_store::parse_url_opts(&url, settings)?.0.into())
}
