//! A budget whose record is in Redis.

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use fanlane::Money;
use fanlane::gate::{
    Account, Amount, Claim, Description, Draw, GateHandle, Measure, Outcome, Pass, Refusal,
    Request, Resize,
};

use crate::client::Flush;
use crate::driver::Session;
use crate::gate::SharedGate;
use crate::limit::{Asked, RemoteLimit};
use crate::link::{ADMIN, BUDGET, Call, LARGEST, key};
use crate::told::Told;
use crate::{Error, Redis};

/// A [`Budget`](fanlane::Budget) that processes share.
///
/// It must be [created](Self::create) once. Without its record it refuses every task, so a
/// server that has lost its data does not hand out the allowance again.
///
/// ```no_run
/// # async fn example(redis: fanlane_redis::Redis) -> Result<(), fanlane_redis::Error> {
/// let budget = redis.cost_budget("acme/2027-01");
/// budget.create(fanlane::Money::cents(500_00)).await?;
/// let runner = fanlane_tokio::runner().budget(&budget);
/// println!("{} left", budget.balance().await?.remaining);
/// # Ok(())
/// # }
/// ```
///
/// # Cancel safety
/// A method that is dropped may still take effect on the server. Each is safe to call again.
#[derive(Clone)]
#[must_use = "a budget limits nothing until a runner or a task uses it"]
pub struct SharedBudget<A = u64> {
    session: Arc<Session<Spending>>,
    measure: Measure,
    handle: GateHandle,
    amount: PhantomData<A>,
}

/// A shared budget's figures at one moment, over all processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Balance<A = u64> {
    /// The whole allowance.
    pub limit: A,
    /// What ended attempts were charged, and the bounds of those whose processes died.
    pub spent: A,
    /// What running attempts have set aside.
    pub reserved: A,
    /// What live processes keep in [earmarks](fanlane::gate::Earmark), as for agents' answers.
    pub earmarked: A,
    /// What is not spent, reserved or earmarked.
    pub remaining: A,
}

impl Redis {
    /// The budget of input and output tokens called `name`.
    pub fn token_budget(&self, name: &str) -> SharedBudget {
        SharedBudget::new(self, name, Measure::Tokens)
    }

    /// The budget of model and tool calls called `name`.
    pub fn call_budget(&self, name: &str) -> SharedBudget {
        SharedBudget::new(self, name, Measure::Calls)
    }

    /// The budget of cost called `name`.
    pub fn cost_budget(&self, name: &str) -> SharedBudget<Money> {
        SharedBudget::new(self, name, Measure::Cost)
    }
}

impl<A: Amount> SharedBudget<A> {
    fn new(redis: &Redis, name: &str, measure: Measure) -> Self {
        let (account, told) = (Account::new(measure), Told::default());
        let limit = Spending { measure, account, told, resizes: Vec::new(), session: Weak::new() };
        let session = Session::open(redis, measure.as_str(), name, limit);
        session.with(|client| client.limit.session = Arc::downgrade(&session));
        let handle = handle(&session, Description::new());
        Self { session, measure, handle, amount: PhantomData }
    }

    /// As [`Budget::within`](fanlane::Budget::within). Every process must say it.
    pub fn within(self, parent: impl AsRef<GateHandle>) -> Self {
        Self { handle: handle(&self.session, Description::new().within(parent)), ..self }
    }

    /// Makes the record, with nothing spent. An existing one is left as it is.
    ///
    /// Do this when the allowance is granted, not whenever a process starts: that would turn a
    /// lost record into a fresh allowance.
    ///
    /// # Errors
    /// If the server is unavailable, the existing record counts something else, or `limit` is
    /// over 2<sup>53</sup> tokens, calls or billionths.
    pub async fn create(&self, limit: A) -> Result<Balance<A>, Error> {
        self.administer("create", limit.units()).await
    }

    /// Changes the limit, and keeps what is spent.
    ///
    /// # Errors
    /// As [`create`](Self::create), and if there is no record.
    pub async fn set_limit(&self, limit: A) -> Result<Balance<A>, Error> {
        self.administer("set_limit", limit.units()).await
    }

    /// Sends this gate's settlements, then reads the figures.
    ///
    /// # Errors
    /// If the server is unavailable, or the record is missing or counts something else.
    pub async fn balance(&self) -> Result<Balance<A>, Error> {
        self.session.clone().flush().await?;
        self.administer("read", 0).await
    }

    /// Removes the record, and gives its last figures. Tasks are refused from then on.
    ///
    /// # Errors
    /// As [`balance`](Self::balance).
    pub async fn delete(&self) -> Result<Balance<A>, Error> {
        self.session.clone().flush().await?;
        self.administer("delete", 0).await
    }

    async fn administer(&self, action: &str, limit: u64) -> Result<Balance<A>, Error> {
        let name = &self.session.name;
        if limit > LARGEST {
            return Err(Error::record(name, "a limit over 2^53 cannot be counted exactly"));
        }
        let mut call = ADMIN.prepare_invoke();
        call.key(&keys(name)).arg(action).arg(self.measure.as_str()).arg(limit);
        let ([limit, spent, reserved, earmarked], _) = self.session.link.call(name, call).await?;
        let remaining = [spent, reserved, earmarked].into_iter().fold(limit, u64::saturating_sub);
        let [limit, spent, reserved, earmarked, remaining] =
            [limit, spent, reserved, earmarked, remaining].map(A::from_units);
        Ok(Balance { limit, spent, reserved, earmarked, remaining })
    }
}

