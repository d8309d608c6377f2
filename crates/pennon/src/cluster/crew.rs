//! The workers that one statement runs on: those of the cluster that answer.

use std::time::Instant;

use datafusion_distributed::{ChannelResolver, GetWorkerInfoRequest};
use futures::future::join_all;
use url::Url;

use super::RELEASE;
use super::link::{Links, Losses};
use super::network::{PATIENCE, name_of};
use crate::error::from_engine;
use crate::session::OnWarning;
use crate::statement::lock;
use crate::{Error, ErrorKind, Result};

#[derive(Clone)]
pub(super) struct Crew {
    pub(super) urls: Vec<Url>,
    /// The most threads that any of them has.
    pub(super) threads: usize,
    pub(super) links: Links,
    on_warning: Option<OnWarning>,
}

impl Crew {
    pub(super) async fn gather(
        urls: &[Url],
        links: Links,
        on_warning: Option<OnWarning>,
    ) -> Result<Self> {
        let mut crew = Self {
            urls: urls.to_vec(),
            threads: 0,
            links,
            on_warning,
        };
        for loss in crew.call_roll(Losses::new()).await? {
            crew.warn(&format!("{loss}. The query runs on the others."));
        }
        Ok(crew)
    }

    /// The workers whose connections have broken since the roll was called.
    pub(super) fn losses(&self) -> Losses {
        lock(&self.links.losses).clone()
    }

    /// Leaves out the workers that are known to be lost and those that don't answer now, and returns
    /// why each is gone. Fails if none is left, or if one is set up wrongly.
    pub(super) async fn call_roll(&mut self, mut losses: Losses) -> Result<Vec<Error>> {
        self.urls.retain(|url| !losses.contains_key(url));
        let answers = join_all(self.urls.iter().map(|url| greet(&self.links, url))).await;
        self.threads = 0;
        for (url, answer) in self.urls.iter().zip(answers) {
            match answer {
                Ok(threads) => self.threads = self.threads.max(threads),
                Err(error) if error.kind() == ErrorKind::Io => {
                    losses.insert(url.clone(), error);
                }
                Err(error) => return Err(error),
            }
        }
        self.urls.retain(|url| !losses.contains_key(url));
        if self.urls.is_empty() {
            let causes: Vec<_> = losses.values().map(Error::to_string).collect();
            let message = format!("no worker is left: {}", causes.join("; "));
            return Err(Error::new(ErrorKind::Io, message));
        }
        // Calls of a failed run may still be ending, and must not count against the next.
        self.links.losses = Default::default();
        Ok(losses.into_values().collect())
    }

    pub(super) fn warn(&self, warning: &str) {
        self.on_warning.iter().for_each(|warn| warn(warning));
    }
}

/// Returns a worker's thread count. Fails if the worker is unreachable or runs another release.
async fn greet(links: &Links, url: &Url) -> Result<usize> {
    let name = name_of(url);
    let began = Instant::now();
    let answer = match version(links, url).await {
        Ok(answer) => answer,
        Err(error) => {
            // To plain text, a worker that speaks TLS looks like one that died: it hangs up.
            let has_hung_up = error.kind() == ErrorKind::Io && began.elapsed() < PATIENCE;
            if has_hung_up && links.authorities.is_none() && links.network.speaks_tls(url).await {
                return Err(Error::invalid(format!(
                    "the worker {name} speaks only TLS: give its authority with --tls-ca"
                )));
            }
            return Err(error);
        }
    };
    let (release, threads) = answer.split_once(' ').unwrap_or((&answer, ""));
    let threads = threads.parse().ok().filter(|_| release == RELEASE);
    threads.ok_or_else(|| {
        Error::invalid(format!(
            "the worker {name} runs release {release:?}, and this is {RELEASE}"
        ))
    })
}

async fn version(links: &Links, url: &Url) -> Result<String> {
    let client = links.get_worker_client_for_url(url).await;
    let mut client = client.map_err(from_engine)?;
    let answer = client.get_worker_info(GetWorkerInfoRequest {}).await;
    Ok(answer.map_err(from_engine)?.version)
}
