//! The way to the server, whatever kind of connection it is.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_lite::future::{Boxed, or};
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{AsyncConnectionConfig, Client, RedisResult, Script, ScriptInvocation};

use crate::Error;
use crate::runtime::Runtime;

/// The longest that connecting, or one call, may take.
const CALL_TIMEOUT: Duration = Duration::from_secs(2);

/// Scripts count in doubles, which are exact up to here.
pub(crate) const LARGEST: u64 = 1 << 53;

macro_rules! script {
    ($($file:literal),*) => {
        LazyLock::new(|| {
            Script::new(concat!(include_str!("lua/prelude.lua") $(, include_str!($file))*))
        })
    };
}

pub(crate) static RESOURCE: LazyLock<Script> = script!("lua/meter.lua", "lua/resource.lua");
pub(crate) static BUDGET: LazyLock<Script> = script!("lua/budget.lua");
pub(crate) static ADMIN: LazyLock<Script> = script!("lua/admin.lua");

pub(crate) type Call = ScriptInvocation<'static>;
type Transport = dyn Fn(Call) -> Boxed<RedisResult<Vec<i64>>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Link {
    pub(crate) runtime: Runtime,
    transport: Arc<Transport>,
}

impl Link {
    /// Connects now, and again after any call that fails.
    pub(crate) async fn connect(client: Client) -> Result<Self, Error> {
        let runtime = Runtime::current()?;
        let current = Arc::new(Mutex::new(Some((dial(&client).await?, 0))));
        let transport = move |call: Call| -> Boxed<_> {
            let (client, current) = (client.clone(), current.clone());
            Box::pin(async move {
                let known = lock(&current).clone();
                let (mut connection, id) = match known {
                    Some(known) => known,
                    None => {
                        let new = (dial(&client).await?, fastrand::u64(..));
                        lock(&current).get_or_insert(new).clone()
                    }
                };
                let result = call.invoke_async(&mut connection).await;
                if result.as_ref().is_err_and(|error| error.code() != Some("FANLANE")) {
                    lock(&current).take_if(|(_, current)| *current == id);
                }
                result
            })
        };
        Ok(Self { runtime, transport: Arc::new(transport) })
    }

    pub(crate) fn over(
        connection: impl ConnectionLike + Clone + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let runtime = Runtime::current()?;
        let timer = runtime.clone();
        let transport = move |call: Call| -> Boxed<_> {
            let (mut connection, timer) = (connection.clone(), timer.clone());
            let too_late = async move {
                timer.sleep_until(Instant::now() + CALL_TIMEOUT).await;
                Err(io::Error::from(io::ErrorKind::TimedOut).into())
            };
            Box::pin(or(async move { call.invoke_async(&mut connection).await }, too_late))
        };
        Ok(Self { runtime, transport: Arc::new(transport) })
    }

    /// Every script returns a fixed count of numbers, and then perhaps more.
    pub(crate) async fn call<const N: usize>(
        &self,
        name: &str,
        call: Call,
    ) -> Result<([u64; N], Vec<i64>), Error> {
        let reply = (self.transport)(call).await.map_err(|error| Error::of_gate(name, error))?;
        let mut numbers = reply.into_iter();
        let head = [(); N].map(|()| numbers.next().unwrap_or(0).max(0) as u64);
        Ok((head, numbers.collect()))
    }
}

async fn dial(client: &Client) -> RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(CALL_TIMEOUT))
        .set_response_timeout(Some(CALL_TIMEOUT));
    client.get_multiplexed_async_connection_with_config(&config).await
}

/// A gate's keys differ only after the braces, which puts them in one cluster slot. No suffix
/// has a brace, so no name can make another gate's key.
pub(crate) fn key(kind: &str, name: &str, suffix: &str) -> String {
    format!("fanlane:{{{kind}:{name}}}{suffix}")
}

pub(crate) fn unique_id() -> String {
    // Keyed by the system's randomness, so containers that start together still differ.
    let random = || RandomState::new().hash_one(std::process::id());
    format!("{:016x}{:016x}", random(), random())
}

pub(crate) fn micros(span: Duration) -> u64 {
    // A quarter of the range, so that a script can add it to the time.
    span.as_micros().min(u128::from(LARGEST / 4)) as u64
}

/// The sections under these locks run no foreign code, so poisoning means nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
