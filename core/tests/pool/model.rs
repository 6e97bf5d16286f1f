//! Random schedules, compared after each step with a pool simple enough to be plainly right.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::future::poll_fn;
use std::task::{Poll, Waker};

use fanlane::map;
use fastrand::Rng;

use crate::support::{Parent, scaled};

#[derive(Clone, Default)]
struct Job {
    may_finish: bool,
    self_wakes: u8,
    waker: Option<Waker>,
}

#[derive(Default)]
struct Reference {
    started: usize,
    running: BTreeSet<usize>,
    finished: BTreeSet<usize>,
}

impl Reference {
    fn settle(&mut self, jobs: &[Job], lanes: usize) {
        loop {
            if let Some(&n) = self.running.iter().find(|&&n| jobs[n].may_finish) {
                self.running.remove(&n);
                self.finished.insert(n);
            } else if self.running.len() < lanes && self.started < jobs.len() {
                self.running.insert(self.started);
                self.started += 1;
            } else {
                return;
            }
        }
    }
}

fn compare(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let lanes = [1, 2, 5, 58, 59, 64, 130, 300, usize::MAX][random.usize(..9)];
    let (count, ordered) = (random.usize(..scaled(500, 90)), random.bool());
    let jobs = &RefCell::new(Vec::from_iter((0..count).map(|_| Job {
        may_finish: random.u8(..4) == 0,
        self_wakes: random.u8(..3),
        waker: None,
    })));
    let job = |n: usize| {
        poll_fn(move |cx| {
            let job = &mut jobs.borrow_mut()[n];
            job.waker = Some(cx.waker().clone());
            if job.self_wakes > 0 {
                job.self_wakes -= 1;
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            if job.may_finish { Poll::Ready(n) } else { Poll::Pending }
        })
    };
    let delivered = RefCell::new(Vec::new());
    let batch = map(0..count, lanes, job);
    let batch = if ordered { batch.in_order(usize::MAX) } else { batch };
    let mut run = Box::pin(batch.for_each(|index, n| {
        assert_eq!(index, n);
        delivered.borrow_mut().push(n);
        async {}
    }));

    let (parents, mut reference) = ([(); 3].map(|()| Parent::new()), Reference::default());
    let mut parent = &parents[0];
    let mut ended = parent.settle(&mut run).is_ready();
    loop {
        reference.settle(&jobs.borrow(), lanes);
        let started = jobs.borrow().iter().filter(|job| job.waker.is_some()).count();
        let (mut seen, mut due) = (delivered.borrow().clone(), reference.finished.clone());
        match reference.running.first() {
            Some(first) if ordered => due.retain(|n| n < first),
            _ if ordered => {}
            _ => seen.sort_unstable(),
        }
        assert_eq!((started, seen), (reference.started, Vec::from_iter(due)), "seed {seed}");
        assert_eq!(ended, reference.running.is_empty(), "seed {seed}");
        if ended {
            return;
        }

        let running = Vec::from_iter(&reference.running);
        for _ in 0..1 << random.u8(..8) {
            let jobs = &mut *jobs.borrow_mut();
            // A job's real wake, or a spurious or stale one.
            let is_real = random.bool();
            let n =
                if is_real { **random.choice(&running).unwrap() } else { random.usize(..started) };
            jobs[n].may_finish |= is_real;
            jobs[n].waker.as_ref().unwrap().wake_by_ref();
        }
        // A task is polled only if it was woken, or has moved.
        let moves = random.u8(..5) == 0;
        if parent.take_wakes() > 0 || moves {
            parent = if moves { &parents[random.usize(..3)] } else { parent };
            ended = parent.settle(&mut run).is_ready();
        }
    }
}

#[test]
fn random_schedules_match_the_reference_pool() {
    (0..scaled(400, 3) as u64).for_each(compare);
}
