//! Workers' addresses, and a process's connections to them.

use std::collections::HashMap;
use std::error::Error as StdError;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pennon_format::Threads;
use tokio::runtime::Builder;
use tonic::codegen::http::HeaderValue;
use tonic::transport::{Channel, Endpoint};
use url::Url;

use super::tls::{self, Authorities};
use crate::statement::lock;
use crate::{Error, Result};

pub(super) const PING_INTERVAL: Duration = Duration::from_secs(2);
/// How long a peer may take to accept a connection, or to answer a ping.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

/// A process's connections, on a thread of their own, so that a busy query never looks like a dead
/// peer.
pub(super) struct Network {
    pub(super) runtime: Threads,
    pub(super) authorization: Option<HeaderValue>,
    channels: Mutex<HashMap<(Url, Option<Authorities>), Channel>>,
}

impl Network {
    pub(super) fn start(token: Option<&str>) -> Result<Arc<Self>> {
        let header = |token: &str| {
            let is_plain = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
            let header = HeaderValue::try_from(format!("Bearer {token}"))
                .ok()
                .filter(|_| is_plain);
            let mut header = header
                .ok_or_else(|| Error::invalid("a token is printable ASCII, without spaces"))?;
            header.set_sensitive(true);
            Ok::<_, Error>(header)
        };
        let authorization = token.map(header).transpose()?;
        let runtime = Threads::start(
            Builder::new_multi_thread()
                .worker_threads(1)
                .thread_name("pennon-network")
                .enable_all(),
        )?;
        Ok(Arc::new(Self {
            runtime,
            authorization,
            channels: Mutex::default(),
        }))
    }

    /// The cached channel to a worker. It connects on first use, and reconnects after a failure.
    pub(super) fn channel(&self, url: &Url, authorities: Option<&Authorities>) -> Result<Channel> {
        let key = (url.clone(), authorities.cloned());
        let mut channels = lock(&self.channels);
        if let Some(channel) = channels.get(&key) {
            return Ok(channel.clone());
        }
        let endpoint = endpoint(url, authorities)?;
        let _on_own_thread = self.runtime.handle.enter();
        let channel = endpoint.connect_lazy();
        channels.insert(key, channel.clone());
        Ok(channel)
    }

    /// Whether a worker that was called in plain text shows a certificate when asked for one.
    pub(super) async fn speaks_tls(&self, url: &Url) -> bool {
        let encrypted = Url::parse(&url.as_str().replacen("http:", "https:", 1));
        let Ok(mut encrypted) = encrypted else {
            return false;
        };
        let _ = encrypted.set_port(url.port_or_known_default());
        let Ok(endpoint) = endpoint(&encrypted, Some(&Authorities::default())) else {
            return false;
        };
        let handshake = async move { endpoint.connect().await };
        let Ok(Err(error)) = self.runtime.handle.spawn(handshake).await else {
            return false;
        };
        matches!(
            tls::failure_in(&error),
            Some(rustls::Error::InvalidCertificate(_))
        )
    }
}

fn endpoint(url: &Url, authorities: Option<&Authorities>) -> Result<Endpoint> {
    // tonic would call an `http://` address in plain text, whatever it is told about TLS.
    require_scheme(url, authorities.is_some())?;
    let endpoint = Channel::from_shared(url.to_string())
        .map_err(Error::invalid)?
        .connect_timeout(PATIENCE)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PATIENCE)
        .http2_adaptive_window(true);
    match authorities {
        Some(authorities) => endpoint.tls_config(authorities.client()).map_err(|error| {
            let cause = causes(&error).last().unwrap_or(&error);
            Error::invalid(format!("cannot use TLS with {}: {cause}", name_of(url)))
        }),
        None => Ok(endpoint),
    }
}

/// Parses `HOST:PORT`, with or without its scheme.
pub(super) fn parse_address(address: &str, is_encrypted: bool) -> Result<Url> {
    let url = Url::parse(&match (address.contains("://"), is_encrypted) {
        (true, _) => address.to_owned(),
        (false, true) => format!("https://{address}"),
        (false, false) => format!("http://{address}"),
    });
    let is_bare = |url: &Url| url.as_str() == name_of(url) + "/";
    let url = url.ok().filter(is_bare).ok_or_else(bad_address)?;
    require_scheme(&url, is_encrypted)?;
    Ok(url)
}

fn require_scheme(url: &Url, is_encrypted: bool) -> Result<()> {
    match (url.scheme(), is_encrypted) {
        ("https", true) | ("http", false) => Ok(()),
        ("http", true) => Err(Error::invalid(format!(
            "{} is not encrypted: with --tls-ca, a worker's address is HOST:PORT or https://HOST:PORT",
            name_of(url)
        ))),
        _ => Err(bad_address()),
    }
}

fn bad_address() -> Error {
    Error::invalid(
        "a worker's address is HOST:PORT or http://HOST:PORT, or with --tls-ca, https://HOST:PORT",
    )
}

pub(super) fn name_of(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// An error, and then each error behind it.
pub(super) fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&cause| cause.source())
}
