//! One speaker's exchanges with the servers that its stalls concern.
//!
//! Neighbours in a circle use the same gate, and so meet on its server. Each speaker also passes on
//! what it reads on one server to its others. So the whole of a circle becomes known to all in it,
//! however many servers it runs through.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures_lite::future::or;

use super::board::Statement;
use crate::link::{CALL_TIMEOUT, CIRCLES, Link, key, micros, unique_id};

/// How long a statement stands. To pass it on does not lengthen that.
const LIFETIME: Duration = Duration::from_secs(5);

/// A server that fails a call is left alone for this many times as long as that took, so that it
/// does not slow the search on the others.
const REST: u32 = 4;

/// The latest statement of each speaker.
#[derive(Default)]
struct Statements(BTreeMap<u64, Standing>);

#[derive(Clone)]
struct Standing {
    statement: Statement,
    expires: Instant,
}

impl Statements {
    fn lacks(&self, statement: &Statement) -> bool {
        self.0.get(&statement.speaker).is_none_or(|it| it.statement.serial < statement.serial)
    }

    fn add(&mut self, new: &Standing) {
        if self.lacks(&new.statement) {
            self.0.insert(new.statement.speaker, new.clone());
        }
    }
}

/// By the ids of their links. Two links may lead to one server, which only its own id shows.
#[derive(Default)]
pub(super) struct Servers(BTreeMap<u64, Server>);

impl Servers {
    /// Says which servers the next statement concerns, and asks those that are new who they are.
    pub(super) async fn concern(&mut self, links: &[&Link]) {
        for server in self.0.values_mut() {
            server.is_concerned = false;
        }
        for link in links {
            self.0.entry(link.id).or_insert_with(|| Server::new(link)).is_concerned = true;
        }
        for server in self.0.values_mut().filter(|server| server.id.is_none()) {
            server.exchange(&Statements::default()).await;
        }
    }

    pub(super) fn id_of(&self, link: &Link) -> Option<String> {
        self.0.get(&link.id)?.id.clone()
    }

    /// Publishes `statement`, and gives the latest of every speaker that the servers know of. A
    /// server that is no longer concerned gets this last one, which withdraws the one before.
    pub(super) async fn exchange(&mut self, statement: Statement) -> Vec<Statement> {
        let mut news = self.heard();
        news.add(&Standing { statement, expires: Instant::now() + LIFETIME });
        for server in self.0.values_mut() {
            server.exchange(&news).await;
        }
        self.0.retain(|_, server| server.is_concerned);
        self.heard().0.into_values().map(|it| it.statement).collect()
    }

    fn heard(&self) -> Statements {
        let mut all = Statements::default();
        for standing in self.0.values().flat_map(|server| server.has.0.values()) {
            all.add(standing);
        }
        all
    }
}

struct Server {
    link: Link,
    /// What its record calls it. An address would not do, since one server can have many.
    id: Option<String>,
    /// What was in its last reply.
    has: Statements,
    is_concerned: bool,
    rests_until: Instant,
}

impl Server {
    fn new(link: &Link) -> Self {
        let (link, has) = (link.clone(), Statements::default());
        Self { link, id: None, has, is_concerned: true, rests_until: Instant::now() }
    }

    /// Writes those of `news` that it lacks, and reads all that it has.
    async fn exchange(&mut self, news: &Statements) {
        let began = Instant::now();
        if began < self.rests_until {
            return;
        }
        let mut call = CIRCLES.key(key("circles", "", ""));
        call.arg(unique_id()).arg(micros(LIFETIME));
        for Standing { statement, expires } in news.0.values() {
            if self.has.lacks(statement) && began < *expires {
                call.arg(statement.speaker).arg(statement.serial).arg(micros(*expires - began));
                call.arg(serde_json::to_string(statement).expect("it is plain data"));
            }
        }
        let reply = async { self.link.invoke("circles", call).await.ok() };
        let too_late = async {
            self.link.runtime.sleep_until(began + CALL_TIMEOUT).await;
            None
        };
        let reply: Option<(String, Vec<(u64, String)>)> = or(reply, too_late).await;

        self.has = Statements::default();
        let Some((id, texts)) = reply else {
            // While a server is unavailable, it is the gates that tell their tasks.
            self.rests_until = Instant::now() + REST * began.elapsed();
            return;
        };
        self.id = Some(id);
        for (left, text) in texts {
            // To leave a statement out can hide a circle, but never make one.
            if let Ok(statement) = serde_json::from_str(&text) {
                let expires = began + Duration::from_micros(left).min(LIFETIME);
                self.has.add(&Standing { statement, expires });
            }
        }
    }
}
