//! The way to the server, whatever kind of connection it is.

use std::any::TypeId;
use std::future::ready;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_lite::future::{Boxed, or};
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{
    AsyncConnectionConfig, Client, FromRedisValue, RedisResult, Script, ScriptInvocation, Value,
};

use crate::Error;
use crate::runtime::Runtime;

/// The longest that one call, or connecting to one address, may take.
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(2);

/// The longest that finding a server may take, as when several sentinels are asked in turn.
const DIAL_TIMEOUT: Duration = Duration::from_secs(15);

/// The time between calls to a server that is unavailable.
pub(crate) const REDIAL: Duration = Duration::from_millis(200);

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
pub(crate) static CIRCLES: LazyLock<Script> = script!("lua/circles.lua");
pub(crate) static JOURNAL: LazyLock<Script> = script!("lua/journal.lua");

pub(crate) type Call = ScriptInvocation<'static>;
type Transport = dyn Fn(Call) -> Boxed<Result<Value, Error>> + Send + Sync;

pub(crate) trait Connection: ConnectionLike + Clone + Send + Sync + 'static {}
impl<C: ConnectionLike + Clone + Send + Sync + 'static> Connection for C {}

#[derive(Clone)]
pub(crate) struct Link {
    /// Tells this link and its clones from every other, in any process.
    pub(crate) id: u64,
    pub(crate) runtime: Runtime,
    transport: Arc<Transport>,
}

impl Link {
    /// Connects now, and again after any call that fails.
    pub(crate) async fn connect<C: Connection>(
        dial: impl Fn() -> Boxed<RedisResult<C>> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let line = Line::new(Box::new(dial))?;
        line.connection().await?;
        Ok(line.into())
    }

    pub(crate) fn over<C: Connection>(connection: C) -> Result<Self, Error> {
        let mut line = Line::new(Box::new(move || Box::pin(ready(Ok(connection.clone())))))?;
        line.can_reopen = TypeId::of::<C>() != TypeId::of::<MultiplexedConnection>();
        Ok(line.into())
    }

    pub(crate) async fn invoke<T: FromRedisValue>(
        &self,
        name: &str,
        call: Call,
    ) -> Result<T, Error> {
        let reply = (self.transport)(call).await.map_err(|error| error.about(name))?;
        T::from_redis_value(reply).map_err(|error| Error::Redis(error.into()))
    }

    /// Every gate's script returns a fixed count of numbers, and then perhaps more.
    pub(crate) async fn call<const N: usize>(
        &self,
        name: &str,
        call: Call,
    ) -> Result<([u64; N], Vec<i64>), Error> {
        let mut numbers = self.invoke::<Vec<i64>>(name, call).await?.into_iter();
        let head = [(); N].map(|()| numbers.next().unwrap_or(0).max(0) as u64);
        Ok((head, numbers.collect()))
    }
}

type Dial<C> = Box<dyn Fn() -> Boxed<RedisResult<C>> + Send + Sync>;

/// A connection, and the means to replace it.
struct Line<C> {
    runtime: Runtime,
    dial: Dial<C>,
    /// False if dialling only gives the same plain connection again.
    can_reopen: bool,
    /// With a number that tells it from its successor.
    current: Mutex<Option<(C, u64)>>,
}

impl<C: Connection> Line<C> {
    fn new(dial: Dial<C>) -> Result<Self, Error> {
        Ok(Self { runtime: Runtime::current()?, dial, can_reopen: true, current: Mutex::default() })
    }

    async fn connection(&self) -> RedisResult<(C, u64)> {
        if let Some(known) = lock(&self.current).clone() {
            return Ok(known);
        }
        let new = (self.within(DIAL_TIMEOUT, (self.dial)()).await?, fastrand::u64(..));
        Ok(lock(&self.current).get_or_insert(new).clone())
    }

    /// A connection that was closed while idle says so only when it is used, so the call is then
    /// made once more. Every script is safe to repeat.
    async fn call(&self, call: &Call) -> Result<Value, Error> {
        match self.call_once(call).await {
            Err(error) if error.is_connection_dropped() && !self.can_reopen => Err(Error::Closed),
            Err(error) if error.is_connection_dropped() => Ok(self.call_once(call).await?),
            result => Ok(result?),
        }
    }

    async fn call_once(&self, call: &Call) -> RedisResult<Value> {
        let (mut connection, id) = self.connection().await?;
        let result = self.within(CALL_TIMEOUT, call.invoke_async(&mut connection)).await;
        if result.as_ref().is_err_and(|error| error.code() != Some("FANLANE")) {
            lock(&self.current).take_if(|(_, current)| *current == id);
        }
        result
    }

    async fn within<T>(
        &self,
        timeout: Duration,
        future: impl Future<Output = RedisResult<T>>,
    ) -> RedisResult<T> {
        let too_late = async {
            self.runtime.sleep_until(Instant::now() + timeout).await;
            Err(io::Error::from(io::ErrorKind::TimedOut).into())
        };
        or(future, too_late).await
    }
}

impl<C: Connection> From<Line<C>> for Link {
    fn from(line: Line<C>) -> Self {
        let (runtime, line) = (line.runtime.clone(), Arc::new(line));
        let transport = move |call: Call| -> Boxed<_> {
            let line = line.clone();
            Box::pin(async move { line.call(&call).await })
        };
        Self { id: random(), runtime, transport: Arc::new(transport) }
    }
}

pub(crate) async fn dial(client: Client) -> RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(Some(CALL_TIMEOUT))
        .set_response_timeout(None);
    client.get_multiplexed_async_connection_with_config(&config).await
}

/// A gate's keys differ only after the braces, which puts them in one cluster slot. No suffix
/// has a brace, so no name can make another gate's key.
pub(crate) fn key(kind: &str, name: &str, suffix: &str) -> String {
    format!("fanlane:{{{kind}:{name}}}{suffix}")
}

/// Keyed by the system's randomness, so containers that start together still differ.
fn random() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

pub(crate) fn unique_id() -> String {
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
