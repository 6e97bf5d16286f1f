//! What a node can depend on, and how it gets the values.

use alloc::vec::Vec;

use super::node::{GraphId, Source};
use super::outcome::Entries;
use super::{Branch, Node, Optional, Required};

/// Nodes to read, and the value that they give.
///
/// | Inputs | Value |
/// |---|---|
/// | `()` | `()` |
/// | `Node<T>`, or `&Node<T>` if `T: Clone` | `T` |
/// | `Node<T, Optional>`, or a reference if `T: Clone` | [`Branch<T>`] |
/// | a tuple of up to 8 inputs | a tuple of their values |
/// | a `Vec` of inputs, or a borrowed `Vec` or slice of nodes | a `Vec` of their values |
///
/// It cannot be implemented outside this crate.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a set of graph nodes",
    note = "pass `()`, a node, a tuple or a `Vec`; to pass `&node`, its value must be `Clone`"
)]
pub trait Inputs {
    /// What the reader receives.
    type Value;
    #[doc(hidden)]
    type Reader: Read<Value = Self::Value>;

    #[doc(hidden)]
    fn belong_to(&self, graph: &GraphId) -> bool;

    /// Claims the values, and tells `link` each node's index.
    #[doc(hidden)]
    fn claim(self, link: &mut impl FnMut(u32)) -> Self::Reader;
}

/// Claimed inputs, which borrow no handle.
pub trait Read {
    /// What the reader receives.
    type Value;

    /// The nodes must have settled. The error is a required one that has no value.
    #[doc(hidden)]
    fn read<E>(self, entries: &Entries<E>) -> Result<Self::Value, u32>;
}

impl<T> Read for Source<T, Required> {
    type Value = T;

    #[inline]
    fn read<E>(self, _: &Entries<E>) -> Result<T, u32> {
        let index = self.index;
        self.take().ok_or(index)
    }
}

impl<T> Read for Source<T, Optional> {
    type Value = Branch<T>;

    fn read<E>(self, entries: &Entries<E>) -> Result<Branch<T>, u32> {
        Ok(entries.get(self.index).branch(self.take()))
    }
}

impl<T, K> Inputs for Node<T, K>
where
    Source<T, K>: Read,
{
    type Value = <Source<T, K> as Read>::Value;
    type Reader = Source<T, K>;

    #[inline]
    fn belong_to(&self, graph: &GraphId) -> bool {
        self.graph == *graph
    }

    #[inline]
    fn claim(self, link: &mut impl FnMut(u32)) -> Self::Reader {
        link(self.source.index);
        self.source
    }
}

impl<T: Clone, K> Inputs for &Node<T, K>
where
    Source<T, K>: Read,
{
    type Value = <Source<T, K> as Read>::Value;
    type Reader = Source<T, K>;

    #[inline]
    fn belong_to(&self, graph: &GraphId) -> bool {
        self.graph == *graph
    }

    #[inline]
    fn claim(self, link: &mut impl FnMut(u32)) -> Self::Reader {
        link(self.source.index);
        self.source.share()
    }
}

impl<R: Read> Read for Vec<R> {
    type Value = Vec<R::Value>;

    fn read<E>(self, entries: &Entries<E>) -> Result<Self::Value, u32> {
        let mut values = Vec::with_capacity(self.len());
        for reader in self {
            values.push(reader.read(entries)?);
        }
        Ok(values)
    }
}

impl<I: Inputs> Inputs for Vec<I> {
    type Value = Vec<I::Value>;
    type Reader = Vec<I::Reader>;

    fn belong_to(&self, graph: &GraphId) -> bool {
        self.iter().all(|input| input.belong_to(graph))
    }

    fn claim(self, link: &mut impl FnMut(u32)) -> Self::Reader {
        self.into_iter().map(|input| input.claim(link)).collect()
    }
}

macro_rules! borrowed_lists {
    ($($list:ty),*) => {$(
        impl<T: Clone, K> Inputs for &$list
        where
            Source<T, K>: Read,
        {
            type Value = Vec<<Source<T, K> as Read>::Value>;
            type Reader = Vec<Source<T, K>>;

            fn belong_to(&self, graph: &GraphId) -> bool {
                self.iter().all(|node| node.belong_to(graph))
            }

            fn claim(self, link: &mut impl FnMut(u32)) -> Self::Reader {
                self.iter().map(|node| node.claim(link)).collect()
            }
        }
    )*};
}

borrowed_lists!([Node<T, K>], Vec<Node<T, K>>);

macro_rules! tuples {
    ($(($($input:ident $field:tt),*))*) => {$(
        #[allow(unused_variables, clippy::unused_unit)]
        impl<$($input: Inputs),*> Inputs for ($($input,)*) {
            type Value = ($($input::Value,)*);
            type Reader = ($($input::Reader,)*);

            #[inline]
            fn belong_to(&self, graph: &GraphId) -> bool {
                true $(&& self.$field.belong_to(graph))*
            }

            #[inline]
            fn claim(self, link: &mut impl FnMut(u32)) -> Self::Reader {
                ($(self.$field.claim(link),)*)
            }
        }

        #[allow(unused_variables)]
        impl<$($input: Read),*> Read for ($($input,)*) {
            type Value = ($($input::Value,)*);

            #[inline]
            fn read<Error>(self, entries: &Entries<Error>) -> Result<Self::Value, u32> {
                Ok(($(self.$field.read(entries)?,)*))
            }
        }
    )*};
}

tuples! {
    ()
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}

/// An input that is no node, but a value known from the start.
#[derive(Debug)]
pub struct Given<T>(pub(super) T);

impl<T> Inputs for Given<T> {
    type Value = T;
    type Reader = Self;

    fn belong_to(&self, _: &GraphId) -> bool {
        true
    }

    fn claim(self, _: &mut impl FnMut(u32)) -> Self {
        self
    }
}

impl<T> Read for Given<T> {
    type Value = T;

    fn read<E>(self, _: &Entries<E>) -> Result<T, u32> {
        Ok(self.0)
    }
}
