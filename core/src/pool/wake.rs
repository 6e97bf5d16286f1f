//! The lanes' wakers.
//!
//! Lanes come in blocks, and each block has a [`Word`] with one bit for each lane. A wake sets
//! that bit. Only the wake that finds the word zero does more: it pushes the word on the
//! [`Header`]'s stack, and only the push that finds the stack empty wakes the parent. So a wake
//! costs the same at any number of lanes. The first word is always looked at and skips the stack.
//!
//! A waker is a pointer to its lane's byte in [`Word::offsets`], and owns one count of
//! [`Header::refs`]. Wakers never point into the jobs' storage, so they may outlive the pool.
//!
//! A waker that is consumed by its wake leaves its count in the word's high bits if it can, in the
//! same atomic operation, and the pool gives those counts up together.
#![allow(unsafe_code)]

#[cfg(not(feature = "std"))]
pub(super) mod locals;

use alloc::{boxed::Box, vec::Vec};
use core::marker::PhantomData;
use core::mem::{ManuallyDrop, MaybeUninit, offset_of};
use core::ops::Deref;
use core::ptr::{self, NonNull};
use core::task::{RawWaker, RawWakerVTable, Waker};

use crate::sync::AtomicWaker;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

/// How far apart the numbers of two blocks' first lanes are.
pub(super) const BLOCK: usize = usize::BITS as usize;

/// The most lanes in a block. The rest of a word's bits can hold one count for each.
pub(super) const LANES: usize = BLOCK - BLOCK.ilog2() as usize;

/// One count in a word. There are none in a word with no lane's bit set.
const COUNT: usize = 1 << LANES;

/// The word of a pool that is gone. It is not zero and has no room, so a wake does nothing.
const CLOSED: usize = usize::MAX;

/// Keeps three things on separate cache lines: what the pool's thread writes to clone a waker, what
/// another thread writes to wake it, and what both only read.
type Gap = MaybeUninit<[u8; 56]>;

/// What the pool and all its wakers share. It and its words are freed when `refs` reaches zero.
#[repr(C)]
struct Header {
    refs: AtomicUsize,
    _gap: Gap,
    /// The stack of words, other than `first`, that have a bit set.
    stack: AtomicPtr<Word>,
    /// Never written after creation, so that waking it takes no lock and no atomic write.
    first_parent: Waker,
    /// Whether the pool was last polled with another waker, which is then in `later_parent`.
    moved: AtomicBool,
    later_parent: AtomicWaker,
    /// The head of the chain through `Word::older`, which owns every word but `first`.
    newest: AtomicPtr<Word>,
    #[cfg(not(feature = "std"))]
    local: locals::PoolLocal,
    first: Word,
}

/// The wake bits of one block. Only its atomics change once a waker can see it.
#[repr(C)]
struct Word {
    woken: AtomicUsize,
    /// Written only by the wake that found `woken` zero, and read before `woken` is cleared.
    next_woken: AtomicPtr<Word>,
    _gap: Gap,
    header: *const Header,
    older: *mut Word,
    block: usize,
    /// `offsets[i] == i`, which leads from a waker's pointer back to its word and bit.
    offsets: [u8; LANES],
}

impl Word {
    #[inline]
    fn new(header: *const Header, older: *mut Word, block: usize) -> Self {
        Self {
            woken: AtomicUsize::new(0),
            next_woken: AtomicPtr::new(ptr::null_mut()),
            _gap: Gap::uninit(),
            header,
            older,
            block,
            offsets: core::array::from_fn(|lane| lane as u8),
        }
    }
}

impl Header {
    /// Replaces a word's value, gives up the counts in it, and returns its wake bits. Only the pool
    /// calls it, whose own count keeps `refs` above zero and later publishes this write.
    #[inline]
    fn empty(&self, word: &Word, replacement: usize) -> usize {
        let woken = word.woken.swap(replacement, AcqRel);
        if woken >= COUNT {
            self.refs.fetch_sub(woken / COUNT, Relaxed);
        }
        woken % COUNT
    }
}

/// The pool's end of the header. It owns one count of [`Header::refs`].
pub(super) struct Wakes {
    header: NonNull<Header>,
    /// The words of the second block onwards.
    later_words: Vec<NonNull<Word>>,
    /// The rest of the stack that was last taken from `Header::stack`.
    taken: *mut Word,
    /// Wakes taken from one word and not yet handed out, and that word's first lane.
    bits: usize,
    base: usize,
}

// SAFETY: the pointers lead only to the header and its words, whose shared state is atomics, a lock,
// `Waker`s and fields that no longer change. No job is behind them, and the pool's local value is
// `Send` and under its lock.
unsafe impl Send for Wakes {}
// SAFETY: as above; `&Wakes` only makes wakers, which any thread may hold.
unsafe impl Sync for Wakes {}

