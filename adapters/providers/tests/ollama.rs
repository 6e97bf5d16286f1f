//! Each protocol, streamed and not, against a real model. `examples/scripts/local-model --tools`
//! serves one and runs these.

use fanlane_llm::{BoxModel, Complete, Completion, Heard, Media, Message, ModelError, Request};
use fanlane_llm::{StopReason, ToolDefinition, ToolResult, text_task};
use fanlane_providers::{Anthropic, OpenAi, OpenAiResponses};
use serde_json::{Value, json};
use smol::{future::zip, stream::StreamExt};

fn models(is_streamed: bool) -> [BoxModel<'static>; 3] {
    let host = std::env::var("OLLAMA_HOST").expect("OLLAMA_HOST names the server");
    let (root, v1) = (format!("http://{host}"), format!("http://{host}/v1"));
    [
        BoxModel::new(Anthropic::new(&root, "smollm2").unwrap().streaming(is_streamed)),
        BoxModel::new(OpenAi::new(&v1, "smollm2").unwrap().streaming(is_streamed)),
        BoxModel::new(OpenAiResponses::new(&v1, "smollm2").unwrap().streaming(is_streamed)),
    ]
}

fn all_models() -> impl Iterator<Item = BoxModel<'static>> {
    [false, true].into_iter().flat_map(models)
}

fn call(model: &impl Complete, request: Request) -> Result<Completion, ModelError> {
    smol::block_on(model.complete(request.temperature(0.0)))
}

#[test]
#[ignore = "needs Ollama"]
fn a_listener_hears_the_answer() {
    for is_streamed in [false, true] {
        for model in models(is_streamed) {
            let request = Request::new("What is the capital of France?").temperature(0.0);
            let (request, listener) = request.max_tokens(40).listen();
            let run = fanlane_smol::runner().run(text_task("ask", &model, request));
            let pieces =
                listener.map(|heard| if let Heard::Text(text) = heard { text } else { panic!() });
            let (settled, pieces): (_, Vec<_>) = smol::block_on(zip(run, pieces.collect()));
            assert!(settled.result().unwrap().contains("Paris"), "{model:?}");
            assert_eq!(
                (&pieces.concat(), pieces.len() > 1),
                (settled.result().unwrap(), is_streamed)
            );
            assert!(settled.usage().input_tokens > 10 && settled.usage().output_tokens > 1);
        }
    }
}

#[test]
#[ignore = "needs Ollama"]
fn a_tool_is_called_and_its_result_is_used() {
    let parameters =
        json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
    let weather = ToolDefinition::new("get_weather", "Gets the weather in a city.", parameters);
    for model in all_models() {
        let request =
            Request::new("What is the weather in Oslo?").tool(weather.clone()).max_tokens(60);
        let turn = call(&model, request.clone()).unwrap();
        assert_eq!(turn.stop, StopReason::ToolCalls, "{model:?}: {}", turn.text);
        let [asked] = &turn.tool_calls[..] else { panic!("{turn:?}") };
        assert_eq!(
            serde_json::from_str::<Value>(&asked.arguments).unwrap(),
            json!({"city": "Oslo"})
        );

        let results =
            Message::tool_results([ToolResult::new(&asked.id, "Snow, 17 degrees below zero")]);
        let answer = call(&model, request.message(turn.to_message()).message(results)).unwrap();
        assert!(
            answer.stop == StopReason::Finished && answer.text.contains("17"),
            "{model:?}: {}",
            answer.text
        );
    }
}

#[test]
#[ignore = "needs Ollama"]
fn a_reply_that_reaches_its_cap_is_cut_off() {
    for model in all_models() {
        let reply = call(&model, Request::new("Tell a long story.").max_tokens(3)).unwrap();
        assert_eq!(reply.stop, StopReason::CutOff, "{model:?}");
    }
}

#[test]
#[ignore = "needs Ollama, with a context of at most 2,048 tokens"]
fn a_prompt_beyond_the_context_fails() {
    let prompt = String::from_iter((0..450).map(|number| format!("Item {number}. ")));
    for model in all_models() {
        let error = call(&model, Request::new(&prompt).max_tokens(1)).unwrap_err();
        assert!(error.to_string().contains("longer than the model's context"), "{error}");
    }
}

#[test]
#[ignore = "needs Ollama, with a context of 2,048 tokens"]
fn one_dropped_message_fails() {
    let request = |words| {
        Request::new("word ".repeat(words)).assistant("Yes.").user("1".repeat(100)).max_tokens(1)
    };
    for model in all_models() {
        // The first call shows that the server is Ollama, and the second is not sent.
        for is_sent in [true, false] {
            let error = call(&model, request(1_950)).unwrap_err();
            assert!(error.to_string().contains("drops a part"), "{error}");
            assert_eq!(error.usage().is_some(), is_sent);
        }
        assert!(call(&model, request(200)).is_ok());
    }
}

#[test]
#[ignore = "needs Ollama"]
fn an_image_that_the_model_cannot_see_fails() {
    let request = Request::new("What is it?").image(Media::bytes("image/png", *b"\x89PNG"));
    for model in all_models() {
        let error = call(&model, request.clone().max_tokens(1)).unwrap_err();
        assert!(error.to_string().contains("cannot see images"), "{error}");
    }
}
