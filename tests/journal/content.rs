//! What a result is found by, and what a hit is like.

use std::time::Duration;

use fanlane::{Budget, Cache, FailureKind, Journal, Resource, Scope, Usage, task};
use fanlane_llm::{ErrorKind, ModelError, Request, from_fn, llm_task, text_task};

use super::support::{Provider, runner, values};

pub(crate) async fn edits_pay_only_for_what_changed(journal: &Journal) {
    let provider = Provider::default();
    let model = provider.model("m");
    let run = async |items: &[u32], second_prompt: &str| {
        let pipeline = runner(journal)
            .pipeline(items.iter())
            .stage(|item| text_task("first", &model, format!("read {item}")))
            .stage(|text| text_task("second", &model, format!("{second_prompt} {text}")));
        (values(pipeline.await), provider.new_calls())
    };
    let mut items = Vec::from_iter(0..200);
    let (first, calls) = run(&items, "sum up").await;
    assert_eq!(calls, 400);
    assert_eq!(run(&items, "sum up").await, (first.clone(), 0));

    items.reverse();
    assert_eq!(run(&items, "sum up").await, (first.into_iter().rev().collect(), 0));
    items[50] = 1_000;
    items.insert(0, 1_001);
    assert_eq!(run(&items, "sum up").await.1, 4);
    assert_eq!(run(&items, "shorten").await.1, 201);
}

pub(crate) async fn the_model_the_settings_and_the_tenant_count(journal: &Journal) {
    let provider = Provider::default();
    for calls in [1, 0] {
        let hello = || Request::new("hello");
        for (tenant, model, request) in [
            (None, "m", hello()),
            (None, "n", hello()),
            (Some(""), "m", hello()),
            (Some("acme"), "m", hello()),
            (None, "m", hello().system("be brief")),
            (None, "m", hello().temperature(0.5)),
            (None, "m", hello().max_tokens(9)),
        ] {
            let runner = tenant.into_iter().fold(runner(journal), |it, name| it.tenant(name));
            let name = format!("a name that does not count {calls}");
            assert!(runner.run(text_task(name, provider.model(model), request)).await.is_ok());
            assert_eq!(provider.new_calls(), calls);
        }
    }

    let unnamed = from_fn(|_: String| async { Ok::<_, ModelError>("hi") });
    let settled = runner(journal).run(text_task("ask", unnamed, "hello")).await;
    assert_eq!(settled.attempts(), 0);
    assert!(settled.into_result().unwrap_err().to_string().contains("Complete::named"));
}

pub(crate) async fn a_hit_passes_no_gate_and_costs_nothing(journal: &Journal) {
    let provider = Provider::default();
    let ask = || text_task("ask", provider.model("m"), "hello");
    let paid = runner(journal).run(ask()).await;
    let closed = Resource::new("closed", 1);
    let hit = runner(journal).budget(&Budget::tokens(0)).using(closed.weighted(2)).run(ask()).await;
    assert_eq!((hit.result().ok(), hit.served_by()), (paid.result().ok(), Some("m")));
    assert_eq!((hit.is_cache_hit(), hit.attempts(), hit.usage()), (true, 0, Usage::ZERO));
}

pub(crate) async fn a_kept_reply_is_read_and_validated_again(journal: &Journal) {
    let (provider, runner) = (Provider::default(), runner(journal));
    let model = provider.scripted("m", |_, number| Ok(format!("Here: [{number}, 0]")));
    let at_least = |least: u32| {
        let task = llm_task::<Vec<u32>>("ask", &model, "count");
        runner.run(task.validate(move |it| if it[0] >= least { Ok(()) } else { Err("too small") }))
    };
    assert_eq!(at_least(1).await.result().ok(), Some(&vec![1, 0]));
    assert_eq!(
        runner.run(text_task("ask", &model, "count")).await.result().unwrap(),
        "Here: [1, 0]"
    );
    assert_eq!((at_least(3).await.result().ok(), provider.new_calls()), (Some(&vec![3, 0]), 3));

    // The reply to a correction is kept under the caller's request, and no rejected one replaces it.
    assert!(!at_least(99).await.is_ok());
    assert_eq!(provider.new_calls(), 3);
    assert_eq!((at_least(1).await.result().ok(), provider.new_calls()), (Some(&vec![3, 0]), 0));
}

