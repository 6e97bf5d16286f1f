//! Running other people's code.

use crate::Failure;

/// Runs a task's code. With `std`, its panic becomes a failure.
#[inline(always)]
pub(crate) fn catching<R, E>(code: impl FnOnce() -> R) -> Result<R, Failure<E>> {
    #[cfg(feature = "std")]
    return std::panic::catch_unwind(core::panic::AssertUnwindSafe(code)).map_err(panicked);
    #[cfg(not(feature = "std"))]
    Ok(code())
}

/// Runs code that has no say in any outcome, such as an observer. The panic hook reports its panic,
/// and the run goes on, so that it still gives back what its tasks hold.
#[inline(always)]
pub(super) fn ignoring_panic(code: impl FnOnce()) {
    _ = catching::<(), ()>(code);
}

#[cfg(feature = "std")]
#[cold]
fn panicked<E>(payload: alloc::boxed::Box<dyn core::any::Any + Send>) -> Failure<E> {
    let literal = payload.downcast_ref::<&str>().copied();
    let message = literal.or(payload.downcast_ref::<alloc::string::String>().map(|text| &**text));
    Failure::new(crate::FailureKind::Panic)
        .with_reason(message.unwrap_or("a value that is not text"))
}
