//! Identical requests.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fanlane::{Journal, NoClock, Runner, Settled, task};
use fanlane_llm::{Complete, ErrorKind, ModelError, Request, from_fn, text_task};

use super::support::{Provider, runner, until, values};

pub(crate) async fn identical_requests_are_separate_samples(journal: &Journal) {
    let provider = Provider::default();
    let model = provider.model("m");
    let run = async |count, lanes| {
        let tasks = (0..count).map(|_| text_task("ask", &model, "a story"));
        (values(runner(journal).concurrency(lanes).parallel(tasks).await), provider.new_calls())
    };
    let (five, calls) = run(5, 8).await;
    assert_eq!((BTreeSet::from_iter(&five).len(), calls), (5, 5));
    assert_eq!(run(5, 1).await, (five.clone(), 0));
    assert_eq!(run(2, 8).await, (five[..2].to_vec(), 0));
    let (many, calls) = run(100, 3).await;
    assert_eq!((&many[..5], BTreeSet::from_iter(&many).len(), calls), (&five[..], 100, 95));
    assert_eq!(run(100, 64).await, (many, 0));
}

pub(crate) async fn a_sample_that_failed_keeps_its_place(journal: &Journal) {
    let provider = Provider::default();
    let model = provider.scripted("m", |_, number| match number {
        2 => Err(ModelError::new(ErrorKind::Other, "down")),
        _ => Ok(number.to_string()),
    });
    let run = async |journal: &Journal| {
        let runner = runner(journal).concurrency(1).retries(0);
        let settled = runner.parallel((0..4).map(|_| text_task("ask", &model, "a story"))).await;
        Vec::from_iter(settled.into_iter().map(|it| it.into_result().unwrap_or_default()))
    };
    assert_eq!(run(journal).await, ["1", "", "3", "4"]);
    assert_eq!(run(&journal.replay_only()).await, ["1", "", "3", "4"]);
    assert_eq!(run(journal).await, ["1", "5", "3", "4"]);
}

pub(crate) async fn a_retry_inside_a_task_takes_the_sample_that_failed(journal: &Journal) {
    let provider = Provider::default();
    let model = &provider.scripted("m", |_, number| match number {
        1 | 2 => Err(ModelError::new(ErrorKind::Other, "down")),
        _ => Ok(number.to_string()),
    });
    let runner = runner(journal).retries(0);
    for calls in [3, 0] {
        let worker = runner.nested("worker", async |inner| {
            loop {
                if let Ok(story) = inner.run(text_task("ask", model, "a story")).await.into_result()
                {
                    return Ok::<_, fanlane::Failure<()>>(story);
                }
            }
        });
        let story = runner.run(worker).await.into_result().unwrap();
        assert_eq!((story.as_str(), provider.new_calls()), ("3", calls));
    }
}

pub(crate) async fn inner_runs_count_samples_with_their_root(journal: &Journal) {
    let provider = Provider::default();
    let (model, plain) = (provider.model("m"), Runner::untimed());
    let journaled = runner(journal).concurrency(1);
    for calls in [4, 0] {
        let ask = |prompt: &'static str| text_task("ask", &model, prompt);
        let check = |replies: Vec<[String; 2]>| {
            assert_eq!(
                (BTreeSet::from_iter(replies.concat()).len(), provider.new_calls()),
                (4, calls)
            );
        };
        let twice = async |inner: &Runner<_>, prompt| {
            Ok([
                inner.run(ask(prompt)).await.into_result()?,
                inner.run(ask(prompt)).await.into_result()?,
            ])
        };

        let worker = || plain.nested("worker", async |inner| twice(&inner, "inherited").await);
        check(values(journaled.parallel([worker(), worker()]).await));

        let worker = || task("worker", |_| twice(&journaled, "awaited"));
        check(values(journaled.parallel([worker(), worker()]).await));

        let lead = journaled.nested("lead", async |inner| {
            Ok(vec![twice(&inner, "own").await?, twice(&inner, "own").await?])
        });
        check(plain.run(lead).await.into_result().unwrap());
    }
}