impl<A> AsRef<GateHandle> for SharedBudget<A> {
    fn as_ref(&self) -> &GateHandle {
        &self.handle
    }
}

impl<A> AsMut<GateHandle> for SharedBudget<A> {
    fn as_mut(&mut self) -> &mut GateHandle {
        &mut self.handle
    }
}

impl<A> fmt::Debug for SharedBudget<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedBudget")
            .field("name", &self.session.name)
            .field("measure", &self.measure)
            .finish_non_exhaustive()
    }
}

fn handle(session: &Arc<Session<Spending>>, description: Description) -> GateHandle {
    let owner = session.clone();
    let description = description.reservations(&session.capacity, move |pass| {
        owner.update(|client| {
            client.note_change();
            client.limit.account.enclose(pass)
        })
    });
    GateHandle::new(SharedGate { session: session.clone(), description })
}

fn keys(name: &str) -> [String; 2] {
    ["", ":lapsed"].map(|suffix| key("budget", name, suffix))
}

/// This process's part of a budget.
struct Spending {
    measure: Measure,
    account: Account,
    told: Told,
    /// They wait for the next call, so that each reply meets the earmarks that it was asked about.
    resizes: Vec<Resize>,
    session: Weak<Session<Self>>,
}

fn note_resize(session: &Weak<Session<Spending>>, resize: Resize) {
    let Some(session) = session.upgrade() else { return };
    session.update(|client| {
        client.limit.resizes.push(resize);
        client.note_change();
    });
}

impl RemoteLimit for Spending {
    type Claim = Claim;

    fn claim(&mut self, _name: &str, request: &Request<'_>) -> Result<Claim, Refusal> {
        let claim = Claim::new(self.measure, request)?;
        self.account.demand(&claim)?;
        let session = self.session.clone();
        self.account.keep_earmark(request, move |resize| note_resize(&session, resize));
        Ok(claim)
    }

    fn need(&self, claim: &Claim) -> u64 {
        let least = self.account.demand(claim).map_or(0, |demand| *demand.start());
        let Draw { before, keep, .. } = self.account.draw(claim);
        least.saturating_add(keep).saturating_sub(before)
    }

    fn call(&self, name: &str, session: &str) -> Call {
        let mut call = BUDGET.prepare_invoke();
        call.key(&keys(name)).key(key("budget", name, &format!(":progress:{session}")));
        call
    }

    fn write(&mut self, call: &mut Call, demands: &[Asked<Claim>]) -> usize {
        self.resizes.drain(..).for_each(|resize| self.account.resize(resize));
        let account = &self.account;
        let baseline = self.told.send(account.spent(), SystemTime::now());
        call.arg(self.measure.as_str()).arg(baseline).arg(account.spent());
        call.arg(account.reserved()).arg(account.enclosing());
        call.arg(account.earmarked()).arg(account.wanted()).arg(account.bounds());
        let count = askable(account, demands);
        for Asked { claim, is_awaited } in &demands[..count] {
            // `answer` refuses a claim that has come to have no demand.
            let (least, most) = account.demand(claim).unwrap_or(0..=0).into_inner();
            let Draw { before, after, keep, .. } = account.draw(claim);
            call.arg(least).arg(most).arg(account.bound(claim)).arg(is_awaited);
            call.arg(before).arg(after).arg(keep);
        }
        count
    }

    fn acknowledge<'a>(&mut self, reply: &'a [i64]) -> &'a [i64] {
        self.told.acknowledge();
        let Some((&granted, verdicts)) = reply.split_first() else { return reply };
        self.account.grant(granted.try_into().unwrap_or(0));
        verdicts
    }

    fn answer(
        &mut self,
        name: &str,
        claim: &Claim,
        left: Option<u64>,
        _at: u64,
    ) -> Result<Pass, Refusal> {
        self.account.demand(claim)?;
        match left {
            None => Ok(self.account.reserve(claim)),
            Some(left) => Err(self.account.refusal(name, claim, left)),
        }
    }

    fn withdraw(&mut self, pass: Pass) {
        self.account.withdraw(pass);
    }

    fn settle(&mut self, pass: Pass, outcome: &Outcome<'_>) {
        self.account.settle(pass, outcome);
    }

    fn needs_lease(&self) -> bool {
        self.account.earmarked() > 0
    }
}

/// How many claims come before the first guess that there is no room for, or the first whose
/// earmark grows in this call.
fn askable(account: &Account, demands: &[Asked<Claim>]) -> usize {
    let mut guesses = 0;
    let has_room = |demand: &&Asked<Claim>| {
        guesses += u64::from(demand.claim.is_guess());
        guesses <= account.room_for(&demand.claim) && !account.draw(&demand.claim).awaits_grant
    };
    demands.iter().take_while(has_room).count()
}
