//! What makes two model calls the same.

use alloc::{format, string::ToString};

use fanlane::{CacheKey, Name, Scope};

use crate::{Complete, Request};

impl Request {
    /// The key under which to [cache](fanlane::Task::cached) the answer of `model` to this
    /// request. It covers the model's name and address, and everything that the request sends.
    ///
    /// ```
    /// use fanlane::{Cache, Runner, Scope};
    /// use fanlane_llm::{Complete, ModelError, Request, from_fn, text_task};
    ///
    /// let model = from_fn(|_: String| async { Ok::<_, ModelError>("Bonjour") }).named("tiny-1");
    /// let cache = Cache::new(1_000, core::time::Duration::from_secs(60));
    /// let translate = |text| {
    ///     let request = Request::new(text).system("Translate into French.");
    ///     let key = request.cache_key(&model, "translate", "v1", Scope::public());
    ///     text_task("translate", &model, request).cached(&cache, key)
    /// };
    /// let clock = fanlane::testing::VirtualClock::new();
    /// let settled = clock.block_on(Runner::new(clock.clone()).parallel(["Hello", "Hello"].map(translate)));
    /// assert!(settled[1].is_cache_hit());
    /// ```
    ///
    /// # Panics
    /// If the model has no [name](Complete::named), since it could then be served another's answers.
    #[track_caller]
    pub fn cache_key(
        &self,
        model: &impl Complete,
        operation: impl Into<Name>,
        version: impl Into<Name>,
        scope: Scope,
    ) -> CacheKey {
        let info = model.info();
        assert!(!info.name.is_empty(), "a cache key needs a named model; see `Complete::named`");
        // No `..`, so that a new field cannot be forgotten here.
        let Self {
            system,
            cache_system: _,
            messages,
            max_tokens,
            temperature,
            top_p,
            stop_sequences,
            schema,
            extra,
            headers,
        } = self;
        let mut key = CacheKey::new(operation, version, scope)
            .model(info.name.to_string())
            .arg("address", &info.address)
            .arg("settings", format!("{:?}", (max_tokens, temperature, top_p, stop_sequences)))
            .arg("extra", serde_json::Value::from(extra.clone()))
            .arg("headers", format!("{headers:?}"));
        if let Some(system) = system {
            key = key.arg("system", system);
        }
        if let Some(schema) = schema {
            key = key.arg("schema", schema.as_value());
        }
        messages
            .iter()
            .fold(key, |key, turn| key.arg("role", turn.role.as_str()).arg("text", &turn.text))
    }
}
