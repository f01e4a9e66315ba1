//! Job control. The shell knows one job, of which this process is part, but the command is in a
//! group of its own. So the terminal is lent to whichever of the two needs it, and when one is
//! stopped or interrupted, the other is too.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SigSet, SigmaskHow, raise};
use nix::unistd::{Pid, getpgrp, getsid, tcgetpgrp, tcsetpgrp};

use super::group::Group;
use super::signals::{self, Signals};

/// A job that has been stopped and continued has heard CONT by then.
const CONTINUED_WITHIN: Duration = Duration::from_millis(250);

/// The controlling terminal.
#[derive(Clone)]
pub struct Terminal {
    device: Arc<File>,
    job: Group,
    /// Whether the command is to have the terminal whenever the job is in the foreground.
    wanted: bool,
    /// Whether the job has been told to stop, and waits for the command to do so first.
    is_stopping: bool,
    /// Whether Ctrl-C has reached the command and not the job.
    owes_interrupt: bool,
}

impl Terminal {
    pub fn open() -> Option<Self> {
        let device = Arc::new(File::open("/dev/tty").ok()?);
        // In a pipeline the terminal may be a pager's, so the command gets it only when it asks.
        let wanted = io::stdin().is_terminal() && io::stdout().is_terminal();
        Some(Self {
            device,
            job: Group(getpgrp()),
            wanted,
            is_stopping: false,
            owes_interrupt: false,
        })
    }

    /// Catches the signals that [`on_signal`](Self::on_signal) takes, until [`end`](Self::end).
    pub fn catch() -> io::Result<Signals> {
        Signals::of(stopping().chain([SIGCONT, SIGWINCH]))
    }

    /// Whether the command is to have the terminal now.
    pub fn is_due(&self) -> bool {
        self.wanted && self.is_with(self.job)
    }

    /// Puts `group` in the foreground. It is safe between `fork` and `exec`.
    pub fn give(&self, group: Group) {
        // From the background, this would stop the caller unless it blocks TTOU.
        let before = SigSet::from(SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK);
        let _ = tcsetpgrp(&self.device, group.0);
        let _ = before.and_then(|mask| mask.thread_set_mask());
    }

    /// Puts the job in the foreground.
    pub fn take(&self) {
        self.give(self.job);
    }

    /// Acts on a signal that the job has been sent.
    pub fn on_signal(&mut self, signal: Signal, command: Group) {
        match signal {
            SIGCONT => self.resume(command),
            // Another member of the pipeline needs the terminal.
            SIGTTIN | SIGTTOU if self.is_with(command) || self.is_with(self.job) => {
                self.wanted = false;
                self.take();
                self.job.signal(SIGCONT);
            }
            _ => {
                self.is_stopping |= signal == SIGTSTP;
                command.signal(signal);
            }
        }
    }

    /// Acts on the command having been stopped by `signal`.
    pub async fn on_stop(&mut self, signal: Signal, command: Group) {
        let is_lent = self.is_with(command);
        // A command that had just stopped to ask for the terminal never hears of Ctrl-Z.
        match if self.is_stopping { SIGTSTP } else { signal } {
            SIGTTIN | SIGTTOU if is_lent || self.is_with(self.job) => self.wanted = true,
            // With no shell to bring the job forward, the command would keep the lock for ever.
            SIGTTIN | SIGTTOU if !self.stop_job(SIGTTIN).await => command.signal(SIGHUP),
            SIGTTIN | SIGTTOU => {}
            // A debugger's doing, perhaps. Whoever stopped it will continue it.
            SIGSTOP if !is_lent => return,
            _ => {
                if is_lent {
                    self.take();
                }
                self.stop_job(SIGTSTP).await;
            }
        }
        self.resume(command);
    }

    /// Takes the terminal back from a command that has ended, perhaps of a signal from its keyboard.
    pub fn end(&mut self, command: Group, unasked: Option<Signal>) {
        if self.is_with(command) {
            self.take();
            self.owes_interrupt = unasked == Some(SIGINT);
        }
        stopping().for_each(signals::restore);
    }

    /// Dies of INT, and lets the rest of the job have a Ctrl-C that it has missed. It returns if
    /// no shell can be waiting for the job in the foreground.
    pub fn interrupt_job(&self) {
        if self.is_with(self.job) && getsid(None) != Ok(Pid::this()) {
            signals::restore(SIGINT);
            if self.owes_interrupt {
                self.job.signal(SIGINT);
            }
            let _ = raise(SIGINT);
        }
    }

    /// Stops the job until it is continued. False if it has no shell, and so was not stopped.
    async fn stop_job(&self, signal: Signal) -> bool {
        let Ok(mut continued) = Signals::of([SIGCONT]) else { return false };
        signals::uncaught(signal, || self.job.signal(signal));
        tokio::time::timeout(CONTINUED_WITHIN, continued.next()).await.is_ok()
    }

    fn resume(&mut self, command: Group) {
        self.is_stopping = false;
        if self.is_due() {
            self.give(command);
        }
        command.signal(SIGCONT);
    }

    fn is_with(&self, group: Group) -> bool {
        tcgetpgrp(&self.device) == Ok(group.0)
    }
}

/// The signals with which a terminal stops a job. A shell has TSTP ignored where it could not cope
/// with a stop, as inside `$(...)`.
fn stopping() -> impl Iterator<Item = Signal> {
    [SIGTTIN, SIGTTOU].into_iter().chain((!signals::is_ignored(SIGTSTP)).then_some(SIGTSTP))
}
