//! What goes to the server: how many calls, repeated ones, and their keys.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use fanlane_redis::Redis;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{Cmd, Pipeline, RedisFuture, Value};

use crate::process::free_port;
use crate::{Server, Service, connect, millis, runner, successes, until};

/// Counts calls, and loses the reply to every `lose_each`th after the server has acted on it.
#[derive(Clone)]
struct Tap {
    connection: MultiplexedConnection,
    calls: Arc<AtomicU64>,
    lose_each: u64,
}

impl ConnectionLike for Tap {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(async move {
            let reply = self.connection.req_packed_command(command).await;
            match (self.calls.fetch_add(1, Relaxed) + 1) % self.lose_each {
                0 => Err(io::Error::from(io::ErrorKind::ConnectionReset).into()),
                _ => reply,
            }
        })
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        commands: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        self.connection.req_packed_commands(commands, offset, count)
    }

    fn get_db(&self) -> i64 {
        self.connection.get_db()
    }
}

pub(crate) async fn tapped(server: &Server, lose_each: u64) -> (Redis, Arc<AtomicU64>) {
    let client = redis::Client::open(server.url()).unwrap();
    let config = redis::AsyncConnectionConfig::new().set_response_timeout(None);
    let connection = client.get_multiplexed_async_connection_with_config(&config).await.unwrap();
    let calls = Arc::<AtomicU64>::default();
    (Redis::with_connection(Tap { connection, calls: calls.clone(), lose_each }).unwrap(), calls)
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn lost_replies_charge_nothing_twice_and_leak_nothing() {
    let (server, service) = (Server::start(&[]), Service::default());
    let watcher = connect(&server).await.token_budget("b");
    watcher.create(1_000).await.unwrap();
    let (redis, _) = tapped(&server, 4).await;
    let run = runner(redis.token_budget("b")).using(redis.resource("r", 3)).concurrency(3);
    assert_eq!(successes(&run.parallel((0..15).map(|_| service.spend(30, 7))).await), 15);
    until(async || redis.flush().await.is_ok()).await;
    let balance = watcher.balance().await.unwrap();
    assert_eq!((balance.spent, balance.reserved), (105, 0));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_decision_is_one_call_and_waiters_ask_together_and_seldom() {
    let (server, service) = (Server::start(&[]), Service::default());
    let (redis, calls) = tapped(&server, u64::MAX).await;
    let runner = runner(redis.resource("r", 1)).concurrency(1_000);
    assert!(runner.run(service.call(millis(0))).await.is_ok());
    redis.flush().await.unwrap();

    calls.store(0, Relaxed);
    let counted = fanlane::task("count", |_| async { Ok::<_, ()>(calls.load(Relaxed)) });
    assert_eq!(runner.run(counted).await.result(), Ok(&1));

    let began = Instant::now();
    let stuck = (0..1_000).map(|_| service.call(millis(60_000)));
    runner.deadline(millis(1_000)).parallel(stuck).await;
    assert!(u128::from(calls.load(Relaxed)) < 20 + began.elapsed().as_millis() / 25);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn any_name_is_its_own_gate_within_one_cluster_slot() {
    let bus = free_port().to_string();
    let server = Server::start(&["--cluster-enabled", "yes", "--cluster-port", &bus]);
    server.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]).unwrap();
    until(async || server.query::<u64>(&["EXISTS", "key"]).is_ok()).await;
    let (redis, service) = (connect(&server).await, Service::default());
    for name in ["", "a", "}", "{}", "a}", "a}:lapsed", "a:lapsed", "\r\nPING '\"]] é"] {
        let budget = redis.call_budget(name);
        assert_eq!(budget.create(2).await.unwrap().spent, 0, "{name:?}");
        let run = runner(&budget).using(redis.resource(name, 1));
        assert_eq!(successes(&run.parallel((0..3).map(|_| service.call(millis(0)))).await), 2);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_unused_resource_leaves_nothing_behind() {
    let (server, service) = (Server::start(&[]), Service::default());
    let rate = fanlane::Rate::requests(5, millis(100));
    let gate = connect(&server).await.lease(millis(100)).resource("r", 1).rate(rate);
    assert!(runner(&gate).run(service.call(millis(0))).await.is_ok());
    until(async || server.query::<u64>(&["DBSIZE"]).unwrap() == 0).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_password_is_in_no_error_or_debug_output() {
    let server = Server::start(&[]);
    server.query::<()>(&["CONFIG", "SET", "requirepass", "hunter2"]).unwrap();
    let connect = |password| Redis::connect(server.url().replace("//", &format!("//:{password}@")));
    let error = connect("hunter3").await.unwrap_err();
    let redis = connect("hunter2").await.unwrap();
    let gates = (redis.resource("r", 1), redis.token_budget("b"));
    assert!(!format!("{error} {error:?} {redis:?} {gates:?}").contains("hunter"));
}
