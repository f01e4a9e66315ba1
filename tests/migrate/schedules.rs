//! Seeded random schedules: a busy fleet through several moves, under faults and wrong configs.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use polylock::{ErrorKind, FencingToken, Guards, Locks, Mode, Name, Result};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::site::{Instance, LEASE, Pace, Site, TODAY};

const MOVES: usize = 4;

/// The site that can forget.
const REDIS: usize = 0;

#[test]
fn under_stale_and_mistaken_configs() {
    run_each(Trouble::WrongConfigs);
}

#[test]
fn while_a_store_forgets() {
    run_each(Trouble::Flushes);
}

/// Not both at once, since a store that has forgotten its record cannot refuse a wrong config.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Trouble {
    WrongConfigs,
    Flushes,
}

/// `POLYLOCK_TEST_SCHEDULES` sets how many seeds run. The last one printed is the one that failed.
fn run_each(trouble: Trouble) {
    let seeds = std::env::var("POLYLOCK_TEST_SCHEDULES").map_or(6, |count| count.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async { Fleet::new(seed, trouble).run().await });
    }
}

/// Checks each grant against the holds and the tokens before it.
#[derive(Default)]
struct Judge {
    holds: Vec<(Weak<Guards>, Mode)>,
    tokens: HashMap<Name, FencingToken>,
}

impl Judge {
    fn granted(&mut self, guards: &Arc<Guards>, mode: Mode) {
        self.holds.retain(|(held, _)| held.upgrade().is_some_and(|held| held.is_held()));
        if !guards.is_held() {
            return;
        }
        self.holds.push((Arc::downgrade(guards), mode));
        for (name, token) in guards.tokens() {
            let covers = |held: &Weak<Guards>| held.upgrade().unwrap().token(&name).is_some();
            let modes: Vec<_> =
                self.holds.iter().filter(|it| covers(&it.0)).map(|it| it.1).collect();
            let fit = match mode {
                Mode::Exclusive => modes.len() == 1,
                Mode::Shared => modes.iter().all(|&other| other == mode),
                Mode::Permits { .. } => modes.len() <= 2,
            };
            assert!(fit, "{name} is held as {modes:?}");
            if mode == Mode::Exclusive {
                let before = self.tokens.insert(name.clone(), token);
                assert!(before < Some(token), "{name} went from {before:?} to {token:?}");
            }
        }
    }
}

/// The sites of `url` and of `[migrate_from]`.
type Config = (usize, Option<usize>);

struct Member {
    config: Config,
    instance: Instance,
    grants: Arc<AtomicUsize>,
    work: JoinHandle<()>,
}

struct Fleet {
    rng: Rng,
    trouble: Trouble,
    sites: [Site; 3],
    /// The sites that have had the locks. Any other alone would be a bare change of URL.
    used: Vec<usize>,
    members: Vec<Member>,
    judge: Arc<Mutex<Judge>>,
}

impl Fleet {
    fn new(seed: u64, trouble: Trouble) -> Self {
        let mut rng = Rng::with_seed(seed);
        let sites = [Site::forgetful("redis", TODAY), Site::new("etcd"), Site::new("zk")];
        sites.iter().for_each(|site| site.set_pace(Pace::Random(rng.fork())));
        let used = vec![rng.usize(..3)];
        Self { rng, trouble, sites, used, members: Vec::new(), judge: Arc::default() }
    }

    async fn run(mut self) {
        for _ in 0..MOVES {
            let old = *self.used.last().unwrap();
            let new = (old + self.rng.usize(1..3)) % 3;
            let (before, during, after) = ((old, None), (new, Some(old)), (new, None));

            self.churn(&[before, during], None).await;
            self.keep_only(during).await;
            let late = (self.trouble == Trouble::WrongConfigs).then_some(before);
            self.churn(&[during, during, late.unwrap_or(during)], Some((old, new))).await;
            self.keep_only(during).await;
            if let Err(error) = self.sites[old].cut_over(&self.sites[new]).await {
                // The churn has cut over, and a mistaken client has begun the move back.
                assert!(self.trouble == Trouble::WrongConfigs, "{error}");
                self.sites[new].operator(&self.sites[old]).await.abandon().await.unwrap();
                self.sites[old].cut_over(&self.sites[new]).await.unwrap();
            }
            self.used.push(new);
            self.churn(&[during, after], None).await;
            self.keep_only(after).await;
        }
        assert!(!self.judge.lock().tokens.is_empty());
    }

