//! Waits that run through the shared gates of several processes.

mod budgets;
mod servers;

use std::time::Duration;

use fanlane::gate::GateHandle;
use fanlane::{Cache, CacheKey, FailureKind, Resource, Scope, Settled, Task, Work, task};
use fanlane_redis::Redis;
use fanlane_tokio::Runner;
use futures_lite::future::{or, zip};
use tokio::sync::{Barrier, oneshot};

use crate::process::free_port;
use crate::wire::tapped;
use crate::{Server, Service, assert_refused, connect, millis, successes, until};

/// Long enough for a circle to be found several times over.
const A_WHILE: Duration = Duration::from_millis(1_500);

const BOARD: &str = "fanlane:{circles:}";

/// Clients that know no more of each other than processes do.
async fn processes<const N: usize>(server: &Server) -> [Redis; N] {
    let mut clients = Vec::new();
    for _ in 0..N {
        clients.push(tapped(server, u64::MAX).await.0);
    }
    clients.try_into().unwrap()
}

fn runner() -> Runner {
    fanlane_tokio::runner().concurrency(64).retries(0)
}

fn ping(gate: impl AsRef<GateHandle>) -> Task<impl Work<Output = (), Error = ()>> {
    task("inner", |_| async { Ok(()) }).using(gate)
}

/// Takes `gate`, and runs `inside` once `all` have theirs.
async fn hold<T>(gate: impl AsRef<GateHandle>, all: &Barrier, inside: impl AsyncFn() -> T) -> T {
    let inside = &inside;
    let outer = task("outer", move |_| async move {
        all.wait().await;
        Ok::<_, ()>(inside().await)
    });
    runner().run(outer.using(gate)).await.into_result().expect("a holder is never refused")
}

/// Holds `own`, and awaits a task that needs `other`.
async fn link(
    own: impl AsRef<GateHandle>,
    other: impl AsRef<GateHandle>,
    all: &Barrier,
) -> Settled<(), ()> {
    hold(own, all, async || runner().run(ping(&other)).await).await
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(millis(20_000), future).await.expect("it hangs")
}

async fn all_of<T>(futures: impl IntoIterator<Item = impl Future<Output = T>>) -> Vec<T> {
    soon(fanlane::map(futures, 64, |future| future)).await
}

