//! The server on a loopback port of its own, with a backend that counts its calls.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fanlane::Resource;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinHandle;

use crate::api::{Query, SHARDS, serve};

/// Ends a test that would otherwise hang.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Calls {
    running: AtomicUsize,
    peak: AtomicUsize,
}

struct Running(Arc<Calls>);

impl Running {
    fn new(calls: &Arc<Calls>) -> Self {
        calls.peak.fetch_max(calls.running.fetch_add(1, Relaxed) + 1, Relaxed);
        Self(calls.clone())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, Relaxed);
    }
}

struct Server {
    address: SocketAddr,
    calls: Arc<Calls>,
    stop: oneshot::Sender<()>,
    ended: JoinHandle<io::Result<()>>,
}

/// Starts a server whose backend answers a term once the future that `work` makes for it has ended.
async fn start<W: Future<Output = ()> + Send>(
    limit: &Resource,
    work: impl Fn(&str) -> W + Clone + Send + Sync + 'static,
) -> Server {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, calls) = (listener.local_addr().unwrap(), Arc::<Calls>::default());
    let counted = calls.clone();
    let backend = tower::service_fn(move |Query { term, .. }| {
        let (running, work) = (Running::new(&counted), work(&term));
        async move {
            work.await;
            drop(running);
            io::Result::Ok(term)
        }
    });
    let (stop, stopped) = oneshot::channel();
    let ended = tokio::spawn(serve(listener, backend, limit.clone(), async { _ = stopped.await }));
    Server { address, calls, stop, ended }
}

/// Starts a server whose calls end only once the semaphore is closed, and lists their terms as they begin.
async fn start_held(limit: &Resource) -> (Server, Arc<Semaphore>, Arc<Mutex<Vec<String>>>) {
    let (hold, begun) = (Arc::new(Semaphore::new(0)), Arc::<Mutex<Vec<String>>>::default());
    let (held, terms) = (hold.clone(), begun.clone());
    let work = move |term: &str| {
        terms.lock().unwrap().push(term.into());
        let held = held.clone();
        async move { _ = held.acquire().await }
    };
    (start(limit, work).await, hold, begun)
}

/// Sends a request such as `GET /search/a`, and gives the response's status.
async fn send(address: SocketAddr, request: &str, tenant: &str) -> u16 {
    let exchange = async {
        let mut socket = TcpStream::connect(address).await?;
        let head = format!(
            "{request} HTTP/1.1\r\nhost: test\r\nx-tenant: {tenant}\r\nconnection: close\r\n\r\n"
        );
        socket.write_all(head.as_bytes()).await?;
        let mut response = String::new();
        socket.read_to_string(&mut response).await.map(|_| response)
    };
    let response = tokio::time::timeout(PATIENCE, exchange).await.unwrap().unwrap();
    response.split(' ').nth(1).unwrap().parse().unwrap()
}

async fn until(is_so: impl Fn() -> bool) {
    let wait = async {
        while !is_so() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.unwrap();
}

#[test]
fn a_flood_is_shed_while_a_quiet_tenant_is_served_in_level_memory() {
    // Allocations are counted by thread, so the server and its clients share one.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let limit = Resource::new("backend", 4).max_waiting(32);
    let server = runtime.block_on(start(&limit, |_| tokio::time::sleep(Duration::from_millis(2))));
    let wave = |requests: usize| {
        let flood =
            fanlane::map(0..requests, 64, |_| send(server.address, "GET /search/a", "flood"));
        let quiet = fanlane::map(0..20, 1, |_| send(server.address, "GET /search/b", "quiet"));
        let both =
            async { tokio::time::timeout(PATIENCE, async { tokio::join!(flood, quiet) }).await };
        let (flood, quiet) = runtime.block_on(both).unwrap();
        assert_eq!(quiet, [200; 20]);
        assert!(flood.contains(&503) && flood.iter().all(|status| [200, 503].contains(status)));
    };
    let short = allocation_counter::measure(|| wave(300));
    let long = allocation_counter::measure(|| wave(1_500));

    assert_eq!((server.calls.peak.load(Relaxed), limit.in_use(), limit.waiting()), (4, 0, 0));
    assert!(long.bytes_max < 2 * short.bytes_max, "{short:?}, then {long:?}");
    assert!(long.bytes_current < 32 * 1_500, "each request leaves bytes behind: {long:?}");
}

#[tokio::test]
async fn a_search_passes_the_exports_that_wait() {
    let limit = Resource::new("backend", 1);
    let (server, hold, begun) = start_held(&limit).await;
    let exports = fanlane::map(0..3, 3, |_| send(server.address, "GET /export/slow", "acme"));
    let search = async {
        until(|| limit.waiting() == 3 * SHARDS - 1).await;
        send(server.address, "GET /search/urgent", "acme").await
    };
    let release = async {
        until(|| limit.waiting() == 4 * SHARDS - 1).await;
        hold.close();
    };
    assert_eq!(tokio::join!(exports, search, release), (vec![200; 3], 200, ()));
    assert_eq!(begun.lock().unwrap()[1..=SHARDS], ["urgent"; SHARDS]);
}

#[tokio::test]
async fn the_limit_changes_under_a_request_in_progress() {
    let limit = Resource::new("backend", 1);
    let (server, hold, _) = start_held(&limit).await;
    let change = async {
        until(|| limit.waiting() == SHARDS - 1).await;
        assert_eq!(send(server.address, "PUT /limit/0", "operator").await, 400);
        assert_eq!(send(server.address, "PUT /limit/3", "operator").await, 204);
        until(|| server.calls.running.load(Relaxed) == 3).await;
        hold.close();
    };
    assert_eq!(tokio::join!(send(server.address, "GET /search/a", "acme"), change).0, 200);
    assert_eq!(server.calls.peak.load(Relaxed), 3);
}

#[tokio::test]
async fn a_client_that_leaves_gives_back_its_permits_and_places() {
    let limit = Resource::new("backend", 1);
    let (server, ..) = start_held(&limit).await;
    tokio::select! {
        status = send(server.address, "GET /search/a", "acme") => panic!("answered with {status}"),
        () = until(|| limit.waiting() == SHARDS - 1) => {}
    }
    let left = std::time::Instant::now();
    until(|| (limit.in_use(), limit.waiting()) == (0, 0)).await;
    assert!(left.elapsed() < Duration::from_secs(25), "only the deadline ended the request");
}

#[tokio::test]
async fn a_shutdown_answers_the_requests_in_progress() {
    let limit = Resource::new("backend", 1);
    let (Server { address, stop, ended, .. }, hold, _) = start_held(&limit).await;
    let shut_down = async {
        until(|| limit.waiting() == SHARDS - 1).await;
        stop.send(()).unwrap();
        // The port can be bound again once the server has stopped accepting.
        until(|| std::net::TcpListener::bind(address).is_ok()).await;
        assert!(!ended.is_finished());
        hold.close();
        tokio::time::timeout(PATIENCE, ended).await.unwrap().unwrap().unwrap();
    };
    assert_eq!(tokio::join!(send(address, "GET /search/a", "acme"), shut_down).0, 200);
}
