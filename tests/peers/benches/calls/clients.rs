//! Each contestant's whole call, from a borrowed prompt to the reply's text.

use async_openai::config::OpenAIConfig;
use async_openai::types::chat as openai;
use fanlane_llm::{Complete, Request};
use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, StreamExt};
use genai::chat::{ChatMessage, ChatOptions, ChatRequest, ChatStreamEvent};
use genai::resolver::{AuthData, Endpoint};

const MODEL: &str = "tiny";
const KEY: &str = "sk-0123456789abcdef0123456789abcdef";
const CAP: u32 = 1_000;

/// Makes one call. It gives the reply's text, except for the floor, which reads none.
pub type Caller = Box<dyn Fn() -> LocalBoxFuture<'static, Option<String>>>;

#[derive(Clone, Copy)]
pub struct Job {
    pub url: &'static str,
    pub prompt: &'static str,
    pub is_streamed: bool,
}

/// The floor first, then fanlane, then the peers.
pub const CONTESTANTS: [(&str, fn(Job) -> Caller); 4] =
    [("reqwest", floor), ("fanlane", fanlane), ("async-openai", async_openai), ("genai", genai)];

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

/// Sends a body that is already written, and reads the response without looking at it.
fn floor(job: Job) -> Caller {
    let message = serde_json::json!({"role": "user", "content": job.prompt});
    let body = serde_json::json!({"model": MODEL, "max_tokens": CAP, "messages": [message]});
    let (http, body) = (http(), bytes::Bytes::from(body.to_string()));
    let request = http.post(format!("{}/chat/completions", job.url)).bearer_auth(KEY);
    let request = request.header("content-type", "application/json").body(body);
    Box::new(move || {
        let sent = request.try_clone().unwrap().send();
        async {
            let mut response = sent.await.unwrap();
            while response.chunk().await.unwrap().is_some() {}
            None
        }
        .boxed_local()
    })
}

fn fanlane(job: Job) -> Caller {
    let model = fanlane_providers::OpenAi::new(job.url, MODEL).unwrap();
    let model = model.api_key(KEY).streaming(job.is_streamed);
    Box::new(move || {
        let call = model.complete(Request::new(job.prompt).max_tokens(CAP));
        async { Some(call.await.unwrap().text) }.boxed_local()
    })
}

fn async_openai(job: Job) -> Caller {
    let config = OpenAIConfig::new().with_api_base(job.url).with_api_key(KEY);
    let client = leak(async_openai::Client::build(http(), config));
    Box::new(move || {
        let request = openai::CreateChatCompletionRequest {
            model: MODEL.into(),
            messages: vec![openai::ChatCompletionRequestUserMessage::from(job.prompt).into()],
            max_completion_tokens: Some(CAP),
            ..Default::default()
        };
        async move {
            if !job.is_streamed {
                return client.chat().create(request).await.unwrap().choices.pop()?.message.content;
            }
            let (mut chunks, mut text) =
                (client.chat().create_stream(request).await.unwrap(), String::new());
            while let Some(chunk) = chunks.next().await {
                text.extend(chunk.unwrap().choices.pop().and_then(|choice| choice.delta.content));
            }
            Some(text)
        }
        .boxed_local()
    })
}

fn genai(job: Job) -> Caller {
    let client = leak(genai::Client::builder().with_reqwest(http()).build().unwrap());
    let options = leak(ChatOptions::default().with_max_tokens(CAP));
    let target = genai::ServiceTarget {
        endpoint: Endpoint::from_owned(format!("{}/", job.url)),
        auth: AuthData::from_single(KEY),
        model: genai::ModelIden::from_static(genai::adapter::AdapterKind::OpenAI, MODEL),
    };
    Box::new(move || {
        let (target, request) =
            (target.clone(), ChatRequest::new(vec![ChatMessage::user(job.prompt)]));
        async move {
            if !job.is_streamed {
                return client
                    .exec_chat(target, request, Some(options))
                    .await
                    .unwrap()
                    .into_first_text();
            }
            let mut events =
                client.exec_chat_stream(target, request, Some(options)).await.unwrap().stream;
            let mut text = String::new();
            while let Some(event) = events.next().await {
                if let ChatStreamEvent::Chunk(chunk) = event.unwrap() {
                    text += &chunk.content;
                }
            }
            Some(text)
        }
        .boxed_local()
    })
}
