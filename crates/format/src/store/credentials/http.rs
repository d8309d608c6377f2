//! Sends the SDK's requests through `object_store`'s HTTP client, with the user's proxy settings.

use std::time::Duration;

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use http_body_util::BodyExt;
use object_store::ClientOptions;
use object_store::client::{HttpClient, HttpConnector as _, ReqwestConnector};

/// How long a request may take, unless the SDK says.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) fn client(options: ClientOptions) -> object_store::Result<SharedHttpClient> {
    // The roles of containers and instances are served in plain text.
    let client = ReqwestConnector::default().connect(&options.with_allow_http(true))?;
    Ok(http_client_fn(move |settings, _| {
        // The SDK is brief with an instance's role, since most machines have none.
        let connecting = settings.connect_timeout().unwrap_or_default();
        SharedHttpConnector::new(Connector {
            client: client.clone(),
            patience: connecting + settings.read_timeout().unwrap_or(PATIENCE),
        })
    }))
}

#[derive(Debug)]
struct Connector {
    client: HttpClient,
    patience: Duration,
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let (client, patience) = (self.client.clone(), self.patience);
        HttpConnectorFuture::new(async move {
            match tokio::time::timeout(patience, send(client, request)).await {
                Ok(response) => response.map_err(ConnectorError::io),
                Err(elapsed) => Err(ConnectorError::timeout(elapsed.into())),
            }
        })
    }
}

async fn send(client: HttpClient, request: HttpRequest) -> Result<HttpResponse, BoxError> {
    // The client would panic on a URL that it can't parse.
    url::Url::parse(request.uri())?;
    let request = request.try_into_http1x()?;
    let request = request.map(|body| body.bytes().unwrap_or_default().to_vec().into());
    let mut response = client.execute(request).await?;
    let body = response.body_mut().collect().await?.to_bytes();
    Ok(response.map(|_| SdkBody::from(body)).try_into()?)
}
