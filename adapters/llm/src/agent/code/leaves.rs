//! One model, function or hook.
//!
//! Function pointers stand in for bounds on the caller's closures, which the compiler fails to
//! prove when it checks that the caller's future is `Send`.

use alloc::{format, string::String, string::ToString};
use core::fmt::{self, Display};
use core::pin::Pin;
use core::task::{Context, Poll};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Code, Never, Replied, Returned};
use crate::extract::convert;
use crate::{Complete, ModelInfo, Request};

/// A model.
#[derive(Clone)]
pub struct Model<M>(pub(in crate::agent) M);

impl<M: Complete> Code for Model<M> {
    type Reply = M::Future;
    type Call = Never<Returned>;

    fn info(&self, _: usize) -> &ModelInfo {
        self.0.info()
    }

    fn complete(&self, _: usize, request: Request) -> M::Future {
        self.0.complete(request)
    }
}

type PollFn<Fut> = fn(Pin<&mut Fut>, &mut Context<'_>) -> Poll<Returned>;

/// A tool's function.
pub struct Function<F, Fut> {
    function: F,
    start: fn(&F, &Value) -> Result<Fut, String>,
    poll: PollFn<Fut>,
}

impl<F, Fut> Function<F, Fut> {
    pub(in crate::agent) fn new<A, T, E>(function: F) -> Self
    where
        F: Fn(A) -> Fut,
        A: DeserializeOwned,
        Fut: Future<Output = Result<T, E>>,
        T: Serialize,
        E: Display,
    {
        Self {
            function,
            start: |function, arguments| read(arguments).map(function),
            poll: |future, cx| {
                future.poll(cx).map(|result| write(&result.map_err(|error| format!("{error:#}"))?))
            },
        }
    }
}

/// A string goes to the model as it is, and any other value as JSON.
fn write(value: &impl Serialize) -> Returned {
    let json = serde_json::to_string(value);
    let text =
        json.and_then(
            |json| if json.starts_with('"') { serde_json::from_str(&json) } else { Ok(json) },
        );
    text.map_err(|error| format!("it ran, and its result cannot be written as JSON: {error}"))
}

impl<F, Fut> Code for Function<F, Fut> {
    type Reply = Never<Replied>;
    type Call = FunctionCall<Fut>;

    fn call(&self, _: usize, arguments: &Value) -> Result<FunctionCall<Fut>, String> {
        Ok(FunctionCall { future: (self.start)(&self.function, arguments)?, poll: self.poll })
    }
}

impl<F: Clone, Fut> Clone for Function<F, Fut> {
    fn clone(&self) -> Self {
        Self { function: self.function.clone(), ..*self }
    }
}

pin_project_lite::pin_project! {
    /// A running [`Function`].
    pub struct FunctionCall<Fut> {
        #[pin]
        future: Fut,
        poll: PollFn<Fut>,
    }
}

impl<Fut> Future for FunctionCall<Fut> {
    type Output = Returned;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Returned> {
        let this = self.project();
        (this.poll)(this.future, cx)
    }
}

/// The function of [`Agent::before_call`](crate::Agent::before_call).
#[derive(Clone)]
pub struct Hook<F> {
    hook: F,
    allow: fn(&F, &str, &Value) -> Result<(), String>,
}

impl<F> Hook<F> {
    pub(in crate::agent) fn new<R: Display>(hook: F) -> Self
    where
        F: Fn(&str, &Value) -> Result<(), R>,
    {
        Self { hook, allow: |hook, tool, with| hook(tool, with).map_err(|why| why.to_string()) }
    }
}

impl<F> Code for Hook<F> {
    type Reply = Never<Replied>;
    type Call = Never<Returned>;

    fn allow(&self, _: usize, tool: &str, arguments: &Value) -> Result<(), String> {
        (self.allow)(&self.hook, tool, arguments)
    }
}

macro_rules! debug_by_name {
    ($($name:ident<$($parameter:ident),*>),*) => {$(
        impl<$($parameter),*> fmt::Debug for $name<$($parameter),*> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}

debug_by_name!(Model<M>, Function<F, Fut>, FunctionCall<Fut>, Hook<F>);

/// Reads a call's arguments as a reply is read, so that none is dropped for a misspelled key.
fn read<A: DeserializeOwned>(arguments: &Value) -> Result<A, String> {
    // Models make up arguments for a tool that takes none, and there they do no harm.
    if size_of::<A>() == 0 {
        return A::deserialize(arguments).map_err(|error| error.to_string());
    }
    convert(arguments).map_err(|error| error.to_string())
}
