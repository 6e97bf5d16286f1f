//! Unlike code behind one type.

use alloc::{boxed::Box, rc::Rc, string::String};
use core::{fmt, marker::PhantomData, pin::Pin};

use serde_json::Value;

use super::{Code, Replied, Returned};
use crate::{ModelInfo, Request};

macro_rules! boxed_code {
    (
        $(#[$doc:meta])*
        $name:ident in $($pointer:ident)::+, code: ($($shared:tt)*), futures: ($($sent:tt)*)
    ) => {
        $(#[$doc])*
        #[derive(Clone)]
        pub struct $name<'a>($($pointer)::+<dyn Code<
            Reply = Pin<Box<dyn Future<Output = Replied> $($sent)* + 'a>>,
            Call = Pin<Box<dyn Future<Output = Returned> $($sent)* + 'a>>,
        > $($shared)* + 'a>);

        const _: () = {
            struct Boxing<'a, K>(K, PhantomData<&'a ()>);

            impl<'a, K: Code<Reply: 'a $($sent)*, Call: 'a $($sent)*>> Code for Boxing<'a, K> {
                boxed_code!(@forward ($($sent)*), Box::pin);
            }

            impl<'a> $name<'a> {
                pub(in crate::agent) fn new(
                    code: impl Code<Reply: 'a $($sent)*, Call: 'a $($sent)*> $($shared)* + 'a,
                ) -> Self {
                    Self($($pointer)::+::new(Boxing(code, PhantomData)))
                }
            }
        };

        impl<'a> Code for $name<'a> {
            boxed_code!(@forward ($($sent)*), core::convert::identity);
        }

        impl fmt::Debug for $name<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
    (@forward ($($sent:tt)*), $wrap:path) => {
        type Reply = Pin<Box<dyn Future<Output = Replied> $($sent)* + 'a>>;
        type Call = Pin<Box<dyn Future<Output = Returned> $($sent)* + 'a>>;

        fn slots(&self) -> usize {
            self.0.slots()
        }

        fn info(&self, slot: usize) -> &ModelInfo {
            self.0.info(slot)
        }

        fn complete(&self, slot: usize, request: Request) -> Self::Reply {
            $wrap(self.0.complete(slot, request))
        }

        fn call(&self, slot: usize, arguments: &Value) -> Result<Self::Call, String> {
            Ok($wrap(self.0.call(slot, arguments)?))
        }

        fn allow(&self, slot: usize, tool: &str, arguments: &Value) -> Result<(), String> {
            self.0.allow(slot, tool, arguments)
        }
    };
}

#[cfg(target_has_atomic = "ptr")]
boxed_code! {
    /// Any code that is `Send` and `Sync`. It is cheap to clone.
    Boxed in alloc::sync::Arc, code: (+ Send + Sync), futures: (+ Send)
}

boxed_code! {
    /// Any code, also some that holds an `Rc`. It is cheap to clone.
    LocalBoxed in Rc, code: (), futures: ()
}