impl Wakes {
    /// Makes the header, with the first block's word.
    pub(super) fn new(parent: &Waker) -> Self {
        let header = NonNull::from(Box::leak(Box::new(Header {
            refs: AtomicUsize::new(1),
            _gap: Gap::uninit(),
            stack: AtomicPtr::new(ptr::null_mut()),
            first_parent: parent.clone(),
            moved: AtomicBool::new(false),
            later_parent: AtomicWaker::default(),
            newest: AtomicPtr::new(ptr::null_mut()),
            #[cfg(not(feature = "std"))]
            local: locals::PoolLocal::default(),
            first: Word::new(ptr::null(), ptr::null_mut(), 0),
        })));
        // SAFETY: the header was just allocated, and nothing else points to it yet.
        unsafe { (*header.as_ptr()).first.header = header.as_ptr() };
        Self { header, later_words: Vec::new(), taken: ptr::null_mut(), bits: 0, base: 0 }
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: `self` owns a count.
        unsafe { self.header.as_ref() }
    }

    /// Adds the word of the next block.
    pub(super) fn add_block(&mut self) {
        let older = self.header().newest.load(Relaxed);
        let word = Word::new(self.header.as_ptr(), older, self.later_words.len() + 1);
        let word = NonNull::from(Box::leak(Box::new(word)));
        // Relaxed: whoever frees the chain has synchronized through `refs`.
        self.header().newest.store(word.as_ptr(), Relaxed);
        self.later_words.push(word);
    }

    /// Makes later wakes go to `parent`. Earlier ones are seen by the next [`take`](Self::take).
    #[inline]
    pub(super) fn set_parent(&mut self, parent: &Waker) {
        let header = self.header();
        let moved = !header.first_parent.will_wake(parent);
        if moved {
            header.later_parent.register(parent);
        }
        if header.moved.load(Relaxed) != moved {
            header.moved.store(moved, Relaxed);
            // A wake writes one of these two and then reads `moved`. Writing both orders us
            // against it: either it reads the new value or we see its write.
            header.first.woken.fetch_or(0, AcqRel);
            _ = header.stack.fetch_update(AcqRel, Relaxed, Some);
        }
    }

    /// Starts a round: takes the wakes that have arrived. Call it once `next` has run dry.
    #[inline]
    pub(super) fn take(&mut self) {
        debug_assert!(self.bits == 0 && self.taken.is_null());
        // A wake that these loads miss found zero, so it wakes the parent itself.
        if self.header().first.woken.load(Relaxed) != 0 {
            self.bits = self.header().empty(&self.header().first, 0);
            self.base = 0;
        }
        if !self.header().stack.load(Relaxed).is_null() {
            self.taken = self.header().stack.swap(ptr::null_mut(), AcqRel);
        }
    }

    /// The next woken lane of this round.
    #[inline]
    pub(super) fn next(&mut self) -> Option<usize> {
        if self.bits == 0 {
            // SAFETY: the stack holds only this header's words, which our count keeps alive.
            let word = unsafe { self.taken.as_ref() }?;
            self.taken = word.next_woken.load(Relaxed);
            // A word on the stack is never zero. Clearing it lets a wake push it again.
            self.bits = self.header().empty(word, 0);
            self.base = word.block * BLOCK;
        }
        let lane = self.base + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        Some(lane)
    }

    /// `lane % BLOCK` must be under [`LANES`], as it is for every lane that `lanes.rs` hands out.
    #[inline]
    pub(super) fn bit(&self, lane: usize) -> WakeBit<'_> {
        debug_assert!(lane % BLOCK < LANES);
        let word = match (lane / BLOCK).checked_sub(1) {
            None => self.header.as_ptr().wrapping_byte_add(offset_of!(Header, first)).cast(),
            Some(later) => self.later_words[later].as_ptr(),
        };
        let data = word.wrapping_byte_add(offset_of!(Word, offsets) + lane % BLOCK);
        WakeBit(data.cast(), PhantomData)
    }
}

/// Points to a lane's byte in `Word::offsets`, with the whole word's provenance.
#[derive(Clone, Copy)]
pub(super) struct WakeBit<'a>(*const (), PhantomData<&'a Wakes>);

impl<'a> WakeBit<'a> {
    /// Lends the lane's waker, without touching the count.
    #[inline]
    pub(super) fn waker(self) -> LentWaker<'a> {
        // SAFETY: `bit` has pointed it at a byte of `offsets`, as `VTABLE` expects. The waker borrows the pool's count: it is
        // never dropped, and its type borrows `Wakes`.
        LentWaker(ManuallyDrop::new(unsafe { Waker::new(self.0, &VTABLE) }), PhantomData)
    }
}

/// A lane's waker that owns no count, and so cannot outlive the pool's.
pub(super) struct LentWaker<'a>(ManuallyDrop<Waker>, PhantomData<&'a Wakes>);

