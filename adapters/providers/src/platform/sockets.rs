//! reqwest on sockets, under any executor.

use std::{net::IpAddr, time::Duration};

use fanlane_llm::{Completion, ModelError};
use futures_lite::{Stream, stream};
use reqwest::{ClientBuilder, Response, Url, redirect, retry};

use super::{Call, setup_error};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) type AnyCall = dyn Future<Output = Result<Completion, ModelError>> + Send;

pub(crate) fn call(
    future: impl Future<Output = Result<Completion, ModelError>> + Send + 'static,
) -> Call {
    Call(Box::pin(async_compat::Compat::new(future)))
}

/// The settings of the built-in HTTP client, to start [your own](crate::Client::http_client) from:
/// no redirects, no retries, 5 seconds to connect, and the system's trusted certificates.
///
/// With the `ring` feature its TLS is already configured, so reqwest's `tls_*` settings have no
/// effect.
///
/// # Errors
/// If the system's certificates cannot be loaded.
pub fn http_client_builder() -> Result<ClientBuilder, ModelError> {
    builder(true)
}

pub(crate) fn http_client(url: &Url) -> Result<reqwest::Client, ModelError> {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let builder = builder(!is_local || url.scheme() == "https")?;
    // To a proxy, this machine's own address would mean another machine.
    if is_local { builder.no_proxy() } else { builder }.build().map_err(setup_error)
}

fn builder(needs_certificates: bool) -> Result<ClientBuilder, ModelError> {
    let builder = reqwest::Client::builder()
        .user_agent(concat!("fanlane/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .connect_timeout(CONNECT_TIMEOUT);
    with_tls(builder, needs_certificates)
}

/// Configures this client alone, since rustls's process-wide default is the program's to choose.
#[cfg(feature = "ring")]
fn with_tls(builder: ClientBuilder, needs_certificates: bool) -> Result<ClientBuilder, ModelError> {
    use rustls_platform_verifier::BuilderVerifierExt;

    #[allow(deprecated, reason = "it has no post-quantum key exchange, but builds in seconds")]
    let ring = rustls::crypto::ring::default_provider();
    let tls = rustls::ClientConfig::builder_with_provider(ring.into())
        .with_safe_default_protocol_versions()
        .map_err(setup_error)?;
    let tls = if needs_certificates {
        tls.with_platform_verifier().map_err(setup_error)?
    } else {
        tls.with_root_certificates(rustls::RootCertStore::empty())
    };
    Ok(builder.tls_backend_preconfigured(tls.with_no_client_auth()))
}

#[cfg(not(feature = "ring"))]
fn with_tls(builder: ClientBuilder, _: bool) -> Result<ClientBuilder, ModelError> {
    Ok(builder)
}

pub(crate) fn is_connect(error: &reqwest::Error) -> bool {
    error.is_connect()
}

pub(crate) fn chunks(response: Response) -> impl Stream<Item = reqwest::Result<impl AsRef<[u8]>>> {
    stream::try_unfold(response, |mut response| async {
        Ok(response.chunk().await?.map(|chunk| (chunk, response)))
    })
}
