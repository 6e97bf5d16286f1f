//! What makes two model calls the same.

use alloc::{string::ToString, vec::Vec};

use fanlane::{CacheKey, Name, Scope};

use super::content::{self, Piece};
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
        let mut content = Vec::new();
        self.write_identity(|bytes| content.extend_from_slice(bytes));
        CacheKey::new(operation, version, scope)
            .model(&*info.name)
            .arg("address", &info.address)
            .bytes("request", content)
    }

    /// Writes bytes that are the same for two requests exactly if they ask the same. They are the
    /// same on every platform and in every release, so their hash can be stored.
    pub(crate) fn write_identity(&self, mut write: impl FnMut(&[u8])) {
        let mut write_whole = |bytes: &[u8]| {
            write(&(bytes.len() as u64).to_le_bytes());
            write(bytes);
        };
        content::request(self, &mut |label: &str, piece: Piece<'_>| {
            write_whole(label.as_bytes());
            match piece {
                Piece::Start | Piece::Image | Piece::Document { .. } => write_whole(&[]),
                Piece::Text(text) | Piece::JsonText(text) => write_whole(text.as_bytes()),
                Piece::Json(value) => write_whole(value.to_string().as_bytes()),
                Piece::Setting(bytes) => write_whole(bytes),
            }
        });
    }
}
