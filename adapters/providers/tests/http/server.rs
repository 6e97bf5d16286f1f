//! An HTTP server on loopback that answers from a script, and can misbehave.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::{thread, time::Duration};

use async_channel::{Receiver, Sender, unbounded};
use serde_json::Value;

#[derive(Clone, Debug)]
pub(crate) enum Act {
    Reply {
        status: u16,
        headers: String,
        body: String,
    },
    /// A response in these pieces, with a pause before each. Unless it is closed, it never ends.
    Pieces {
        pieces: Vec<Vec<u8>>,
        pause: Duration,
        is_closed: bool,
    },
    /// Whatever the function makes of the request's body.
    Depending(fn(&Value) -> Act),
    /// Sends these bytes and closes.
    Raw(&'static str),
    /// Sends these bytes, then nothing until the client leaves.
    Stall(&'static str),
    /// A body that never ends.
    Flood,
    Reset,
}

pub(crate) fn reply(status: u16, body: impl ToString) -> Act {
    Act::Reply { status, headers: String::new(), body: body.to_string() }
}

/// A body that reaches the client in pieces of `size` bytes.
pub(crate) fn in_pieces(body: impl AsRef<[u8]>, size: usize) -> Act {
    let pieces = body.as_ref().chunks(size).map(Vec::from).collect();
    Act::Pieces { pieces, pause: Duration::ZERO, is_closed: true }
}

impl Act {
    pub(crate) fn header(mut self, name: &str, value: &str) -> Self {
        if let Self::Reply { headers, .. } = &mut self {
            *headers += &format!("{name}: {value}\r\n");
        }
        self
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Seen {
    pub(crate) path: String,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: Value,
}

pub(crate) struct Server {
    pub(crate) url: String,
    /// Gets a message when a stall begins, and another when its client has left.
    pub(crate) stalls: Receiver<()>,
    state: Arc<State>,
}

struct State {
    script: Vec<Act>,
    seen: Mutex<Vec<Seen>>,
    connections: AtomicUsize,
    stalls: Sender<()>,
}

impl Server {
    /// Acts out `script`, one act for each request, and then repeats the last.
    pub(crate) fn start(script: impl IntoIterator<Item = Act>) -> Self {
        Self::start_for(usize::MAX, script)
    }

    /// Like `start`, but refuses connections after this many.
    pub(crate) fn start_for(connections: usize, script: impl IntoIterator<Item = Act>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, stalls) = unbounded();
        let state = Arc::new(State {
            script: Vec::from_iter(script),
            seen: Mutex::default(),
            connections: AtomicUsize::new(0),
            stalls: sender,
        });
        let shared = state.clone();
        thread::spawn(move || {
            let serve = |socket| {
                shared.connections.fetch_add(1, Ordering::Relaxed);
                let state = shared.clone();
                thread::spawn(move || state.serve(socket));
            };
            listener.incoming().flatten().take(connections - 1).for_each(serve);
            let (last, _) = listener.accept().unwrap();
            drop(listener);
            serve(last);
        });
        Self { url, stalls, state }
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.state.seen.lock().unwrap().clone()
    }

    pub(crate) fn connections(&self) -> usize {
        self.state.connections.load(Ordering::Relaxed)
    }
}

impl State {
    fn serve(&self, mut socket: TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let mut reader = BufReader::new(socket.try_clone()?);
        loop {
            let request = read_request(&mut reader)?;
            let act = {
                let mut seen = self.seen.lock().unwrap();
                let act = match &self.script[seen.len().min(self.script.len() - 1)] {
                    Act::Depending(choose) => choose(&request.body),
                    act => act.clone(),
                };
                seen.push(request);
                act
            };
            match act {
                Act::Depending(_) => unreachable!("the act has been chosen"),
                Act::Pieces { pieces, pause, is_closed } => {
                    socket.write_all(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")?;
                    for piece in pieces.into_iter().chain(is_closed.then(Vec::new)) {
                        thread::sleep(pause);
                        let size = format!("{:x}\r\n", piece.len());
                        socket.write_all(&[size.as_bytes(), &piece, b"\r\n"].concat())?;
                    }
                }
                Act::Reply { status, headers, body } => {
                    let length = body.len();
                    let head =
                        format!("HTTP/1.1 {status} X\r\ncontent-length: {length}\r\n{headers}");
                    socket.write_all(format!("{head}\r\n{body}").as_bytes())?;
                }
                Act::Raw(bytes) => return socket.write_all(bytes.as_bytes()),
                Act::Stall(bytes) => {
                    socket.write_all(bytes.as_bytes())?;
                    _ = self.stalls.try_send(());
                    _ = io::copy(&mut reader, &mut io::sink());
                    _ = self.stalls.try_send(());
                    return Ok(());
                }
                Act::Flood => {
                    socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                    io::copy(&mut io::repeat(b' '), &mut socket)?;
                }
                Act::Reset => {
                    return socket2::SockRef::from(&socket).set_linger(Some(Duration::ZERO));
                }
            }
        }
    }
}

fn read_request(reader: &mut BufReader<TcpStream>) -> io::Result<Seen> {
    // Anything else, such as a TLS greeting, gets the connection closed.
    if !reader.fill_buf()?.starts_with(b"P") {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let path = lines.next().and_then(|line| Some(line.split(' ').nth(1)?.to_owned()));
    let headers: BTreeMap<String, String> = lines
        .filter_map(|line| line.split_once(": ").map(|(name, value)| (name.into(), value.into())))
        .collect();
    let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
    let body = serde_json::from_reader(reader.take(length))?;
    Ok(Seen { path: path.unwrap_or_default(), headers, body })
}
