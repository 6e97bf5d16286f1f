//! A journal whose entries are in Redis. Whatever has queued up meanwhile is one script call.

mod batch;
mod claims;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fanlane::Journal;
use fanlane::journal::{self, Answer, Command, Reply, Store};
use futures_lite::future::Boxed;

use crate::client::Flush;
use crate::link::{Link, REDIAL, lock, unique_id};
use crate::{Error, Redis};
use batch::{Line, Sender};
use claims::{Claims, LONGEST_LEASE};

/// These bound how long a script holds the server.
const MOST_COMMANDS: usize = 256;
const MOST_BYTES: usize = 4 << 20;

impl Redis {
    /// The [`Journal`] called `name`, which every process that names it shares.
    ///
    /// Its commands go in batches of up to 256, and one that is repeated takes effect once. An
    /// outage is waited out for the run's patience, and a server that is full stops the run.
    ///
    /// If a process dies, others take over its calls after 5 seconds, or after its
    /// [lease](Self::lease) if that is shorter.
    ///
    /// ```no_run
    /// # async fn example(redis: fanlane_redis::Redis) {
    /// let runner = fanlane_tokio::runner().journal(&redis.journal("reviews"));
    /// # }
    /// ```
    pub fn journal(&self, name: &str) -> Journal {
        let id = unique_id();
        let session = self.session(format!("journal {id}"), || Session {
            name: name.into(),
            id,
            link: self.link.clone(),
            calls_made: AtomicU64::new(0),
            state: Mutex::default(),
            began: Instant::now(),
            lease: self.lease.min(LONGEST_LEASE),
            claims: Mutex::new(Claims::new()),
        });
        Journal::new(SharedStore(session))
    }
}

struct SharedStore(Arc<Session>);

impl Store for SharedStore {
    fn submit(&self, command: Command, reply: Reply) {
        self.0.submit(command, reply);
    }
}

struct Session {
    name: String,
    /// Tells this session from every other, in any process.
    id: String,
    link: Link,
    calls_made: AtomicU64,
    state: Mutex<State>,
    began: Instant,
    lease: Duration,
    claims: Mutex<Claims>,
}

#[derive(Default)]
struct State {
    queue: VecDeque<(Command, Waiter)>,
    is_driven: bool,
}

/// A command stays queued after its waiter has given up, so that a paid result is still kept.
struct Waiter {
    reply: Option<Reply>,
    since: Instant,
}

impl Waiter {
    fn take_if_out_of_patience(&mut self) -> Option<Reply> {
        self.reply.take_if(|reply| self.since.elapsed() >= reply.patience())
    }
}

impl Session {
    fn submit(self: &Arc<Self>, command: Command, reply: Reply) {
        if let Command::Watch { at_most, .. } = command {
            return self.watch(at_most, reply);
        }
        self.follow_claims(&command);
        let mut state = lock(&self.state);
        state.queue.push_back((command, Waiter { reply: Some(reply), since: Instant::now() }));
        let needs_driver = !std::mem::replace(&mut state.is_driven, true);
        drop(state);
        if needs_driver {
            self.link.runtime.spawn(Driver(Some(self.clone())).run());
        }
    }

    /// Takes the next call's commands. If there are none, the driver's work is done.
    fn next_batch(&self) -> (Vec<Command>, Vec<Waiter>) {
        let (mut state, mut bytes) = (lock(&self.state), 0);
        let fits = |(command, _): &&(Command, Waiter)| {
            if let Command::Put { entry, .. } = command {
                bytes += entry.value.len();
            }
            // A command that forgets takes many calls, so it goes alone.
            bytes <= MOST_BYTES && !batch::forgets(command)
        };
        let count = state.queue.iter().take(MOST_COMMANDS).take_while(fits).count();
        let count = count.max(1).min(state.queue.len());
        state.is_driven = count > 0;
        state.queue.drain(..count).unzip()
    }

