//! `polylock run`
//!
//! Three processes take part. This one holds the lock. The command leads a process [`group`] of its
//! own, so that all of it can be ended at once. The [`watchdog`] ends it at the [`deadline`], which
//! the [`supervisor`] here keeps moving while the lock is renewed. So whatever befalls this process,
//! the group is dead before the lock passes on.

mod deadline;
mod group;
mod hold;
mod nesting;
mod queue;
mod signals;
mod supervisor;
mod terminal;
pub mod watchdog;

use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal;
use polylock::{Config, ErrorKind, Guard, Result};
use tokio::time::{Instant, sleep};

use self::signals::Signals;
use self::supervisor::Ending;
use self::terminal::Terminal;
use crate::args::Run;
use crate::exit::{Exit, system};
use crate::output::say;

pub async fn run(config: &Config, run: &Run) -> Result<Exit> {
    run.validate()?;
    let mut terminal = Terminal::open();
    let mut signals = Signals::catch(terminal.is_some()).map_err(system("catch signals"))?;
    let locks = tokio::select! {
        biased;
        signal = signals.next() => return Ok(leave(signal.into(), terminal)),
        locks = config.connect() => locks?,
    };
    let mut held = None;
    let outcome = tokio::select! {
        biased;
        signal = signals.next() => Ok(signal.into()),
        granted = queue::wait(&locks, run) => match granted {
            Ok(guard) => under(held.insert(guard), config, run, &mut signals, terminal.as_mut()).await,
            Err(error) => Err(error),
        },
    };
    // Closing frees the lock too, so a release of its own would only add a round trip.
    if let Err(error) = locks.close().await
        && outcome.is_ok()
    {
        say(format_args!("the lock will be free when its lease runs out: {error}"));
    }
    match outcome {
        Err(error) if error.kind() == ErrorKind::Timeout => {
            if run.busy_exit_code != 0 {
                say(format_args!("lock {:?} is busy", run.name.as_str()));
            }
            Ok(Exit(run.busy_exit_code))
        }
        outcome => outcome.map(|exit| leave(exit, terminal)),
    }
}

/// Runs the command under the lock, and then sees `--min-hold` out.
async fn under(
    guard: &Guard,
    config: &Config,
    run: &Run,
    signals: &mut Signals,
    terminal: Option<&mut Terminal>,
) -> Result<Exit> {
    let granted = Instant::now();
    let mut command = Command::new(&run.command[0]);
    command
        .args(&run.command[1..])
        .envs(config.variables())
        .env("POLYLOCK_NAME", guard.name())
        .env("POLYLOCK_TOKEN", guard.token().to_string())
        .env(nesting::VARIABLE, nesting::held_with(&run.name));
    let (exit, rest) =
        match supervisor::run(command, guard, run.max_hold, signals, terminal).await? {
            Ending::Finished(exit) => (exit, run.min_hold.unwrap_or_default()),
            Ending::CutShort(exit) => (exit, Duration::ZERO),
        };
    let rest = rest.saturating_sub(granted.elapsed());
    if !rest.is_zero() {
        tokio::select! {
            () = sleep(rest) => {}
            () = guard.lost() => {}
            _ = signals.next() => {}
        }
    }
    Ok(exit)
}

/// A shell goes on with its loop or script after Ctrl-C, unless its child has died of the signal.
fn leave(exit: Exit, terminal: Option<Terminal>) -> Exit {
    if let Some(terminal) = terminal.filter(|_| exit == Signal::SIGINT.into()) {
        terminal.interrupt_job();
    }
    exit
}
