//! Asking sentinels, or a cluster's primaries, who the primary is, and counting their answers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use polylock_api::{Address, Error, ErrorKind, Result};

use super::{cluster, sentinel};
use crate::error::{unavailable, unreadable};
use crate::net::{Node, Pool};

#[derive(Clone, Debug)]
pub(super) enum Question {
    Service(Arc<str>),
    Slot(u16),
}

/// Whose word counts.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Quorum {
    /// A majority of all the witnesses.
    All,
    /// A majority of those other than the primary itself. A promoted cluster node and the one that
    /// it replaced share a seat, so two majorities that count them need not overlap.
    Others,
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub(super) struct Primary {
    pub id: String,
    pub address: Address,
}

/// A place among the witnesses, which has one vote however many addresses lead to it.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Seat {
    Sentinel(String),
    /// The primary whose lowest slot this is.
    Slot(u16),
}

/// What one server says.
#[derive(Clone, Debug)]
pub(super) struct Testimony {
    /// A cluster's replicas have none.
    pub seat: Option<Seat>,
    /// How many seats there are.
    pub seats: usize,
    pub names: Option<Primary>,
    pub names_itself: bool,
    /// The other witnesses, as they are announced.
    pub others: Vec<Address>,
}

pub(super) struct Witnesses {
    pool: Arc<Pool>,
    seeds: Vec<Address>,
    address_map: BTreeMap<Address, Address>,
    last: Mutex<Round>,
}

/// What the last majority knew of the witnesses.
#[derive(Clone, Default)]
struct Round {
    addresses: BTreeSet<Address>,
    seats: Option<usize>,
}

impl Witnesses {
    pub fn new(pool: Arc<Pool>, seeds: &[Address], map: &BTreeMap<Address, Address>) -> Self {
        Self { pool, seeds: seeds.to_vec(), address_map: map.clone(), last: Mutex::default() }
    }

    /// Where an announced address is reached.
    pub fn reach(&self, announced: Address) -> Address {
        self.address_map.get(&announced).cloned().unwrap_or(announced)
    }

    /// Asks every witness, and returns as soon as a majority agree.
    pub async fn ask(&self, question: Question, quorum: Quorum) -> Result<Primary> {
        let last = self.last.lock().clone();
        // A sentinel that has lost its configuration believes that it is alone. So there are as
        // many as a majority last said, or at first as many as are listed.
        let least = |heard: &[Testimony]| match (&question, last.seats) {
            (Question::Slot(_), _) => 0,
            (_, Some(seats)) => seats,
            (_, None) => self.seeds.len().saturating_sub(heard.len() - taken(heard)),
        };
        // Each is a task, so that one which is not waited for still finds out that it has failed.
        let call =
            |address: &Address| tokio::spawn(hear(self.pool.node(address), question.clone()));
        let mut asked: BTreeSet<_> = self.seeds.iter().cloned().chain(last.addresses).collect();
        let mut pending: FuturesUnordered<_> = asked.iter().map(call).collect();
        let (mut heard, mut failure) = (Vec::new(), None::<Error>);
        let mut addresses = BTreeSet::new();

        while let Some(Ok(answer)) = pending.next().await {
            match answer {
                Ok(testimony) => {
                    addresses.extend(testimony.others.iter().map(|it| self.reach(it.clone())));
                    pending.extend(addresses.difference(&asked).map(call));
                    asked.extend(addresses.iter().cloned());
                    heard.push(testimony);
                }
                Err(error) if failure.is_none() || error.kind() != ErrorKind::Unavailable => {
                    failure = Some(error);
                }
                Err(_) => {}
            }
            if let Some(Primary { id, address }) = elect(&heard, least(&heard), quorum) {
                *self.last.lock() = Round { addresses, seats: Some(seats(&heard)) };
                return Ok(Primary { id: id.clone(), address: self.reach(address.clone()) });
            }
        }

        let who = match question {
            Question::Service(_) => "sentinels",
            Question::Slot(_) => "cluster's primaries",
        };
        let message = format!("no majority of the {who} names one primary");
        Err(match failure {
            None => unavailable(message),
            Some(cause) => {
                // One witness that is set up wrongly, beside others that answer, is an outage.
                let kind = if heard.is_empty() { cause.kind() } else { ErrorKind::Unavailable };
                Error::new(kind, format!("{message}: {}", cause.message())).with_source(cause)
            }
        })
    }
}

async fn hear(witness: Arc<Node>, question: Question) -> Result<Testimony> {
    let connection = witness.heartbeats.connection().await?;
    let commands = match &question {
        Question::Service(service) => sentinel::commands(service),
        Question::Slot(_) => cluster::commands(),
    };
    let replies = connection.send_all(&commands).await?.into_iter();
    let replies = replies.map(|reply| connection.accept(reply)).collect::<Result<Vec<_>>>()?;
    let testimony = match question {
        Question::Service(_) => sentinel::read(&replies),
        Question::Slot(slot) => cluster::read(&replies, slot, &witness.address),
    };
    testimony.ok_or_else(|| unreadable("a list of servers"))
}

/// How many seats have been heard from.
fn taken(heard: &[Testimony]) -> usize {
    heard.iter().filter_map(|it| it.seat.as_ref()).collect::<BTreeSet<_>>().len()
}

fn seats(heard: &[Testimony]) -> usize {
    heard.iter().map(|it| it.seats).fold(taken(heard), usize::max)
}

/// The primary that has a majority, if any has.
pub(super) fn elect(heard: &[Testimony], least_seats: usize, quorum: Quorum) -> Option<&Primary> {
    let seats = seats(heard).max(least_seats);
    let others_only = quorum == Quorum::Others && seats > 1;
    let mut votes = BTreeMap::<&str, BTreeSet<&Seat>>::new();
    heard.iter().filter(|it| !(others_only && it.names_itself)).find_map(|testimony| {
        let (seat, primary) = (testimony.seat.as_ref()?, testimony.names.as_ref()?);
        let voters = votes.entry(&primary.id).or_default();
        voters.insert(seat);
        (voters.len() * 2 > seats - usize::from(others_only)).then_some(primary)
    })
}