#[track_caller]
fn assert_one_refused(settled: &[Settled<(), ()>], words: &str) {
    assert_eq!(successes(settled), settled.len() - 1, "{settled:?}");
    assert_refused(settled.iter().find(|it| !it.is_ok()).unwrap(), FailureKind::Refused, words);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn one_task_of_a_ring_is_refused_and_told_the_gates() {
    let server = Server::start(&[]);
    let clients = &processes::<3>(&server).await;
    let rings = [(2, 1, "`a`, `b`:"), (2, 3, "`a`, `b`:"), (3, 2, "`a`, `b`, `c`:")];
    for (length, permits, gates) in rings {
        let all = &Barrier::new(length * permits);
        let links = (0..length * permits).map(|n| {
            let gate = |at: usize| clients[n % 3].resource(["a", "b", "c"][at % length], permits);
            link(gate(n / permits), gate(n / permits + 1), all)
        });
        assert_one_refused(&all_of(links).await, gates);
    }
    let lifetime = server.query::<i64>(&["PTTL", BOARD]).unwrap();
    assert!(lifetime != -1 && lifetime <= 5_000, "the statements stay for {lifetime} ms");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_ring_is_found_on_a_cluster() {
    let bus = free_port().to_string();
    let server = Server::start(&["--cluster-enabled", "yes", "--cluster-port", &bus]);
    server.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]).unwrap();
    until(async || server.query::<String>(&["CLUSTER", "INFO"]).unwrap().contains("state:ok"))
        .await;
    let ([p, q], all) = (processes(&server).await, &Barrier::new(2));
    let links = [(p, "a", "b"), (q, "b", "a")]
        .map(|(redis, own, other)| link(redis.resource(own, 1), redis.resource(other, 1), all));
    assert_one_refused(&all_of(links).await, "`inner` waits for");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_ring_may_pass_through_a_local_gate_and_those_behind_it_go_on() {
    let server = Server::start(&[]);
    let ([p, q, r], local) = (processes(&server).await, Resource::new("local", 1));
    let shared = |redis: &Redis, name| redis.resource(name, 1).as_ref().clone();
    let (local, all) = (local.as_ref(), &Barrier::new(4));
    let links = [
        link(shared(&p, "a"), local.clone(), all),
        link(local.clone(), shared(&p, "b"), all),
        link(shared(&q, "b"), shared(&q, "a"), all),
        link(shared(&r, "0 behind"), shared(&r, "a"), all),
    ];
    let settled = all_of(links).await;
    assert_one_refused(&settled[..3], "circle through `a`, `b`:");
    assert!(settled[3].is_ok());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn of_two_runs_with_many_tasks_only_one_loses_them() {
    let server = Server::start(&[]);
    let ([p, q], all) = (processes(&server).await, &Barrier::new(2));
    let runs = [(p, "a", "b"), (q, "b", "a")].map(|(redis, own, other)| {
        let other = redis.resource(other, 1);
        hold(redis.resource(own, 1), all, async move || {
            successes(&runner().concurrency(8).parallel((0..40).map(|_| ping(&other))).await)
        })
    });
    let mut counts = all_of(runs).await;
    counts.sort_unstable();
    assert_eq!(counts, [0, 40]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_ring_with_a_permit_that_will_come_free_is_no_circle() {
    let server = Server::start(&[]);
    let ([p, q, r], all) = (processes(&server).await, &Barrier::new(4));
    let ring = [(&p, ("a", 1), ("b", 2)), (&q, ("b", 2), ("a", 1))].map(|(redis, own, other)| {
        link(redis.resource(own.0, own.1), redis.resource(other.0, other.1), all)
    });
    // The other holder of `b` is stalled too, but behind a call that ends.
    let stalled = link(r.resource("b", 2), r.resource("c", 1), all);
    let call = hold(p.resource("c", 1), all, async || tokio::time::sleep(A_WHILE).await);
    let (settled, ()) = zip(all_of(ring.into_iter().chain([stalled])), call).await;
    assert_eq!(successes(&settled), 3);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_ring_with_a_local_permit_that_will_come_free_is_no_circle() {
    let server = Server::start(&[]);
    let ([p, q], local) = (processes(&server).await, Resource::new("local", 2));
    let shared = |redis: &Redis, name| redis.resource(name, 1).as_ref().clone();
    let (local, all) = (local.as_ref(), &Barrier::new(4));
    let links = [
        link(shared(&p, "a"), local.clone(), all),
        link(local.clone(), shared(&p, "b"), all),
        link(shared(&q, "b"), shared(&q, "a"), all),
    ];
    let call = hold(local, all, async || tokio::time::sleep(A_WHILE).await);
    let (settled, ()) = zip(all_of(links), call).await;
    // Once the holder of `a` has had the local permit, it ends and nobody waits any more.
    assert_eq!(successes(&settled), 3);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_holder_with_a_task_that_runs_is_in_no_circle() {
    let server = Server::start(&[]);
    let ([p, q], all) = (processes(&server).await, &Barrier::new(2));
    let racer = hold(p.resource("a", 1), all, async || {
        let slow = task("slow", |_| async {
            tokio::time::sleep(A_WHILE).await;
            Ok(())
        });
        let tasks = [ping(p.resource("b", 1)).boxed_local(), slow.boxed_local()];
        let mut results = runner().parallel(tasks).into_stream();
        futures_lite::StreamExt::next(&mut results).await.unwrap().1
    });
    let (first, inner) = soon(zip(racer, link(q.resource("b", 1), q.resource("a", 1), all))).await;
    assert!(first.is_ok() && inner.is_ok());
}

#[test]
#[ignore = "needs redis-server"]
fn what_a_process_has_stated_does_not_count_until_it_confirms_it() {
    let server = Server::start(&[]);
    // A runtime that nobody drives is a process that has stopped.
    let [frozen, live] = [(); 2]
        .map(|()| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
    let ([p], [q]) = (frozen.block_on(processes(&server)), live.block_on(processes(&server)));
    let (alone, has_stated) = (&Barrier::new(1), tokio::sync::Notify::new());
    let is_holding = tokio::sync::Notify::new();
    // The victim of a circle would be in the holder of the gate whose name comes first.
    let mut second = Box::pin(hold(q.resource("a", 1), alone, async || {
        is_holding.notify_one();
        has_stated.notified().await;
        runner().run(ping(q.resource("b", 1))).await
    }));
    live.block_on(or(async { drop((&mut second).await) }, is_holding.notified()));
    let mut first = Box::pin(link(p.resource("b", 1), p.resource("a", 1), alone));
    let fields = || server.query::<Vec<String>>(&["HKEYS", BOARD]).unwrap();
    let is_stated = async || fields().iter().any(|field| field.starts_with("speaker:"));
    frozen.block_on(or(async { panic!("it ended: {:?}", (&mut first).await) }, until(is_stated)));

    // The first holder gives up, and its process is slow to say so.
    drop(first);
    has_stated.notify_one();
    assert!(live.block_on(async { tokio::time::timeout(A_WHILE, &mut second).await }).is_err());
    frozen.block_on(p.flush()).unwrap();
    assert!(live.block_on(async { soon(second).await }).is_ok());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server"]
async fn holders_that_take_turns_the_other_way_round_are_never_refused() {
    let (server, service) = (Server::start(&[]), &Service::default());
    let clients = &processes::<3>(&server).await;
    // At any time all nest their gates in one order, so no circle closes.
    for round in 0..6 {
        let [own, other] = [["a", "b"], ["b", "a"]][round % 2];
        let links = (0..9).map(async |n| {
            let (redis, alone) = (&clients[n % 3], Barrier::new(1));
            let inside = async || {
                let call = service.call(millis(25)).using(redis.resource(other, 2).weighted(2));
                runner().run(call).await
            };
            hold(redis.resource(own, 2), &alone, inside).await
        });
        assert_eq!(successes(&all_of(links).await), 9);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_inner_task_does_not_make_way_for_a_heavy_one_that_waits_for_it() {
    let server = Server::start(&[]);
    let ([p, q, r, s], all) = (processes(&server).await, &Barrier::new(3));
    let q = q.lease(millis(1_500));
    // Each comes once the one before it has waited long enough for others to make way.
    let waiting_at_b = async |count: u64| {
        let fields = || server.query::<u64>(&["HLEN", "fanlane:{resource:b}"]).unwrap();
        // The others are the layout and the holder.
        until(async || fields() == 2 + count).await;
    };
    let first = hold(p.resource("a", 1), all, async || {
        waiting_at_b(2).await;
        tokio::time::sleep(millis(300)).await;
        runner().run(ping(p.resource("b", 2))).await
    });
    let second = link(q.resource("b", 2), q.resource("a", 1), all);
    let others = async {
        all.wait().await;
        let light = async {
            waiting_at_b(1).await;
            tokio::time::sleep(millis(300)).await;
            runner().run(ping(s.resource("b", 2))).await
        };
        zip(runner().run(ping(r.resource("b", 2).weighted(2))), light).await
    };
    let ((first, second), (heavy, light)) = soon(zip(zip(first, second), others)).await;
    assert!(first.is_ok() && second.is_ok() && heavy.is_ok() && light.is_ok());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn nobody_is_refused_if_a_task_can_make_its_own_call() {
    let server = Server::start(&[]);
    let ([p, q], all) = (processes(&server).await, &Barrier::new(3));
    let (cache, key) = (&Cache::in_flight_only(), || CacheKey::new("read", "1", Scope::public()));
    let has_leader = Barrier::new(2);
    let leader = async {
        all.wait().await;
        let read = ping(p.resource("a", 1)).cached(cache, key());
        zip(runner().run(read), has_leader.wait()).await.0
    };
    let follower = hold(p.resource("b", 1), all, async || {
        has_leader.wait().await;
        runner().run(ping(Resource::new("free", 1)).cached(cache, key())).await
    });
    let other = link(q.resource("a", 1), q.resource("b", 1), all);
    let ((leader, follower), other) = soon(zip(zip(leader, follower), other)).await;
    assert!(leader.is_ok() && follower.is_ok() && other.is_ok());
    assert_eq!(follower.attempts(), 1);
}

/// Takes `gate` for a call that lasts until the result is dropped.
async fn occupy(gate: impl AsRef<GateHandle>) -> oneshot::Sender<()> {
    let ((started, has_started), (end, has_ended)) = (oneshot::channel(), oneshot::channel());
    let call = fanlane::once("call", async move {
        started.send(()).unwrap();
        has_ended.await
    });
    tokio::spawn(runner().run(call.using(gate)));
    has_started.await.unwrap();
    end
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_task_that_keeps_a_local_permit_passes_a_heavy_one_that_waits_for_it() {
    let server = Server::start(&[]);
    let (shared, local) = (connect(&server).await.resource("b", 2), Resource::new("local", 1));
    let (ready, go) = (Barrier::new(2), Barrier::new(2));
    let holder = hold(&shared, &ready, async || {
        go.wait().await;
        runner().run(ping(&local)).await
    });
    let others = async {
        ready.wait().await;
        let (local_call, shared_call) = (occupy(&local).await, occupy(&shared).await);
        // It has its turn at each gate while the other is full, until it keeps the local permit.
        let keeper = tokio::spawn(runner().run(ping(local.clone()).using(&shared)));
        until(async || local.waiting() == 1).await;
        drop(local_call);
        let local_call = occupy(&local).await;
        drop(shared_call);
        until(async || local.waiting() == 1).await;
        let shared_call = occupy(&shared).await;
        let heavy = tokio::spawn(runner().priority(1).run(ping(shared.weighted(2))));
        drop(local_call);
        tokio::time::sleep(millis(300)).await;
        go.wait().await;
        until(async || local.waiting() == 1).await;
        drop(shared_call);
        (keeper.await.unwrap(), heavy.await.unwrap())
    };
    let (inner, (keeper, heavy)) = soon(zip(holder, others)).await;
    assert!(inner.is_ok() && keeper.is_ok() && heavy.is_ok());
}
