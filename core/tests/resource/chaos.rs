//! Everything at once: runs that are throttled, left unpolled and dropped, on changing limits.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use fanlane::{FailureKind, Rate, Resource, Usage, Verdict, task};
use fastrand::Rng;
use futures_lite::future::or;

use crate::support::*;

const PERMITS: u32 = 6;

struct Service {
    world: World,
    resource: Resource,
    random: RefCell<Rng>,
    refusals: f64,
}

impl Service {
    fn draw(&self, below: u64) -> u64 {
        self.random.borrow_mut().u64(..below)
    }

    /// `not_before` is the end of the wait that this task was last asked for.
    async fn call(&self, not_before: Rc<Cell<Duration>>) -> Result<(), Busy> {
        assert!(self.world.now() >= not_before.get(), "a call came before its time");
        assert!(self.resource.in_use() <= PERMITS as usize);
        self.world.after(millis(self.draw(4) * self.draw(300)), async {}).await;
        if self.random.borrow_mut().f64() >= self.refusals {
            return Ok(());
        }
        let wait = Some(millis(self.draw(3_000))).filter(|_| self.draw(2) == 0);
        not_before.set(self.world.now() + wait.unwrap_or_default());
        Err(wait)
    }

    async fn run(&self) {
        let job = |_| {
            let not_before = Rc::new(Cell::default());
            task("job", move |_| self.call(not_before.clone()))
                .classify(|wait| Verdict::Throttled(*wait))
                .usage(|_| Usage::tokens(self.draw(200)))
                .estimate(Usage::tokens(self.draw(200)))
                .using(self.resource.weighted(1 + self.draw(3) as u32))
        };
        let runner = self.world.runner().concurrency(1 + self.draw(12) as usize);
        let runner = runner.tenant(self.draw(3)).patience(secs(3 + self.draw(30)));
        let mut run = Box::pin(runner.parallel((0..25).map(job)).into_future());
        let nap = || self.world.after(millis(self.draw(5_000)), async { None });
        let settled = match or(async { Some(run.as_mut().await) }, nap()).await {
            Some(settled) => settled,
            None if self.draw(4) == 0 => return,
            None => self.world.after(millis(self.draw(5_000)), run).await,
        };
        assert!(
            settled.iter().all(|task| matches!(kind(task), None | Some(FailureKind::Throttled)))
        );
    }

    async fn change_rates(&self) {
        for _ in 0..5 {
            let requests = Rate::requests_per_second(1 + self.draw(30));
            let tokens =
                Rate::tokens(200 + self.draw(3_000), secs(1)).burst(millis(self.draw(900)));
            let rates = [Rate::UNLIMITED, requests, tokens, requests.and(tokens)];
            self.resource.set_rate(rates[self.draw(4) as usize]);
            self.world.after(millis(self.draw(6_000)), async {}).await;
        }
    }
}

#[test]
fn every_run_ends_within_the_limits_and_leaves_nothing_behind() {
    for seed in 0..150 {
        let resource = Resource::new("model", PERMITS as usize).share(0u64, 3);
        let service = &Service {
            world: World::default(),
            resource: if seed % 5 == 0 { resource.adapt_to_latency(millis(100)) } else { resource },
            random: RefCell::new(Rng::with_seed(seed)),
            refusals: [0.0, 0.02, 0.2, 0.95][seed as usize % 4],
        };
        let runs = fanlane::map(0..8, 4, |_| service.run());
        service.world.clock.block_on(both(runs, service.change_rates()));
        assert_eq!((service.resource.in_use(), service.resource.waiting()), (0, 0), "seed {seed}");
        assert!(service.world.now() < secs(900), "seed {seed} took {:?}", service.world.now());
    }
}
