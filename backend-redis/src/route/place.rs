//! A shard on one server, and calling scripts on it.

use std::sync::Arc;

use polylock_api::Result;
use redis::{Cmd, ToRedisArgs, Value};

use crate::net::{Connection, Line, Messages, Node};
use crate::scripts::Script;

#[derive(Clone)]
pub(crate) struct Place {
    pub shard: usize,
    pub key: Arc<str>,
    pub node: Arc<Node>,
    /// What the witnesses call the server.
    pub id: String,
    /// Whether the server was still importing the shard's slot.
    pub asking: bool,
}

impl Place {
    /// Runs one operation of a script on the working connection.
    pub async fn call(&self, script: &Script, arguments: impl ToRedisArgs) -> Result<Value> {
        let mut call = script.on(&self.key);
        call.arg(arguments);
        self.send(&self.node.work, script, &call).await
    }

    pub async fn send(&self, line: &Line, script: &Script, call: &Cmd) -> Result<Value> {
        self.send_on(&*line.connection().await?, script, call).await
    }

    pub async fn send_on(&self, on: &Connection, script: &Script, call: &Cmd) -> Result<Value> {
        match on.send(call, self.asking).await? {
            Value::ServerError(unknown) if unknown.code() == "NOSCRIPT" => {
                on.call(&script.in_full(call), self.asking).await
            }
            reply => on.accept(reply),
        }
    }

    /// Listens to one of the shard's channels.
    pub async fn subscribe(&self, channel: &str) -> Result<Messages> {
        let connection = self.node.work.connection().await?;
        connection.subscribe(&format!("{}:{channel}", self.key), self.asking).await
    }
}
