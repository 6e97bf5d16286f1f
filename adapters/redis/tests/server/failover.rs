//! Connections that close, and servers that take another's place.

use std::sync::{Arc, Mutex};

use fanlane::FailureKind;
use fanlane_redis::Redis;

use crate::{Server, Service, assert_refused, connect, millis, runner, successes, until};

fn close_connections(server: &Server) {
    assert!(server.query::<u64>(&["CLIENT", "KILL", "TYPE", "normal"]).unwrap() > 0);
}

/// Connects to whichever server `primary` names at the time, as a Sentinel client does.
async fn follow(primary: &Arc<Mutex<String>>) -> Redis {
    let primary = primary.clone();
    let connect = move || {
        let client = redis::Client::open(primary.lock().unwrap().as_str());
        async move { client?.get_multiplexed_async_connection().await }
    };
    Redis::connect_with(connect).await.unwrap()
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_replica_is_told_all_that_it_missed() {
    // What the replica has seen of this process when it is cut off: nothing, or a part.
    for seen in [0, 200] {
        let (mut old, new) =
            (Server::start(&["--repl-diskless-sync-delay", "0"]), Server::start(&[]));
        let (primary, service) = (Arc::new(Mutex::new(old.url())), Service::default());
        connect(&old).await.token_budget("b").create(1_000).await.unwrap();
        let budget = follow(&primary).await.token_budget("b");
        let spend = async |tokens| {
            assert!(runner(&budget).run(service.spend(tokens, tokens)).await.is_ok());
            budget.balance().await.unwrap().spent
        };
        if seen > 0 {
            spend(seen).await;
        }
        new.query::<()>(&["REPLICAOF", "127.0.0.1", &old.port().to_string()]).unwrap();
        until(async || new.query::<u64>(&["DBSIZE"]).is_ok_and(|keys| keys > 0)).await;
        new.query::<()>(&["REPLICAOF", "NO", "ONE"]).unwrap();
        assert_eq!(spend(500 - seen).await, 500);

        old.kill();
        *primary.lock().unwrap() = new.url();
        assert_eq!(spend(10).await, 510, "{seen}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_primary_that_has_become_a_replica_is_left() {
    let (old, new, service) = (Server::start(&[]), Server::start(&[]), Service::default());
    let primary = Arc::new(Mutex::new(old.url()));
    let gate = follow(&primary).await.resource("r", 2);
    old.query::<()>(&["REPLICAOF", "127.0.0.1", &new.port().to_string()]).unwrap();
    *primary.lock().unwrap() = new.url();
    assert_eq!(successes(&runner(gate).parallel((0..9).map(|_| service.call(millis(0)))).await), 9);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_connection_that_was_closed_while_idle_fails_nothing() {
    let (server, service) = (Server::start(&[]), Service::default());
    for redis in [connect(&server).await, follow(&Arc::new(Mutex::new(server.url()))).await] {
        let budget = redis.token_budget("b");
        close_connections(&server);
        let before = budget.create(100).await.unwrap().spent;
        close_connections(&server);
        assert!(runner(&budget).run(service.spend(9, 7)).await.is_ok());
        redis.flush().await.unwrap();
        close_connections(&server);
        assert_eq!(budget.balance().await.unwrap().spent, before + 7);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_closed_connection_that_cannot_come_back_is_not_waited_for() {
    let (server, service) = (Server::start(&[]), Service::default());
    let client = redis::Client::open(server.url()).unwrap();
    let redis = Redis::with_connection(client.get_multiplexed_async_connection().await.unwrap());
    close_connections(&server);
    let settled = runner(redis.unwrap().resource("r", 1)).run(service.call(millis(0))).await;
    assert_refused(&settled, FailureKind::Refused, "Redis::connect_with");
}
