//! reqwest on sockets, under any executor.

use std::sync::{Arc, Mutex, PoisonError};
use std::{collections::VecDeque, error::Error, io, iter, net::IpAddr, pin::Pin, time::Duration};

use bytes::Bytes;
use fanlane_llm::{Completion, ModelError};
use futures_lite::future;
use reqwest::{ClientBuilder, Response, Url, redirect, retry};
use tokio::runtime::{self, Handle};
use tokio::time::{Instant, Sleep, sleep};

use super::{Breakage, Call, setup_error};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// How many runtimes a client keeps connections for, which is one for each core of a large machine.
const MAX_RUNTIMES: usize = 256;

/// The system's codes for too many open files, in the process or in all, and for no buffers.
#[cfg(unix)]
const OUT_OF_SOCKETS: &[i32] = &[libc::EMFILE, libc::ENFILE, libc::ENOBUFS];
/// `WSAEMFILE` and `WSAENOBUFS`.
#[cfg(not(unix))]
const OUT_OF_SOCKETS: &[i32] = &[10_024, 10_055];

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

/// A pool of connections for each tokio runtime. A connection is driven by the runtime that opened
/// it, so a call from another would hang while that one is idle.
#[derive(Clone)]
pub(crate) struct Pools {
    url: Url,
    /// The first has no runtime until a call is made.
    clients: Arc<Mutex<VecDeque<(Option<runtime::Id>, reqwest::Client)>>>,
}

impl Pools {
    pub(super) fn to(url: &Url) -> Result<Self, ModelError> {
        let clients = VecDeque::from([(None, http_client(url)?)]);
        Ok(Self { url: url.clone(), clients: Arc::new(Mutex::new(clients)) })
    }

    pub(super) fn current(&self) -> Result<reqwest::Client, ModelError> {
        let current = Handle::current().id();
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        for (runtime, client) in clients.iter_mut() {
            if *runtime.get_or_insert(current) == current {
                return Ok(client.clone());
            }
        }
        let client = http_client(&self.url)?;
        clients.truncate(MAX_RUNTIMES - 1);
        clients.push_front((Some(current), client.clone()));
        Ok(client)
    }
}

fn http_client(url: &Url) -> Result<reqwest::Client, ModelError> {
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

pub(crate) fn breakage(error: &reqwest::Error) -> Breakage {
    let mut causes = iter::successors(error.source(), |&cause| cause.source());
    if !error.is_connect() {
        let is_garbage =
            causes.any(|cause| cause.downcast_ref().is_some_and(hyper::Error::is_parse));
        return if is_garbage { Breakage::NoHttp } else { Breakage::Lost };
    }
    let mut codes = causes.filter_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error());
    if codes.any(|code| OUT_OF_SOCKETS.contains(&code)) {
        Breakage::NoSockets
    } else {
        Breakage::NoConnection
    }
}

/// One timer for all the waits of a call. Putting it off is far cheaper than setting a new one.
pub(crate) struct Timer(Pin<Box<Sleep>>);

impl Timer {
    pub(crate) fn new() -> Self {
        Self(Box::pin(sleep(Duration::ZERO)))
    }

    /// The future's output, or `None` if it takes longer than `timeout`.
    pub(crate) async fn within<T>(
        &mut self,
        timeout: Duration,
        future: impl Future<Output = T>,
    ) -> Option<T> {
        let silence = async {
            let Some(deadline) = Instant::now().checked_add(timeout) else {
                return future::pending().await;
            };
            self.0.as_mut().reset(deadline);
            self.0.as_mut().await;
            None
        };
        future::or(async { Some(future.await) }, silence).await
    }
}

/// The body of a response.
pub(crate) struct Body(Response);

impl Body {
    pub(crate) fn of(response: Response) -> Self {
        Self(response)
    }

    pub(crate) fn chunk(&mut self) -> impl Future<Output = reqwest::Result<Option<Bytes>>> {
        self.0.chunk()
    }
}
