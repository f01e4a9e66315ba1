//! polylock, through its async or its blocking interface.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use polylock::{Locks, blocking};
use polylock_api::{Held, Settings};
use tokio::task::spawn_blocking;

use super::{Caller, Entrant, Role};
use crate::Subject;
use crate::bench::turn::Turn;
use crate::bench::workload::{Interface, Names, Release};

pub fn polylock(subject: Arc<dyn Subject>, settings: Settings, interface: Interface) -> Entrant {
    let connect = move || {
        let (subject, settings) = (subject.clone(), settings.clone());
        async move { anyhow::Ok(Locks::from(subject.connect(&settings).await?)) }
    };
    match interface {
        Interface::Async => Entrant::new("polylock", Role::Ours, connect),
        Interface::Blocking => Entrant::new("polylock", Role::Ours, move || {
            let connecting = connect();
            async {
                let locks = connecting.await?;
                Ok(spawn_blocking(|| blocking::Locks::connect_with(async { Ok(locks) })).await??)
            }
        }),
    }
}

#[async_trait]
impl Caller for Locks {
    async fn take(&mut self, turn: &mut Turn) -> Result<()> {
        let guard = match turn.shape().names {
            Names::Own | Names::Fresh | Names::One => self.lock(turn.name()).await?,
            Names::Read => self.read(turn.name()).await?,
            Names::Permits(permits) => self.semaphore(turn.name(), permits).acquire(1).await?,
            Names::AnyOf(_) => {
                let guard = self.lock_any(turn.choices()).await?;
                turn.chose(guard.name());
                guard
            }
            Names::PairOf(_) => return hold(self.lock_all(turn.picked()).await?, turn).await,
        };
        hold(guard, turn).await
    }

    async fn close(&self) -> Result<()> {
        Ok(Locks::close(self).await?)
    }
}

async fn hold(guard: impl Held, turn: &mut Turn) -> Result<()> {
    turn.hold().await?;
    if turn.shape().release == Release::Await {
        guard.release().await?;
    }
    Ok(())
}

#[async_trait]
impl Caller for blocking::Locks {
    async fn take(&mut self, turn: &mut Turn) -> Result<()> {
        let guard = self.lock(turn.name()).wait()?;
        turn.hold().await?;
        Ok(guard.release()?)
    }

    async fn close(&self) -> Result<()> {
        let locks = self.clone();
        Ok(spawn_blocking(move || blocking::Locks::close(&locks)).await??)
    }

    fn interface(&self) -> Interface {
        Interface::Blocking
    }
}
