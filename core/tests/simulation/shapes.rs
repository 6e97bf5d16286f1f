//! Random shapes in random forms, which check that each input has exactly one outcome.

use std::cell::RefCell;
use std::ops::ControlFlow::{Break, Continue};
use std::rc::Rc;

use fanlane::graph::{LocalGraph, Node, Optional};
use fanlane::{BoxClock, Clock, ExitReason, LocalBoxTask, Pool, Settled, Verdict};
use futures_lite::future::zip;
use futures_lite::{FutureExt, Stream, StreamExt, stream};

use crate::executor::Run;
use crate::tasks::{Item, Setting};
use crate::world::{Counted, World};

type Outcome = Settled<u32, Verdict>;

pub(crate) fn top_level(world: &World) -> Run<'_> {
    Box::pin(async move {
        world.pause().await;
        let run = checked(Setting::new(world));
        let outside = async {
            for _ in 0..=world.below(4) {
                world.clock.sleep(world.span()).await;
            }
            match world.below(8) {
                0 => return world.log(format_args!("a run is dropped")),
                1 => world.stop_some_runs(),
                _ => {}
            }
            std::future::pending().await
        };
        run.or(outside).await;
    })
}

/// A run's input, which is made as it is pulled.
struct Input<'w> {
    setting: Rc<Setting<'w>>,
    len: usize,
    pulled: RefCell<Vec<Rc<Item>>>,
    delivered: RefCell<Vec<usize>>,
}

impl<'w> Input<'w> {
    fn new(setting: &Rc<Setting<'w>>) -> Rc<Self> {
        let world = setting.world;
        let most = if setting.depth > 0 {
            4
        } else if world.one_in(50) {
            150
        } else {
            12
        };
        let (pulled, delivered) = Default::default();
        Rc::new(Self { setting: setting.clone(), len: world.below(most), pulled, delivered })
    }

    fn items(self: &Rc<Self>) -> impl Iterator<Item = Rc<Item>> + use<'w> {
        let input = self.clone();
        (0..self.len).map(move |_| {
            let item = Item::new(input.setting.world);
            input.pulled.borrow_mut().push(item.clone());
            item
        })
    }

    fn arriving(self: &Rc<Self>) -> impl Stream<Item = Rc<Item>> + use<'w> {
        let (world, mut items) = (self.setting.world, self.items());
        stream::iter(0..self.len).then(|_| world.pause()).map(move |()| items.next().unwrap())
    }

    fn deliver(&self, index: usize, settled: &Outcome) {
        assert_eq!(settled.index(), index);
        self.pulled.borrow()[index].check(settled);
        self.delivered.borrow_mut().push(index);
    }

    /// Takes an outcome slowly, or with a run of its own on the same gates.
    async fn consume(&self, index: usize, settled: Outcome) {
        self.deliver(index, &settled);
        let Setting { world, depth, .. } = *self.setting;
        match world.below(8) {
            0 if depth < 2 => checked(self.setting.another_run(2)).await,
            1 | 2 => world.pause().await,
            _ => {}
        }
    }

    fn check_delivery(&self, is_ordered: bool, is_complete: bool) {
        let (mut delivered, pulled) = (self.delivered.take(), self.pulled.borrow().len());
        if !is_ordered {
            delivered.sort_unstable();
        }
        assert_eq!(delivered, Vec::from_iter(0..pulled), "not one outcome for each item");
        assert!(!is_complete || pulled == self.len, "input was left, and the run did not say so");
    }
}

/// What awaiting a batch gives: the outcomes, and whether they are said to be all.
trait Collected {
    fn outcomes(self) -> (Vec<Outcome>, bool);
}

impl Collected for Vec<Outcome> {
    fn outcomes(self) -> (Self, bool) {
        (self, true)
    }
}

impl Collected for Result<Vec<Outcome>, fanlane::Stopped<Vec<Outcome>>> {
    fn outcomes(self) -> (Vec<Outcome>, bool) {
        self.map_or_else(|stopped| (stopped.into_inner(), false), Collected::outcomes)
    }
}

/// Takes a batch's outcomes in a random form. It is a macro since batches' types differ.
macro_rules! in_any_form {
    ($input:ident, $batch:expr) => {{
        let (input, world) = (&$input, $input.setting.world);
        let batch = $batch.stop_when(|_| world.one_in(60));
        let is_ordered = world.one_in(2);
        let batch = if is_ordered { batch.in_order(world.pick(&[1, 3, 100])) } else { batch };
        match world.below(6) {
            0 | 1 => {
                let (all, is_complete) = batch.await.outcomes();
                all.iter().enumerate().for_each(|(index, settled)| input.deliver(index, settled));
                input.check_delivery(true, is_complete);
            }
            2 => {
                let Ok(values) = batch.fail_fast().await else { return };
                assert_eq!(values.len(), input.len);
                assert!(input.pulled.borrow().iter().map(|item| item.value).eq(values));
            }
            3 | 4 => {
                let end = batch.try_for_each(|index, settled| async move {
                    input.consume(index, settled).await;
                    if world.one_in(50) { Err(()) } else { Ok(()) }
                });
                let Ok(end) = end.await else { return };
                input.check_delivery(is_ordered, end.is_ok());
            }
            _ => {
                let (mut outcomes, mut is_complete) = (batch.into_stream(), true);
                while let Some((index, settled)) = outcomes.next().await {
                    assert!(is_complete, "an item came after the one that ends the stream");
                    if index == input.pulled.borrow().len() {
                        let stopped = outcomes.stopped().unwrap();
                        assert_eq!(settled.result().unwrap_err().kind(), stopped.kind());
                        is_complete = false;
                        continue;
                    }
                    input.deliver(index, &settled);
                    let _unpolled = Counted::new(&world.unpolled_streams);
                    world.pause().await;
                }
                input.check_delivery(is_ordered, is_complete);
            }
        }
    }};
}

