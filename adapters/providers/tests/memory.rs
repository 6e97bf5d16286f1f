//! What a call in flight holds. It has a program of its own, whose allocator counts.

use std::net::TcpListener;
use std::pin::pin;

use fanlane_llm::{Media, Request, text_task};
use fanlane_providers::OpenAi;
use smol::future::{block_on, poll_once};

const BYTES: usize = 1 << 20;

#[test]
fn a_call_in_flight_holds_its_prompt_twice() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let model = OpenAi::new(&format!("http://{}", silent.local_addr().unwrap()), "tiny").unwrap();
    let text = || Request::new("A line of a long prompt, as they come.\n".repeat(BYTES / 39));
    let image = || Request::new("").image(Media::bytes("image/png", vec![7; BYTES]));
    // The first call also starts the client, which is no part of any call.
    let first = fanlane_smol::runner().run(text_task("ask", &model, "Hi"));
    assert!(block_on(poll_once(first)).is_none());
    // Base64 makes the second copy of a file a third larger.
    for (request, most) in [(&text as &dyn Fn() -> Request, 2.1), (&image, 2.4)] {
        let mut run = pin!(None);
        let held = allocation_counter::measure(|| {
            run.set(Some(fanlane_smol::runner().run(text_task("ask", &model, request()))));
            assert!(block_on(poll_once(run.as_mut().as_pin_mut().unwrap())).is_none());
        });
        let copies = held.bytes_current as f64 / BYTES as f64;
        assert!((2.0..most).contains(&copies), "{copies} copies");
    }
}
