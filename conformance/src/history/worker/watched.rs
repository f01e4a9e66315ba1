//! A guard whose every promise goes on record.

use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use polylock_api::{ErrorKind, Guard, Mode};

use super::client::Client;
use crate::history::{Event, HoldId, Release};

/// How often a guard is asked. That is well within the time between two heartbeats.
const LOOK: Duration = Duration::from_millis(100);
/// A promise that ends less than this after the last one is the same, read at another time.
const JITTER: Duration = Duration::from_millis(5);

pub(super) struct Watched<'a> {
    /// Before `guard`, so that the end of the promise is on record before the lock is freed.
    promise: Promise<'a>,
    guard: Guard,
}

struct Promise<'a> {
    client: &'a Client,
    hold: HoldId,
    until: Duration,
    lost: bool,
}

impl Drop for Promise<'_> {
    fn drop(&mut self) {
        self.client.report(Event::Releasing { hold: self.hold });
    }
}

/// The time, and how long the guard vouches for from then.
///
/// The clock is read first. A guard that is valid afterwards was valid at that reading, since a loss
/// is final, and a pause between the two can only make the recorded promise end sooner.
fn ask(client: &Client, guard: &Guard) -> (Duration, Duration) {
    let now = client.clock.now();
    (now, guard.valid_for())
}

impl<'a> Watched<'a> {
    pub fn new(client: &'a Client, hold: HoldId, mode: Mode, guard: Guard) -> Self {
        let (now, valid) = ask(client, &guard);
        let (name, token, until) = (guard.name().into(), guard.token(), now.saturating_add(valid));
        client.report_at(now, Event::Granted { hold, name, mode, token, until });
        Self { promise: Promise { client, hold, until, lost: false }, guard }
    }

    /// Keeps asking the guard until `work` is done.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            let done = tokio::time::timeout(LOOK, &mut work).await;
            self.look();
            if let Ok(done) = done {
                return done;
            }
        }
    }

    /// Reads the counter, sleeps, and writes it back one higher. It does not check the guard first,
    /// so that it stands for a holder that froze just after its check.
    pub async fn update(&mut self, sleep: Duration) -> Result<()> {
        let Promise { client, hold, .. } = self.promise;
        let count = client.with_register(self.guard.name(), |register| register.read())? + 1;
        self.during(tokio::time::sleep(sleep)).await;
        let token = self.guard.token();
        let write =
            client.with_register(self.guard.name(), |register| register.write(token, count))?;
        client.report(Event::Wrote { hold, write, held: self.guard.is_held() });
        Ok(())
    }

    pub async fn release(self) {
        let Self { promise, guard } = self;
        let Promise { client, hold, .. } = promise;
        drop(promise);
        let outcome = match guard.release().await {
            Ok(()) => Release::Confirmed,
            Err(error) if error.kind() == ErrorKind::Lost => Release::Lost,
            Err(_) => Release::Unconfirmed,
        };
        client.report(Event::Released { hold, outcome });
    }

    fn look(&mut self) {
        let Promise { client, hold, .. } = self.promise;
        let (now, valid) = ask(client, &self.guard);
        let (until, lost) = (now.saturating_add(valid), valid.is_zero());
        let was_lost = std::mem::replace(&mut self.promise.lost, lost);
        if lost && !was_lost {
            client.report(Event::Lost { hold });
        } else if !lost && (was_lost || until.saturating_sub(self.promise.until) > JITTER) {
            self.promise.until = until;
            client.report_at(now, Event::Vouched { hold, until });
        }
    }
}
