use std::sync::{Arc, Mutex};

use fanlane_llm::{Complete, ErrorKind, Request, text_task};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::{Script, run, says};

/// The fields of each model call's span, as `name=value;`.
#[derive(Clone, Default)]
struct Spans(Arc<Mutex<Vec<String>>>);

impl Subscriber for Spans {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.name() == "chat"
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        self.0.lock().unwrap().push(String::new());
        let id = Id::from_u64(self.0.lock().unwrap().len() as u64);
        self.record(&id, &Record::new(span.values()));
        id
    }

    fn record(&self, id: &Id, values: &Record<'_>) {
        let text = &mut self.0.lock().unwrap()[id.into_u64() as usize - 1];
        values.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
            *text += &format!("{field}={value:?};");
        });
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn each_call_has_a_span_with_the_genai_attributes_and_no_content() {
    let spans = Spans::default();
    // Other tests reach the same call site meanwhile. With a single subscriber, `tracing` would
    // ask only the current thread's whether anyone is interested, and remember the answer.
    let _second = tracing::Dispatch::new(Spans::default());
    let model = Script::new([Err(ErrorKind::Server), says("hush")]).named("tiny");
    let task = text_task("ask", &model, Request::new("hush").system("hush").max_tokens(9));
    assert!(tracing::subscriber::with_default(spans.clone(), || run(task)).is_ok());

    let [failed, answered] = spans.0.lock().unwrap().clone().try_into().unwrap();
    assert!(failed.contains("error.type=Server;") && !failed.contains("scripted"), "{failed}");
    for attribute in [
        r#"otel.name="chat tiny";"#,
        r#"gen_ai.operation.name="chat";"#,
        r#"gen_ai.request.model="tiny";"#,
        "gen_ai.request.max_tokens=9;",
        "gen_ai.usage.input_tokens=10;",
        "gen_ai.usage.output_tokens=5;",
    ] {
        assert!(answered.contains(attribute), "{attribute} is not in {answered}");
    }
    assert!(!answered.contains("hush") && !answered.contains("error.type"), "{answered}");
}