/// The items reach the second stage in reverse when they are paid for, and in order on a replay.
pub(crate) async fn pipeline_items_keep_their_samples_whatever_their_pace(journal: &Journal) {
    let (provider, drafts) = (Provider::default(), &Cell::new(0));
    let drafter = provider.scripted("drafter", |_, number| {
        drafts.set(drafts.get() + 1);
        Ok(format!("draft {number}"))
    });
    let model = provider.model("m");
    let sorter = from_fn(|request: Request| async move {
        let item: u32 = String::from(request).parse().unwrap();
        until(|| drafts.get() + item >= 5).await;
        Ok::<_, ModelError>("refund")
    });
    let sorter = sorter.named("sorter");
    let run = async |items: Vec<u32>| {
        let pipeline = runner(journal)
            .pipeline(items)
            .stage(|item| {
                text_task("sort", &sorter, item.to_string()).map(move |kind| (item, kind))
            })
            .stage(|(item, kind)| text_task("draft", &drafter, kind).map(move |text| (item, text)))
            .stage(|(item, draft)| text_task("adapt", &model, format!("{draft} for {item}")));
        (values(pipeline.await), provider.new_calls())
    };
    let (first, calls) = run(vec![0, 1, 2, 3, 4, 5]).await;
    assert_eq!(calls, 12);
    assert_eq!(run(vec![0, 1, 2, 3, 4, 5]).await, (first.clone(), 0));
    assert_eq!(run(vec![3, 1]).await, (vec![first[3].clone(), first[1].clone()], 0));
}

/// Six items, each of which is sorted, gets a draft from the same prompt as all others, and has its
/// draft adapted.
struct Drafts<'a> {
    journal: &'a Journal,
    provider: Provider,
    shape: Shape,
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    Pipeline,
    /// A pipeline whose first stage is not journaled.
    PlainStart,
    Workers,
}

impl Drafts<'_> {
    /// Gives the results and the number of calls. If an item's stage is `failing`, that item lags
    /// behind all others. Otherwise there is one lane, so the items ask in their order.
    async fn run(&self, sorting: &str, items: u32, failing: (u32, &str)) -> (Vec<String>, usize) {
        let runner = runner(self.journal).concurrency(if failing == NO_FAILURE { 1 } else { 8 });
        let model = &self.provider.model("m");
        let sorter = &self.provider.scripted("m", |_, _| Ok("refund".into()));
        let finished = &Cell::new(0);
        let lag = move |item| until(move || item != failing.0 || finished.get() == items - 1);
        let ask = |item: u32, stage: &'static str, prompt: String| {
            let model = from_fn(move |request: Request| async move {
                lag(item).await;
                match stage {
                    _ if (item, stage) == failing => Err(ModelError::new(ErrorKind::Other, "down")),
                    "sort" => sorter.complete(request).await,
                    _ => model.complete(request).await,
                }
            });
            text_task(stage, model.named("m"), prompt).retries(0).map(move |text| (item, text))
        };
        let sort = |item| ask(item, "sort", format!("{sorting} {item}"));
        let draft = |(item, kind)| ask(item, "draft", kind);
        let adapt = |(item, draft)| {
            ask(item, "adapt", format!("{draft} for {item}")).map(|(_, text)| {
                finished.set(finished.get() + 1);
                text
            })
        };
        let texts = match self.shape {
            Shape::Pipeline => {
                texts(runner.pipeline(0..items).stage(sort).stage(draft).stage(adapt).await)
            }
            Shape::PlainStart => {
                let fetch = |item| {
                    task("fetch", move |_| async move {
                        lag(item).await;
                        Ok((item, "refund".into()))
                    })
                };
                texts(runner.pipeline(0..items).stage(fetch).stage(draft).stage(adapt).await)
            }
            Shape::Workers => {
                let worker = |item| {
                    runner.nested("worker", async move |inner| {
                        let kind = inner.run(sort(item)).await.into_result()?;
                        let text = inner.run(draft(kind)).await.into_result()?;
                        inner.run(adapt(text)).await.into_result()
                    })
                };
                texts(runner.parallel((0..items).map(worker)).await)
            }
        };
        (texts, self.provider.new_calls())
    }
}

fn texts<E>(settled: Vec<Settled<String, E>>) -> Vec<String> {
    settled.into_iter().map(|it| it.into_result().unwrap_or_default()).collect()
}

const NO_FAILURE: (u32, &str) = (u32::MAX, "");

pub(crate) async fn an_item_that_resumes_takes_no_other_items_sample(journal: &Journal) {
    for (shape, stage, missing) in [
        (Shape::Pipeline, "sort", 3),
        (Shape::Pipeline, "draft", 2),
        (Shape::PlainStart, "draft", 2),
        (Shape::Workers, "sort", 3),
        (Shape::Workers, "draft", 2),
    ] {
        journal.forget_older_than(Duration::ZERO).await.unwrap();
        let job = Drafts { journal, provider: Provider::default(), shape };
        let (first, _) = job.run("sort", 6, (1, stage)).await;
        let (second, calls) = job.run("sort", 6, NO_FAILURE).await;
        assert_eq!((&second[2..], calls), (&first[2..], missing), "{shape:?}, {stage}");
        assert_eq!(job.run("sort", 6, NO_FAILURE).await, (second, 0));
    }
}

