use std::rc::Rc;

use fanlane::{FailureKind, Money};
use fanlane_llm::{
    BoxModel, Complete, LocalBoxModel, ModelError, Prices, Request, from_fn, llm_task, text_task,
};

use crate::{BoxError, spawned};

#[derive(Debug, PartialEq, serde::Deserialize)]
struct Colour {
    colour: String,
}

#[tokio::test]
async fn model_tasks_run_spawned_over_a_borrowed_client() {
    spawned!(|client, texts| {
        let model = from_fn(|prompt: String| async move {
            Ok::<_, BoxError>(format!("{{colour: '{}'}}", client.first_word(&prompt).await?))
        });
        let runner = fanlane_tokio::runner();
        let tasks = texts().map(|text| {
            llm_task::<Colour>("colour", &model, text)
                .validate(|found| if found.colour.is_empty() { Err("empty") } else { Ok(()) })
        });
        let settled = runner.parallel(tasks).await;
        assert_eq!(settled[1].result().unwrap().colour, "blue");

        let settled = runner
            .pipeline(texts())
            .stage(|text| llm_task::<Colour>("colour", &model, text))
            .stage(|found| text_task("again", &model, Request::new(found.colour).max_tokens(9)))
            .await;
        assert_eq!(settled[0].result().unwrap(), "{colour: 'red'}");
    });
}

#[tokio::test]
async fn boxed_and_priced_models_run_spawned_as_fallbacks() {
    spawned!(|client, texts| {
        let prices = Prices::per_million(Money::cents(1), Money::cents(2));
        let weak = from_fn(|_: Request| async { Ok::<_, ModelError>("no idea") }).priced(prices);
        let strong = BoxModel::new(from_fn(|prompt: String| async move {
            Ok::<_, BoxError>(format!("{{colour: '{}'}}", client.first_word(&prompt).await?))
        }));
        let tasks = texts().map(|text| {
            let second = llm_task::<Colour>("strong", &strong, text);
            llm_task::<Colour>("weak", &weak, text).fallback([FailureKind::Invalid], second).boxed()
        });
        let settled = fanlane_tokio::runner().parallel(tasks).await;
        assert_eq!(settled[0].result().unwrap().colour, "red");

        let one = llm_task::<Colour>("owned", strong.clone(), "green fish");
        assert!(fanlane_tokio::runner().run(one).await.is_ok());
    });
}

#[tokio::test]
async fn a_library_can_spawn_tasks_for_any_model() {
    async fn greet(model: impl Complete<Future: Send> + Send + Sync + 'static) -> String {
        let run = async move { fanlane_tokio::runner().run(text_task("hi", &model, "hi")).await };
        tokio::spawn(run).await.unwrap().into_result().unwrap()
    }
    assert_eq!(greet(from_fn(|text: String| async { Ok::<_, ModelError>(text) })).await, "hi");
}

#[test]
fn a_local_model_may_hold_an_rc() {
    let reply = Rc::new(String::from("hello"));
    let model = LocalBoxModel::new(from_fn(|_: String| {
        let reply = reply.clone();
        async move { Ok::<_, ModelError>(reply.to_string()) }
    }));
    let run = fanlane_smol::runner().run(text_task("greet", &model, "hi"));
    assert_eq!(futures_lite::future::block_on(run.into_future()).into_result().unwrap(), "hello");
}

#[tokio::test]
async fn a_stage_builds_its_prompt_from_a_borrow_of_the_last_value() {
    fn prompt(colour: &str) -> String {
        format!("{{colour: '{colour}'}}")
    }
    let run = async {
        let (runner, files) = (fanlane_tokio::runner(), crate::texts());
        let model = from_fn(|prompt: String| async move { Ok::<_, BoxError>(prompt) });
        runner
            .pipeline(&files)
            .stage(|file| llm_task::<Colour>("review", &model, prompt(file)))
            .stage(|review| llm_task::<Colour>("verify", &model, prompt(&review.colour)))
            .await
    };
    let expected: Colour = fanlane_llm::extract(&prompt("red fish")).unwrap();
    assert_eq!(tokio::spawn(run).await.unwrap()[0].result().unwrap(), &expected);
}
