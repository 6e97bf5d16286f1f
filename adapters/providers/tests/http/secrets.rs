use fanlane::Verdict;
use fanlane_providers::OpenAi;
use serde_json::json;

use crate::{KEY, Server, answer, anthropic, ask, call, on_each, openai, reply};

#[test]
fn a_key_that_the_server_echoes_is_in_no_error() {
    let masked = "Incorrect API key provided: sk-te********6789.";
    for act in [
        reply(401, json!({"error": {"message": format!("bad key {KEY}; {masked}")}})),
        reply(502, format!("<pre>{}{KEY}</pre>\u{1b}[2J", "x".repeat(380))),
        reply(200, format!("x-api-key: {KEY}")),
    ] {
        on_each(&[act], |model, _| {
            let settled = ask(model);
            let shown = format!("{} {settled:?} {model:?}", settled.result().unwrap_err());
            assert!(!shown.contains("sk-te") && !shown.contains('\u{1b}'), "{shown}");
        });
    }
}

#[test]
fn debug_and_errors_show_no_credentials_of_any_kind() {
    let server = Server::start([reply(401, "hush-1 hush-2 hush-3")]);
    let url = server.url.replace("://", "://me:hush-1@") + "/v1?key=hush-2";
    let model = OpenAi::new(&url, "tiny").unwrap().header("api-key", "hush-3");
    let invalid = call(&openai(&server).api_key("hush\n4"), "Hi").unwrap_err();
    assert_eq!(invalid.verdict(), Verdict::Stop);

    let shown = format!("{:?}", (call(&model, "Hi"), &model, invalid, anthropic(&server)));
    assert!(!shown.contains("hush") && !shown.contains(KEY), "{shown}");
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = Server::start([answer("Hi")]);
    on_each(&[reply(307, "").header("location", &elsewhere.url)], |model, _| {
        assert!(call(model, "Hi").unwrap_err().to_string().contains("redirect"));
    });
    assert_eq!(elsewhere.connections(), 0);
}
