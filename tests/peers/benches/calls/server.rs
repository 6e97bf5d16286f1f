//! A Chat Completions server on loopback, on a thread of its own, that gives one reply to all.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

/// Serves `words` as one reply, or as a stream with an event for each. Returns the base URL.
pub fn start(words: &[String], is_streamed: bool) -> String {
    let response: &str = if is_streamed { stream(words) } else { whole(&words.concat()) }.leak();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        crate::runtime().block_on(async {
            let listener = TcpListener::from_std(listener).unwrap();
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve(socket, response));
            }
        })
    });
    url
}

async fn serve(socket: TcpStream, response: &str) -> std::io::Result<()> {
    socket.set_nodelay(true)?;
    let (mut socket, mut line, mut body) = (BufReader::new(socket), String::new(), Vec::new());
    while socket.read_line(&mut line).await? > 0 {
        if let Some(length) = line.strip_prefix("content-length:") {
            body.resize(length.trim().parse().unwrap(), 0);
        } else if line == "\r\n" {
            socket.read_exact(&mut body).await?;
            socket.write_all(response.as_bytes()).await?;
        }
        line.clear();
    }
    Ok(())
}

fn envelope(object: &str, choices: Value, usage: Value) -> Value {
    json!({
        "id": "chatcmpl-Bq3Xv81LmZk0aTnR5yWcE7dHsUo2f",
        "object": object,
        "created": 1_800_000_000,
        "model": "tiny-2027-01-01",
        "system_fingerprint": "fp_3b1f0c9d27",
        "choices": choices,
        "usage": usage,
    })
}

fn usage() -> Value {
    json!({
        "prompt_tokens": 151,
        "completion_tokens": 49,
        "total_tokens": 200,
        "prompt_tokens_details": {"cached_tokens": 0, "audio_tokens": 0},
        "completion_tokens_details": {"reasoning_tokens": 0, "audio_tokens": 0},
    })
}

fn whole(text: &str) -> String {
    let message = json!({"role": "assistant", "content": text, "refusal": null});
    let choices =
        json!([{"index": 0, "message": message, "logprobs": null, "finish_reason": "stop"}]);
    let body = envelope("chat.completion", choices, usage()).to_string();
    format!(
        "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn stream(words: &[String]) -> String {
    let chunk = |choices, usage| envelope("chat.completion.chunk", choices, usage).to_string();
    let piece = |delta, reason: Option<&str>| {
        chunk(
            json!([{"index": 0, "delta": delta, "logprobs": null, "finish_reason": reason}]),
            Value::Null,
        )
    };
    let text = words.iter().map(|word| piece(json!({"content": word}), None));
    let end = [piece(json!({}), Some("stop")), chunk(json!([]), usage()), "[DONE]".into()];
    let events =
        text.chain(end).map(|data| format!("{:x}\r\ndata: {data}\n\n\r\n", data.len() + 8));
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked";
    format!("{head}\r\n\r\n{}0\r\n\r\n", String::from_iter(events))
}
