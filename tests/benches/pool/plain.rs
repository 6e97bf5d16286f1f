//! `map` through each of its forms.

use std::future::ready;

use futures::StreamExt;

use crate::harness::Bench;
use crate::jobs::{Executor, Job, Reactor, Ready, StoresWaker, Wait, WakesItself, answer, inputs};
use crate::peers::{self, InOrder, Sum};
use crate::{goal, sizes};

pub(crate) fn rows(bench: &mut Bench) {
    both_sizes::<Ready>(bench, "ready", false, 5.0);
    both_sizes::<WakesItself>(bench, "self-wake", false, 4.0);
    both_sizes::<StoresWaker>(bench, "bursts", false, 2.5);
    both_sizes::<StoresWaker>(bench, "one-by-one", true, 2.0);
}

fn both_sizes<W: Wait>(bench: &mut Bench, work: &str, one_at_a_time: bool, headline: f64) {
    forms::<W, 0>(bench, &format!("{work} small"), one_at_a_time, headline);
    forms::<W, 1024>(bench, &format!("{work} 1KB"), one_at_a_time, headline);
}

fn forms<W: Wait, const BYTES: usize>(
    bench: &mut Bench,
    work: &str,
    one_at_a_time: bool,
    headline: f64,
) {
    let executor = Executor::new();
    let tokio = tokio::runtime::Builder::new_current_thread()
        .on_thread_park(Reactor::fire)
        .build()
        .unwrap();
    for (count, lanes) in sizes() {
        Reactor::reset(count, one_at_a_time);
        let inputs = inputs(count);
        let answers: Vec<u64> = inputs.iter().copied().map(answer).collect();
        let sum = answers.iter().copied().fold(0, u64::wrapping_add);
        let jobs = || inputs.iter().map(|&input| Job::<W, BYTES>::new(input));
        let map = || fanlane::map(&inputs, lanes, |&input| Job::<W, BYTES>::new(input));

        let row = bench
            .row(format!("{work} await {count}x{lanes}"), count, answers)
            .ours(|| executor.run(map()));
        peers::all!(row, InOrder, |peer| executor.run(peer), jobs(), lanes)
            .peer("JoinSet", || tokio.block_on(peers::join_set::<InOrder>(jobs(), lanes)))
            .goal(goal(headline, BYTES == 0, count, lanes));

        let for_each = || {
            let mut sum = 0_u64;
            executor.run(map().for_each(|_, result| {
                sum = sum.wrapping_add(result);
                ready(())
            }));
            sum
        };
        let stream = || {
            executor.run(peers::gather::<Sum>(count, map().into_stream().map(|(_, result)| result)))
        };
        let row = bench.row(format!("{work} sum {count}x{lanes}"), count, sum);
        let row = row.form("for_each", for_each).form("stream", stream);
        peers::all!(row, Sum, |peer| executor.run(peer), jobs(), lanes)
            .peer("JoinSet", || tokio.block_on(peers::join_set::<Sum>(jobs(), lanes)))
            .goal(2.0);
    }
}
