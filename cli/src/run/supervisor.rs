//! Running the command under a held lock, until nothing is left of its group.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal};
use polylock::store::Clock;
use polylock::{Guard, Result};

use super::deadline::Deadline;
use super::group::{Group, LAST_BREATH, LOOK_AGAIN, changed_child};
use super::hold::Hold;
use super::signals::{ENDING, Signals};
use super::terminal::Terminal;
use super::watchdog::Watchdog;
use crate::exit::{Exit, system};
use crate::output::say;

/// How long what the command leaves behind has to finish, or to detach, before it is sent TERM.
const LINGER: Duration = Duration::from_millis(200);

/// How the command ended, with the lock still held.
pub enum Ending {
    /// By itself.
    Finished(Exit),
    /// It could not start, or `polylock` was asked to end.
    CutShort(Exit),
}

/// Returns once the command's group is empty. `Lost` if the lock did not last until its end.
pub async fn run(
    command: Command,
    guard: &Guard,
    max_hold: Option<Duration>,
    forwarded: &mut Signals,
    terminal: Option<&mut Terminal>,
) -> Result<Ending> {
    let mut hold = Hold::new(guard, max_hold);
    let children = Signals::of([Signal::SIGCHLD]).map_err(system("catch signals"))?;
    let job_control = terminal.as_ref().map_or_else(|| Signals::of([]), |_| Terminal::catch());
    let job_control = job_control.map_err(system("catch signals"))?;
    let watchdog = Watchdog::start().map_err(system("start the watchdog"))?;

    let program = command.get_program().to_owned();
    let group = match start(command, &watchdog, hold.deadline(), terminal.as_deref()) {
        Ok(group) => group,
        Err(error) if error.kind() == io::ErrorKind::TimedOut => {
            return Err(hold.loss("lost before the command could start"));
        }
        Err(error) => {
            say(format_args!("cannot run {program:?}: {error}"));
            let is_missing = error.kind() == io::ErrorKind::NotFound;
            let exit = if is_missing { Exit::NOT_FOUND } else { Exit::NOT_EXECUTABLE };
            return Ok(Ending::CutShort(exit));
        }
    };
    // The terminal may be the command's, and a message from here must not stop the job.
    let _ = SigSet::from(Signal::SIGTTOU).thread_block();
    let (was_asked, is_doomed) = (false, false);
    let supervisor = Supervisor { hold, group, watchdog, terminal, was_asked, is_doomed };
    supervisor.run(forwarded, children, job_control).await
}

#[expect(unsafe_code, reason = "see `Group::start`")]
fn start(
    command: Command,
    watchdog: &Watchdog,
    deadline: Deadline,
    terminal: Option<&Terminal>,
) -> io::Result<Group> {
    let terminal = terminal.filter(|terminal| terminal.is_due());
    let (line, lent, clock) = (watchdog.line.clone(), terminal.cloned(), Clock::system());
    // The new process reports itself, so there is no moment at which it runs unwatched.
    let prepare = move |group| {
        line.order(group, deadline)?;
        if clock.now() >= deadline.term {
            return Err(Errno::ETIMEDOUT.into());
        }
        lent.iter().for_each(|terminal| terminal.give(group));
        Ok(())
    };
    // SAFETY: `prepare` makes only system calls.
    unsafe { Group::start(command, prepare) }
        .inspect_err(|_| terminal.into_iter().for_each(Terminal::take))
}

struct Supervisor<'a> {
    hold: Hold<'a>,
    group: Group,
    watchdog: Watchdog,
    terminal: Option<&'a mut Terminal>,
    /// Whether a signal to end has been passed on.
    was_asked: bool,
    /// Whether the group has been sent TERM or KILL for the lock's sake.
    is_doomed: bool,
}

