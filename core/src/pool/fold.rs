//! Consuming results one at a time while the jobs keep running.

use core::fmt;
use core::ops::ControlFlow;
use core::pin::Pin;
use core::task::{Context, Poll};

use super::outbox::Outbox;
use super::{Engine, Schedule, Sink, Turn};

/// How a consumer's output `R` carries its state `B`.
pub(super) trait Flow<R, B> {
    type Error;
    type Output<End>;

    fn state(output: R) -> Result<B, Self::Error>;
    fn output<End>(end: Result<End, Self::Error>) -> Self::Output<End>;
}

/// The consumer returns its state.
#[derive(Debug)]
pub(super) struct Plain;

/// The consumer returns its state or an error.
#[derive(Debug)]
pub(super) struct Try;

impl<B> Flow<B, B> for Plain {
    type Error = core::convert::Infallible;
    type Output<End> = End;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn state(output: B) -> Result<B, Self::Error> {
        Ok(output)
    }

    fn output<End>(Ok(end): Result<End, Self::Error>) -> End {
        end
    }
}

impl<B, E> Flow<Result<B, E>, B> for Try {
    type Error = E;
    type Output<End> = Result<End, E>;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn state(output: Result<B, E>) -> Result<B, E> {
        output
    }

    fn output<End>(end: Result<End, E>) -> Result<End, E> {
        end
    }
}

pin_project_lite::pin_project! {
    /// The future of [`Batch::for_each`](crate::Batch::for_each), [`fold`](crate::Batch::fold)
    /// and their `try_` forms.
    ///
    /// # Errors
    /// The `try_` forms give the consumer's first error. A runner's batch gives
    /// [`Stopped`](crate::Stopped) if its run was stopped, inside the `Ok` of a `try_` form.
    ///
    /// # Panics
    /// As [`Batch`](crate::Batch) does, and if the consumer panics.
    ///
    /// # Cancel safety
    /// Dropping it drops the running jobs, the consumer with its state, and the results that the
    /// consumer has not had.
    #[must_use = "futures do nothing unless awaited"]
    pub struct Fold<S, J, T, B, F, Fut, O> {
        engine: Engine<S, J>,
        outbox: Outbox<T>,
        // Absent while `consuming` has it.
        state: Option<B>,
        consumer: F,
        #[pin]
        consuming: Option<Fut>,
        poll: fn(Pin<&mut Fold<S, J, T, B, F, Fut, O>>, &mut Context<'_>) -> Poll<O>,
    }
}

/// The consumer's side of one poll.
struct Consumer<'a, T, B, F, Fut: Future, M: Flow<Fut::Output, B>> {
    outbox: &'a mut Outbox<T>,
    state: &'a mut Option<B>,
    consumer: &'a mut F,
    consuming: Pin<&'a mut Option<Fut>>,
    cx: Context<'a>,
    error: Option<M::Error>,
}

impl<T, B, F, Fut, M> Consumer<'_, T, B, F, Fut, M>
where
    F: FnMut(B, usize, T) -> Fut,
    Fut: Future,
    M: Flow<Fut::Output, B>,
{
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn begin(&mut self, index: usize, result: T) {
        let state = self.state.take().expect("the consumer is idle");
        self.consuming.set(Some((self.consumer)(state, index, result)));
    }

    /// Polls the running consumer, if there is one.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn resume(&mut self) -> ControlFlow<()> {
        if let Some(Poll::Ready(output)) =
            self.consuming.as_mut().as_pin_mut().map(|f| f.poll(&mut self.cx))
        {
            self.consuming.set(None);
            match M::state(output) {
                Ok(state) => *self.state = Some(state),
                Err(error) => {
                    self.error = Some(error);
                    return ControlFlow::Break(());
                }
            }
        }
        ControlFlow::Continue(())
    }

    /// Feeds the consumer until it has to wait or no result is ready.
    fn drain(&mut self) -> ControlFlow<()> {
        while self.state.is_some() {
            let Some((index, result)) = self.outbox.pop() else { break };
            self.begin(index, result);
            self.resume()?;
        }
        ControlFlow::Continue(())
    }
}

impl<T, B, F, Fut, M> Sink<T> for Consumer<'_, T, B, F, Fut, M>
where
    F: FnMut(B, usize, T) -> Fut,
    Fut: Future,
    M: Flow<Fut::Output, B>,
{
    const IS_CONSUMER: bool = true;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn has_room(&self, free: usize) -> bool {
        self.outbox.has_room(free)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn put(&mut self, index: usize, result: T) -> ControlFlow<()> {
        // An idle consumer has no result waiting for it, so this one jumps no queue.
        if self.state.is_some() && self.outbox.pass_through(index) {
            self.begin(index, result);
            return self.resume();
        }
        self.outbox.put(index, result)?;
        self.drain()
    }
}

impl<S, J, T, B, F, Fut, O> Fold<S, J, T, B, F, Fut, O>
where
    S: Schedule<Job = J, Output = T>,
    F: FnMut(B, usize, T) -> Fut,
    Fut: Future,
{
    #[inline]
    pub(super) fn new<M>(engine: Engine<S, J>, outbox: Outbox<T>, state: B, consumer: F) -> Self
    where
        M: Flow<Fut::Output, B, Output<S::End<B>> = O>,
    {
        let poll = Self::consume::<M>;
        Self { engine, outbox, state: Some(state), consumer, consuming: None, poll }
    }

    fn consume<M>(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<O>
    where
        M: Flow<Fut::Output, B, Output<S::End<B>> = O>,
    {
        let this = self.project();
        let mut consumer = Consumer::<_, _, _, _, M> {
            outbox: this.outbox,
            state: this.state,
            consumer: this.consumer,
            consuming: this.consuming,
            cx: Context::from_waker(cx.waker()),
            error: None,
        };
        let turn = if consumer.resume().is_break() || consumer.drain().is_break() {
            Turn::Broken
        } else {
            this.engine.turn(&mut consumer, &mut Context::from_waker(cx.waker()))
        };
        let end = match consumer.error {
            Some(error) => Err(error),
            None => match consumer.state.take_if(|_| turn == Turn::Idle) {
                Some(state) => Ok(this.engine.schedule.end(state)),
                None => return Poll::Pending,
            },
        };
        this.engine.close();
        Poll::Ready(M::output(end))
    }
}

impl<S, J, T, B, F, Fut, O> Future for Fold<S, J, T, B, F, Fut, O> {
    type Output = O;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<O> {
        (self.poll)(self, cx)
    }
}

impl<S, J, T, B, F, Fut, O> fmt::Debug for Fold<S, J, T, B, F, Fut, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.engine.describe("Fold", f)
    }
}
