//! Every feature at 10, 10,000 and 1,000,000 tasks, to show anything that grows faster than the
//! work. Tasks sleep for scattered times on a virtual clock, whose cost is in every row.
//!
//! An argument after `--` keeps only the rows whose name holds it.

use std::future::ready;
use std::time::{Duration, Instant};

use fanlane::graph::{Blueprint, Branch, Limits, PlannedNode};
use fanlane::testing::VirtualClock;
use fanlane::{
    Budget, Cache, CacheKey, CancelToken, Clock, FailureKind, Hedge, Keyed, Pool, Rate, Report,
    Resource, Scope, Settled, Task, Usage, Work, task,
};
use fanlane_llm::{ModelError, from_fn, llm_task};
use futures_lite::{StreamExt, stream};

type Runner = fanlane::Runner<VirtualClock>;

const SIZES: [usize; 3] = [10, 10_000, 1_000_000];
const LANES: usize = 200;

/// From 1 to 1,000 ms, with no order.
fn latency(n: usize) -> Duration {
    Duration::from_millis((n as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) % 1_000 + 1)
}

async fn nap(clock: &VirtualClock, n: usize) -> Result<usize, &'static str> {
    clock.sleep(latency(n)).await;
    Ok(n)
}

fn call(
    clock: &VirtualClock,
    n: usize,
) -> Task<impl Work<Output = usize, Error = &'static str> + Send> {
    task("call", move |_| nap(clock, n))
}

/// Fails its first attempt.
fn flaky(clock: &VirtualClock, n: usize) -> Task<impl Work<Output = usize, Error = &'static str>> {
    task("flaky", move |attempt| async move {
        nap(clock, n).await.ok().filter(|_| attempt.number() > 1).ok_or("once")
    })
}

/// Prints the fastest time a task for each size. `run` returns how many tasks ended as it meant.
fn row(name: &str, run: impl Fn(&VirtualClock, Runner, usize) -> usize) {
    if std::env::args().skip(1).any(|filter| filter != "--bench" && !name.contains(&filter)) {
        return;
    }
    let times = SIZES.map(|size| {
        let once = |_| {
            let clock = VirtualClock::new();
            let (runner, start) = (clock.runner().concurrency(LANES), Instant::now());
            assert_eq!(run(&clock, runner, size), size, "{name}");
            start.elapsed()
        };
        (0..(50_000 / size).clamp(1, 200)).map(once).min().unwrap().as_nanos() as f64 / size as f64
    });
    let [few, some, many] = times;
    println!("{name:32} {few:9.0} {some:9.0} {many:9.0} {:8.1}x", many / some);
}

/// One row for each form of a batch. `$good` says whether a result is as meant.
macro_rules! forms {
    ($name:literal, |$clock:ident, $runner:tt, $size:ident| $batch:expr, $good:expr) => {
        row(concat!($name, ", await"), |$clock, $runner, $size| {
            $clock.block_on($batch).iter().filter(|result| $good(*result)).count()
        });
        row(concat!($name, ", for_each"), |$clock, $runner, $size| {
            let mut good = 0;
            _ = $clock.block_on($batch.for_each(|_, result| {
                good += usize::from($good(&result));
                ready(())
            }));
            good
        });
        row(concat!($name, ", ordered stream"), |$clock, $runner, $size| {
            $clock.block_on(
                $batch
                    .in_order(16 * LANES)
                    .into_stream()
                    .filter(|(_, result)| $good(result))
                    .count(),
            )
        });
    };
}

