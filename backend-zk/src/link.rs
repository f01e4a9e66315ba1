//! Keeps a session connected to some member of the ensemble.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use polylock_api::store::SessionId;
use polylock_api::{Address, Error, ErrorKind, Result};
use tokio::sync::Mutex;
use tokio::time::Instant;
use zookeeper_client::SessionInfo;

use crate::member::{Connection, Dialer};

/// How long a member may take over a new session. No lock is waiting to be saved meanwhile.
pub(crate) const OPENING: Duration = Duration::from_secs(2);

/// The members, as all the sessions of one client see them.
pub(crate) struct Ensemble {
    pub servers: Vec<Address>,
    pub dialer: Dialer,
    /// Where the search for a member for the next new session starts.
    turn: AtomicUsize,
    shortest_lease: OnceLock<Duration>,
}

impl Ensemble {
    pub fn new(servers: Vec<Address>, dialer: Dialer) -> Result<Self> {
        if servers.is_empty() {
            return Err(Error::new(ErrorKind::InvalidConfig, "no ZooKeeper server is named"));
        }
        // Clients start at random, so that they spread over the members.
        let turn = AtomicUsize::new(SessionId::random().0 as usize % servers.len());
        Ok(Self { servers, dialer, turn, shortest_lease: OnceLock::new() })
    }

    /// What [`probe`](Self::probe) has found.
    pub fn shortest_lease(&self) -> Option<Duration> {
        self.shortest_lease.get().copied()
    }

    /// Finds the shortest session that the ensemble grants by asking for a quarter of `lease`. If
    /// that is granted, the shortest is too short to matter, and this stands in for it. The client
    /// gives a handshake less time than the session asked for, so it cannot ask for next to none.
    pub async fn probe(self: &Arc<Self>, lease: Duration) -> Result<Duration> {
        if let Some(known) = self.shortest_lease() {
            return Ok(known);
        }
        let link = Link::open(self, lease / 4).await?;
        let _ = link.close().await;
        Ok(*self.shortest_lease.get_or_init(|| link.lease))
    }

    /// Tries the members from `*member` on, each once at most, and starts none after `limit`.
    /// Leaves `*member` at the one that answered, or at the next to try.
    async fn dial(
        &self,
        member: &mut usize,
        lease: Duration,
        session: Option<&SessionInfo>,
        limit: Duration,
    ) -> Result<Connection> {
        let (start, mut untried, mut refusal) = (Instant::now(), self.servers.len(), None);
        loop {
            let address = &self.servers[*member % self.servers.len()];
            let error = match self.dialer.dial(address, lease, session, limit).await {
                Err(error) if error.kind() != ErrorKind::Lost => error,
                settled => return settled,
            };
            tracing::debug!(member = %address, cause = error.message(), "cannot connect");
            (*member, untried) = (*member + 1, untried - 1);
            if error.kind() != ErrorKind::Unavailable {
                refusal = Some(error.clone());
            }
            if untried == 0 || start.elapsed() >= limit {
                return Err(refusal.unwrap_or(error));
            }
        }
    }
}

/// One ZooKeeper session, over one connection after another.
pub(crate) struct Link {
    pub ensemble: Arc<Ensemble>,
    /// The session timeout, as negotiated.
    pub lease: Duration,
    pub patience: Duration,
    session: SessionInfo,
    current: Mutex<Current>,
}

struct Current {
    /// `None` once it has been asked to close the session.
    connection: Option<Arc<Connection>>,
    /// The member after the connection's, unless that too has been tried since.
    next: usize,
    /// When the last search for a member gave up, and why. `Lost` is final.
    failed: Option<(Instant, Error)>,
}

impl Link {
    /// Opens a session.
    pub async fn open(ensemble: &Arc<Ensemble>, asked: Duration) -> Result<Self> {
        let mut member = ensemble.turn.fetch_add(1, Relaxed);
        let connection = ensemble.dial(&mut member, asked, None, OPENING).await?;
        let (lease, session) = (connection.lease(), connection.session().clone());
        let patience = ensemble.dialer.patience(lease);
        // A connection's patience is set before the lease is known.
        if patience < ensemble.dialer.patience(asked) {
            connection.abandon(Error::new(ErrorKind::Unavailable, "the lease was clamped"));
        }
        let current =
            Current { connection: Some(connection.into()), next: member + 1, failed: None };
        Ok(Self { ensemble: ensemble.clone(), lease, patience, session, current: current.into() })
    }

    /// The session's connection. If that has failed, the session moves to the next member.
    pub async fn connection(&self) -> Result<Arc<Connection>> {
        let asked = Instant::now();
        self.resume(&mut *self.current.lock().await, asked).await
    }

    /// Ends the session, and with it its nodes.
    pub async fn close(&self) -> Result<()> {
        let asked = Instant::now();
        // Held throughout, so that nobody resumes the session meanwhile.
        let current = &mut *self.current.lock().await;
        let connection = match self.resume(current, asked).await {
            Err(over) if over.kind() == ErrorKind::Lost => return Ok(()),
            connection => connection?,
        };
        current.connection = None;
        connection.close().await?;
        current.failed = Some((asked, Error::new(ErrorKind::Lost, "the session is closed")));
        Ok(())
    }

    async fn resume(&self, current: &mut Current, asked: Instant) -> Result<Arc<Connection>> {
        if let Some(connection) = &current.connection {
            match connection.failure() {
                None => return Ok(connection.clone()),
                Some(over) if over.kind() == ErrorKind::Lost => return Err(over),
                Some(_) => {}
            }
        }
        // Those who waited through a search share its result, so that none waits through many.
        if let Some((at, error)) = &current.failed
            && (*at > asked || error.kind() == ErrorKind::Lost)
        {
            return Err(error.clone());
        }
        let Self { ensemble, lease, session, patience, .. } = self;
        let dialed = ensemble.dial(&mut current.next, *lease, Some(session), *patience).await;
        let connection =
            dialed.inspect_err(|error| current.failed = Some((Instant::now(), error.clone())))?;
        if connection.lease() < *lease {
            let message = format!("another member has cut the lease to {:?}", connection.lease());
            connection.abandon(Error::new(ErrorKind::Lost, message));
        }
        let member = &ensemble.servers[current.next % ensemble.servers.len()];
        tracing::debug!(%member, "resumed the session");
        current.next += 1;
        Ok(current.connection.insert(connection.into()).clone())
    }
}