impl Deref for LentWaker<'_> {
    type Target = Waker;

    #[inline]
    fn deref(&self) -> &Waker {
        &self.0
    }
}

impl Drop for Wakes {
    #[inline]
    fn drop(&mut self) {
        let header = self.header();
        // With no count but ours there is no waker, and none can be made.
        if header.refs.load(Relaxed) > 1 {
            // SAFETY: our count keeps the words alive.
            let later = self.later_words.iter().map(|word| unsafe { word.as_ref() });
            later.chain([&header.first]).for_each(|word| _ = header.empty(word, CLOSED));
        }
        let _later_parent = header.moved.load(Relaxed).then(|| header.later_parent.take());
        // SAFETY: we own a count and do not use the header again.
        unsafe { release(self.header.as_ptr()) }
    }
}

// A static, so that `will_wake` sees one address.
static VTABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake_by_ref, drop_waker);

/// Finds a waker's word and its bit there.
///
/// # Safety
/// Here and in the vtable's functions, `data` is that of a live waker made by `WakeBit::waker` or
/// `clone`.
#[inline]
unsafe fn locate(data: *const ()) -> (*mut Word, usize) {
    // SAFETY: `data` points to `offsets[lane]`, which holds `lane`, inside a live word.
    unsafe {
        let lane = usize::from(*data.cast::<u8>());
        (data.byte_sub(offset_of!(Word, offsets) + lane).cast_mut().cast(), 1 << lane)
    }
}

unsafe fn clone(data: *const ()) -> RawWaker {
    // SAFETY: the waker being cloned keeps the word and the header alive.
    let header = unsafe { &*(*locate(data).0).header };
    if header.refs.fetch_add(1, Relaxed) > isize::MAX as usize {
        header.refs.fetch_sub(1, Relaxed);
        panic!("too many clones of a lane's waker");
    }
    RawWaker::new(data, &VTABLE)
}

unsafe fn wake(data: *const ()) {
    // SAFETY: the waker is live.
    let (word, bit) = unsafe { locate(data) };
    // A wake that finds the word zero goes on to use the header, so it needs its count.
    let with_count = |woken: usize| (woken | bit).checked_add(COUNT).filter(|_| woken != 0);
    // SAFETY: our count keeps the word alive until this succeeds, and then we are done with it.
    // As in `Arc`'s drop, the reference that briefly outlasts it covers only the atomic.
    if unsafe { (*word).woken.fetch_update(Release, Relaxed, with_count) }.is_ok() {
        return;
    }
    // SAFETY: we were given the waker's count. As a `Waker` it is released even if the parent's
    // wake panics.
    let _count = unsafe { Waker::new(data, &VTABLE) };
    // SAFETY: `_count` keeps the waker live.
    unsafe { wake_by_ref(data) }
}

#[inline]
unsafe fn wake_by_ref(data: *const ()) {
    // SAFETY: the waker is live.
    let (word_ptr, bit) = unsafe { locate(data) };
    // SAFETY: the waker keeps the word and the header alive.
    let (word, header) = unsafe { (&*word_ptr, &*(*word_ptr).header) };
    // Release publishes what the job was woken for. Acquire orders our write of `next_woken`
    // after the pool's last read of it, and our read of `moved` after `set_parent`.
    if word.woken.fetch_or(bit, AcqRel) != 0 {
        return;
    }
    if word.block != 0 {
        let pushed = header.stack.fetch_update(AcqRel, Relaxed, |head| {
            word.next_woken.store(head, Relaxed);
            Some(word_ptr)
        });
        if pushed.is_ok_and(|below| !below.is_null()) {
            return;
        }
    }
    if header.moved.load(Relaxed) {
        header.later_parent.wake();
    } else {
        header.first_parent.wake_by_ref();
    }
}

#[inline]
unsafe fn drop_waker(data: *const ()) {
    // SAFETY: the waker is live, and gives up its count.
    unsafe { release((*locate(data).0).header) }
}

/// # Safety
/// The caller gives up one count of `header`.
#[inline]
unsafe fn release(header: *const Header) {
    // SAFETY: our count keeps the header alive up to this decrement.
    if unsafe { (*header).refs.fetch_sub(1, Release) } == 1 {
        // A load where a fence would do, because ThreadSanitizer does not understand fences.
        // SAFETY: ours was the last count, so nobody else can free the header.
        unsafe { (*header).refs.load(Acquire) };
        // SAFETY: that was the last count, and the header came from a `Box`.
        drop(unsafe { Box::from_raw(header.cast_mut()) });
    }
}

impl Drop for Header {
    fn drop(&mut self) {
        let mut word = self.newest.load(Relaxed);
        while !word.is_null() {
            // SAFETY: each word in the chain came from a `Box`, is in it once, and has no waker left.
            word = unsafe { Box::from_raw(word) }.older;
        }
    }
}
