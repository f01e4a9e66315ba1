//! The operating system's side of a worker.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context as _, Result};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, Command};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::journal::Journal;
use crate::history::order::Order;
use crate::history::{Event, Who};

/// Dropping it kills the process.
#[derive(Debug)]
pub(super) struct Process {
    orders: Mutex<Option<UnboundedSender<Order>>>,
    signals: UnboundedSender<Signal>,
}

impl Process {
    pub fn spawn(binary: &Path, who: &Who, registers: &Path, journal: &Journal) -> Result<Self> {
        let origin = journal.clock.origin.0.as_nanos().to_string();
        let mut child = Command::new(binary)
            .args(["worker", "--who", who, "--origin", &origin, "--registers"])
            .arg(registers)
            // A paused worker cannot see its orders end. In a group of its own it is an orphan when
            // its parent dies, and the system then hangs up on it.
            .process_group(0)
            .kill_on_drop(true)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start the worker {binary:?}"))?;
        let ((orders, unsent), (signals, unraised)) = (unbounded_channel(), unbounded_channel());
        tokio::spawn(feed(child.stdin.take().expect("it is piped"), unsent));
        tokio::spawn(attend(child, unraised, who.clone(), journal.clone()));
        Ok(Self { orders: Mutex::new(Some(orders)), signals })
    }

    /// An order to a process that is gone is dropped: its end is on record.
    pub fn order(&self, order: Order) {
        self.orders.lock().as_ref().map(|orders| orders.send(order));
    }

    /// Ends the orders, and says whether they were still open.
    pub fn dismiss(&self) -> bool {
        self.orders.lock().take().is_some()
    }

    /// Says whether there was a process to signal.
    pub fn signal(&self, signal: Signal) -> bool {
        self.signals.send(signal).is_ok()
    }
}

async fn feed(mut input: ChildStdin, mut orders: UnboundedReceiver<Order>) -> Result<()> {
    while let Some(order) = orders.recv().await {
        input.write_all((serde_json::to_string(&order)? + "\n").as_bytes()).await?;
    }
    Ok(())
}

/// Copies all that the process says to the journal, and then records its end.
async fn attend(mut child: Child, signals: UnboundedReceiver<Signal>, who: Who, journal: Journal) {
    let log = |line| _ = journal.note(&who, Event::Logged { line });
    let (mut connected, mut garbled) = (false, false);
    let events = each_line(child.stdout.take(), |line| match serde_json::from_str(&line) {
        Ok(record) => {
            connected = true;
            journal.push(record);
        }
        Err(_) => {
            garbled = true;
            log(line);
        }
    });
    let logs = each_line(child.stderr.take(), log);
    let (ended_well, (), ()) = tokio::join!(relay(&mut child, signals), events, logs);
    // A client that is refused at the start has not crashed. Whoever waits for it is told why.
    journal.note(&who, Event::Exited { expected: (ended_well || !connected) && !garbled });
}

/// Sends signals until the process ends, and says whether it ended as it was meant to. Only its
/// parent can signal a process safely, since the id is not reused before it has been waited for.
async fn relay(child: &mut Child, mut signals: UnboundedReceiver<Signal>) -> bool {
    loop {
        let signal = tokio::select! {
            status = child.wait() => return status.is_ok_and(|status| status.success()),
            signal = signals.recv() => signal.unwrap_or(Signal::KILL),
        };
        if signal == Signal::KILL {
            return child.kill().await.is_ok();
        }
        let pid = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        if pid.is_none_or(|pid| kill_process(pid, signal).is_err()) {
            return false;
        }
    }
}

async fn each_line(pipe: Option<impl AsyncRead + Unpin>, mut take: impl FnMut(String)) {
    let mut lines = BufReader::new(pipe.expect("it is piped")).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        take(line);
    }
}
