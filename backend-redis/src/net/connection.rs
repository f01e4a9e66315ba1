//! A connection that many calls share, and on which published messages arrive.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use polylock_api::{Address, Result};
use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Cmd, Pipeline, ProtocolVersion, PushInfo, PushKind, RedisConnectionInfo,
    RedisResult, Value,
};
use tokio::sync::{mpsc, watch};

use super::Dialer;
use crate::{error, reply};

/// The client library cannot send `SUNSUBSCRIBE`, so each ended session leaves its channel behind.
/// A connection that has gathered this many is replaced.
const MOST_CHANNELS: usize = 256;

/// The messages of one channel. They end when the subscription does.
pub(crate) type Messages = mpsc::UnboundedReceiver<Vec<u8>>;

type Channels = Mutex<HashMap<Vec<u8>, Vec<mpsc::UnboundedSender<Vec<u8>>>>>;

pub(crate) struct Connection {
    server: Address,
    multiplexed: MultiplexedConnection,
    patience: Duration,
    channels: Arc<Channels>,
    open: watch::Sender<bool>,
}

impl Connection {
    pub(super) async fn open(dialer: &Dialer, server: Address) -> Result<Self> {
        let channels = Arc::new(Channels::default());
        let listeners = channels.clone();
        let config = AsyncConnectionConfig::new().set_response_timeout(None).set_push_sender(
            move |push| -> Result<(), Infallible> {
                deliver(&listeners, &push);
                Ok(())
            },
        );
        let info = RedisConnectionInfo::default().set_protocol(ProtocolVersion::RESP3);
        let info = info.set_skip_set_lib_name();
        let connect = async {
            let stream = dialer.dial(&server).await?.into_stream();
            let made = MultiplexedConnection::new_with_config(&info, stream, config).await;
            made.map_err(|cause| error::client(&server, cause))
        };
        let (multiplexed, driver) = dialer.in_time(&server, connect).await?;

        let (open, mut closing) = watch::channel(true);
        let (ending, listeners) = (open.clone(), channels.clone());
        tokio::spawn(async move {
            tokio::select! {
                () = driver => {}
                _ = closing.changed() => {}
            }
            ending.send_replace(false);
            listeners.lock().clear();
        });
        Ok(Self { server, multiplexed, patience: dialer.patience, channels, open })
    }

    pub fn is_open(&self) -> bool {
        *self.open.borrow()
    }

    /// Fails the calls under way, and ends every subscription.
    pub fn close(&self) {
        self.open.send_replace(false);
    }

    /// Sends one command. `asking` lets it through to a slot that the node is importing. An error
    /// reply is returned as a value.
    pub async fn send(&self, command: &Cmd, asking: bool) -> Result<Value> {
        if !asking {
            return self.answer(self.multiplexed.clone().send_packed_command(command)).await;
        }
        let mut both = Pipeline::new();
        both.cmd("ASKING").add_command(command.clone());
        let mut replies = self.send_all(&both).await?;
        replies.pop().ok_or_else(|| error::unreadable("a reply"))
    }

    /// Like [`send`](Self::send), for several commands.
    pub async fn send_all(&self, commands: &Pipeline) -> Result<Vec<Value>> {
        let mut multiplexed = self.multiplexed.clone();
        self.answer(multiplexed.send_packed_commands(commands, 0, commands.len())).await
    }

    /// Sends one command, and classes an error reply.
    pub async fn call(&self, command: &Cmd, asking: bool) -> Result<Value> {
        self.accept(self.send(command, asking).await?)
    }

    pub fn accept(&self, reply: Value) -> Result<Value> {
        let Value::ServerError(refusal) = reply else { return Ok(reply) };
        // The address may lead to the primary again, but this connection never will.
        if matches!(refusal.code(), "READONLY" | "MASTERDOWN" | "NOAUTH") {
            self.close();
        }
        Err(error::server(&refusal))
    }

    pub async fn subscribe(&self, channel: &str, asking: bool) -> Result<Messages> {
        let (sender, messages) = mpsc::unbounded_channel();
        {
            let mut channels = self.channels.lock();
            let listeners = channels.entry(channel.into()).or_default();
            listeners.retain(|listener| !listener.is_closed());
            listeners.push(sender);
            if channels.len() > MOST_CHANNELS {
                self.close();
            }
        }
        self.call(redis::cmd("SSUBSCRIBE").arg(channel), asking).await?;
        Ok(messages)
    }

    async fn answer<T>(&self, reply: impl Future<Output = RedisResult<T>>) -> Result<T> {
        let error = match tokio::time::timeout(self.patience, reply).await {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(cause)) => error::client(&self.server, cause),
            Err(_) => error::silent(&self.server),
        };
        self.close();
        Err(error)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

fn deliver(channels: &Channels, push: &PushInfo) {
    let part = |index| push.data.get(index).and_then(reply::bytes);
    match (&push.kind, part(0), part(1)) {
        (PushKind::SMessage, Some(channel), Some(message)) => {
            if let Some(listeners) = channels.lock().get_mut(channel) {
                listeners.retain(|listener| listener.send(message.to_vec()).is_ok());
            }
        }
        // The channel's slot has left this node.
        (PushKind::SUnsubscribe, Some(channel), _) => drop(channels.lock().remove(channel)),
        _ => {}
    }
}
