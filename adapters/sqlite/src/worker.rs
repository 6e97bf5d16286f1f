//! The thread that owns the connection. Whatever has queued up meanwhile is one transaction.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use fanlane::journal::{self, Answer, Command, Reply, Store, Totals};
use rusqlite::Connection;

use crate::entries::Tables;
use crate::error::{ErrorKind, Fault};
use crate::file;
use crate::seat::Seat;

/// The most commands in one transaction, which bounds how long other processes wait for the lock.
const LARGEST_BATCH: usize = 4_096;

/// Answers that need no commit go out this many at a time, so that both threads have work.
const ANSWERS_AT_ONCE: usize = 32;

/// How long one try for the write lock lasts. Even a journal that is closing makes one.
const LOCK_TRY: Duration = Duration::from_secs(5);

type Request = (Command, Reply);

pub(crate) struct FileStore {
    // Before `_thread`, which ends once these are dropped.
    requests: Sender<Request>,
    _is_open: Arc<()>,
    _thread: JoinOnDrop,
}

pub(crate) fn start(connection: Connection, path: &Path) -> Result<FileStore, Fault> {
    connection.busy_timeout(LOCK_TRY)?;
    let ((requests, queue), is_open) = (mpsc::channel(), Arc::new(()));
    let worker = Worker {
        path: path.into(),
        true_path: path.canonicalize()?,
        is_open: Arc::downgrade(&is_open),
        ..Worker::default()
    };
    let thread = thread::Builder::new().name("fanlane-journal".into());
    let thread = thread.spawn(move || worker.run(&connection, &queue))?;
    Ok(FileStore { requests, _is_open: is_open, _thread: JoinOnDrop(Some(thread)) })
}

impl Store for FileStore {
    fn submit(&self, command: Command, reply: Reply) {
        // If the thread is gone the reply is dropped, which answers with an error.
        _ = self.requests.send((command, reply));
    }
}

/// Lets a program that ends lose nothing that it has queued.
struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        // A waker that the thread itself drops can own the last handle.
        if let Some(thread) = self.0.take().filter(|it| it.thread().id() != thread::current().id())
        {
            _ = thread.join();
        }
    }
}

/// What a command needs of its transaction.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Access {
    Read,
    /// Written to survive a kill. The next sync covers it too.
    Write,
    Sync,
}

fn access(command: &Command) -> Access {
    match command {
        Command::Read { .. } | Command::Watch { .. } | Command::ReadTotals => Access::Read,
        Command::Add(_) | Command::Assign(_) | Command::Release { clears: false, .. } => {
            Access::Write
        }
        Command::Claim(claim) if claim.entry.is_none() => Access::Write,
        _ => Access::Sync,
    }
}

#[derive(Default)]
struct Worker {
    path: PathBuf,
    /// The same for every process, whatever link it has opened the file by.
    true_path: PathBuf,
    is_open: Weak<()>,
    seat: Option<Seat>,
    /// Those who wait for another run's claim, each with the time at which to look again.
    watchers: Vec<(Instant, Reply)>,
    /// What is to be added to the totals. It outlives a transaction that fails.
    unwritten: Totals,
    /// The batch's replies that are not sent yet, and the answers to the first of them.
    replies: VecDeque<Reply>,
    answers: Vec<Answer>,
    /// Once damage is found, the file is not touched again.
    damage: Option<Fault>,
}

