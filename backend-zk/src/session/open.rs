//! Opening a session, and the namespace on its first use.

use std::sync::Arc;

use polylock_api::store::{FORMAT, Notices, SessionId, check_format};
use polylock_api::{Error, ErrorKind, Result, Settings};
use tokio::sync::broadcast;

use super::{ZkSession, describe};
use crate::layout::Paths;
use crate::link::{Ensemble, Link};
use crate::wire::{Code, Connection, Kind, Multi, Request};

/// An observer that falls further behind reads its name again.
const CHANGES: usize = 64;

impl ZkSession {
    pub async fn open(
        ensemble: &Arc<Ensemble>,
        paths: &Paths,
        settings: &Settings,
        id: SessionId,
        notices: Notices,
    ) -> Result<Self> {
        let session = Self {
            id,
            link: Link::open(ensemble, settings.lease).await?,
            paths: paths.clone(),
            client: settings.client.clone(),
            acl: ensemble.dialer.acl(),
            notices,
            heartbeats: Default::default(),
            queues: Default::default(),
            fence: Default::default(),
            unsettled: Default::default(),
            audits: Default::default(),
            reaudit: Default::default(),
            changes: broadcast::Sender::new(CHANGES),
        };
        let connection = session.link.connection().await?;
        if let Err(error) = session.register(&connection).await {
            let _ = connection.send(Request::close_session()).await;
            return Err(error);
        }
        Ok(session)
    }

    async fn register(&self, connection: &Connection) -> Result<()> {
        let folder = self.paths.sessions();
        // As one of several reads, so that a server too old for those is refused here.
        let format = match connection.send(Request::get_each([folder.clone()])).await??.pop() {
            Some(Err(Code::NO_NODE)) | None => self.lay_out(connection).await?,
            Some(read) => read.map_err(|code| code.at(&folder))?.data,
        };
        let format = str::from_utf8(&format).ok().and_then(|text| text.parse().ok());
        check_format(format.ok_or_else(|| {
            Error::new(ErrorKind::Backend, format!("{folder:?} does not hold a format's version"))
        })?)?;

        let mut nodes = Multi::default();
        nodes.create(
            &self.paths.session(self.id),
            &describe(&self.client),
            Kind::Ephemeral,
            self.acl,
        );
        nodes.create(&self.paths.fence(self.id), b"", Kind::Ephemeral, self.acl);
        nodes.create(&self.paths.bell(self.id), b"", Kind::Ephemeral, self.acl);
        connection.send(nodes.finish()).await??.map(drop).map_err(|(_, code)| code.at(&folder))
    }

    /// Creates what is missing of the namespace, and returns the format that it then has.
    async fn lay_out(&self, connection: &Connection) -> Result<Vec<u8>> {
        let (folder, format) = (self.paths.sessions(), FORMAT.to_string());
        let nodes = self.paths.ancestry().map(|path| (path, "")).chain([(&*folder, &*format)]);
        let create = |(path, data): (&'_ str, &str)| {
            let request = Request::create(path, data.as_bytes(), Kind::Persistent, self.acl);
            (path.to_owned(), connection.send(request))
        };
        let creations: Vec<_> = nodes.map(create).collect();
        let read = connection.send(Request::get(&folder, false));
        // A refusal matters only if the node is not there, which shows in what comes below it.
        let mut refusal = None;
        for (path, created) in creations {
            match created.await? {
                Ok(()) | Err(Code::NODE_EXISTS | Code::NO_NODE) => {}
                Err(code) => refusal = Some(code.at(&path)),
            }
        }
        read.await?
            .map(|node| node.data)
            .map_err(|code| refusal.unwrap_or_else(|| code.at(&folder)))
    }
}
