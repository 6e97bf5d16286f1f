//! Unlike models behind one type.

use alloc::{boxed::Box, rc::Rc};
use core::{fmt, pin::Pin};

use crate::{Complete, Completion, ModelError, ModelInfo, Request};

macro_rules! boxed_model {
    (
        $(#[$doc:meta])*
        $name:ident in $($pointer:ident)::+, model: ($($shared:tt)*), future: ($($sent:tt)*)
    ) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $name<'a> {
            start: $($pointer)::+<dyn Fn(Request) -> Pin<Box<
                dyn Future<Output = Result<Completion, ModelError>> $($sent)* + 'a
            >> $($shared)* + 'a>,
            info: $($pointer)::+<ModelInfo>,
        }

        impl<'a> $name<'a> {
            /// Erases the type of `model`.
            pub fn new(model: impl Complete<Future: 'a $($sent)*> $($shared)* + 'a) -> Self {
                Self {
                    info: model.info().own_copy().into(),
                    start: $($pointer)::+::new(move |request| Box::pin(model.complete(request))),
                }
            }
        }

        impl<'a> Complete for $name<'a> {
            type Future = Pin<Box<dyn Future<Output = Result<Completion, ModelError>> $($sent)* + 'a>>;

            fn complete(&self, request: Request) -> Self::Future {
                (self.start)(request)
            }

            fn info(&self) -> &ModelInfo {
                &self.info
            }
        }

        impl fmt::Debug for $name<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.info).finish()
            }
        }
    };
}

#[cfg(target_has_atomic = "ptr")]
boxed_model! {
    /// Any model that is `Send` and `Sync`, for a choice made at run time. It is cheap to clone.
    ///
    /// ```
    /// use fanlane_llm::{BoxModel, Complete, ModelError, from_fn};
    ///
    /// let yes = from_fn(|_: String| async { Ok::<_, ModelError>("yes") }).named("optimist");
    /// let no = from_fn(|_: String| async { Ok::<_, ModelError>("no") }).named("pessimist");
    /// let models = [BoxModel::new(yes), BoxModel::new(no)];
    /// assert_eq!(models[1].info().name, "pessimist");
    /// ```
    BoxModel in alloc::sync::Arc, model: (+ Send + Sync), future: (+ Send)
}

boxed_model! {
    /// Any model, also one that holds an `Rc` or runs in a browser. It is cheap to clone.
    LocalBoxModel in Rc, model: (), future: ()
}
