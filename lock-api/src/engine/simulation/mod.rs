//! Seeded schedules of the real engine on the memory store and paused time, over a network that
//! loses, delays and repeats messages, with callers that stall and give up at random.
//!
//! `POLYLOCK_TEST_SEED=n` runs one schedule.

mod network;
mod referee;

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::runtime::{Builder, Handle};
use tokio::time::{sleep, timeout};

use self::network::{Network, Unreliable};
use self::referee::Referee;
use super::{Background, Engine};
use crate::{ErrorKind, Locks, MemoryStore, Mode, Name, Request, Settings, Wait};

const SCHEDULES: u64 = 2000;
const LEASE: Duration = Duration::from_secs(2);
const CLIENTS: usize = 3;
const TASKS_PER_CLIENT: usize = 3;
/// Every fortieth schedule has this many, which makes requests linger.
const CROWD: usize = 24;
const STEPS: usize = 4;

#[test]
fn no_schedule_has_two_holders_or_leaves_a_ticket() {
    let only = std::env::var("POLYLOCK_TEST_SEED").map(|seed| seed.parse().unwrap());
    let (mut grants, mut losses) = (0, 0);
    for seed in only.as_ref().map_or(0..SCHEDULES, |&seed| seed..seed + 1) {
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build();
        let run = async { timeout(LEASE * 1000, schedule(seed)).await };
        let referee =
            runtime.unwrap().block_on(run).unwrap_or_else(|_| panic!("seed {seed} hangs"));
        let (granted, lost) = referee.counts();
        (grants, losses) = (grants + granted, losses + lost);
    }
    // A simulation in which nothing happens, or nothing goes wrong, shows nothing.
    assert!(
        only.is_ok() || (grants > SCHEDULES * 10 && losses > SCHEDULES / 10),
        "{grants} {losses}"
    );
}

async fn schedule(seed: u64) -> Arc<Referee> {
    let mut rng = Rng::with_seed(seed);
    let settings = Settings { lease: LEASE, ..Settings::default() };
    let store = MemoryStore::with_settings(settings.clone()).unwrap();
    let referee = Arc::new(Referee::new(seed));
    let networks: Vec<_> = (0..CLIENTS).map(|_| Network::new(rng.fork())).collect();
    let clients = networks.iter().map(|network| {
        let store = Unreliable::new(store.client().store().clone(), network.clone());
        Locks::new(Engine::start(store, Background::on(Handle::current()), &settings))
    });
    let clients: Vec<_> = clients.collect();

    let each = if seed.is_multiple_of(40) { CROWD } else { TASKS_PER_CLIENT };
    let tasks = clients.iter().cycle().take(CLIENTS * each);
    let tasks = tasks.map(|locks| tokio::spawn(caller(locks.clone(), referee.clone(), rng.fork())));
    join_all(tasks).await.into_iter().for_each(Result::unwrap);

    // The clients are alive, so only their own leaves can empty the queues of live sessions.
    networks.iter().for_each(Network::heal);
    sleep(LEASE * 3).await;
    let left = Locks::new(store.client()).list("").await.unwrap();
    assert_eq!(left, [], "seed {seed} left tickets");
    referee
}

async fn caller(locks: Locks, referee: Arc<Referee>, mut rng: Rng) {
    for _ in 0..STEPS {
        let mode = match rng.u8(..6) {
            0 => Mode::Shared,
            1 => Mode::Permits { take: rng.u32(1..3), of: rng.u32(2..4) },
            _ => Mode::Exclusive,
        };
        let wait = match rng.u8(..6) {
            0 => Wait::No,
            1 => Wait::at_most(pause(&mut rng)),
            _ => Wait::Forever,
        };
        let name = Name::new(if rng.u8(..4) == 0 { "b" } else { "a" }).unwrap();
        let request = Request::new(name, mode).unwrap().with_wait(wait);
        let guard = match meddle(locks.backend().acquire(request), &mut rng).await {
            Some(Ok(Some(guard))) => guard,
            None | Some(Ok(None)) => continue,
            Some(Err(error)) => {
                let expected = matches!(error.kind(), ErrorKind::Timeout | ErrorKind::Unavailable);
                assert!(expected && wait != Wait::Forever, "seed {}: {error}", referee.seed);
                continue;
            }
        };
        let hold = referee.granted(&guard, mode);
        let (looks, between) =
            if rng.u8(..20) == 0 { (12, LEASE / 4) } else { (1, pause(&mut rng)) };
        for _ in 0..looks {
            sleep(between).await;
            referee.observed(hold, &guard);
        }
        referee.released(hold);
        if rng.bool() {
            meddle(guard.release(), &mut rng).await;
        }
    }
}

/// Runs a call to its end, or drops it part of the way, or stops polling it for a while.
async fn meddle<T>(call: impl Future<Output = T>, rng: &mut Rng) -> Option<T> {
    let mut call = std::pin::pin!(call);
    match rng.u8(..8) {
        0 => timeout(pause(rng), call).await.ok(),
        1 => call.now_or_never(),
        2 => match call.as_mut().now_or_never() {
            None => sleep(pause(rng)).then(|()| call).await.into(),
            done => done,
        },
        _ => Some(call.await),
    }
}

/// Mostly about a round trip, and now and then more than a lease.
fn pause(rng: &mut Rng) -> Duration {
    let most = if rng.u8(..12) == 0 { 3000 } else { 12 };
    Duration::from_millis(rng.u64(..most))
}
