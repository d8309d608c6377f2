//! Times a request out when no bytes arrive for a while, not after a fixed total time: on a slow
//! link, many requests share little bandwidth.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use http_body_util::{BodyExt, StreamBody};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService, ReqwestConnector,
};
use object_store::{ClientConfigKey, ClientOptions};
use tokio::time::{Instant, timeout_at};

const DEFAULT_PATIENCE: Duration = Duration::from_secs(30);
const MOST_PATIENCE: Duration = Duration::from_secs(24 * 60 * 60);
/// While other requests are receiving bytes, a request may wait this many times the usual timeout.
const TURNS: u32 = 10;
/// The client can't see an upload's progress, so it allows the time needed at this rate.
const SLOWEST_UPLOAD_BYTES_PER_SECOND: usize = 16 << 10;

#[derive(Debug)]
pub(super) struct Connector {
    /// Whether the user has set `timeout`, which limits a whole request.
    pub(super) keeps_timeout: bool,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let patience = options.get_config_value(&ClientConfigKey::ReadTimeout);
        let patience = patience.map_or(Ok(DEFAULT_PATIENCE), |text| {
            humantime::parse_duration(&text)
        });
        let patience = patience.map_err(|error| object_store::Error::Generic {
            store: "read_timeout",
            source: error.into(),
        })?;
        let mut options = options.clone().with_read_timeout_disabled();
        if !self.keeps_timeout {
            options = options.with_timeout_disabled();
        }
        let link = Arc::new(Link {
            patience: patience.min(MOST_PATIENCE),
            last_arrival: Mutex::new(Instant::now()),
        });
        Ok(HttpClient::new(Watched {
            client: ReqwestConnector::default().connect(&options)?,
            link,
        }))
    }
}

/// The idle timeout and the time of the latest arrival, shared by all requests to one bucket.
#[derive(Debug)]
struct Link {
    patience: Duration,
    last_arrival: Mutex<Instant>,
}

impl Link {
    fn last_arrival(&self) -> std::sync::MutexGuard<'_, Instant> {
        self.last_arrival
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for a reply's headers or its next bytes. The timeout starts counting at `due`.
    async fn wait<T>(
        &self,
        due: Instant,
        arrival: impl Future<Output = T>,
    ) -> Result<T, HttpError> {
        let mut arrival = std::pin::pin!(arrival);
        let mut deadline = due + self.patience;
        loop {
            if let Ok(arrived) = timeout_at(deadline, &mut arrival).await {
                *self.last_arrival() = Instant::now();
                return Ok(arrived);
            }
            deadline = (*self.last_arrival() + self.patience).min(due + self.patience * TURNS);
            if deadline <= Instant::now() {
                let problem = format!("timed out: nothing arrived for {:?}", self.patience);
                return Err(HttpError::new_boxed(HttpErrorKind::Timeout, problem.into()));
            }
        }
    }
}

#[derive(Debug)]
struct Watched {
    client: HttpClient,
    link: Arc<Link>,
}

#[async_trait::async_trait]
impl HttpService for Watched {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let upload = Duration::from_secs(
            (request.body().content_length() / SLOWEST_UPLOAD_BYTES_PER_SECOND) as u64,
        );
        let response = self
            .link
            .wait(Instant::now() + upload, self.client.execute(request))
            .await??;
        Ok(response.map(|body| {
            let frames = futures::stream::try_unfold(
                (body, self.link.clone()),
                |(mut body, link)| async move {
                    let frame = link.wait(Instant::now(), body.frame()).await?.transpose()?;
                    Ok::<_, HttpError>(frame.map(|frame| (frame, (body, link))))
                },
            );
            HttpResponseBody::new(StreamBody::new(frames))
        }))
    }
}