/// Runs a random shape to its end, and checks what it gives.
pub(crate) fn checked(setting: Rc<Setting<'_>>) -> Run<'_> {
    Box::pin(async move {
        let (world, runner, input) = (setting.world, &setting.runner, Input::new(&setting));
        let job = |item| setting.job(&item);
        let shape = world.below(10);
        world.log(format_args!(
            "shape {shape} of {} at depth {}: {runner:?}",
            input.len, setting.depth
        ));
        match shape {
            0 | 1 => in_any_form!(input, runner.parallel(input.items().map(job))),
            2 => in_any_form!(input, runner.parallel_stream(input.arriving().map(job))),
            3 => {
                let pipeline = runner.pipeline(input.items()).stage(job);
                let pipeline =
                    pipeline.finish_early(|n| if world.one_in(4) { Break(n) } else { Continue(n) });
                in_any_form!(input, pipeline.stage_with_item(|item, _| job(item)));
            }
            4 => {
                let pipeline = runner.pipeline_stream(input.arriving()).stage(job);
                in_any_form!(input, pipeline.stage_with_item(|item, _| job(item)));
            }
            5 => {
                let outcome = graph(&input).await;
                assert_eq!(outcome.nodes().count(), input.len);
                let items = input.pulled.borrow();
                items.iter().zip(outcome.nodes()).for_each(|(item, node)| item.check_books(node));
            }
            6 => {
                let race = runner.first_ok(input.items().map(job)).await;
                race.settled().iter().for_each(|settled| input.deliver(settled.index(), settled));
                input.check_delivery(false, false);
                assert_eq!(race.winner().is_some(), race.result().is_ok());
            }
            7 => {
                let step = |&steps: &u32| job(Item::new(world)).map(move |_| steps + 1);
                let end =
                    runner.iterate(0, input.len as u32, step).accept(|&steps| steps == 4).await;
                assert!(end.state == end.steps && end.steps as usize <= input.len);
                assert_eq!(end.reason == ExitReason::Accepted, end.steps == 4);
            }
            8 => {
                // Each item leads to two more, until there are enough.
                let (pool, mut items, mut found) =
                    (Pool::new(setting.lanes), input.items(), 0..input.len);
                let mut find = |count| found.by_ref().take(count).for_each(|n| pool.push(n));
                find(1);
                let visit = |_| {
                    find(2);
                    job(items.next().unwrap())
                };
                in_any_form!(input, pool.run_tasks(runner, visit));
            }
            _ => {
                let item = Item::new(world);
                item.check(&runner.run(setting.job(&item)).await);
            }
        }
    })
}

fn graph<'w>(input: &Rc<Input<'w>>) -> LocalGraph<'w, BoxClock, Verdict> {
    let (world, mut graph) = (input.setting.world, input.setting.runner.local_graph());
    let (mut required, mut optional) = (Vec::<Node<u32>>::new(), Vec::<Node<u32, Optional>>::new());
    for item in input.items() {
        let setting = input.setting.clone();
        let inputs = (
            Vec::from_iter(required.iter().filter(|_| world.one_in(3))),
            Vec::from_iter(optional.iter().filter(|_| world.one_in(3))),
        );
        let make = move |_| setting.job(&item);
        if world.one_in(3) {
            let node = graph.required(inputs, make);
            required.push(node);
        } else {
            let node = graph.optional(inputs, make);
            optional.push(node);
        }
    }
    graph
}

/// A random shape as one task.
pub(crate) fn nested<'w>(setting: &Rc<Setting<'w>>, name: u32) -> LocalBoxTask<'w, (), Verdict> {
    let (world, runner, input) = (setting.world, &setting.runner, Input::new(setting));
    let inner = setting.clone();
    let job = move |item| inner.job(&item);
    match world.below(7) {
        5 | 6 => {
            let setting = setting.clone();
            let body = move |inner: fanlane::Runner<BoxClock>| async move {
                let run = || checked(setting.inside(inner.clone()));
                run().await;
                world.pause().await;
                zip(run(), run()).await;
                Ok(())
            };
            runner.nested(name, body).boxed_local()
        }
        0 => {
            let batch = runner.parallel(input.items().map(job)).into_task(name);
            let check = move |all: Vec<Outcome>| {
                all.iter().enumerate().for_each(|(index, settled)| input.deliver(index, settled));
                input.check_delivery(true, true);
            };
            batch.map(check).boxed_local()
        }
        1 => {
            let pipeline = runner.pipeline(input.items()).stage(job.clone());
            let pipeline = pipeline.stage_with_item(move |item, _| job(item));
            pipeline.fail_fast().into_task(name).map(drop).boxed_local()
        }
        2 => graph(&input).into_task(name, ()).boxed_local(),
        3 => runner.first_ok(input.items().map(job)).into_task(name).map(drop).boxed_local(),
        _ => {
            let steps = runner.iterate(0, 3, move |_| job(Item::new(world)));
            steps.accept(|&value| value > 2).into_task(name).map(drop).boxed_local()
        }
    }
}
