//! The store: what the engine calls.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use polylock_api::admin::Admin;
use polylock_api::store::{Layout, Notices, Session, SessionId, Store};
use polylock_api::{Address, Capabilities, Error, ErrorKind, Name, Result, Settings, Status};

use crate::ZkOptions;
use crate::layout::{NODE_BYTES, Paths};
use crate::link::Ensemble;
use crate::member::{Connection, Dialer};
use crate::session::{ZkSession, describe};
use crate::survey::Survey;

/// The end of a session is one transaction that lists its paths. Past `jute.maxbuffer`, 1 MiB, the
/// servers can neither replicate it nor load it again.
const SESSION_BYTES: usize = 512 * 1024;

/// With [`SESSION_BYTES`], enough for a quarter of a million tickets with short names.
const SESSIONS: usize = 56;

/// How often a name with no folder is read by those who observe it. A watch on a node that never
/// appears would stay on the server.
const POLL: Duration = Duration::from_millis(100);

/// The [`Store`] behind [`ZkLock`](crate::ZkLock).
pub struct ZkStore {
    endpoint: String,
    pub(crate) settings: Settings,
    pub(crate) paths: Paths,
    pub(crate) ensemble: Arc<Ensemble>,
    /// Oldest first. Calls that belong to no session borrow the connection of one.
    sessions: Mutex<Vec<Weak<ZkSession>>>,
}

impl ZkStore {
    /// The newest session that has not ended, which is the least likely to have been given up.
    pub(crate) async fn borrow(&self) -> Result<(Arc<ZkSession>, Arc<Connection>)> {
        let sessions: Vec<_> = self.sessions.lock().iter().rev().cloned().collect();
        for session in sessions.iter().filter_map(Weak::upgrade) {
            match session.link.connection().await {
                Err(error) if error.kind() == ErrorKind::Lost => {}
                connection => return Ok((session, connection?)),
            }
        }
        Err(Error::new(ErrorKind::Unavailable, "no member has granted a session"))
    }
}

/// To a call that only borrowed it, the end of a session is an outage: the engine opens another.
pub(crate) fn outage(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Lost => Error::new(ErrorKind::Unavailable, error.message()),
        _ => error,
    }
}

#[async_trait]
impl Store for ZkStore {
    type Options = ZkOptions;

    async fn connect(options: ZkOptions, settings: &Settings) -> Result<Self> {
        let ZkOptions { servers, chroot, auth } = options;
        let paths = Paths::new(chroot.as_deref(), &settings.namespace)?;
        let endpoint =
            format!("zookeeper://{}{}", Address::list(&servers), chroot.unwrap_or_default());
        let dialer = Dialer::new(auth, settings, &servers)?;
        let ensemble = Arc::new(Ensemble::new(servers, dialer)?);
        Ok(Self {
            endpoint,
            settings: settings.clone(),
            paths,
            ensemble,
            sessions: Mutex::default(),
        })
    }

    fn endpoint(&self) -> &str {
        &self.endpoint
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::all("zookeeper")
    }

    async fn open(&self, _: usize, id: SessionId, notices: Notices) -> Result<Arc<dyn Session>> {
        let session = ZkSession::open(&self.ensemble, &self.paths, &self.settings, id, notices);
        let session = Arc::new(session.await?);
        let mut sessions = self.sessions.lock();
        sessions.retain(|session| session.strong_count() > 0);
        sessions.push(Arc::downgrade(&session));
        Ok(session)
    }

    async fn status(&self, name: &Name) -> Result<Status> {
        let (_, connection) = self.borrow().await?;
        Survey::new(&connection, &self.paths).status(name).await.map_err(outage)
    }

    async fn list(&self, prefix: &str) -> Result<Vec<Status>> {
        let (_, connection) = self.borrow().await?;
        Survey::new(&connection, &self.paths).list(prefix).await.map_err(outage)
    }

    async fn force_release(&self, name: &Name) -> Result<usize> {
        let (_, connection) = self.borrow().await?;
        Survey::new(&connection, &self.paths).force_release(name).await.map_err(outage)
    }

    async fn changed(&self, seen: &Status) -> Result<()> {
        let (_, connection) = self.borrow().await?;
        let folder = self.paths.queue(&seen.name);
        let watched = connection.send(|client| client.list_and_watch_children(&folder));
        if Survey::new(&connection, &self.paths).status(&seen.name).await?.holders != seen.holders {
            return Ok(());
        }
        match watched.await? {
            Ok((_, watcher)) => drop(connection.watch(watcher.changed()).await?),
            Err(_) => tokio::time::sleep(POLL).await,
        }
        Ok(())
    }

    /// A batch is one multi, which must stay under `jute.maxbuffer` too. The engine allows 512 KiB
    /// for names and values. A join spells its name once more, which is 192 KiB in 256 joins, and
    /// what it spells beside that gets 128 KiB.
    fn layout(&self) -> Layout {
        let client = describe(&self.settings.client).len();
        let batch = (128 * 1024 / (256 + 2 * self.paths.root.len() + client)).clamp(1, 256);
        Layout { batch, shards: 1, sessions: SESSIONS, session_room: SESSION_BYTES }
    }

    fn footprint(&self, name: &Name) -> usize {
        let (length, slashes) = (size_of::<i32>(), 2);
        length + self.paths.root.len() + name.encoded().len() + slashes + NODE_BYTES
    }

    fn admin(&self) -> Option<&dyn Admin> {
        Some(self)
    }
}

impl fmt::Debug for ZkStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ZkStore").field("endpoint", &self.endpoint).finish_non_exhaustive()
    }
}