impl Supervisor<'_> {
    async fn run(
        mut self,
        forwarded: &mut Signals,
        mut children: Signals,
        mut job_control: Signals,
    ) -> Result<Ending> {
        let (mut lost, mut ended) = (self.hold.guard.lost(), None);
        let mut is_lost = false;
        loop {
            if let Some(status) = self.collect().await {
                ended = Some((status, self.judge(status)));
                self.hold.end_in(LINGER);
            }
            if let Some((status, ending)) = ended.take_if(|_| self.is_over()) {
                let unasked = status.signal().filter(|_| !self.was_asked);
                if let Some(terminal) = self.terminal {
                    terminal.end(self.group, unasked.and_then(|it| it.try_into().ok()));
                }
                return ending;
            }
            let pause =
                self.enforce().min(if ended.is_some() { LOOK_AGAIN } else { Duration::MAX });
            tokio::select! {
                () = tokio::time::sleep(pause) => {}
                () = &mut lost, if !is_lost => is_lost = true,
                _ = children.next() => {}
                signal = forwarded.next() => self.forward(signal),
                signal = job_control.next() => {
                    self.terminal.iter_mut().for_each(|it| it.on_signal(signal, self.group));
                }
            }
        }
    }

    /// Collects the children that have changed, and returns the command's status if it has ended.
    async fn collect(&mut self) -> Option<ExitStatus> {
        let mut ended = None;
        while let Some((child, status)) = changed_child() {
            match (child == self.group.0, status.stopped_signal().map(Signal::try_from)) {
                (true, None) => ended = Some(status),
                (false, None) => self.watchdog.collected(child),
                (true, Some(Ok(signal))) if let Some(terminal) = &mut self.terminal => {
                    terminal.on_stop(signal, self.group).await;
                }
                _ => {}
            }
        }
        ended
    }

    fn judge(&mut self, status: ExitStatus) -> Result<Ending> {
        if self.is_doomed || self.watchdog.has_struck() || !self.hold.guard.is_held() {
            return Err(self.hold.loss(self.hold.cause()));
        }
        let code = || Exit(status.code().unwrap_or_default() as u8);
        let exit = status.signal().map_or_else(code, Exit::signalled);
        let is_cut_short = self.was_asked || exit == Signal::SIGINT.into();
        Ok(if is_cut_short { Ending::CutShort(exit) } else { Ending::Finished(exit) })
    }

    fn is_over(&mut self) -> bool {
        let is_late = self.hold.clock.now() > self.hold.deadline().kill + LAST_BREATH;
        if self.group.is_empty() {
            return true;
        }
        if is_late {
            // If this process was stopped meanwhile, nobody may have been told of that deadline.
            self.group.signal(Signal::SIGKILL);
        }
        is_late && !self.group.is_out_of_reach()
    }

    /// Gives the watchdog the latest deadline, and says how soon to do so again.
    fn enforce(&mut self) -> Duration {
        let deadline = self.hold.deadline();
        self.is_doomed |= self.watchdog.has_struck();
        if self.watchdog.line.order(self.group, deadline).is_err() {
            self.replace_watchdog(deadline);
        }
        let left = deadline.kill.since(self.hold.clock.now());
        let often = self.hold.pace().max(LOOK_AGAIN);
        if left.is_zero() {
            // In case the watchdog is the one that has been stopped.
            self.is_doomed = true;
            self.group.signal(Signal::SIGKILL);
            return often;
        }
        left.min(often)
    }

    fn replace_watchdog(&mut self, deadline: Deadline) {
        let group = self.group;
        match Watchdog::start().and_then(|new| new.line.order(group, deadline).map(|()| new)) {
            Ok(new) => self.watchdog = new,
            Err(error) => {
                say(format_args!("the watchdog is gone, and no other will start: {error}"));
                self.is_doomed = true;
                group.signal(Signal::SIGKILL);
            }
        }
    }

    fn forward(&mut self, signal: Signal) {
        if ENDING.contains(&signal) {
            self.was_asked = true;
            self.group.ask(signal);
        } else {
            self.group.signal(signal);
        }
    }
}
