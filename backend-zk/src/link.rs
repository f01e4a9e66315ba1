//! Keeps a session connected to some member of the ensemble.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use polylock_api::store::SessionId;
use polylock_api::{Address, Error, ErrorKind, Result};
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::wire::{Connection, Dialer, Grant, Request};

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

    /// The shortest session that the ensemble grants, if [`probe`](Self::probe) has found it.
    pub fn shortest_lease(&self) -> Option<Duration> {
        self.shortest_lease.get().copied()
    }

    /// Finds the shortest session by asking for a shorter one.
    pub async fn probe(self: &Arc<Self>) -> Result<Duration> {
        if let Some(known) = self.shortest_lease() {
            return Ok(known);
        }
        let link = Link::open(self, Duration::from_millis(1)).await?;
        let _ = link.close().await;
        Ok(*self.shortest_lease.get_or_init(|| link.lease))
    }

    /// Tries the members from `*member` on, each once at most, and starts none after `limit`.
    /// Leaves `*member` at the one that answered, or at the next to try.
    async fn dial(
        &self,
        member: &mut usize,
        wanted: &Grant,
        limit: Duration,
    ) -> Result<(Connection, Grant)> {
        let (start, mut untried, mut refusal) = (Instant::now(), self.servers.len(), None);
        loop {
            let address = &self.servers[*member % self.servers.len()];
            let error = match self.dialer.dial(address, wanted, limit).await {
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
    grant: Grant,
    current: Mutex<Current>,
}

struct Current {
    connection: Arc<Connection>,
    /// The member after the connection's, unless that too has been tried since.
    next: usize,
    /// When the last search for a member gave up, and why.
    failed: Option<(Instant, Error)>,
}

impl Link {
    /// Opens a session.
    pub async fn open(ensemble: &Arc<Ensemble>, lease: Duration) -> Result<Self> {
        let mut member = ensemble.turn.fetch_add(1, Relaxed);
        let (connection, grant) =
            ensemble.dial(&mut member, &Grant::request(lease), OPENING).await?;
        let current = Current { connection: Arc::new(connection), next: member + 1, failed: None };
        let (lease, patience) = (grant.lease, ensemble.dialer.patience(grant.lease));
        Ok(Self {
            ensemble: ensemble.clone(),
            lease,
            patience,
            grant,
            current: Mutex::new(current),
        })
    }

    /// The session's connection. If that has failed, the session moves to the next member.
    pub async fn connection(&self) -> Result<Arc<Connection>> {
        let asked = Instant::now();
        let current = &mut *self.current.lock().await;
        match (current.connection.failure(), &current.failed) {
            (None, _) => return Ok(current.connection.clone()),
            (Some(over), _) if over.kind() == ErrorKind::Lost => return Err(over),
            // Those who waited through a search share its result, so that none waits through many.
            (_, Some((at, error))) if *at > asked => return Err(error.clone()),
            _ => {}
        }
        let mut wanted = self.grant.clone();
        wanted.seen = current.connection.seen();
        let dialed = self.ensemble.dial(&mut current.next, &wanted, self.patience).await;
        let (connection, grant) =
            dialed.inspect_err(|error| current.failed = Some((Instant::now(), error.clone())))?;
        if grant.lease < self.lease {
            let message = format!("another member has cut the lease to {:?}", grant.lease);
            connection.abandon(Error::new(ErrorKind::Lost, message));
        }
        let member = &self.ensemble.servers[current.next % self.ensemble.servers.len()];
        tracing::debug!(%member, "resumed the session");
        (current.connection, current.next) = (Arc::new(connection), current.next + 1);
        Ok(current.connection.clone())
    }

    /// Ends the session, and with it its nodes.
    pub async fn close(&self) -> Result<()> {
        let close = async {
            let connection = self.connection().await?;
            connection.send(Request::close_session()).await??;
            connection.abandon(Error::new(ErrorKind::Lost, "the session is closed"));
            Ok::<(), Error>(())
        };
        close
            .await
            .or_else(|error| if error.kind() == ErrorKind::Lost { Ok(()) } else { Err(error) })
    }
}