fn pool() {
    forms!("map", |clock, _, size| fanlane::map(0..size, LANES, |n| nap(clock, n)), Result::is_ok);
    forms!(
        "map_stream",
        |clock, _, size| fanlane::map_stream(stream::iter(0..size), LANES, |n| nap(clock, n)),
        Result::is_ok
    );
    row("map, unlimited lanes", |clock, _, size| {
        clock.block_on(fanlane::map(0..size, usize::MAX, |n| nap(clock, n))).len()
    });
    row("Pool", |clock, _, size| {
        let pool = Pool::new(LANES);
        pool.push(1);
        clock.block_on(pool.run(|n| nap(clock, n)).fold(0, |count, _, found| {
            [0, 1]
                .map(|side| 2 * found.unwrap() + side)
                .into_iter()
                .filter(|&n| n <= size)
                .for_each(|n| pool.push(n));
            ready(count + 1)
        }))
    });
}

fn tasks() {
    forms!(
        "parallel",
        |clock, runner, size| runner.parallel((0..size).map(|n| call(clock, n))),
        Settled::is_ok
    );
    forms!(
        "retry and timeout",
        |clock, runner, size| runner
            .timeout(Duration::from_secs(30))
            .parallel((0..size).map(|n| flaky(clock, n))),
        Settled::is_ok
    );
    forms!(
        "pipeline of 3",
        |clock, runner, size| {
            let stage = |n| call(clock, n);
            runner.pipeline(0..size).stage(stage).stage(stage).stage(stage)
        },
        Settled::is_ok
    );
    row("run", |clock, runner, size| {
        clock
            .block_on(fanlane::try_map(0..size, LANES, |n| {
                let settled = runner.run(call(clock, n));
                async { settled.await.into_result() }
            }))
            .unwrap()
            .len()
    });
    row("fallback", |clock, runner, size| {
        successes(clock, runner.retries(0), size, |n| {
            flaky(clock, n).fallback([FailureKind::Error], call(clock, n))
        })
    });
    row("cancelled", |clock, runner, size| {
        let stop = CancelToken::new();
        stop.cancel("stop");
        clock.block_on(runner.cancel_on(&stop).parallel((0..size).map(|n| call(clock, n)))).len()
    });
    row("report", |clock, runner, size| {
        let report = Report::new();
        successes(clock, runner.report(&report), size, |n| call(clock, n));
        report.progress().done as usize
    });
    row("hedge", |clock, runner, size| {
        let hedge = Hedge::at_percentile(95.0);
        successes(clock, runner, size, |n| call(clock, n).hedge(&hedge))
    });
    row("cache, half hits", |clock, runner, size| {
        let cache = Cache::new(10_000, Duration::from_secs(60));
        let key = |n: usize| CacheKey::new("call", "1", Scope::public()).arg("n", n / 2);
        successes(clock, runner, size, |n| call(clock, n).cached(&cache, key(n)))
    });
    row("llm_task", |clock, runner, size| {
        let model = from_fn(|prompt: String| async move {
            clock.sleep(latency(prompt.len())).await;
            Ok::<_, ModelError>("Here you are: [1, 2, 3]")
        });
        successes(clock, runner, size, |n| {
            llm_task::<Vec<u8>>("ask", &model, format!("Question {n}"))
        })
    });
}

fn successes<W: Work>(
    clock: &VirtualClock,
    runner: Runner,
    size: usize,
    make: impl FnMut(usize) -> Task<W>,
) -> usize {
    let count = runner
        .parallel((0..size).map(make))
        .fold(0, |count, _, settled| ready(count + usize::from(settled.is_ok())));
    clock.block_on(count).unwrap()
}

