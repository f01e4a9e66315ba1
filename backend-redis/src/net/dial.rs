//! From an address to a socket that is logged in.

use std::time::Duration;

use polylock_api::{Address, Error, Result, Secret, Settings, Tls};
use redis::{Value, cmd};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::runtime::Handle;

use super::wire::{Stream, Wire};
use crate::error::{self, invalid, network, silent};

/// Connecting takes several round trips, so it gets this long even under the shortest lease.
const LEAST_TO_CONNECT: Duration = Duration::from_secs(1);

/// How to connect to one kind of server. Files are read anew each time, so they can be rotated.
pub(crate) struct Dialer {
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub db: u32,
    pub tls: Option<Tls>,
    pub patience: Duration,
    /// The client's own runtime, which shared connections live on whoever asks for them.
    pub home: Handle,
}

impl Dialer {
    pub fn new(settings: &Settings, db: u32) -> Self {
        Self {
            username: settings.username.clone(),
            password: settings.password.clone(),
            db,
            tls: settings.tls.clone(),
            patience: settings.patience(),
            home: Handle::current(),
        }
    }

    /// Bounds the time that `connect` takes.
    pub(super) async fn in_time<T>(
        &self,
        server: &Address,
        connect: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let limit = self.patience.max(LEAST_TO_CONNECT);
        tokio::time::timeout(limit, connect).await.map_err(|_| silent(server))?
    }

    pub(super) async fn dial(&self, server: &Address) -> Result<Wire> {
        let mut wire = Wire::new(self.stream(server).await?);
        let mut call = async |command: &redis::Cmd| match wire.call(command).await {
            Ok(Value::ServerError(refusal)) => Ok(Err(error::server(&refusal))),
            Ok(_) => Ok(Ok(())),
            Err(error) => Err(network(server, error)),
        };
        if self.username.is_some() || self.password.is_some() {
            let password = self.password.as_ref().map(Secret::reveal).transpose()?;
            call(cmd("AUTH").arg(&self.username).arg(password.unwrap_or_default())).await??;
        } else if self.tls.is_some() {
            // A server's refusal of our certificate shows only at the first read.
            let _any_answer = call(&cmd("PING")).await?;
        }
        if self.db != 0 {
            call(cmd("SELECT").arg(self.db)).await??;
        }
        Ok(wire)
    }

    async fn stream(&self, server: &Address) -> Result<Box<dyn Stream>> {
        let failed = |error| network(server, error);
        let connect = async {
            let socket = TcpStream::connect((server.host.as_str(), server.port)).await?;
            socket.set_nodelay(true).map(|()| socket)
        };
        let Some(tls) = self.tls.clone() else {
            return Ok(Box::new(connect.await.map_err(failed)?));
        };
        let name = tls.server_name.as_ref().unwrap_or(&server.host).clone();
        let name = ServerName::try_from(name)
            .map_err(|_| invalid("no certificate can have that host name: set tls.server_name"))?;
        let connector = self.home.spawn_blocking(move || super::tls::connector(&tls));
        let connector = connector.await.map_err(|_| stopped())??;
        let stream = connector.connect(name, connect.await.map_err(failed)?).await;
        Ok(Box::new(stream.map_err(failed)?))
    }
}

pub(super) fn stopped() -> Error {
    error::unavailable("the client's thread has stopped")
}
