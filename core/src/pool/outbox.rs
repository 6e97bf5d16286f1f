//! Results that wait for the consumer, or for an earlier result.

use alloc::collections::VecDeque;
use core::ops::ControlFlow;

use super::Sink;

/// With very many lanes, this many results waiting for the consumer pause the input too.
const MOST_READY: usize = 256;

pub(super) struct Outbox<T> {
    /// Results that the consumer may have now. Each keeps a lane from taking a new job.
    ready: VecDeque<(usize, T)>,
    order: Option<Order<T>>,
}

struct Order<T> {
    window: usize,
    /// The index that is due next.
    next: usize,
    /// The results for `next + 1` onwards.
    early: VecDeque<Option<T>>,
    held: usize,
}

impl<T> Outbox<T> {
    #[inline]
    pub(super) fn new(window: Option<usize>) -> Self {
        let order = window.map(|window| Order { window, next: 0, early: VecDeque::new(), held: 0 });
        Self { ready: VecDeque::new(), order }
    }

    /// Whether the result for `index` can go straight to an idle consumer, and if so counts it
    /// as delivered.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn pass_through(&mut self, index: usize) -> bool {
        match &mut self.order {
            None => true,
            Some(order) if order.next == index && order.early.is_empty() => {
                order.next += 1;
                true
            }
            Some(_) => false,
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn pop(&mut self) -> Option<(usize, T)> {
        self.ready.pop_front()
    }
}

impl<T> Sink<T> for Outbox<T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn has_room(&self, free: usize) -> bool {
        self.ready.len() < free.min(MOST_READY)
            && self.order.as_ref().is_none_or(|order| order.held < order.window)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn put(&mut self, index: usize, result: T) -> ControlFlow<()> {
        match &mut self.order {
            None => self.ready.push_back((index, result)),
            Some(order) => order.put(index, result, &mut self.ready),
        }
        ControlFlow::Continue(())
    }
}

impl<T> Order<T> {
    #[inline]
    fn put(&mut self, index: usize, result: T, ready: &mut VecDeque<(usize, T)>) {
        if let Some(offset) = (index - self.next).checked_sub(1) {
            if self.early.len() <= offset {
                self.early.resize_with(offset + 1, || None);
            }
            self.early[offset] = Some(result);
            self.held += 1;
            return;
        }
        ready.push_back((index, result));
        self.next += 1;
        while let Some(Some(result)) = self.early.pop_front() {
            ready.push_back((self.next, result));
            self.next += 1;
            self.held -= 1;
        }
    }
}