pub(crate) async fn a_rejected_reply_is_corrected_and_not_asked_for_again(journal: &Journal) {
    let provider = Provider::default();
    let model = provider.scripted("m", |prompt, _| {
        Ok(if prompt.contains("was rejected") { "[1, 2]" } else { "no idea" }.into())
    });
    let ask = || runner(journal).retries(0).run(llm_task::<Vec<u32>>("ask", &model, "count"));
    assert_eq!(ask().await.result().unwrap_err().kind(), FailureKind::Invalid);
    assert_eq!((ask().await.result().ok(), provider.new_calls()), (Some(&vec![1, 2]), 2));
    assert!(provider.last_prompt().contains("no JSON"));
}

pub(crate) async fn a_task_that_fell_back_goes_straight_to_its_fallback(journal: &Journal) {
    let provider = Provider::default();
    let down = || ModelError::new(ErrorKind::Other, "down");
    let large = provider.scripted("large", |_, number| Ok(format!("[{number}, 0]")));
    for (name, cause) in [("wrong", FailureKind::Invalid), ("down", FailureKind::Error)] {
        let small = provider
            .scripted(name, |_, _| if name == "down" { Err(down()) } else { Ok("hm".into()) });
        let first = || llm_task::<Vec<u32>>("small", &small, name).retries(0);
        let both = || first().fallback([cause], llm_task("large", &large, name));
        let paid = runner(journal).run(both()).await;
        assert_eq!((paid.is_ok(), provider.new_calls()), (true, 2));
        for journal in [journal, &journal.replay_only()] {
            let hit = runner(journal).run(both()).await;
            assert_eq!(
                (hit.result().ok(), hit.name(), provider.new_calls()),
                (paid.result().ok(), "large", 0)
            );
        }
        // Without the fallback, it is asked again.
        assert!(!runner(journal).run(first()).await.is_ok());
        assert_eq!(provider.new_calls(), 1);
    }
}

pub(crate) async fn a_fallback_that_kept_nothing_does_not_replace_its_task(journal: &Journal) {
    let provider = Provider::default();
    let model = provider.scripted("m", |_, number| match number {
        1 => Err(ModelError::new(ErrorKind::Other, "down")),
        _ => Ok("real".into()),
    });
    for expected in ["default", "real"] {
        let default = task("default", |_| async { Ok("default".to_string()) });
        let ask = text_task("ask", &model, "hi").retries(0).fallback([FailureKind::Error], default);
        assert_eq!(runner(journal).run(ask).await.result().unwrap(), expected);
    }
}

pub(crate) async fn cached_tasks_share_one_kept_call(journal: &Journal) {
    let provider = Provider::default();
    let model = provider.model("m");
    for calls in [1, 0] {
        let cache = Cache::new(9, Duration::MAX);
        let key = || Request::new("hi").cache_key(&model, "ask", "1", Scope::public());
        let tasks = (0..5).map(|_| text_task("ask", &model, "hi").cached(&cache, key()));
        assert_eq!(values(runner(journal).parallel(tasks).await), ["hi #1"; 5]);
        assert_eq!(provider.new_calls(), calls);
    }
}

pub(crate) async fn any_task_is_kept_by_its_name_and_key(journal: &Journal) {
    let runner = runner(journal);
    let value = (0.1 + 0.2, Some("é\0\"".to_string()));
    let fetch = |name, key| task(name, |_| async { Ok::<_, ()>(value.clone()) }).journaled(key);
    for attempts in [1, 0] {
        for (name, key) in [("fetch", ("a", 1)), ("fetch", ("a", 2)), ("parse", ("a", 1))] {
            let settled = runner.run(fetch(name, key)).await;
            assert_eq!((settled.result(), settled.attempts()), (Ok(&value), attempts));
        }
    }
    let retyped = task("fetch", |_| async { Ok::<_, ()>(7) }).journaled(("a", 1));
    assert_eq!(runner.run(retyped).await.result(), Ok(&7));
}

pub(crate) async fn entries_are_forgotten_by_name_and_by_age(journal: &Journal) {
    let provider = Provider::default();
    let model = provider.model("m");
    let run = async || {
        let ask = |n: u32| text_task(if n < 700 { "many" } else { "few" }, &model, n.to_string());
        runner(journal).concurrency(256).parallel((0..703).map(ask)).await;
        provider.new_calls()
    };
    run().await;
    assert_eq!((journal.forget("few").await, run().await), (Ok(3), 3));
    assert_eq!(journal.forget_older_than(Duration::from_secs(3_600)).await, Ok(0));
    assert_eq!(journal.forget_older_than(Duration::ZERO).await, Ok(703));
    assert_eq!(journal.spending().await.unwrap().total().model_calls, 706);
}