/// Each run gets one item further than the last.
pub(crate) async fn a_job_is_one_job_however_often_it_is_killed(journal: &Journal) {
    let job = Drafts { journal, provider: Provider::default(), shape: Shape::Pipeline };
    let mut calls = 0;
    // The item that asks first in the last run never got past its first stage.
    for items in 2..=6 {
        calls += job.run("sort", items, (0, "sort")).await.1;
    }
    assert_eq!((calls, job.run("sort", 6, NO_FAILURE).await.1), (15, 3));
}

pub(crate) async fn an_item_that_first_ran_alone_does_not_split_the_job(journal: &Journal) {
    let provider = Provider::default();
    let run = async |items: &[u32]| {
        let runner = runner(journal).concurrency(1);
        sort_draft_adapt(runner, &provider, ("sort", |n| n / 10), items).await.1
    };
    assert_eq!([run(&[0, 1]).await, run(&[10]).await, run(&[0, 1, 10, 2]).await], [6, 3, 3]);
    assert_eq!(run(&[0, 3, 1, 10, 2]).await, 3);
}

pub(crate) async fn an_edited_item_takes_the_sample_of_the_one_that_it_replaces(journal: &Journal) {
    let job = Drafts { journal, provider: Provider::default(), shape: Shape::Pipeline };
    let (first, _) = job.run("sort", 6, NO_FAILURE).await;
    // Also if it takes two runs to get there.
    assert_eq!(job.run("classify", 2, (1, "sort")).await.1, 1);
    assert_eq!(job.run("classify", 6, NO_FAILURE).await, (first.clone(), 5));
    assert_eq!(job.run("classify", 6, NO_FAILURE).await, (first, 0));
}

/// Sorts each item by `kind`, drafts by that kind alone, and adapts the draft to the item. Gives each
/// item's result, and the number of calls.
async fn sort_draft_adapt(
    runner: Runner<NoClock>,
    provider: &Provider,
    (sorting, kind): (&str, fn(u32) -> u32),
    items: &[u32],
) -> (BTreeMap<u32, String>, usize) {
    let sorter = provider.scripted("sorter", |prompt, _| {
        Ok(kind(prompt.rsplit(' ').next().unwrap().parse().unwrap()).to_string())
    });
    let model = provider.model("m");
    let pipeline = runner
        .pipeline(items.iter().copied())
        .stage(|n| text_task("sort", &sorter, format!("{sorting} {n}")).map(move |it| (n, it)))
        .stage(|(n, kind)| text_task("draft", &model, kind).map(move |it| (n, it)))
        .stage(|(n, draft)| text_task("adapt", &model, format!("{draft} for {n}")));
    (items.iter().copied().zip(values(pipeline.await)).collect(), provider.new_calls())
}

pub(crate) async fn added_and_moved_items_leave_the_others_their_samples(journal: &Journal) {
    let (provider, mut random) = (Provider::default(), fastrand::Rng::with_seed(3));
    let run = async |lanes, items: &[u32]| {
        let runner = runner(journal).concurrency(lanes);
        sort_draft_adapt(runner, &provider, ("sort", |n| n % 2), items).await
    };
    let mut items = Vec::from_iter(0..40);
    let (mut known, _) = run(8, &items).await;
    for (new, lanes) in (100..).zip([1, 2, 8, 64, 1, 2, 8, 64]) {
        random.shuffle(&mut items);
        if new % 3 == 0 {
            items.pop();
        }
        items.insert(usize::from(lanes == 1), new);
        let (results, calls) = run(lanes, &items).await;
        known.insert(new, results[&new].clone());
        assert_eq!(calls, 3, "{lanes} lanes");
        assert!(results.iter().all(|(item, result)| known[item] == *result));
    }
}

pub(crate) async fn an_edited_item_pays_for_no_request_that_only_it_sends(journal: &Journal) {
    let provider = Provider::default();
    let run = async |items| {
        sort_draft_adapt(runner(journal), &provider, ("sort", |n| n % 100), items).await.1
    };
    assert_eq!([run(&[0, 1, 2]).await, run(&[0, 101, 2]).await], [9, 2]);
    assert_eq!([run(&[101, 2, 0]).await, run(&[0, 1, 2]).await], [0, 0]);
}

pub(crate) async fn items_keep_the_samples_that_they_took_over(journal: &Journal) {
    let provider = Provider::default();
    let run = async |sorting, items: &[u32]| {
        sort_draft_adapt(runner(journal), &provider, (sorting, |_| 0), items).await
    };
    let (sorted, _) = run("sort", &[0, 1, 2, 3]).await;
    // The new first prompt gives the same kinds, so no draft is paid for.
    let (classified, calls) = run("classify", &[3, 2, 1, 0]).await;
    assert!(calls <= 8);
    assert_eq!(run("classify", &[1, 0, 3, 2]).await, (classified, 0));
    assert_eq!(run("sort", &[2, 3, 0, 1]).await, (sorted, 0));
}

