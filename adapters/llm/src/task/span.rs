//! The span of one model call, named by OpenTelemetry's conventions for generative AI.
//!
//! It never holds a prompt, a reply, a key or an error's text, which may quote any of them.

use crate::{Completion, ModelError, ModelInfo, Request};

#[cfg(feature = "tracing")]
pub(super) struct CallSpan {
    span: tracing::Span,
    has_ended: bool,
}

#[cfg(feature = "tracing")]
impl CallSpan {
    pub(super) fn open(info: &ModelInfo, request: &Request) -> Self {
        use tracing::field::Empty;

        let known = |text| Some(text).filter(|text: &&str| !text.is_empty());
        let span = tracing::info_span!(
            "chat",
            otel.name = alloc::format!("chat {}", info.name).trim_end(),
            otel.kind = "client",
            otel.status_code = Empty,
            gen_ai.operation.name = "chat",
            gen_ai.provider.name = known(&info.provider).unwrap_or("unknown"),
            gen_ai.request.model = known(&info.name),
            gen_ai.request.max_tokens = i64::from(request.output_cap()),
            gen_ai.request.temperature = request.temperature,
            gen_ai.request.top_p = request.top_p,
            gen_ai.output.type = request.schema.as_ref().map(|_| "json"),
            gen_ai.response.id = Empty,
            gen_ai.response.model = Empty,
            gen_ai.response.finish_reasons = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            gen_ai.usage.cache_write.input_tokens = Empty,
            error.type = Empty,
        );
        Self { span, has_ended: false }
    }

    pub(super) fn in_scope<R>(&self, code: impl FnOnce() -> R) -> R {
        self.span.in_scope(code)
    }

    pub(super) fn close(&mut self, result: &Result<Completion, ModelError>) {
        use crate::StopReason;

        self.has_ended = true;
        let completion = match result {
            Ok(completion) => completion,
            Err(error) => return self.fail(tracing::field::debug(error.kind())),
        };
        // `tracing` has no arrays, so this is the conventions' form for that case: JSON text.
        let reasons = match completion.stop {
            StopReason::Finished => r#"["stop"]"#,
            StopReason::CutOff => r#"["length"]"#,
            StopReason::Declined => r#"["content_filter"]"#,
            StopReason::Unfinished => r#"["error"]"#,
            StopReason::ToolCalls => r#"["tool_call"]"#,
        };
        self.span
            .record("gen_ai.response.id", completion.id.as_deref())
            .record("gen_ai.response.model", completion.model.as_deref())
            .record("gen_ai.response.finish_reasons", reasons);
        let Some(usage) = &completion.usage else { return };
        for (field, tokens) in [
            ("gen_ai.usage.input_tokens", usage.input_tokens),
            ("gen_ai.usage.output_tokens", usage.output_tokens),
            ("gen_ai.usage.cache_read.input_tokens", usage.cache_read_tokens),
            ("gen_ai.usage.cache_write.input_tokens", usage.cache_write_tokens),
        ] {
            // OpenTelemetry's integers are signed, and exporters turn a `u64` into text.
            self.span.record(field, i64::try_from(tokens).unwrap_or(i64::MAX));
        }
    }

    fn fail(&self, kind: impl tracing::Value) {
        self.span.record("error.type", kind).record("otel.status_code", "ERROR");
    }
}

#[cfg(feature = "tracing")]
impl Drop for CallSpan {
    fn drop(&mut self) {
        if !self.has_ended {
            self.fail("Cancelled");
        }
    }
}

#[cfg(not(feature = "tracing"))]
pub(super) struct CallSpan;

#[cfg(not(feature = "tracing"))]
impl CallSpan {
    pub(super) fn open(_: &ModelInfo, _: &Request) -> Self {
        Self
    }

    pub(super) fn in_scope<R>(&self, code: impl FnOnce() -> R) -> R {
        code()
    }

    pub(super) fn close(&mut self, _: &Result<Completion, ModelError>) {}
}
