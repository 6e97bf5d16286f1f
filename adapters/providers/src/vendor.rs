//! What servers of the same protocol do differently, and what one has shown about itself.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fanlane_llm::{Dialect, Schema};
use reqwest::Url;
use serde_json::Value;

/// Something that only some servers take.
#[derive(Clone, Copy)]
pub(crate) enum Feature {
    /// The output cap as `max_tokens`, and not as `max_completion_tokens`.
    MaxTokens,
    Streaming,
    /// `stream_options`, which asks for a stream's usage.
    StreamOptions,
    Schemas,
    /// OpenAI's mark for the prompt cache.
    CacheBreakpoint,
    /// Anthropic's mark for it.
    CacheControl,
    /// Reasoning that the caller keeps, in place of the provider.
    EncryptedReasoning,
    /// Documents other than text files.
    Documents,
}

use Feature::*;

/// A set of features.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Features(u16);

impl Features {
    pub(crate) const fn of(features: &[Feature]) -> Self {
        match features {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first as u16 | Self::of(rest).0),
        }
    }

    pub(crate) fn has(self, feature: Feature) -> bool {
        self.0 & Self::of(&[feature]).0 != 0
    }

    pub(crate) fn with(self, feature: Feature, is_on: bool) -> Self {
        let bit = Self::of(&[feature]).0;
        Self(if is_on { self.0 | bit } else { self.0 & !bit })
    }
}

/// How the servers under some domains differ from what is usual for their protocol.
struct Vendor {
    domains: &'static [&'static str],
    takes: &'static [Feature],
    refuses: &'static [Feature],
}

const VENDORS: &[Vendor] = &[
    Vendor {
        domains: &[
            "openai.com",
            "openai.azure.com",
            "openai.azure.us",
            "services.ai.azure.com",
            "cognitiveservices.azure.com",
            "api.cognitive.microsoft.com",
        ],
        takes: &[CacheBreakpoint],
        refuses: &[MaxTokens],
    },
    Vendor { domains: &["anthropic.com"], takes: &[], refuses: &[] },
    Vendor { domains: &["openrouter.ai", "aliyuncs.com"], takes: &[CacheControl], refuses: &[] },
    Vendor { domains: &["deepseek.com"], takes: &[], refuses: &[Schemas, Documents] },
    // It sends a stream's usage unasked.
    Vendor { domains: &["mistral.ai"], takes: &[], refuses: &[StreamOptions] },
];

/// Words by which a refusal names a feature that a request can do without. The first that was used
/// and is named is the one.
const REFUSALS: &[(Feature, &[&str])] = &[
    (MaxTokens, &["use 'max_completion_tokens'", "'max_tokens' is not supported"]),
    (StreamOptions, &["stream_options", "include_usage"]),
    (Streaming, &["verified to stream", "'stream'", "support stream", "streaming is not"]),
    (CacheBreakpoint, &["prompt_cache_breakpoint"]),
    (CacheControl, &["cache_control"]),
    (EncryptedReasoning, &["encrypted content is not", "reasoning.encrypted_content"]),
    (
        Schemas,
        &["schema", "response_format", "output_config", "text.format", "structured", "grammar"],
    ),
];

/// The first version of `gpt` that takes a [`CacheBreakpoint`].
const FIRST_GPT_WITH_BREAKPOINTS: (u32, u32) = (5, 6);

/// How many schemas a client remembers. A program has few, unless it makes one for each item.
const MAX_SCHEMAS: usize = 32;

/// What one model's server takes. Clones of a client share it.
pub(crate) struct Server {
    /// Whether it is a known vendor's, and not one that anyone may run.
    pub(crate) is_listed: bool,
    /// What it takes until it says otherwise.
    pub(crate) expected: Features,
    refused: AtomicU16,
    /// Each recent schema with the form in which it is sent, or `None` if it goes in words.
    schemas: Mutex<VecDeque<(Schema, Option<Arc<Value>>)>>,
}

impl Server {
    pub(crate) fn at(url: &Url, model: &str, usual: Features) -> Self {
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        let is_under = |domain: &&str| {
            host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        let vendor = VENDORS.iter().find(|vendor| vendor.domains.iter().any(is_under));
        let mut expected = vendor.map_or(usual, |vendor| {
            Features((usual.0 | Features::of(vendor.takes).0) & !Features::of(vendor.refuses).0)
        });
        if let Some(version) = gpt_version(model) {
            // The name says more than the host, which may be a gateway.
            let has_breakpoints = version >= FIRST_GPT_WITH_BREAKPOINTS;
            expected = expected.with(CacheBreakpoint, has_breakpoints);
        }
        Self { is_listed: vendor.is_some(), expected, refused: 0.into(), schemas: Mutex::default() }
    }

    /// Those of `wanted` that it has not refused.
    pub(crate) fn takes(&self, wanted: Features) -> Features {
        Features(wanted.0 & !self.refused.load(Relaxed))
    }

    pub(crate) fn stop_using(&self, feature: Feature) {
        self.refused.fetch_or(Features::of(&[feature]).0, Relaxed);
    }

    /// The form in which `schema` is sent, or `None` if it has to go in words.
    pub(crate) fn schema(&self, schema: &Schema, dialect: Dialect) -> Option<Arc<Value>> {
        if let Some((_, sent)) = self.schemas().iter().find(|(known, _)| known == schema) {
            return sent.clone();
        }
        let sent = schema.rewrite(dialect).map(Arc::new);
        self.remember(schema, sent.clone());
        sent
    }

    /// Learns from the words of a refused request, which `used` some features and sent `schema`.
    /// Returns whether the request will now be sent in another form.
    pub(crate) fn learn(&self, words: &str, used: Features, schema: Option<&Schema>) -> bool {
        let is_named = |(feature, names): &&(Feature, &[&str])| {
            used.has(*feature) && names.iter().any(|name| words.contains(name))
        };
        match (REFUSALS.iter().find(is_named), schema) {
            (Some((Schemas, _)), Some(schema)) => self.remember(schema, None),
            (Some((feature, _)), _) => self.stop_using(*feature),
            (None, _) => return false,
        }
        true
    }

    fn remember(&self, schema: &Schema, sent: Option<Arc<Value>>) {
        let mut schemas = self.schemas();
        schemas.retain(|(known, _)| known != schema);
        if schemas.len() == MAX_SCHEMAS {
            // A refusal took a request to learn, so those are forgotten last.
            let rewritten = schemas.iter().position(|(_, sent)| sent.is_some());
            schemas.remove(rewritten.unwrap_or(0));
        }
        if sent.is_none()
            && schemas.iter().filter(|(_, sent)| sent.is_none()).count() + 1 == MAX_SCHEMAS
        {
            self.stop_using(Schemas);
        }
        schemas.push_back((schema.clone(), sent));
    }

    fn schemas(&self) -> MutexGuard<'_, VecDeque<(Schema, Option<Arc<Value>>)>> {
        self.schemas.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `(5, 6)` for `gpt-5.6-sol`.
fn gpt_version(model: &str) -> Option<(u32, u32)> {
    let version =
        model.strip_prefix("gpt-")?.split(|c: char| c != '.' && !c.is_ascii_digit()).next()?;
    let (major, minor) = version.split_once('.').unwrap_or((version, "0"));
    // Azure writes 3.5 as 35.
    Some(if major == "35" { (3, 5) } else { (major.parse().ok()?, minor.parse().ok()?) })
}