    async fn serve(self: &Arc<Self>, commands: &[Command], mut waiters: Vec<Waiter>) {
        let lines = self.carry_out(commands, &mut waiters).await;
        if lines.is_err() {
            lock(&self.claims).disown();
        }
        let mut lines = lines.map(Vec::into_iter);
        let unreadable = || Error::record(&self.name, "an entry is not as it was written");
        for (command, waiter) in commands.iter().zip(waiters) {
            let answer: Result<Answer, Error> = match &mut lines {
                Ok(lines) => lines
                    .next()
                    .and_then(|line| batch::answer(command, line))
                    .ok_or_else(unreadable),
                Err(error) => Err(error.clone()),
            };
            if let Some(reply) = waiter.reply {
                reply.send(answer.map_err(|error| self.error(&error)));
            }
        }
    }

    async fn carry_out(
        self: &Arc<Self>,
        commands: &[Command],
        waiters: &mut [Waiter],
    ) -> Result<Vec<Line>, Error> {
        let mut lines = self.call(commands, "0", waiters).await?;
        while let ([command], [(count, cursor)]) = (commands, &lines[..])
            && batch::forgets(command)
            && let [cursor] = &cursor[..]
            && cursor != b"0"
        {
            let mut next = self.call(commands, &String::from_utf8_lossy(cursor), waiters).await?;
            next.iter_mut().for_each(|line| line.0 += count);
            lines = next;
        }
        Ok(lines)
    }

    /// Repeats one call for as long as the server is away and anybody could want its effect.
    async fn call(
        self: &Arc<Self>,
        commands: &[Command],
        cursor: &str,
        waiters: &mut [Waiter],
    ) -> Result<Vec<Line>, Error> {
        let serial = self.calls_made.fetch_add(1, Ordering::Relaxed) + 1;
        let claimant = lock(&self.claims).claimant.clone();
        let sender = self.sender(serial, &claimant);
        loop {
            let call = batch::call(&sender, commands, cursor);
            let error = match self.link.invoke(&self.name, call).await {
                Err(error) if error.is_outage() => error,
                result => return result,
            };
            let is_awaited = self.fail_impatient(waiters, &error);
            if !is_awaited && Arc::strong_count(self) == 1 {
                return Err(error);
            }
            self.link.runtime.sleep_until(Instant::now() + REDIAL).await;
        }
    }

    fn sender<'a>(&'a self, serial: u64, claimant: &'a str) -> Sender<'a> {
        Sender { name: &self.name, id: &self.id, serial, claimant, lease: self.lease }
    }

    /// Gives `error` to those whose patience has run out, and says whether any others are left.
    fn fail_impatient(&self, sent: &mut [Waiter], error: &Error) -> bool {
        let (mut impatient, mut is_awaited) = (Vec::new(), false);
        let mut state = lock(&self.state);
        for waiter in sent.iter_mut().chain(state.queue.iter_mut().map(|(_, waiter)| waiter)) {
            impatient.extend(waiter.take_if_out_of_patience());
            is_awaited |= waiter.reply.is_some();
        }
        drop(state);
        impatient.into_iter().for_each(|reply| reply.send(Err(self.error(error))));
        is_awaited
    }

    fn error(&self, cause: &Error) -> journal::Error {
        journal::Error::new(format!("cannot use the journal `{}`: {cause}", self.name))
    }
}

impl Flush for Session {
    fn flush(self: Arc<Self>) -> Boxed<Result<(), Error>> {
        // Commands take effect in order, so any will do as the last.
        let (reply, answer) = Reply::new(Duration::ZERO);
        self.submit(Command::ReadTotals, reply);
        Box::pin(async { answer.await.map(drop).map_err(Error::Journal) })
    }
}

/// Holds the session until the work is done, to tell if the runtime drops the task sooner.
struct Driver(Option<Arc<Session>>);

impl Driver {
    async fn run(mut self) {
        while let Some(session) = &self.0 {
            match session.next_batch() {
                (commands, _) if commands.is_empty() => self.0 = None,
                (commands, waiters) => session.serve(&commands, waiters).await,
            }
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let Some(session) = &self.0 else { return };
        let State { queue, .. } = std::mem::take(&mut *lock(&session.state));
        for reply in queue.into_iter().filter_map(|(_, waiter)| waiter.reply) {
            reply.send(Err(session.error(&Error::NoRuntime)));
        }
    }
}
