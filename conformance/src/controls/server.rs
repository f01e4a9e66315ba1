//! The naive lock's connection. It finds the primary anew after any error, as Redis clients do.

use std::fmt;

use polylock::Config;
use polylock::config::Backend;
use polylock_api::{Address, Error, ErrorKind, Result};
use redis::aio::MultiplexedConnection;
use redis::{Client, Cmd, FromRedisValue, RedisError, RedisResult, cmd};
use tokio::sync::Mutex;

pub(super) struct Server {
    config: Config,
    connection: Mutex<Option<MultiplexedConnection>>,
}

impl Server {
    pub async fn connect(config: Config) -> Result<Self> {
        let server = Self { config, connection: Mutex::default() };
        server.call::<()>(&cmd("PING")).await?;
        Ok(server)
    }

    pub async fn call<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        let mut connection = match &mut *self.connection.lock().await {
            Some(connection) => connection.clone(),
            none => none.insert(self.open().await?).clone(),
        };
        let reply = command.query_async(&mut connection).await;
        if reply.is_err() {
            self.connection.lock().await.take();
        }
        reply.map_err(unavailable)
    }

    async fn open(&self) -> Result<MultiplexedConnection> {
        let mut connection = dial(&self.primary().await?).await.map_err(unavailable)?;
        if let (Some(user), Some(password)) = (&self.config.username, &self.config.password) {
            let login = (user, password.reveal()?);
            cmd("AUTH").arg(login).exec_async(&mut connection).await.map_err(unavailable)?;
        }
        Ok(connection)
    }

    async fn primary(&self) -> Result<Address> {
        let (sentinels, service) = match &self.config.url.backend {
            Backend::Redis { server, .. } => return Ok(server.clone()),
            Backend::Sentinel { sentinels, service, .. } => (sentinels, service),
            _ => {
                let message = "the naive lock runs on one Redis node or under Sentinel";
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
        };
        for sentinel in sentinels {
            if let Ok(named) = named_by(sentinel, service).await {
                let mut known = self.config.redis.address_map.iter();
                let mapped = known.find(|(announced, _)| announced.to_string() == named);
                return mapped.map(|(_, reachable)| reachable.clone()).ok_or_else(|| {
                    Error::new(ErrorKind::InvalidConfig, format!("{named} is not mapped"))
                });
            }
        }
        Err(Error::new(ErrorKind::Unavailable, "no sentinel answers"))
    }
}

async fn named_by(sentinel: &Address, service: &str) -> RedisResult<String> {
    let mut connection = dial(sentinel).await?;
    let question = ("GET-MASTER-ADDR-BY-NAME", service);
    let (host, port): (String, u16) =
        cmd("SENTINEL").arg(question).query_async(&mut connection).await?;
    Ok(format!("{host}:{port}"))
}

async fn dial(address: &Address) -> RedisResult<MultiplexedConnection> {
    Client::open(format!("redis://{address}"))?.get_multiplexed_async_connection().await
}

fn unavailable(error: RedisError) -> Error {
    Error::new(ErrorKind::Unavailable, error.to_string()).with_source(error)
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Server").field(&self.config.url.to_string()).finish()
    }
}