/// When it asks, nothing tells it from the first item after an edit of the first prompt.
pub(crate) async fn an_item_added_before_all_on_one_lane_displaces_one(journal: &Journal) {
    let provider = Provider::default();
    let run = async |items: &[u32]| {
        sort_draft_adapt(runner(journal).concurrency(1), &provider, ("sort", |_| 0), items).await
    };
    run(&[0, 1, 2, 3, 4, 5]).await;
    let (results, calls) = run(&[9, 0, 1, 2, 3, 4, 5]).await;
    assert_eq!(calls, 3 + 1);
    assert_eq!(run(&[0, 1, 2, 3, 4, 5, 9]).await, (results, 0));
}

pub(crate) async fn graph_nodes_keep_their_samples_whatever_their_pace(journal: &Journal) {
    let provider = Provider::default();
    let model = &provider.model("m");
    let run = async |names: [&'static str; 2]| {
        let mut graph = runner(journal).local_graph();
        let nodes = names.map(|name| graph.required((), move |()| text_task(name, model, "draft")));
        let outcome = graph.await;
        nodes.map(|node| outcome.get(node).unwrap().clone())
    };
    let [left, right] = run(["left", "right"]).await;
    assert_eq!((run(["right", "left"]).await, provider.new_calls()), ([right, left], 2));
}

pub(crate) async fn a_race_that_was_won_starts_no_loser_again(journal: &Journal) {
    let starts = &Cell::new(0);
    let model = from_fn(|prompt: String| async move {
        starts.set(starts.get() + 1);
        until(|| prompt == "quick" && starts.get() >= 3).await;
        Ok::<_, ModelError>(prompt)
    });
    let model = model.named("m");
    for _ in 0..20 {
        let entrants = ["slow", "slower", "quick"].map(|it| text_task(it, &model, it));
        let race = runner(journal).first_ok(entrants).await;
        assert_eq!((race.result().unwrap().as_str(), starts.get()), ("quick", 3));
    }
}

/// The task around the batches is known by the first request inside it, which is any item's.
pub(crate) async fn batches_inside_one_task_pay_only_for_what_changed(journal: &Journal) {
    let provider = Provider::default();
    let model = &provider.model("m");
    let run = async |items: &[u32]| {
        let job = runner(journal).nested("job", async |inner| {
            for (step, kinds) in [("read", 99), ("rate", 99), ("draft", 2)] {
                let ask = |n: &u32| text_task(step, model, format!("{step} {}", n % kinds));
                values(inner.parallel(items.iter().map(ask)).await);
            }
            Ok::<_, fanlane::Failure<()>>(())
        });
        assert!(runner(journal).run(job).await.is_ok());
        provider.new_calls()
    };
    assert_eq!([run(&[0, 1, 2, 3]).await, run(&[3, 2, 1, 0]).await], [12, 0]);
    assert_eq!([run(&[4, 1, 3, 2, 0]).await, run(&[2, 3]).await], [3, 0]);
}

pub(crate) async fn an_edited_plan_pays_for_no_step_that_is_the_same(journal: &Journal) {
    let provider = Provider::default();
    let model = &provider.model("m");
    let run = async |goal: &str, steps: u32| {
        let job = runner(journal).nested("job", async |inner| {
            inner.run(text_task("plan", model, goal)).await.into_result()?;
            let steps = (inner.concurrency(1).pipeline(0..steps))
                .stage(|n| text_task("try", model, (n / 2).to_string()))
                .stage(|reply| text_task("check", model, reply));
            Ok(values(steps.await))
        });
        assert!(runner(journal).run(job).await.is_ok());
        provider.new_calls()
    };
    assert_eq!([run("plan", 7).await, run("replan", 3).await, run("replan", 7).await], [15, 1, 0]);
}

/// Two items send the same second request, and the first failed before it got there.
pub(crate) async fn an_item_that_resumes_leaves_an_only_sample_alone(journal: &Journal) {
    for shape in [Shape::Pipeline, Shape::Workers] {
        journal.forget_older_than(Duration::ZERO).await.unwrap();
        let job = Drafts { journal, provider: Provider::default(), shape };
        let (first, _) = job.run("sort", 2, (0, "sort")).await;
        let (second, calls) = job.run("sort", 2, NO_FAILURE).await;
        assert_eq!((&second[1], calls), (&first[1], 3), "{shape:?}");
    }
}
