//! Opening a session, and the namespace on its first use.

use std::sync::Arc;

use polylock_api::store::{FORMAT, Notices, SessionId, check_format};
use polylock_api::{Error, ErrorKind, Result, Settings};
use zookeeper_client::CreateMode;

use super::{ZkSession, describe};
use crate::layout::Paths;
use crate::link::{Ensemble, Link};
use crate::member::{Code, Connection, explain, refused};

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
        };
        if let Err(error) = session.register().await {
            let _ = tokio::time::timeout(session.link.patience, session.link.close()).await;
            return Err(error);
        }
        Ok(session)
    }

    async fn register(&self) -> Result<()> {
        let (connection, folder) = (self.link.connection().await?, self.paths.sessions());
        // As one of several reads, so that a server too old for those is refused here.
        let format = match connection.get_each(std::slice::from_ref(&folder)).await?.pop() {
            Some(Err(Code::NoNode)) | None => self.lay_out(&connection).await?,
            Some(read) => read.map_err(|code| refused(&code, &folder))?.0,
        };
        let format = str::from_utf8(&format).ok().and_then(|text| text.parse().ok());
        check_format(format.ok_or_else(|| {
            Error::new(ErrorKind::Backend, format!("{folder:?} does not hold a format's version"))
        })?)?;

        let (mut nodes, ephemeral) = (connection.multi(), self.kind(CreateMode::Ephemeral));
        for (path, data) in [
            (self.paths.session(self.id), describe(&self.client)),
            (self.paths.fence(self.id), Vec::new()),
            (self.paths.bell(self.id), Vec::new()),
        ] {
            nodes.add_create(&path, &data, &ephemeral).map_err(explain)?;
        }
        connection.commit(nodes).await?.map(drop).map_err(|(_, code)| refused(&code, &folder))
    }

    /// Creates what is missing of the namespace, and returns the format that it then has.
    async fn lay_out(&self, connection: &Connection) -> Result<Vec<u8>> {
        let (folder, format) = (self.paths.sessions(), FORMAT.to_string());
        let nodes = self.paths.ancestry().map(|path| (path, "")).chain([(&*folder, &*format)]);
        let create = |(path, data): (&'_ str, &str)| {
            let kind = self.kind(CreateMode::Persistent);
            (path.to_owned(), connection.create(path, data.as_bytes(), &kind))
        };
        let creations: Vec<_> = nodes.map(create).collect();
        let read = connection.send(|client| client.get_data(&folder));
        // A refusal matters only if the node is not there, which shows in what comes below it.
        let mut refusal = None;
        for (path, created) in creations {
            match created.await? {
                Ok(()) | Err(Code::NodeExists | Code::NoNode) => {}
                Err(code) => refusal = Some(refused(&code, &path)),
            }
        }
        read.await?
            .map(|(data, _)| data)
            .map_err(|code| refusal.unwrap_or_else(|| refused(&code, &folder)))
    }
}
