//! The least that a lock could cost. Neither of these would be safe to use across hosts.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use tokio::sync::Mutex;

#[cfg(feature = "redis")]
pub use self::bare::set_nx;
use super::{Caller, Entrant, Role};
use crate::bench::turn::Turn;

/// One mutex in this process, for workloads on one name.
pub fn mutex() -> Entrant {
    let mutex = Arc::new(Mutex::new(()));
    Entrant::new("in-process mutex", Role::Floor, move || std::future::ready(Ok(mutex.clone())))
}

#[async_trait]
impl Caller for Arc<Mutex<()>> {
    async fn take(&mut self, turn: &mut Turn) -> Result<()> {
        let _guard = self.lock().await;
        turn.hold().await
    }
}

#[cfg(feature = "redis")]
mod bare {
    use anyhow::ensure;
    use redis::aio::MultiplexedConnection;
    use redis::{Script, cmd};

    use super::*;
    use crate::targets::{Target, Testbed};

    const RELEASE: &str =
        "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end";

    /// `SET NX PX` and a Lua release, for workloads in which nobody has to wait.
    pub fn set_nx(testbed: &Testbed) -> Option<Entrant> {
        let server = *testbed.addresses().first().filter(|_| testbed.target() == Target::Redis)?;
        Some(Entrant::new("bare SET NX PX", Role::Floor, move || async move {
            let client = redis::Client::open(format!("redis://{server}"))?;
            let connection = client.get_multiplexed_async_connection().await?;
            Ok(SetNx { connection, release: Script::new(RELEASE) })
        }))
    }

    #[derive(Clone)]
    struct SetNx {
        connection: MultiplexedConnection,
        release: Script,
    }

    #[async_trait]
    impl Caller for SetNx {
        async fn take(&mut self, turn: &mut Turn) -> Result<()> {
            let (mine, connection) = (fastrand::u64(..), &mut self.connection);
            let mut set = cmd("SET");
            set.arg(turn.name()).arg(mine).arg("NX").arg("PX").arg(10_000);
            ensure!(set.query_async::<bool>(connection).await?, "{} was taken", turn.name());
            turn.hold().await?;
            Ok(self.release.key(turn.name()).arg(mine).invoke_async(connection).await?)
        }
    }
}