    /// Starts, stops and disturbs clients at random, and then sees every one of them served.
    async fn churn(&mut self, configs: &[Config], cut: Option<(usize, usize)>) {
        let (mut operators, mut flushes) = (Vec::new(), 1);
        for _ in 0..12 {
            let member = self.rng.choice(&self.members).map(|it| it.instance.clone());
            let link = member.as_ref().and_then(|it| self.rng.choice(&it.links)).cloned();
            match (self.rng.u8(..10), link, cut) {
                (0, Some(link), _) => link.disconnect(),
                (1, Some(link), _) => link.expire(),
                (2, Some(_), _) => member.unwrap().reconnect(),
                (3, ..) if self.trouble == Trouble::WrongConfigs => {
                    let (from, to) = (*self.rng.choice(&self.used).unwrap(), self.rng.usize(..3));
                    self.start(if from == to { (to, None) } else { (to, Some(from)) }).await;
                }
                (3, ..) if std::mem::take(&mut flushes) > 0 => self.sites[REDIS].flush(),
                (4 | 5, _, Some((old, new))) => {
                    let operator = self.sites[old].operator(&self.sites[new]).await;
                    let patience = Duration::from_millis(self.rng.u64(..6000));
                    operators.push(tokio::spawn(async move {
                        let _ = timeout(patience, operator.cut_over()).await;
                        operator.close().await.unwrap();
                    }));
                }
                (6, ..) => sleep(LEASE.mul_f64(1.5 * self.rng.f64())).await,
                _ => {
                    let config = *self.rng.choice(configs).unwrap();
                    self.start(config).await;
                }
            }
            sleep(Duration::from_millis(self.rng.u64(..500))).await;
        }
        for operator in operators {
            operator.await.unwrap();
        }
        self.members.iter().for_each(|member| member.instance.reconnect());
        self.progress().await;
    }

    async fn start(&mut self, config: Config) {
        let connected = match config {
            (site, None) => self.sites[site].plain().await,
            (new, Some(old)) => self.sites[old].to(&self.sites[new]).await,
        };
        let instance = match connected {
            Ok(instance) => instance,
            Err(error) => return self.allow_refusal(&error),
        };
        let (grants, trouble) = (Arc::<AtomicUsize>::default(), self.trouble);
        let (locks, count, judge) = (instance.locks.clone(), grants.clone(), self.judge.clone());
        let mut rng = self.rng.fork();
        let work = tokio::spawn(async move {
            loop {
                sleep(Duration::from_millis(rng.u64(..1000))).await;
                match hold(&locks, &mut rng, &judge).await.map_err(|error| (error.kind(), error)) {
                    Ok(()) => drop(count.fetch_add(1, Ordering::Relaxed)),
                    Err((ErrorKind::Timeout | ErrorKind::Unavailable, _)) => {}
                    Err((ErrorKind::Closed, _)) => break,
                    Err((ErrorKind::InvalidConfig, _)) if trouble == Trouble::WrongConfigs => break,
                    Err((_, error)) => panic!("{config:?}: {error}"),
                }
            }
            let _ = locks.close().await;
        });
        self.members.push(Member { config, instance, grants, work });
    }

    fn allow_refusal(&self, error: &polylock::Error) {
        let is_due = self.trouble == Trouble::WrongConfigs;
        assert!(is_due && error.kind() == ErrorKind::InvalidConfig, "{error}");
    }

    /// Waits until each member has been granted again, or refused.
    async fn progress(&self) {
        let grants = |member: &Member| member.grants.load(Ordering::Relaxed);
        let before: Vec<_> = self.members.iter().map(grants).collect();
        let served = async {
            for (member, before) in self.members.iter().zip(before) {
                while grants(member) == before && !member.work.is_finished() {
                    sleep(Duration::from_millis(500)).await;
                }
            }
        };
        timeout(LEASE * 30, served).await.expect("the fleet is stuck");
    }

    /// Stops all other members, and waits for any session that they could not close.
    async fn keep_only(&mut self, config: Config) {
        let goes = |it: &mut Member| it.config != config || it.work.is_finished();
        let gone: Vec<_> = self.members.extract_if(.., goes).collect();
        for member in gone {
            let _ = member.instance.locks.close().await;
            member.work.await.unwrap();
        }
        sleep(LEASE + LEASE / 5).await;
    }
}

/// One acquisition of a random kind, held for a while.
async fn hold(locks: &Locks, rng: &mut Rng, judge: &Mutex<Judge>) -> Result<()> {
    let wait = [Duration::ZERO, LEASE / 10, Duration::MAX, Duration::MAX][rng.usize(..4)];
    let one = |guard| Guards::from_iter([guard]);
    let (guards, mode) = match rng.u8(..5) {
        0 => (locks.lock_all(["b", "a"]).timeout(wait).await?, Mode::Exclusive),
        1 => (one(locks.read("b").timeout(wait).await?), Mode::Shared),
        2 => {
            let permit = locks.semaphore("pool", 2).acquire(1).timeout(wait).await?;
            (one(permit), Mode::Permits { take: 1, of: 2 })
        }
        _ => (one(locks.lock("a").timeout(wait).await?), Mode::Exclusive),
    };
    let guards = Arc::new(guards);
    judge.lock().granted(&guards, mode);
    sleep(Duration::from_millis(1 << rng.u32(..12))).await;
    Ok(())
}
