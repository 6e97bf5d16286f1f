//! Decisions a second through each shared gate, beside calls a second of a script that does
//! nothing, on one connection to a `redis-server` that this starts on loopback. Then how much of
//! a provider's rate four processes use between them.

#[allow(dead_code)]
#[path = "../tests/server/process.rs"]
mod process;
#[allow(dead_code)]
#[path = "../tests/server/support.rs"]
mod support;
#[path = "../tests/server/workers.rs"]
mod workers;

use std::time::{Duration, Instant};

use fanlane::gate::GateHandle;
use fanlane::{Rate, Usage, task};
use fanlane_redis::Redis;
use workers::{Mishap, Totals};

const TIME: Duration = Duration::from_secs(2);

/// The part of a provider's rate that processes should use between them.
const GOAL: f64 = 0.9;

/// Input that lasts for `TIME`.
fn for_a_while(began: Instant) -> impl Iterator<Item = ()> {
    std::iter::repeat(()).take_while(move |()| began.elapsed() < TIME)
}

async fn bare_calls(url: String, lanes: usize) -> f64 {
    let client = redis::Client::open(url).unwrap();
    let connection = &client.get_multiplexed_async_connection().await.unwrap();
    let (script, began) = (&redis::Script::new("return 1"), Instant::now());
    let call = |()| async move { script.invoke_async::<_, u8>(&mut connection.clone()).await };
    let calls = fanlane::try_map(for_a_while(began), lanes, call).await.unwrap();
    calls.len() as f64 / began.elapsed().as_secs_f64()
}

async fn decisions(gate: &GateHandle, lanes: usize) -> f64 {
    let (runner, began) = (fanlane_tokio::runner().concurrency(lanes).using(gate), Instant::now());
    let call = |()| task("call", |_| async { Ok::<_, ()>(()) }).estimate(Usage::tokens(10));
    let calls = runner.parallel(for_a_while(began).map(call)).fail_fast().await.unwrap();
    calls.len() as f64 / began.elapsed().as_secs_f64()
}

async fn print_decisions() {
    let server = process::Server::start(&[]);
    let redis = Redis::connect(server.url()).await.unwrap();
    let budget = redis.token_budget("budget");
    budget.create(1 << 50).await.unwrap();
    // Far from binding, with a period short enough for its log to fill.
    let rate = Rate::requests_per_second(1 << 30).and(Rate::tokens(1 << 40, TIME / 2));
    let (cap, metered) = (redis.resource("cap", 1_000), redis.resource("rate", 1_000).rate(rate));
    let gates =
        [("cap", cap.as_ref()), ("cap and rates", metered.as_ref()), ("budget", budget.as_ref())];

    println!("{:16} {:>12} {:>12}", "a second", "1 lane", "64 lanes");
    let bare = [bare_calls(server.url(), 1).await, bare_calls(server.url(), 64).await];
    println!("{:16} {:12.0} {:12.0}", "bare script", bare[0], bare[1]);
    for (name, gate) in gates {
        println!("{name:16} {:12.0} {:12.0}", decisions(gate, 1).await, decisions(gate, 64).await);
    }
}

async fn print_utilisation() {
    println!("\n{:16} {:>12} {:>12} {:>12}", "four processes", "refused", "of capacity", "goal");
    for (name, mishap) in [
        ("calm", Mishap::None),
        ("one killed", Mishap::WorkerKilled),
        ("server restarted", Mishap::ServerRestarted),
    ] {
        let server = process::Server::start(&["--appendonly", "yes", "--appendfsync", "always"]);
        let budget = 8 * workers::TOKENS_PER_SECOND;
        let Totals { refused, used, .. } = workers::run(&[], server, budget, mishap).await;
        let verdict = if used >= GOAL { "met" } else { "MISSED" };
        println!("{name:16} {refused:12} {:11.1}% {:11.0}% {verdict}", 100.0 * used, 100.0 * GOAL);
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    if !workers::work_if_told().await {
        print_decisions().await;
        print_utilisation().await;
    }
}
