//! What a gate says of itself.

use alloc::boxed::Box;
use core::fmt;

use super::{Capacity, GateHandle, Pass, Services};
use crate::Name;
use crate::sync::Arc;

/// What kind of gate a [`Gate`](super::Gate) is. The default is one that only admits or refuses.
///
/// ```
/// use fanlane::Budget;
/// use fanlane::gate::{Capacity, Description};
///
/// let account = Budget::calls(1_000);
/// let description = Description::new().permits(&Capacity::new(8)).within(&account);
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Description {
    pub(crate) holds: Holds,
    pub(super) paces: bool,
    /// Present for a resource, which judges the services behind it.
    pub(super) services: Option<Services>,
    /// Whether it is one of a [`Keyed`](super::Keyed) family, so that later tasks may not need it.
    pub(crate) is_keyed: bool,
    pub(super) parent: Option<GateHandle>,
    pub(super) remote: Option<Name>,
    /// The address that stands for the limit, if it is not that of the gate's own handle.
    pub(super) address: Option<usize>,
}

/// What an admitted attempt keeps from others.
#[derive(Clone, Default)]
pub(crate) enum Holds {
    #[default]
    Nothing,
    Permits(Capacity),
    Reservation(Capacity, Arc<Enclose>),
}

type Enclose = dyn Fn(&Pass) -> u64 + Send + Sync;

impl Description {
    /// A gate that only admits or refuses.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says that an attempt holds as many permits of `capacity` as its weight.
    ///
    /// A task then lends its permits to the runs that it awaits, and circular waits through the
    /// gate are ended. So count [`Request::permits`](super::Request::permits) and
    /// [`Outcome::permits`](super::Outcome::permits), not the weight, and do not keep a request
    /// for no permits waiting behind those that need some.
    pub fn permits(self, capacity: &Capacity) -> Self {
        Self { holds: Holds::Permits(capacity.clone()), address: Some(capacity.address()), ..self }
    }

    /// Says that an attempt reserves an amount of `capacity`, which it does not lend.
    ///
    /// `enclose` is called with the pass of an attempt that has begun to await an inner run, and
    /// gives the amount that the pass keeps from others. With that and
    /// [`Waiter::need`](super::Waiter::need), circular waits through the gate are ended.
    pub fn reservations(
        self,
        capacity: &Capacity,
        enclose: impl Fn(&Pass) -> u64 + Send + Sync + 'static,
    ) -> Self {
        let holds =
            Holds::Reservation(capacity.clone(), Arc::from(Box::new(enclose) as Box<Enclose>));
        Self { holds, address: Some(capacity.address()), ..self }
    }

    /// Says that the gate stands for a service, as a [`Resource`](crate::Resource) does. The tasks that
    /// use it are slowed and paused together, and apart from the runner's others.
    pub fn paces(self) -> Self {
        Self { paces: true, ..self }
    }

    /// Says that the gate lies within `parent`. Whoever uses this one uses that one too, and an
    /// attempt passes it once however many of its gates lead there.
    pub fn within(self, parent: impl AsRef<GateHandle>) -> Self {
        Self { parent: Some(parent.as_ref().clone()), ..self }
    }

    /// Says that the limit is kept elsewhere, at a `place` such as a server and a key. Of an
    /// attempt's gates with one place, it passes only one.
    pub fn remote(self, place: impl Into<Name>) -> Self {
        Self { remote: Some(place.into()), ..self }
    }
}

impl fmt::Debug for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Description")
            .field("paces", &self.paces)
            .field("parent", &self.parent)
            .finish_non_exhaustive()
    }
}
