//! The background task that makes a gate's calls, one at a time, for as long as it has any to make.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::{Duration, Instant};

use event_listener::Event;
use fanlane::gate::Capacity;
use futures_lite::future::{Boxed, or};

use crate::circles::{self, Registration};
use crate::client::Flush;
use crate::client_state::ClientState;
use crate::limit::RemoteLimit;
use crate::link::{Link, lock, micros, unique_id};
use crate::{Error, Redis};

/// What a gate's handles, waiters and background task share.
pub(crate) struct Session<B: RemoteLimit> {
    pub(crate) name: String,
    /// The server, the kind of gate and its name.
    pub(crate) place: String,
    pub(crate) link: Link,
    /// Its total is the one in the server's latest reply.
    pub(crate) capacity: Capacity,
    /// Tells this session from every other, in any process.
    id: String,
    _registration: Registration,
    lease: Duration,
    calls_made: AtomicU64,
    state: Mutex<State<B>>,
    call_is_due: Event,
    call_ended: Event,
}

struct State<B: RemoteLimit> {
    client: ClientState<B>,
    is_driven: bool,
}

impl<B: RemoteLimit> Session<B> {
    /// The session that `redis` has for this `kind` and `name`, or else a new one.
    pub(crate) fn open(redis: &Redis, kind: &'static str, name: &str, limit: B) -> Arc<Self> {
        let place = format!("{} {kind} {name}", redis.server);
        redis.session(place.clone(), || {
            let (id, capacity) = (unique_id(), Capacity::new(u64::MAX));
            Self {
                name: name.into(),
                place,
                link: redis.link.clone(),
                _registration: Registration::new(&redis.link, kind, name, &capacity),
                capacity,
                id,
                lease: redis.lease,
                calls_made: AtomicU64::new(0),
                state: Mutex::new(State {
                    client: ClientState::new(name, limit, redis.lease, redis.outage_timeout),
                    is_driven: false,
                }),
                call_is_due: Event::new(),
                call_ended: Event::new(),
            }
        })
    }

    /// For a look, or a change that gives no reason for a call.
    pub(crate) fn with<R>(&self, change: impl FnOnce(&mut ClientState<B>) -> R) -> R {
        self.with_state(|state| change(&mut state.client))
    }

    fn with_state<R>(&self, change: impl FnOnce(&mut State<B>) -> R) -> R {
        let mut state = lock(&self.state);
        let result = change(&mut state);
        let woken = std::mem::take(&mut state.client.woken);
        drop(state);
        woken.into_iter().for_each(Waker::wake);
        result
    }

    /// Changes the client, and sees to any call that this makes due.
    pub(crate) fn update<R>(self: &Arc<Self>, change: impl FnOnce(&mut ClientState<B>) -> R) -> R {
        let (result, needs_driver, is_sooner) = self.with_state(|state| {
            let before = state.client.next_call();
            let result = change(&mut state.client);
            let after = state.client.next_call();
            let needs_driver = after.is_some() && !std::mem::replace(&mut state.is_driven, true);
            (result, needs_driver, after != before)
        });
        if needs_driver {
            self.link.runtime.spawn(Driver(Some(self.clone())).run());
        } else if is_sooner {
            self.call_is_due.notify(1);
        }
        result
    }

    async fn call(&self) {
        let serial = self.calls_made.fetch_add(1, Ordering::Relaxed) + 1;
        let (call, sent) = self.with(|client| {
            let mut call = client.limit.call(&self.name, &self.id);
            call.arg(&self.id).arg(serial).arg(micros(self.lease));
            let sent = client.send(&mut call);
            (call, sent)
        });
        let reply = self.link.call(&self.name, call).await;
        if let Ok(([_, _, total], _)) = reply {
            self.capacity.set_total(total);
        }
        let is_blocked = self.with(|client| {
            client.receive(sent, reply);
            client.is_blocked()
        });
        if is_blocked {
            circles::watch(&self.link);
        }
        self.call_ended.notify(usize::MAX);
    }
}

impl<B: RemoteLimit> Flush for Session<B> {
    fn flush(self: Arc<Self>) -> Boxed<Result<(), Error>> {
        let version = self.update(ClientState::begin_flush);
        Box::pin(async move {
            let Some(version) = version else { return Ok(()) };
            loop {
                let call_ended = self.call_ended.listen();
                if let Some(result) = self.with(|client| client.flushed(version)) {
                    return result;
                }
                call_ended.await;
            }
        })
    }
}

/// Holds the session until the work is done, to tell if the runtime drops the task sooner.
struct Driver<B: RemoteLimit>(Option<Arc<Session<B>>>);

impl<B: RemoteLimit> Driver<B> {
    async fn run(mut self) {
        while let Some(session) = &self.0 {
            let changed = session.call_is_due.listen();
            let due = session.with_state(|state| {
                // With no handle left, the lease is all that remains to count on.
                let gives_up = Arc::strong_count(session) == 1 && state.client.has_lost_hope();
                let due = state.client.next_call().filter(|_| !gives_up);
                state.is_driven = due.is_some();
                due
            });
            match due {
                None => self.0 = None,
                Some(at) if at > Instant::now() => {
                    or(changed, session.link.runtime.sleep_until(at)).await;
                }
                Some(_) => {
                    drop(changed);
                    session.call().await;
                }
            }
        }
    }
}

impl<B: RemoteLimit> Drop for Driver<B> {
    fn drop(&mut self) {
        let Some(session) = &self.0 else { return };
        session.with_state(|state| {
            state.is_driven = false;
            state.client.abandon();
        });
        session.call_ended.notify(usize::MAX);
    }
}
