//! Moves a busy fleet of processes from backend to backend, under one history.

mod leg;
mod office;

use anyhow::{Context as _, Result};

use self::leg::Leg;
use self::office::Office;
use crate::history::{COUNTER, Demands, Findings, Fleet, Load, Worker};
use crate::suite::{Context, Need, Scenario};
use crate::targets::Target;
use crate::{Fault, Subject};

/// Takes every target through a migration in each direction, with files at the other end.
pub const SCENARIO: Scenario = Scenario::new(
    "switch-backends",
    "A busy fleet moves to another backend and back, with kills on the way and holds that span \
     each cut-over. No two hold a lock, and tokens rise.",
    |cx| Box::pin(there_and_back(cx)),
)
.needs(&[Need::Processes, Need::Shared, Need::Permits]);

/// How many grants the last backend must make. Each move has at least ten more.
const HOLDS: usize = 20;

async fn there_and_back(cx: Context) -> Result<()> {
    let files = Target::File.start().await?;
    round_trip(&cx, &[&*files], None).await.map(drop)
}

/// Moves a fleet from the subject of `cx` through each of the `stops` and back, and checks its
/// history. Back there, it runs on through the `last` fault.
///
/// ```no_run
/// use polylock_conformance::migration::round_trip;
/// use polylock_conformance::suite::Context;
/// use polylock_conformance::targets::Target;
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let (redis, etcd) = (Target::Redis.start().await?, Target::Etcd.start().await?);
/// let cx = Context::new(redis, 7, Some("polylock-conformance".into()));
/// println!("{} holds", round_trip(&cx, &[&*etcd], None).await?.holds.len());
/// # Ok(()) }
/// ```
pub async fn round_trip(
    cx: &Context,
    stops: &[&dyn Subject],
    last: Option<Fault>,
) -> Result<Findings> {
    let home = &**cx.subject();
    let route = [&[home], stops, &[home]].concat();
    let configs = route.iter().map(|stop| stop.config(cx.settings()));
    let configs: Option<Vec<_>> = configs.collect();
    let configs = configs.context("a backend has no clients in other processes")?;

    let fleet = Fleet::new(cx)?;
    let ran = async {
        let mut crew = Crew::start(cx, &fleet, "first", &configs[0]).await?;
        let mut office = Office::open(&configs[0]).await?;
        for (index, [old, new]) in configs.array_windows().enumerate() {
            let moved = Leg::new(cx, &fleet, old, new).run(crew, &mut office).await;
            crew = moved.with_context(|| format!("in move {}", index + 1))?;
        }
        office.close().await?;
        fleet.grants(COUNTER, HOLDS).await?;
        let Some(fault) = last else { return Ok(()) };

        fleet.inject(fault, COUNTER).await?;
        fleet.heal().await?;
        // These have seen nothing of the migration, and the backend may have forgotten it.
        Crew::start(cx, &fleet, "newcomer", &configs[0]).await?;
        fleet.progress().await
    };
    let moves = route.len() - 1;
    fleet.judge(ran.await, Demands::at_least(HOLDS + 10 * moves, 2 * moves)).await
}

/// Two workers under load, with the same config.
struct Crew([Worker; 2]);

impl Crew {
    async fn start(cx: &Context, fleet: &Fleet, role: &str, config: &str) -> Result<Self> {
        let workers = [fleet.start_from(role, config)?, fleet.start_from(role, config)?];
        for worker in &workers {
            let who = worker.who().bytes();
            let seed = who.fold(cx.seed(), |seed, byte| seed.rotate_left(8) ^ u64::from(byte));
            worker.load(Load::new(seed, cx.lease())).await?;
        }
        Ok(Self(workers))
    }

    /// Kills one worker, and stops the other in good order.
    async fn end(self) -> Result<()> {
        let Self([killed, stopped]) = self;
        killed.kill();
        stopped.stop().await
    }
}
