//! Four processes against one provider that enforces its limits. Each process is this program again.

use std::io;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fanlane::{FailureKind, Rate, Usage, task};
use fanlane_redis::{Balance, Redis};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::process::Server;
use crate::support::{connect, millis, runner, until};

/// Set for a worker, to the addresses of the server and the provider, and its lease in milliseconds.
const WORKER: &str = "FANLANE_REDIS_WORKER";

const PER_SECOND: u64 = 100;
const BURST: f64 = 50.0;
const PERMITS: usize = 32;
const LATENCY: Duration = Duration::from_millis(100);
pub(crate) const ESTIMATE: u64 = 30;
/// About what the provider serves at its full rate.
pub(crate) const TOKENS_PER_SECOND: u64 = 20 * PER_SECOND;
const WORKERS: usize = 4;

/// A token bucket and a cap on concurrent calls.
#[derive(Default)]
struct Provider {
    bucket_used: f64,
    running: usize,
    accepted: Vec<Instant>,
    refused: u64,
    tokens: u64,
}

impl Provider {
    fn admit(&mut self, tokens: u64) -> bool {
        let now = Instant::now();
        let refill = self.accepted.last().map_or(0.0, |&last| (now - last).as_secs_f64());
        let bucket_used = (self.bucket_used - refill * PER_SECOND as f64).max(0.0) + 1.0;
        if bucket_used > BURST || self.running == PERMITS {
            self.refused += 1;
            return false;
        }
        (self.bucket_used, self.running) = (bucket_used, self.running + 1);
        self.tokens += tokens;
        self.accepted.push(now);
        true
    }
}

async fn serve(listener: TcpListener, provider: Arc<Mutex<Provider>>) -> io::Result<()> {
    loop {
        let (mut stream, provider) = (listener.accept().await?.0, provider.clone());
        tokio::spawn(async move {
            let tokens = stream.read_u64().await?;
            if provider.lock().unwrap().admit(tokens) {
                tokio::time::sleep(LATENCY).await;
                provider.lock().unwrap().running -= 1;
                stream.write_u64(tokens).await?;
            }
            io::Result::Ok(())
        });
    }
}

/// Calls the provider until the budget runs out.
async fn work(url: &str, provider: &str, lease: Duration) {
    let redis = Redis::connect(url).await.unwrap().lease(lease);
    // The end of its input is the signal to start.
    io::read_to_string(io::stdin()).unwrap();
    let gate = redis.resource("provider", PERMITS).rate(Rate::requests_per_minute(PER_SECOND * 60));
    let calls = (0..).map(|n: u64| {
        task(n, move |_| async move {
            let mut stream = TcpStream::connect(provider).await?;
            stream.write_u64(10 + n % 21).await?;
            stream.read_u64().await
        })
        .estimate(Usage::tokens(ESTIMATE))
        .usage(|used| Usage::tokens(used.map_or(0, |&tokens| tokens)))
    });
    let runner = runner(gate).budget(&redis.token_budget("fleet"));
    let failure = runner.parallel(calls).fail_fast().await.unwrap_err();
    assert_eq!(failure.kind(), FailureKind::Budget, "{failure}");
    redis.flush().await.unwrap();
}

struct Worker(Child);

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mishap {
    None,
    WorkerKilled,
    ServerRestarted,
}

#[allow(dead_code, reason = "the tests and the benchmark each read a part")]
pub(crate) struct Totals {
    /// Calls that the provider refused.
    pub(crate) refused: u64,
    /// Tokens that it served.
    pub(crate) tokens: u64,
    pub(crate) balance: Balance,
    /// The part of its rate that was used.
    pub(crate) used: f64,
}

/// Does a worker's job if this process is one, and says so.
pub(crate) async fn work_if_told() -> bool {
    let Ok(orders) = std::env::var(WORKER) else { return false };
    let [url, provider, lease] = Vec::from_iter(orders.split(' ')).try_into().unwrap();
    work(url, provider, millis(lease.parse().unwrap())).await;
    true
}

/// With these `arguments`, this program must come to [`work_if_told`].
pub(crate) async fn run(
    arguments: &[&str],
    mut server: Server,
    budget: u64,
    mishap: Mishap,
) -> Totals {
    let redis = connect(&server).await;
    redis.token_budget("fleet").create(budget).await.unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    // On a busy machine a short lease can end while its process lives.
    let lease = if mishap == Mishap::WorkerKilled { 2_000 } else { 15_000 };
    let orders = format!("{} {} {lease}", server.url(), listener.local_addr().unwrap());
    let provider = Arc::<Mutex<Provider>>::default();
    tokio::spawn(serve(listener, provider.clone()));

    let spawn = |_| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(arguments).env(WORKER, &orders);
        Worker(command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap())
    };
    let mut workers: Vec<_> = (0..WORKERS).map(spawn).collect();
    // All start together, however long each takes to load. The other two clients are this process's.
    let clients = || server.query::<String>(&["CLIENT", "LIST"]).unwrap().lines().count();
    until(async || clients() >= WORKERS + 2).await;
    for worker in &mut workers {
        drop(worker.0.stdin.take());
    }
    until(async || provider.lock().unwrap().tokens > budget / 3).await;
    match mishap {
        Mishap::None => {}
        Mishap::WorkerKilled => drop(workers.pop()),
        Mishap::ServerRestarted => server.restart(),
    }
    for worker in &mut workers {
        until(async || worker.0.try_wait().unwrap().is_some()).await;
        assert!(worker.0.wait().unwrap().success());
    }

    let balance = redis.token_budget("fleet").balance().await.unwrap();
    let Provider { accepted, refused, tokens, .. } = &*provider.lock().unwrap();
    // The rate in the steady state: after the opening burst, and before the budget binds.
    let steady = &accepted[BURST as usize..accepted.len() - PERMITS];
    let seconds = (steady[steady.len() - 1] - steady[0]).as_secs_f64();
    let used = (steady.len() - 1) as f64 / seconds / PER_SECOND as f64;
    Totals { refused: *refused, tokens: *tokens, balance, used }
}
