//! The `tracing` features, as an OpenTelemetry exporter sees them.

mod agents;
mod model_calls;
mod nesting;

use opentelemetry::trace::TracerProvider;
use opentelemetry::{KeyValue, Value};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use tracing_subscriber::layer::SubscriberExt;

/// The spans that ended, at every level.
struct Trace(Vec<SpanData>);

impl Trace {
    fn of(code: impl FnOnce()) -> Self {
        let exporter = InMemorySpanExporter::default();
        let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
        tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), code);
        Self(exporter.get_finished_spans().unwrap())
    }

    fn named(&self, name: &str) -> Vec<&SpanData> {
        self.0.iter().filter(|span| span.name == name).collect()
    }

    /// The span's ancestors and itself, with each task's name and each attempt's number.
    fn path(&self, span: &SpanData) -> String {
        let label = match &*span.name {
            "task" => attribute(&span.attributes, "task").unwrap().to_string(),
            "attempt" => format!("#{}", attribute(&span.attributes, "attempt").unwrap()),
            other => other.into(),
        };
        match self.0.iter().find(|it| it.span_context.span_id() == span.parent_span_id) {
            Some(parent) => format!("{}/{label}", self.path(parent)),
            None => label,
        }
    }

    /// The sorted paths of the spans with this name.
    fn paths(&self, name: &str) -> Vec<String> {
        let mut paths = Vec::from_iter(self.named(name).into_iter().map(|span| self.path(span)));
        paths.sort();
        paths
    }
}

fn attribute(attributes: &[KeyValue], key: &str) -> Option<Value> {
    attributes.iter().rfind(|it| it.key.as_str() == key).map(|it| it.value.clone())
}
