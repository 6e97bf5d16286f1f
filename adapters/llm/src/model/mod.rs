//! The trait for models, and what is known about one.

mod boxed;
mod from_fn;
mod learned_cap;

use alloc::{borrow::Cow, boxed::Box, rc::Rc};

#[cfg(target_has_atomic = "ptr")]
pub use boxed::BoxModel;
pub use boxed::LocalBoxModel;
pub use from_fn::{FnCall, FromFn, from_fn};

use learned_cap::LearnedCap;

use crate::{Completion, ModelError, Prices, Request};

/// A language model. [`from_fn`] makes one from a function.
///
/// One call is one request to the service: retries, timeouts and limits belong to the runner. A model
/// that cannot take a request's tools or [parts](crate::Part) refuses it, and leaves none out.
///
/// ```
/// use core::future::{Ready, ready};
/// use fanlane::{Runner, Usage};
/// use fanlane_llm::{Complete, Completion, ModelError, Request, text_task};
///
/// struct Parrot;
///
/// impl Complete for Parrot {
///     type Future = Ready<Result<Completion, ModelError>>;
///
///     fn complete(&self, request: Request) -> Self::Future {
///         ready(Ok(Completion::new(request).used(Usage::model_call(2, 2))))
///     }
/// }
///
/// # futures_lite::future::block_on(async {
/// let settled = Runner::untimed().run(text_task("greet", Parrot.named("polly"), "Hello")).await;
/// assert_eq!((settled.served_by(), settled.usage().total_tokens()), (Some("polly"), 4));
/// # });
/// ```
pub trait Complete {
    /// The call. It borrows nothing from `self`, and dropping it should end the request.
    type Future: Future<Output = Result<Completion, ModelError>>;

    /// Starts one call.
    fn complete(&self, request: Request) -> Self::Future;

    /// The model's name and prices. By default it has neither.
    fn info(&self) -> &ModelInfo {
        static UNNAMED: ModelInfo = ModelInfo::UNNAMED;
        &UNNAMED
    }

    /// Gives the model a name, for outcomes, traces and cache keys.
    fn named(self, name: impl Into<Cow<'static, str>>) -> Described<Self>
    where
        Self: Sized,
    {
        Described { info: ModelInfo { name: name.into(), ..self.info().own_copy() }, model: self }
    }

    /// Gives the model prices, so that its tasks report cost. A cost budget refuses the tasks of
    /// a model that has none.
    fn priced(self, prices: Prices) -> Described<Self>
    where
        Self: Sized,
    {
        Described {
            info: ModelInfo { prices: Some(prices), ..self.info().own_copy() },
            model: self,
        }
    }
}

/// What is known about a model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ModelInfo {
    /// The model's name and version, such as `claude-opus-4-8`. Empty if it has none.
    pub name: Cow<'static, str>,
    /// The kind of provider, such as `anthropic` or `openai`. Empty if unknown.
    pub provider: Cow<'static, str>,
    /// Where the model is served, without credentials. Empty if unknown.
    pub address: Cow<'static, str>,
    /// What its tokens cost.
    pub prices: Option<Prices>,
    /// The most input tokens that one image takes, which budgets reserve. The default of 50,000
    /// covers `gpt-4o-mini`, which counts many times as many as other models.
    pub max_image_tokens: u32,
    pub(crate) learned_cap: LearnedCap,
}

impl ModelInfo {
    const UNNAMED: Self = Self {
        name: Cow::Borrowed(""),
        provider: Cow::Borrowed(""),
        address: Cow::Borrowed(""),
        prices: None,
        max_image_tokens: 50_000,
        learned_cap: LearnedCap::NEVER,
    };

    /// A model with this name, of which nothing else is known.
    pub fn new(name: impl Into<Cow<'static, str>>) -> Self {
        Self { name: name.into(), learned_cap: LearnedCap::new(), ..Self::UNNAMED }
    }

    /// A copy that can learn the model's cap, which the shared default cannot.
    fn own_copy(&self) -> Self {
        Self { learned_cap: self.learned_cap.clone().or_new(), ..self.clone() }
    }
}

/// A model that was [named](Complete::named) or [priced](Complete::priced).
#[derive(Clone, Debug)]
pub struct Described<M> {
    model: M,
    info: ModelInfo,
}

impl<M: Complete> Complete for Described<M> {
    type Future = M::Future;

    fn complete(&self, request: Request) -> M::Future {
        self.model.complete(request)
    }

    fn info(&self) -> &ModelInfo {
        &self.info
    }
}

macro_rules! complete_through {
    ($($pointer:ty),*) => {$(
        impl<M: Complete + ?Sized> Complete for $pointer {
            type Future = M::Future;

            fn complete(&self, request: Request) -> M::Future {
                (**self).complete(request)
            }

            fn info(&self) -> &ModelInfo {
                (**self).info()
            }
        }
    )*};
}

complete_through!(&M, Box<M>, Rc<M>);
#[cfg(target_has_atomic = "ptr")]
complete_through!(alloc::sync::Arc<M>);