/// Every task is in a lane from the start, so that all but a few wait at the gate.
fn gates() {
    let crowd = |runner: Runner| runner.concurrency(usize::MAX);
    forms!(
        "resource",
        |clock, runner, size| runner
            .using(Resource::new("service", 50))
            .parallel((0..size).map(|n| call(clock, n))),
        Settled::is_ok
    );
    row("resource, all waiting", |clock, runner, size| {
        successes(clock, crowd(runner).using(Resource::new("service", 5)), size, |n| call(clock, n))
    });
    row("rate, all waiting", |clock, runner, size| {
        let service = Resource::new("service", usize::MAX).rate(Rate::requests_per_minute(6_000));
        successes(clock, crowd(runner).using(service), size, |n| call(clock, n))
    });
    row("budget, all waiting", |clock, runner, size| {
        let budget = Budget::tokens(5_000);
        successes(clock, crowd(runner).budget(&budget), size, |n| {
            call(clock, n).estimate(Usage::tokens(1_000)).usage(|_| Usage::ZERO)
        })
    });
    row("rate and budget, all waiting", |clock, runner, size| {
        let service = Resource::new("service", 6).rate(Rate::requests_per_minute(600));
        let runner = crowd(runner).using(service).budget(&Budget::tokens(5_000));
        successes(clock, runner, size, |n| {
            call(clock, n).estimate(Usage::tokens(1_000)).usage(|_| Usage::ZERO)
        })
    });
    row("two resources, all waiting", |clock, runner, size| {
        let (model, database) = (Resource::new("model", 5), Resource::new("database", 5));
        let gates = |n| [[&model, &model], [&database, &database], [&model, &database]][n % 3];
        successes(clock, crowd(runner), size, |n| {
            gates(n).into_iter().fold(call(clock, n), Task::using)
        })
    });
    row("keyed, 4 tasks a key", |clock, runner, size| {
        let hosts = Keyed::new(|host| Resource::new(host, 2));
        successes(clock, runner, size, |n| call(clock, n).using(hosts.get(&(n / 4).to_string())))
    });
    row("tenants, 10 tasks each", |clock, runner, size| {
        let runner = runner.using(Resource::new("service", 50));
        let request = |tenant| {
            runner.clone().tenant(tenant).parallel((0..10).map(|n| call(clock, n))).fail_fast()
        };
        clock
            .block_on(fanlane::try_map(0..size / 10, LANES, request))
            .unwrap()
            .iter()
            .map(Vec::len)
            .sum()
    });
}

fn shapes() {
    row("graph, a tree", |clock, runner, size| {
        let mut graph = runner.graph();
        let mut nodes = vec![graph.required((), |()| call(clock, 0))];
        for n in 1..size {
            nodes.push(graph.required(&nodes[n / 3], move |_| call(clock, n)));
        }
        clock.block_on(graph).nodes().filter(|node| node.is_ok()).count()
    });
    row("blueprint, a chain", |clock, runner, size| {
        let plan = (0..size)
            .map(|n| PlannedNode::new(n.to_string(), n.checked_sub(1).map(|n| n.to_string())));
        let limits = Limits { nodes: size, depth: size, width: size };
        let mut graph = runner.graph();
        graph.follow(
            Blueprint::new(plan.collect::<Vec<_>>(), limits).unwrap(),
            |(_, inputs): (_, Vec<Branch<usize>>)| call(clock, inputs.len()),
        );
        clock.block_on(graph).nodes().filter(|node| node.is_ok()).count()
    });
    row("first_ok, the last wins", |clock, runner, size| {
        let entrants = (0..size).map(|n| {
            call(clock, n).validate(move |&n| if n + 1 == size { Ok(()) } else { Err("no") })
        });
        clock.block_on(runner.retries(0).first_ok(entrants)).result().unwrap() + 1
    });
    row("iterate", |clock, runner, size| {
        clock
            .block_on(runner.iterate(0, size as _, |&n| call(clock, n + 1)).stall_after(2, |&n| n))
            .state
    });
    row("nested, 10 tasks each", |clock, runner, size| {
        let inner =
            |_| runner.parallel((0..10).map(|n| call(clock, n))).fail_fast().into_task("inner");
        10 * successes(clock, runner.clone(), size / 10, inner)
    });
}

fn main() {
    println!("{:32} {:>9} {:>9} {:>9}   growth", "ns a task", SIZES[0], SIZES[1], SIZES[2]);
    pool();
    tasks();
    gates();
    shapes();
}
