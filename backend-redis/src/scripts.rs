//! The scripts, put together from the files in `lua/`.

use std::sync::LazyLock;

use redis::{Arg, Cmd};

macro_rules! script {
    ($($file:literal),*) => {
        LazyLock::new(|| Script::new(concat!($(include_str!(concat!("lua/", $file, ".lua"))),*)))
    };
}

pub(crate) static APPLY: LazyLock<Script> = script!("shard", "queues", "apply");
pub(crate) static SESSIONS: LazyLock<Script> = script!("shard", "queues", "sessions", "dispatch");
pub(crate) static OPERATOR: LazyLock<Script> = script!("shard", "queues", "operator", "dispatch");

pub(crate) struct Script {
    source: &'static str,
    hash: String,
}

impl Script {
    fn new(source: &'static str) -> Self {
        Self { source, hash: redis::Script::new(source).get_hash().to_owned() }
    }

    /// The start of a call, to which the caller adds the arguments.
    pub fn on(&self, key: &str) -> Cmd {
        let mut call = Cmd::with_capacity(16, 256);
        call.arg("EVALSHA").arg(&self.hash).arg("1").arg(key);
        call
    }

    /// The same call, for a server that does not know the script yet.
    pub fn in_full(&self, call: &Cmd) -> Cmd {
        let mut full = redis::cmd("EVAL");
        full.arg(self.source);
        for argument in call.args_iter().skip(2) {
            if let Arg::Simple(bytes) = argument {
                full.arg(bytes);
            }
        }
        full
    }
}
