//! Wakes from another thread, real timers and loopback sockets. The runtime's own cost dominates
//! these, so the goal is a tie.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use futures::channel::oneshot;
use smol::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};

use crate::harness::Bench;
use crate::jobs::{answer, inputs};
use crate::peers::{self, InOrder};

const NAP: Duration = Duration::from_millis(1);
const SIZES: [(usize, usize); 2] = [(1_000, 64), (100_000, 10_000)];
const SOCKETS: usize = 64;

/// The system's scheduler changes its ways over seconds, so the contestants take turns.
const ROUNDS: usize = 8;

/// One row of `$count` jobs made by `$job`, with each contestant run by `$run`.
macro_rules! row {
    ($bench:expr, $name:expr, $count:expr, $lanes:expr, $run:expr, $job:expr) => {{
        let inputs = inputs($count);
        let answers: Vec<u64> = inputs.iter().copied().map(answer).collect();
        let mut row = $bench.row(format!("{} {}x{}", $name, $count, $lanes), $count, answers);
        for _ in 0..ROUNDS {
            row = row.ours(|| $run(fanlane::map(inputs.iter().copied(), $lanes, $job)));
            row = peers::all!(row, InOrder, $run, inputs.iter().copied().map($job), $lanes);
        }
        row.goal(1.0);
    }};
}

pub(crate) fn rows(bench: &mut Bench) {
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let _context = tokio.enter();

    for (name, sleeps) in [("thread", true), ("busy thread", false)] {
        let ask = answering_thread(sleeps);
        let from_thread = |input| {
            let (reply, answer) = oneshot::channel();
            ask.send((input, reply)).unwrap();
            async { answer.await.unwrap() }
        };
        for (count, lanes) in SIZES {
            let on_tokio = format!("{name} tokio");
            row!(bench, on_tokio, count, lanes, |run| tokio.block_on(run), from_thread);
            row!(bench, format!("{name} smol"), count, lanes, smol::block_on, from_thread);
        }
    }

    let tokio_nap = |input| async move {
        tokio::time::sleep(NAP).await;
        answer(input)
    };
    let smol_nap = |input| async move {
        smol::Timer::after(NAP).await;
        answer(input)
    };
    for (count, lanes) in SIZES {
        row!(bench, "timers tokio", count, lanes, |run| tokio.block_on(run), tokio_nap);
        row!(bench, "timers smol", count, lanes, smol::block_on, smol_nap);
    }

    let connect = echo_server();
    let tokio_sockets = &Mutex::new(Vec::from_iter(
        (0..SOCKETS).map(|_| tokio::net::TcpStream::from_std(connect()).unwrap()),
    ));
    let smol_sockets =
        &Mutex::new(Vec::from_iter((0..SOCKETS).map(|_| smol::Async::new(connect()).unwrap())));
    macro_rules! echo {
        ($sockets:expr) => {
            |input: u64| async move {
                let (mut socket, mut reply) = ($sockets.lock().unwrap().pop().unwrap(), [0; 8]);
                socket.write_all(&input.to_le_bytes()).await.unwrap();
                socket.read_exact(&mut reply).await.unwrap();
                $sockets.lock().unwrap().push(socket);
                answer(u64::from_le_bytes(reply))
            }
        };
    }
    row!(bench, "sockets tokio", 1_000, SOCKETS, |run| tokio.block_on(run), echo!(tokio_sockets));
    row!(bench, "sockets smol", 1_000, SOCKETS, smol::block_on, echo!(smol_sockets));
}

/// A thread that answers at once, until the sender is dropped. Between questions it `sleeps`, and
/// then the row is mostly the time that the system takes to wake a thread. Otherwise it spins.
fn answering_thread(sleeps: bool) -> mpsc::Sender<(u64, oneshot::Sender<u64>)> {
    let (ask, questions) = mpsc::channel::<(u64, oneshot::Sender<u64>)>();
    std::thread::spawn(move || {
        loop {
            match if sleeps { questions.recv().map_err(Into::into) } else { questions.try_recv() } {
                Ok((input, reply)) => _ = reply.send(answer(input)),
                Err(mpsc::TryRecvError::Empty) => std::hint::spin_loop(),
                Err(mpsc::TryRecvError::Disconnected) => return,
            }
        }
    });
    ask
}

/// Returns the means to open a connection to a new server on loopback.
fn echo_server() -> impl Fn() -> TcpStream {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    move || {
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (mut server, _) = listener.accept().unwrap();
        std::thread::spawn(move || {
            let mut message = [0; 8];
            while server.read_exact(&mut message).and_then(|()| server.write_all(&message)).is_ok()
            {
            }
        });
        client.set_nonblocking(true).unwrap();
        client
    }
}
