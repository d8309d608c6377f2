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
        let answers = join_all(urls.iter().map(|url| greet_first(&links, url))).await;
        let mut crew = Self {
            urls: urls.to_vec(),
            threads: 0,
            links,
            on_warning,
        };
        for loss in crew.keep_answering(answers, Losses::new())? {
            crew.warn(&format!("{loss}. The query runs on the others."));
        }
        Ok(crew)
    }

    /// The workers whose connections have broken since they were last greeted.
    pub(super) fn losses(&self) -> Losses {
        lock(&self.links.losses).clone()
    }

    /// Leaves out the workers that are `known` to be lost and those that don't answer now, and
    /// returns why each is gone. Fails if none is left, or if one is set up wrongly.
    pub(super) async fn regroup(&mut self, known: Losses) -> Result<Vec<Error>> {
        self.urls.retain(|url| !known.contains_key(url));
        let answers = join_all(self.urls.iter().map(|url| greet(&self.links, url))).await;
        self.keep_answering(answers, known)
    }

    fn keep_answering(
        &mut self,
        answers: Vec<Result<usize>>,
        mut losses: Losses,
    ) -> Result<Vec<Error>> {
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

/// Like [`greet`], but tells a worker that speaks only TLS from one that has died. To plain text
/// they look alike: both hang up.
async fn greet_first(links: &Links, url: &Url) -> Result<usize> {
    let began = Instant::now();
    let answer = greet(links, url).await;
    let has_failed = matches!(&answer, Err(error) if error.kind() == ErrorKind::Io);
    let has_hung_up = has_failed && began.elapsed() < PATIENCE;
    if has_hung_up && links.authorities.is_none() && links.network.speaks_tls(url).await {
        return Err(Error::invalid(format!(
            "the worker {} speaks only TLS: give its authority with --tls-ca",
            name_of(url)
        )));
    }
    answer
}

/// Returns a worker's thread count. Fails if the worker is unreachable or runs another release.
async fn greet(links: &Links, url: &Url) -> Result<usize> {
    let client = links.get_worker_client_for_url(url).await;
    let mut client = client.map_err(from_engine)?;
    let answer = client.get_worker_info(GetWorkerInfoRequest {}).await;
    let answer = answer.map_err(from_engine)?.version;
    let (release, threads) = answer.split_once(' ').unwrap_or((&answer, ""));
    let threads = threads.parse().ok().filter(|_| release == RELEASE);
    threads.ok_or_else(|| {
        Error::invalid(format!(
            "the worker {} runs release {release:?}, and this is {RELEASE}",
            name_of(url)
        ))
    })
}
