//! The calls in flight: for each key one leader, and the tasks that wait for its result.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::task::Waker;

use slab::Slab;

use super::{Answer, CacheKey};
use crate::sync::Arc;
use crate::tree::{Capacity, next_number};
use crate::wait::{Rank, Sleepers, Ticket};

/// One task's part in a flight. It must be given back with [`Flights::leave`].
pub(super) struct Member {
    flight: usize,
    role: Role,
}

impl Member {
    pub(super) fn is_following(&self) -> bool {
        matches!(self.role, Role::Follower(_))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Leader,
    Follower(Ticket),
    /// It makes its own call beside any other.
    Alone,
    /// It waits for something else first, and gets a role when it asks for advice.
    Undecided,
}

/// What a member should do now.
pub(super) enum Advice<T> {
    /// Make the call. Followers wait for this capacity.
    Lead(Capacity),
    Follow(Capacity),
    CallAlone,
    Take(Arc<Answer<T>>),
    /// The flight has been disowned, so leave it and look again.
    StartOver,
}

enum Status<T> {
    Led,
    /// The leader has left, and the first follower to be polled takes over.
    Vacant,
    /// The read keeps failing. If its followers went on leading in turn, the last would wait for
    /// all the others to fail, so each makes its own call.
    Scattered,
    Answered(Arc<Answer<T>>),
    Disowned,
}

struct Flight<T> {
    key: Arc<CacheKey>,
    status: Status<T>,
    /// What the leader holds, as far as the tree is concerned.
    lead: Capacity,
    followers: Sleepers,
    members: usize,
    has_lost_a_leader: bool,
}

/// Methods put the wakers that they want woken or dropped in `woken`, for after the lock.
pub(super) struct Flights<T> {
    /// Those that a new task can join.
    by_key: BTreeMap<Arc<CacheKey>, usize>,
    /// A flight lasts until its last member leaves.
    all: Slab<Flight<T>>,
}

impl<T> Flights<T> {
    pub(super) fn new() -> Self {
        Self { by_key: BTreeMap::new(), all: Slab::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.by_key.len()
    }

    pub(super) fn join(&mut self, key: &Arc<CacheKey>) -> Member {
        let index = *self.by_key.entry(key.clone()).or_insert_with(|| {
            self.all.insert(Flight {
                key: key.clone(),
                status: Status::Vacant,
                lead: Capacity::new(1),
                followers: Sleepers::default(),
                members: 0,
                has_lost_a_leader: false,
            })
        });
        self.all[index].members += 1;
        Member { flight: index, role: Role::Undecided }
    }

    /// With `must_call_alone`, a follower waits no longer. `waker` is that of the task's lane, whose
    /// clone runs no foreign code.
    pub(super) fn advise(
        &mut self,
        member: &mut Member,
        (must_call_alone, waker): (bool, &Waker),
        woken: &mut Vec<Waker>,
    ) -> Advice<T> {
        let flight = &mut self.all[member.flight];
        let role = match (&flight.status, member.role) {
            (_, Role::Leader | Role::Alone) => member.role,
            (Status::Answered(answer), _) => return Advice::Take(answer.clone()),
            (Status::Disowned, _) => return Advice::StartOver,
            (Status::Vacant, _) => {
                flight.status = Status::Led;
                Role::Leader
            }
            (Status::Led, Role::Undecided) => {
                let rank = Rank { arrival: next_number(), ..Rank::default() };
                Role::Follower(flight.followers.push(rank, waker.clone()))
            }
            (Status::Led, Role::Follower(_)) if !must_call_alone => member.role,
            (Status::Led | Status::Scattered, _) => Role::Alone,
        };
        if let (Role::Follower(ticket), true) = (member.role, member.role != role) {
            woken.push(flight.followers.remove(ticket));
        }
        member.role = role;
        match role {
            Role::Leader => Advice::Lead(flight.lead.clone()),
            Role::Follower(_) => Advice::Follow(flight.lead.clone()),
            Role::Alone | Role::Undecided => Advice::CallAlone,
        }
    }

    /// Ends a member's role. It stays in the flight, and so still gets the answer.
    pub(super) fn step_back(
        &mut self,
        member: &mut Member,
        has_failed: bool,
        woken: &mut Vec<Waker>,
    ) {
        let flight = &mut self.all[member.flight];
        match core::mem::replace(&mut member.role, Role::Undecided) {
            Role::Follower(ticket) => woken.push(flight.followers.remove(ticket)),
            Role::Leader if has_failed && flight.has_lost_a_leader => flight.scatter(woken),
            Role::Leader if matches!(flight.status, Status::Led) => {
                flight.status = Status::Vacant;
                flight.has_lost_a_leader |= has_failed;
            }
            Role::Leader | Role::Alone | Role::Undecided => {}
        }
        if matches!(flight.status, Status::Vacant) {
            // The first follower may be in a stream that nobody polls now. The newest seldom is.
            woken.extend(flight.followers.first().into_iter().chain(flight.followers.newest()));
        }
    }

    /// Notes a failed attempt. The first leader may have been unlucky, but if its successor fails
    /// too, the read is likely to fail for everyone.
    pub(super) fn note_failure(&mut self, member: &Member, woken: &mut Vec<Waker>) {
        let flight = &mut self.all[member.flight];
        if member.role == Role::Leader && flight.has_lost_a_leader {
            flight.scatter(woken);
        }
    }

    /// Gives a value to the followers, and says whether to keep it too. The first one counts.
    pub(super) fn answer(
        &mut self,
        member: &Member,
        answer: &Arc<Answer<T>>,
        woken: &mut Vec<Waker>,
    ) -> bool {
        let flight = &mut self.all[member.flight];
        // A task that calls alone in a flight that still has a leader may be inside that leader.
        let counts = matches!(
            (&flight.status, member.role),
            (Status::Led, Role::Leader) | (Status::Scattered, _)
        );
        if counts {
            flight.status = Status::Answered(answer.clone());
            self.by_key.remove(&flight.key);
            woken.extend(flight.followers.all());
        }
        counts
    }

    /// Takes a task out. It returns the flight's answer if that is to be dropped, after the lock.
    pub(super) fn leave(
        &mut self,
        mut member: Member,
        has_failed: bool,
        woken: &mut Vec<Waker>,
    ) -> Option<Arc<Answer<T>>> {
        self.step_back(&mut member, has_failed, woken);
        let flight = &mut self.all[member.flight];
        flight.members -= 1;
        if flight.members > 0 {
            return None;
        }
        let flight = self.all.remove(member.flight);
        match flight.status {
            Status::Answered(answer) => return Some(answer),
            Status::Disowned => {}
            _ => _ = self.by_key.remove(&flight.key),
        }
        None
    }

    /// Has the result of the call in flight for `key` neither kept nor shared.
    pub(super) fn disown(&mut self, key: &CacheKey, woken: &mut Vec<Waker>) {
        if let Some(index) = self.by_key.remove(key) {
            self.all[index].disown(woken);
        }
    }

    pub(super) fn disown_all(&mut self, woken: &mut Vec<Waker>) {
        for index in core::mem::take(&mut self.by_key).into_values() {
            self.all[index].disown(woken);
        }
    }
}

impl<T> Flight<T> {
    fn scatter(&mut self, woken: &mut Vec<Waker>) {
        if matches!(self.status, Status::Led) {
            self.status = Status::Scattered;
            woken.extend(self.followers.all());
        }
    }

    fn disown(&mut self, woken: &mut Vec<Waker>) {
        self.status = Status::Disowned;
        woken.extend(self.followers.all());
    }
}
