//! One service in trouble beside another that is well.

use fanlane::testing::{SimError, SimProfile};
use fanlane::{Clock, Keyed, Resource, task};

use crate::support::*;

#[test]
fn a_dead_model_does_not_hold_up_another_on_the_same_runner() {
    family(|world| {
        let error = world.pick(
            "error",
            &[
                THROTTLED,
                throttled(60),
                SimError::Server,
                SimError::Unreachable,
                SimError::Forbidden,
            ],
        );
        let (lanes, every) = (world.pick("lanes", &[16, 4, 64]), world.pick("every", &[10, 2]));
        let (good, dead) = (
            world.provider(SimProfile::new()),
            world.provider(SimProfile::new().outage(secs(0)..secs(100_000), error)),
        );
        let last_success = std::cell::Cell::new(secs(0));
        let tasks = (0..4_000).map(|n| match n % every {
            0 => dead.task("dead").service("dead"),
            _ => good.task("good").service("good"),
        });
        let run = world.runner(lanes).parallel(tasks).for_each(|_, task| {
            last_success.set(if task.is_ok() { world.clock.now() } else { last_success.get() });
            async {}
        });
        world.clock.block_on(run).expect("the run is not stopped");
        let healthy = 4_000 - 4_000 / every;
        assert_eq!(good.counts().answered, healthy);
        assert!(
            last_success.get() < secs(healthy / lanes as u64 * 11 / 10 + 3),
            "{last_success:?}"
        );
        assert!(dead.counts().calls < 400, "{:?}", dead.counts());
    });
}

#[test]
fn a_model_that_is_away_for_a_while_beside_another_loses_nothing() {
    family(|world| {
        let error = world.pick("error", &[SimError::Server, THROTTLED]);
        let (good, away) = (
            world.provider(SimProfile::new()),
            world.provider(SimProfile::new().outage(secs(5)..secs(305), error)),
        );
        let tasks = (0..4_000).map(|n| match n % 2 {
            0 => away.task("away").service("away"),
            _ => good.task("good").service("good"),
        });
        assert!(
            world.clock.block_on(world.runner(16).parallel(tasks)).iter().all(|task| task.is_ok())
        );
    });
}

#[test]
fn a_dead_hosts_tasks_back_off_without_a_lane() {
    family(|world| {
        let (clock, hosts) = (&world.clock, Keyed::new(|host| Resource::new(host.to_owned(), 8)));
        let every = world.pick("every", &[2, 3]);
        let fetch = |n: usize| {
            let host = if n % every == 0 { "well" } else { "dead" };
            task(host, move |_| async move {
                clock.sleep(millis(if host == "well" { 100 } else { 10 })).await;
                if host == "well" { Ok(clock.now()) } else { Err("no route") }
            })
            .using(hosts.get(host))
        };
        let settled =
            clock.block_on(clock.runner().concurrency(16).parallel((0..200 * every).map(fetch)));
        let last = settled.iter().filter_map(|task| task.result().ok()).max().unwrap();
        assert!(*last <= millis(2_700), "{last:?}");
    });
}