impl Worker {
    fn run(mut self, connection: &Connection, queue: &Receiver<Request>) {
        loop {
            let now = Instant::now();
            for (_, reply) in self.watchers.extract_if(.., |(due, _)| *due <= now) {
                reply.send(Ok(Answer::Done));
            }
            let next_beat = self.seat.as_ref().map(|seat| seat.beat(now));
            let next_due = self.watchers.iter().map(|(due, _)| *due - now).chain(next_beat).min();
            match queue.recv_timeout(next_due.unwrap_or(Duration::MAX)) {
                Ok(first) => self.serve(connection, [first].into_iter().chain(queue.try_iter())),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn serve(&mut self, connection: &Connection, queued: impl Iterator<Item = Request>) {
        let mut commands = Vec::new();
        for (command, reply) in queued.take(LARGEST_BATCH) {
            match &command {
                Command::Watch { at_most, .. } => {
                    self.watchers.push((Instant::now() + *at_most, reply));
                    continue;
                }
                Command::Add(totals) => self.unwritten += totals,
                _ => {}
            }
            commands.push(command);
            self.replies.push_back(reply);
        }
        match self.transact(connection, &commands) {
            Ok(()) => send(&mut self.replies, &mut self.answers),
            Err(fault) => self.fail(connection, fault),
        }
    }

    fn transact(&mut self, connection: &Connection, commands: &[Command]) -> Result<(), Fault> {
        self.damage.clone().map_or(Ok(()), Err)?;
        let most_access = commands.iter().map(access).max().unwrap_or(Access::Read);
        self.begin(connection, most_access)?;

        let mut tables = Tables::new(connection, &self.true_path, &mut self.seat)?;
        if most_access > Access::Read {
            tables.add(&self.unwritten)?;
        }
        for command in commands {
            self.answers.push(apply(command, &mut tables)?);
            if most_access == Access::Read && self.answers.len() == ANSWERS_AT_ONCE {
                send(&mut self.replies, &mut self.answers);
            }
        }
        connection.execute_batch("COMMIT")?;

        if most_access > Access::Read {
            self.unwritten = Totals::default();
        }
        Ok(())
    }

    /// Waits for another program's transaction for as long as anybody has patience.
    fn begin(&self, connection: &Connection, access: Access) -> rusqlite::Result<()> {
        let statements = match access {
            Access::Read => "BEGIN",
            Access::Write => "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE",
            Access::Sync => "PRAGMA synchronous = FULL; BEGIN IMMEDIATE",
        };
        let began = Instant::now();
        let is_awaited = || {
            if let Some(seat) = &self.seat {
                seat.beat(Instant::now());
            }
            self.is_open.strong_count() > 0
                && self.replies.iter().any(|reply| began.elapsed() < reply.patience())
        };
        file::retry_while_busy(|| connection.execute_batch(statements), is_awaited)
    }

    fn fail(&mut self, connection: &Connection, fault: Fault) {
        // After some errors SQLite has rolled back by itself, and says so with another.
        _ = connection.execute_batch("ROLLBACK");
        // The end of a claim may have been lost, so none of its claims may stand.
        self.seat = None;
        if fault.kind != ErrorKind::Io {
            _ = file::leave_untouched(connection, true);
            self.damage = Some(fault.clone());
        }
        let error = journal::Error::new(fault.at(&self.path).to_string());
        self.answers.clear();
        self.replies.drain(..).for_each(|reply| reply.send(Err(error.clone())));
    }
}

fn apply(command: &Command, tables: &mut Tables<'_>) -> Result<Answer, Fault> {
    Ok(match command {
        Command::Read { from, most } => Answer::Rows(tables.read(*from, *most)?),
        Command::Assign(assignments) => tables.assign(assignments)?,
        Command::Claim(claim) => tables.claim(claim)?,
        Command::Put { run, row, entry } => Answer::Written(vec![tables.put(*run, row, entry)?]),
        Command::Release { run, slot, clears } => {
            tables.release(*run, *slot, *clears)?;
            Answer::Done
        }
        Command::ReadTotals => Answer::Totals(tables.totals()?),
        Command::ForgetNamed(name) => Answer::Count(tables.forget_named(name)?),
        Command::ForgetOlderThan(age) => Answer::Count(tables.forget_older_than(*age)?),
        // `serve` sees to these, so that an `Add` takes effect even if the transaction fails.
        Command::Add(_) | Command::Watch { .. } => Answer::Done,
    })
}

/// Sends the answers so far, which are those to the first of the `replies`.
fn send(replies: &mut VecDeque<Reply>, answers: &mut Vec<Answer>) {
    let replies = replies.drain(..answers.len());
    replies.zip(answers.drain(..)).for_each(|(reply, answer)| reply.send(Ok(answer)));
}
