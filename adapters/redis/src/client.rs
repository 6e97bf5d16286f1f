//! `Redis`: a connection, and the settings of the gates that are made from it.

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_lite::future::Boxed;
use redis::aio::ConnectionLike;
use redis::{IntoConnectionInfo, RedisResult};

use crate::Error;
use crate::link::{Link, dial, lock, unique_id};

const SHORTEST_LEASE: Duration = Duration::from_millis(100);
const LONGEST_LEASE: Duration = Duration::from_secs(86_400);

/// A connection to Redis or Valkey, from which gates are made. Clones share it.
///
/// Gates of one kind and name are the same gate, in whichever process they are made. An attempt
/// that meets one twice passes it once, if both come from this `Redis`, its clones, or another
/// that was [connected](Self::connect) to the same address. Through any other connection it counts
/// twice, and with a single permit it never starts. So connect to each server once.
#[derive(Clone)]
pub struct Redis {
    pub(crate) link: Link,
    pub(crate) lease: Duration,
    pub(crate) outage_timeout: Option<Duration>,
    /// Equal for connections that are known to reach the same database.
    pub(crate) server: Arc<str>,
    gates: Arc<Mutex<HashMap<String, Weak<dyn Flush>>>>,
}

pub(crate) trait Flush: Any + Send + Sync {
    /// Starts at once, and ends when the server has what the gate knows now.
    fn flush(self: Arc<Self>) -> Boxed<Result<(), Error>>;
}

impl Redis {
    /// Connects to one server, such as `redis://127.0.0.1:6379`, and reconnects when need be.
    ///
    /// # Errors
    /// If the address is not valid or the server cannot be reached, or with
    /// [`Error::NoRuntime`].
    ///
    /// # Cancel safety
    /// Dropping it loses nothing.
    pub async fn connect(address: impl IntoConnectionInfo) -> Result<Self, Error> {
        let client = redis::Client::open(address).map_err(Error::Address)?;
        let info = client.get_connection_info();
        let server = format!("redis://{}/{}", info.addr(), info.redis_settings().db());
        Ok(Self::new(Link::connect(move || Box::pin(dial(client.clone()))).await?, server))
    }

    /// Calls `connect` now, and again whenever a call fails. That follows a failover, if `connect`
    /// asks Sentinel for the primary.
    ///
    /// ```no_run
    /// # async fn example(client: fanlane_redis::redis::Client) -> Result<(), fanlane_redis::Error> {
    /// let redis = fanlane_redis::Redis::connect_with(move || {
    ///     let client = client.clone();
    ///     async move { client.get_multiplexed_async_connection().await }
    /// })
    /// .await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    /// If the first call of `connect` fails, or with [`Error::NoRuntime`].
    ///
    /// # Cancel safety
    /// Dropping it loses nothing.
    pub async fn connect_with<C, Fut>(
        connect: impl Fn() -> Fut + Send + Sync + 'static,
    ) -> Result<Self, Error>
    where
        C: ConnectionLike + Clone + Send + Sync + 'static,
        Fut: Future<Output = RedisResult<C>> + Send + 'static,
    {
        Ok(Self::new(Link::connect(move || Box::pin(connect())).await?, unique_id()))
    }

    /// Uses a connection that reconnects by itself, such as one to a cluster. For a plain one, which
    /// is what Sentinel gives, use [`connect_with`](Self::connect_with).
    ///
    /// # Errors
    /// With [`Error::NoRuntime`].
    pub fn with_connection(
        connection: impl ConnectionLike + Clone + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        Ok(Self::new(Link::over(connection)?, unique_id()))
    }

    fn new(link: Link, server: String) -> Self {
        let (lease, outage_timeout) = (Duration::from_secs(15), None);
        Self { link, lease, outage_timeout, server: server.into(), gates: Arc::default() }
    }

    /// For gates first made from now on: how long after its last sign of life a process loses its
    /// permits, and has its running attempts charged their bounds. The default is 15 seconds. Calls may
    /// take longer, since a live process renews its lease.
    ///
    /// # Panics
    /// If `lease` is under 100 ms or over a day.
    #[must_use]
    #[track_caller]
    pub fn lease(self, lease: Duration) -> Self {
        assert!(
            (SHORTEST_LEASE..=LONGEST_LEASE).contains(&lease),
            "a lease must be between 100 ms and a day"
        );
        Self { lease, ..self }
    }

    /// For gates first made from now on: how long tasks wait for a server that is unavailable, before
    /// they fail with [`FailureKind::Refused`](fanlane::FailureKind::Refused). By default they wait
    /// for their run's [patience](fanlane::Runner::patience), and the run then gives up.
    #[must_use]
    pub fn outage_timeout(self, outage_timeout: Duration) -> Self {
        Self { outage_timeout: Some(outage_timeout), ..self }
    }

    /// Waits until the server has the releases and settlements of every attempt that has ended.
    /// They go out by themselves, so this is for a process that is about to exit.
    ///
    /// # Errors
    /// If a gate's next call fails. What it had to say stays queued.
    ///
    /// # Cancel safety
    /// Dropping it only ends the wait.
    pub async fn flush(&self) -> Result<(), Error> {
        let gates: Vec<_> = lock(&self.gates).values().filter_map(Weak::upgrade).collect();
        let flushes: Vec<_> = gates.into_iter().map(Flush::flush).collect();
        let mut result = Ok(());
        for flush in flushes {
            result = result.and(flush.await);
        }
        result
    }

    /// The session for `place` that is still alive, or else a new one.
    pub(crate) fn session<S: Flush>(&self, place: String, make: impl FnOnce() -> S) -> Arc<S> {
        let mut gates = lock(&self.gates);
        let known = gates.get(&place).and_then(Weak::upgrade);
        if let Some(session) = known.and_then(|it| Arc::<dyn Any + Send + Sync>::downcast(it).ok())
        {
            return session;
        }
        if gates.len() == gates.capacity() {
            gates.retain(|_, gate| gate.strong_count() > 0);
            let live = gates.len();
            gates.reserve(live);
        }
        let session = Arc::new(make());
        gates.insert(place, Arc::downgrade(&session) as _);
        session
    }
}

// The address may hold a password.
impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis")
            .field("lease", &self.lease)
            .field("outage_timeout", &self.outage_timeout)
            .finish_non_exhaustive()
    }
}
