//! Claims, bounds and samples in virtual time, which takes the journal in memory.

use std::cell::Cell;
use std::future::ready;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use fanlane::journal::{Answer, Command, Reply, Store};
use fanlane::testing::{MemoryJournal, VirtualClock};
use fanlane::{Budget, Clock, FailureKind, Hedge, Journal, Rate, Resource, Usage, task};
use futures_lite::future::{block_on, or, zip};

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_waiter_obeys_its_deadline_and_has_no_timeout() {
    let (clock, journal) = (&VirtualClock::new(), MemoryJournal::new());
    let slow = || {
        let call = task("slow", |_| async {
            clock.sleep(9 * SECOND).await;
            Ok::<_, ()>(1)
        });
        call.journaled(1)
    };
    let runner = || clock.runner().journal(&journal);
    let hurried = async { (runner().deadline(2 * SECOND).run(slow()).await, clock.now()) };
    let waiters = zip(hurried, runner().timeout(SECOND).run(slow()));
    let (_, ((hurried, at), patient)) = clock.block_on(zip(runner().run(slow()), waiters));
    assert_eq!((hurried.result().unwrap_err().kind(), at), (FailureKind::Deadline, 2 * SECOND));
    assert_eq!((patient.result(), patient.attempts()), (Ok(&1), 0));
}

#[test]
fn a_hedge_has_its_bound_written_and_its_tasks_claim() {
    let (clock, journal, calls) = (&VirtualClock::new(), &MemoryJournal::new(), &Cell::new(0));
    let hedge = Hedge::after(SECOND).max_share(1.0);
    let run = || {
        let call = task("slow", |_| async {
            calls.set(calls.get() + 1);
            let spent = journal.spending().await.unwrap().total().total_tokens();
            clock.sleep(if calls.get() == 1 { 9 * SECOND } else { SECOND }).await;
            Ok::<_, ()>(spent)
        });
        let call = call.estimate(Usage::tokens(100)).hedge(&hedge).journaled(1);
        clock.runner().journal(journal).run(call)
    };
    let (first, second) = clock.block_on(zip(run(), run()));
    assert_eq!((first.result(), second.result(), calls.get()), (Ok(&200), Ok(&200), 2));
}

/// Both runs miss every item before either has claimed it, and find that out after their gates.
#[test]
fn a_task_that_loses_its_claim_gives_back_what_its_gates_gave() {
    let (clock, journal, calls) = (&VirtualClock::new(), MemoryJournal::new(), &Cell::new(0));
    let (api, budget) =
        (Resource::new("api", 99).rate(Rate::requests_per_second(1)), Budget::calls(99));
    let run = || {
        let call = |_| async {
            calls.set(calls.get() + 1);
            Ok::<_, ()>(())
        };
        let ask = move |n| task("ask", call).estimate(Usage::model_call(0, 0)).journaled(n);
        let runner = clock.runner().concurrency(20).using(&api).budget(&budget);
        runner.journal(&journal).parallel((0..20).map(ask))
    };
    let (first, second) = clock.block_on(zip(run(), run()));
    assert!(first.iter().chain(&second).all(|settled| settled.is_ok()));
    let spent = clock.block_on(journal.spending()).unwrap().total().model_calls;
    assert_eq!((calls.get(), budget.spent(), spent), (20, 20, 20));
    assert!(clock.now() < 21 * SECOND, "{:?}", clock.now());
}

#[test]
fn runs_that_start_at_either_end_leave_each_other_their_samples() {
    let (clock, journal, calls) = (&VirtualClock::new(), MemoryJournal::new(), &Cell::new(0));
    let call = move |seconds: u32| {
        move |_| async move {
            clock.sleep(seconds * SECOND).await;
            Ok::<_, ()>(calls.replace(calls.get() + 1))
        }
    };
    let run = |items: [u32; 4]| {
        (clock.runner().concurrency(1).journal(&journal).pipeline(items))
            .stage(move |item| task("sort", call(item)).journaled(item))
            .stage(move |_| task("draft", call(9)).journaled("the same for all"))
            .fail_fast()
    };
    let (up, down) = clock.block_on(zip(run([1, 2, 3, 4]), run([4, 3, 2, 1])));
    assert!(up.unwrap().iter().eq(down.unwrap().iter().rev()));
    assert_eq!(calls.get(), 8);
}

/// Hands over the answers to reads of keys that have one sample, for the test to send later.
struct Lagging(MemoryJournal, Sender<(Reply, Answer)>);

impl Store for Lagging {
    fn submit(&self, command: Command, reply: Reply) {
        let is_whole_key = matches!(command, Command::Read { from, .. } if from.sample == 0);
        match block_on(self.0.as_ref().submit(command)).unwrap() {
            Answer::Rows(rows) if is_whole_key && rows.len() == 1 => {
                self.1.send((reply, Answer::Rows(rows))).unwrap();
            }
            answer => reply.send(Ok(answer)),
        }
    }
}

#[test]
fn an_added_item_that_is_ahead_of_all_others_takes_none_of_their_samples() {
    let (clock, calls, (late, held)) = (&VirtualClock::new(), &Cell::new(0), channel());
    let journal = Journal::new(Lagging(MemoryJournal::new(), late));
    let call = |_| ready(Ok::<_, ()>(calls.replace(calls.get() + 1)));
    let run = |items: &[u32]| {
        let pipeline = (clock.runner().journal(&journal).pipeline(items.iter().copied()))
            .stage(|item| task("sort", call).journaled(item))
            .stage(|_| task("draft", call).journaled("the same for all"));
        let send_held = async {
            loop {
                clock.sleep(SECOND).await;
                held.try_iter().for_each(|(reply, answer)| reply.send(Ok(answer)));
            }
        };
        clock.block_on(or(pipeline.fail_fast(), send_held)).unwrap()
    };
    let drafts = run(&[1, 2, 3]);
    assert_eq!(run(&[0, 1, 2, 3])[1..], drafts);
}
