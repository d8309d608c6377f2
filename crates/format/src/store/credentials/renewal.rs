//! Keeps credentials for all of a bucket's requests, and renews them before they expire.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use tokio::sync::Mutex;

use super::Chain;

/// How long before they expire credentials are renewed. A request keeps its signature through its
/// retries, so that must outlast them.
const MARGIN: Duration = Duration::from_secs(5 * 60);
/// Keeps credentials that arrive with less than the margin from being fetched for every request.
const PAUSE: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);

pub(in crate::store) struct Renewed {
    chain: Chain,
    /// Locked during a fetch, so that requests share it.
    held: Mutex<Option<Held>>,
}

struct Held {
    credential: Arc<AwsCredential>,
    /// `None` if they last for ever.
    expiry: Option<SystemTime>,
    pause_until: SystemTime,
}

impl Renewed {
    pub(super) fn new(chain: Chain) -> Self {
        Self {
            chain,
            held: Mutex::default(),
        }
    }
}

impl Held {
    fn new(credentials: &Credentials) -> Self {
        let credential = AwsCredential {
            key_id: credentials.access_key_id().to_owned(),
            secret_key: credentials.secret_access_key().to_owned(),
            token: credentials.session_token().map(str::to_owned),
        };
        Self {
            credential: Arc::new(credential),
            expiry: credentials.expiry(),
            pause_until: SystemTime::now() + PAUSE,
        }
    }

    fn expires_within(&self, time: Duration) -> bool {
        self.expiry
            .is_some_and(|expiry| expiry <= SystemTime::now() + time)
    }

    fn is_due(&self) -> bool {
        let is_paused = SystemTime::now() < self.pause_until;
        self.expires_within(if is_paused { Duration::ZERO } else { MARGIN })
    }
}

#[async_trait::async_trait]
impl CredentialProvider for Renewed {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut held = self.held.lock().await;
        if let Some(held) = held.as_ref().filter(|held| !held.is_due()) {
            return Ok(held.credential.clone());
        }
        match (self.chain.fetch().await, held.as_mut()) {
            (Ok(fetched), _) => Ok(held.insert(Held::new(&fetched)).credential.clone()),
            // A renewal that fails does no harm while the old credentials hold.
            (Err(_), Some(old)) if !old.expires_within(Duration::ZERO) => {
                old.pause_until = SystemTime::now() + PAUSE_AFTER_FAILURE;
                Ok(old.credential.clone())
            }
            (Err(error), _) => Err(object_store::Error::Generic {
                store: "S3",
                source: error.into(),
            }),
        }
    }
}

impl fmt::Debug for Renewed {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Renewed")
    }
}
