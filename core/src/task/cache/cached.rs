//! The work of a cached task.

use core::pin::Pin;
use core::task::{Context, Poll, Waker, ready};

use super::flights::{Obstacle, Role, Ticket};
use super::{Answer, Cache, CacheKey};
use crate::clock::{Nanos, nanos};
use crate::sync::Arc;
use crate::work::{Attempted, Call, Signal, Work};
use crate::{Failure, FailureKind, Task};

impl<W: Work<Output = T, Error = E>, T: Clone, E> Task<W> {
    /// Takes its value from `cache` if a task with the same `key` has succeeded or is under way.
    ///
    /// Such a hit makes no attempt, passes no gate and has no usage. A value is shared only once
    /// it has passed all its task's validators, and a hit must pass those added after this call.
    /// If the task that makes the call fails or is dropped, one that was waiting takes over.
    ///
    /// Tasks made by [`once`](crate::once) or given an
    /// [idempotency key](Self::idempotency_key) ignore it.
    pub fn cached(mut self, cache: &Cache<T>, key: CacheKey) -> Task<Cached<W, T>> {
        self.spec.shared = true;
        let routes = self.spec.rare.as_ref().map_or(0, |rare| rare.fallbacks.len());
        let part = Part {
            cache: cache.clone(),
            key: Arc::new(key),
            ticket: None,
            stage: Stage::Looking,
            candidate: None,
            obstacle: Obstacle::default(),
        };
        self.wrap(|work| Cached { work, part, routes })
    }
}

pin_project_lite::pin_project! {
    /// The work of [`Task::cached`].
    pub struct Cached<W, T> {
        // Before `part`, so that a call is dropped before another task takes over.
        #[pin]
        work: W,
        part: Part<T>,
        // The number of fallbacks within `work`.
        routes: usize,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Looking,
    /// It has been given a value, which its validators may yet reject.
    Served,
    /// It has no value from this cache, and has not started an attempt.
    Missed,
    Calling,
}

/// One task's part in a cache.
struct Part<T> {
    cache: Cache<T>,
    key: Arc<CacheKey>,
    /// Present while the cache may hold something under it.
    ticket: Option<Ticket>,
    stage: Stage,
    /// The last attempt's value, until it is accepted or rejected.
    candidate: Option<Answer<T>>,
    /// What the cache was last told that this task waits for.
    obstacle: Obstacle,
}

impl<T: Clone> Part<T> {
    fn look_up(&mut self, now: Nanos, waker: &Waker) -> Poll<Option<Arc<Answer<T>>>> {
        let mut store = self.cache.store.lock();
        let ticket = *self.ticket.get_or_insert_with(|| {
            store.tickets_issued += 1;
            store.tickets_issued
        });
        let delivered = store.delivered.remove(&ticket);
        if let Some(answer) = delivered.or_else(|| store.shelf.get(&self.key, now).cloned()) {
            self.stage = Stage::Served;
            return Poll::Ready(Some(answer));
        }
        let role = store.flights.join(&self.key, ticket, waker);
        drop(store);
        if let Role::Follower(obstacle) = role {
            if !obstacle.may_wait_for(waker) {
                return Poll::Pending;
            }
            self.cache.update(|store, woken| store.flights.leave(&self.key, ticket, woken));
        }
        self.stage = Stage::Missed;
        Poll::Ready(None)
    }

    fn begin_call(&mut self) {
        let stage = core::mem::replace(&mut self.stage, Stage::Calling);
        if stage != Stage::Calling && self.ticket.is_some() {
            self.cache.store.lock().misses += 1;
        }
    }

    fn propose(&mut self, value: &T, call: &Call<'_>) {
        if self.ticket.is_some() && !call.has_side_effect() {
            let served_by = call.notes.as_ref().and_then(|notes| notes.served_by.clone());
            self.candidate = Some(Answer { value: value.clone(), served_by });
        }
    }

    fn accept(&mut self, now: Nanos) {
        let Some(ticket) = self.ticket else { return };
        let answer = self.candidate.take().map(Arc::new);
        let _displaced = self.cache.update(|store, woken| {
            store.hits += u64::from(self.stage == Stage::Served);
            let answer = answer.as_ref().filter(|_| store.flights.is_led_by(&self.key, ticket))?;
            let followers = store.flights.end(&self.key, woken);
            store.delivered.extend(followers.into_iter().map(|ticket| (ticket, answer.clone())));
            let expires = now.saturating_add(self.cache.lifetime);
            store.shelf.insert(self.key.clone(), answer.clone(), expires)
        });
        self.withdraw();
    }
}

impl<T> Part<T> {
    fn set_obstacle(&mut self, obstacle: Obstacle) {
        let Some(ticket) = self.ticket.filter(|_| !self.obstacle.is(&obstacle)) else { return };
        self.obstacle.clone_from(&obstacle);
        self.cache.update(|store, woken| {
            store.flights.set_obstacle((&self.key, ticket), obstacle, woken)
        });
    }

    fn withdraw(&mut self) {
        self.set_obstacle(Obstacle::default());
        let Some(ticket) = self.ticket.take() else { return };
        self.cache.update(|store, woken| {
            store.flights.leave(&self.key, ticket, woken);
            store.delivered.remove(&ticket)
        });
    }
}

impl<T> Drop for Part<T> {
    fn drop(&mut self) {
        self.withdraw();
    }
}

impl<W: Work<Output = T>, T: Clone> Work for Cached<W, T> {
    type Output = T;
    type Error = W::Error;

    fn poll(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Attempted<T, W::Error>> {
        let this = self.project();
        this.part.begin_call();
        this.part.set_obstacle(Obstacle {
            is_run: call.spec.is_some_and(|spec| spec.nested),
            ..Obstacle::default()
        });
        let value = ready!(this.work.poll(call, cx))?;
        this.part.propose(&value, call);
        Poll::Ready(Ok(value))
    }

    fn signal(self: Pin<&mut Self>, signal: &mut Signal<'_>) {
        let this = self.project();
        this.work.signal(signal);
        match *signal {
            Signal::Accepted { now } => this.part.accept(nanos(now)),
            Signal::Waiting { gate, frees_lane: needs_lane } => {
                this.part.set_obstacle(Obstacle {
                    gate: Some(gate.clone()),
                    needs_lane,
                    is_run: false,
                });
            }
            Signal::Failed(_) => this.part.candidate = None,
            Signal::FallBack(route) if route > *this.routes => this.part.withdraw(),
            _ => {}
        }
    }

    fn poll_shared(
        self: Pin<&mut Self>,
        call: &mut Call<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Attempted<T, W::Error>>> {
        let this = self.project();
        if call.has_side_effect() {
            return Poll::Ready(None);
        }
        if call.now.is_none() && this.part.cache.expires() {
            return Poll::Ready(Some(Err(Failure::new(FailureKind::NoClock)
                .with_reason("an untimed runner cannot tell when a cached result expires"))));
        }
        if this.part.stage == Stage::Looking {
            if let Some(answer) = ready!(this.part.look_up(call.now.unwrap_or(0), cx.waker())) {
                answer.served_by.iter().for_each(|name| call.served_by(name));
                return Poll::Ready(Some(Ok(answer.value.clone())));
            }
        }
        // The work may have a cache of its own.
        let found = ready!(this.work.poll_shared(call, cx));
        if let Some(Ok(value)) = &found {
            this.part.propose(value, call);
        }
        Poll::Ready(found)
    }
}

opaque_debug!(Cached<W, T>);
