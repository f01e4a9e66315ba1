//! A client process. It takes orders on standard input, and reports events on standard output.
//!
//! An event is in the pipe before the worker goes on, so `kill -9` loses none that matters. The end
//! of its input tells a worker to close its client and exit, so it does not outlive its parent.

mod client;
mod load;
mod register;
mod watched;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use polylock::Config;
use polylock_api::store::Moment;
use polylock_api::{ErrorKind, Locks};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinSet;
use tracing_subscriber::EnvFilter;

use self::client::Client;
use self::watched::Watched;
use super::Event;
use super::order::{Order, Step};
use super::record::Stopwatch;

/// How long a worker that is started during an outage keeps trying to connect.
const CONNECT_LIMIT: Duration = Duration::from_secs(120);
const CONNECT_AGAIN: Duration = Duration::from_millis(200);

/// What a [`Fleet`](super::Fleet) starts a worker with.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The worker's label in the history.
    #[arg(long)]
    who: String,
    /// When the run began, in nanoseconds on the machine's clock.
    #[arg(long)]
    origin: u64,
    /// The folder of the registers that all workers share.
    #[arg(long)]
    registers: PathBuf,
}

/// Follows orders until they end.
pub async fn main(args: Args) -> Result<()> {
    log_to_the_history();
    let mut orders = orders();
    let Some(Order::Connect { config }) = orders.recv().await.transpose()? else {
        bail!("a worker's first order must be to connect");
    };
    let locks = tokio::time::timeout(CONNECT_LIMIT, connect(&config)).await??;
    let clock = Stopwatch::since(Moment(Duration::from_nanos(args.origin)));
    let client = Arc::new(Client::new(locks.clone(), args.who.into(), clock, args.registers));
    client.report(Event::Connected);

    let mut tasks = JoinSet::new();
    let followed = follow(&mut orders, &client, &mut tasks).await;
    // Guards record their end as they drop, which must be before the client frees their locks.
    tasks.shutdown().await;
    if let Err(error) = locks.close().await {
        tracing::warn!(%error, "the client did not close cleanly");
    }
    followed
}

/// The fleet keeps what a worker writes to standard error, and puts the time on it.
fn log_to_the_history() {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "polylock=info".into());
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    // It fails only if the caller has chosen a subscriber of its own.
    let _ = log.with_ansi(false).without_time().try_init();
}

async fn follow(
    orders: &mut UnboundedReceiver<serde_json::Result<Order>>,
    client: &Arc<Client>,
    tasks: &mut JoinSet<Result<()>>,
) -> Result<()> {
    let mut holds = HashMap::new();
    loop {
        let order = tokio::select! {
            order = orders.recv() => order.transpose()?,
            Some(ended) = tasks.join_next() => {
                ended??;
                continue;
            }
        };
        match order {
            None => return Ok(()),
            Some(Order::Connect { .. }) => bail!("the worker is connected already"),
            Some(Order::Load(load)) => load::start(client, load, tasks),
            Some(Order::Acquire { hold, name, mode, timeout }) => {
                let (client, (sender, steps)) = (client.clone(), unbounded_channel());
                holds.insert(hold, sender);
                tasks.spawn(async move {
                    match client.acquire(hold, &name, mode, timeout).await {
                        Some(guard) => obey(guard, steps).await,
                        None => Ok(()),
                    }
                });
            }
            // An acquisition that was denied has no steps to take.
            Some(Order::Then(hold, step)) => {
                let _ = holds.get(&hold).context("no such hold")?.send(step);
            }
        }
    }
}

async fn obey(mut guard: Watched<'_>, mut steps: UnboundedReceiver<Step>) -> Result<()> {
    while let Some(Step::Write) = guard.during(steps.recv()).await {
        guard.update(Duration::ZERO).await?;
    }
    guard.release().await;
    Ok(())
}

/// Reads on a thread of its own, which does not keep the process from exiting as tokio's would.
fn orders() -> UnboundedReceiver<serde_json::Result<Order>> {
    let (sender, orders) = unbounded_channel();
    std::thread::spawn(move || {
        let mut lines = std::io::stdin().lines().map_while(Result::ok);
        lines.all(|line| sender.send(serde_json::from_str(&line)).is_ok())
    });
    orders
}

async fn connect_once(config: &str) -> polylock_api::Result<Locks> {
    #[cfg(feature = "redis")]
    if let Ok(control) = serde_json::from_str::<crate::controls::Recipe>(config) {
        return control.connect().await.map(Locks::from);
    }
    Config::from_toml(config)?.connect().await
}

async fn connect(config: &str) -> Result<Locks> {
    loop {
        match connect_once(config).await {
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                tracing::warn!(%error, "cannot connect yet");
                tokio::time::sleep(CONNECT_AGAIN).await;
            }
            connected => return Ok(connected?),
        }
    }
}
