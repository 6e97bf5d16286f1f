//! The spans of an agent and of a tool's call, named by OpenTelemetry's conventions for generative
//! AI. They never hold a prompt, an argument or a result.

use fanlane::FailureKind;

use crate::ModelInfo;

#[cfg(feature = "tracing")]
pub(super) struct Span(tracing::Span);

#[cfg(feature = "tracing")]
impl Span {
    pub(super) fn agent(name: &str, model: &ModelInfo) -> Self {
        let known = |text| Some(text).filter(|text: &&str| !text.is_empty());
        Self(tracing::info_span!(
            "invoke_agent",
            otel.name = alloc::format!("invoke_agent {name}"),
            otel.status_code = tracing::field::Empty,
            gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.name = name,
            gen_ai.provider.name = known(&model.provider).unwrap_or("unknown"),
            gen_ai.request.model = known(&model.name),
            error.type = tracing::field::Empty,
        ))
    }

    pub(super) fn tool(name: &str, call_id: &str) -> Self {
        Self(tracing::info_span!(
            "execute_tool",
            otel.name = alloc::format!("execute_tool {name}"),
            otel.status_code = tracing::field::Empty,
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = name,
            gen_ai.tool.type = "function",
            // The model writes it, and a log may be read on a terminal.
            gen_ai.tool.call.id = %call_id.escape_debug(),
            error.type = tracing::field::Empty,
        ))
    }

    pub(super) fn around<F: Future>(&self, future: F) -> tracing::instrument::Instrumented<F> {
        tracing::Instrument::instrument(future, self.0.clone())
    }

    pub(super) fn close(self, failure: Option<FailureKind>) {
        if let Some(kind) = failure {
            self.0.record("error.type", tracing::field::debug(kind));
            self.0.record("otel.status_code", "ERROR");
        }
    }
}

#[cfg(not(feature = "tracing"))]
pub(super) struct Span;

#[cfg(not(feature = "tracing"))]
impl Span {
    pub(super) fn agent(_name: &str, _: &ModelInfo) -> Self {
        Self
    }

    pub(super) fn tool(_name: &str, _call_id: &str) -> Self {
        Self
    }

    pub(super) fn around<F: Future>(&self, future: F) -> F {
        future
    }

    pub(super) fn close(self, _: Option<FailureKind>) {}
}
