//! The process that ends the command on time, even if `polylock` is stopped or killed.
//!
//! It is this program again, in a group of its own, with a socket for its standard input. Each
//! order on the socket names the command's group and its latest deadline. The end of the socket
//! means that `polylock` is dead. One byte goes the other way, just before TERM.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Pid, dup};
use polylock::store::{Clock, Moment};

use super::deadline::Deadline;
use super::group::{Group, LAST_BREATH, LOOK_AGAIN};
use super::nesting;

/// It lacks the word "polylock", so that killing by that name leaves the watchdog to do its job.
const TITLE: &str = "lock-watchdog";
const ARGUMENT: &str = "--be-the-watchdog";

/// The longest sleep. Timers stand still while a machine is suspended, and leases do not.
const NAP: Duration = Duration::from_millis(250);

/// The line to a watchdog.
#[derive(Clone)]
pub struct Line(Arc<UnixStream>);

impl Line {
    /// Never blocks, and is safe between `fork` and `exec`.
    pub fn order(&self, group: Group, deadline: Deadline) -> io::Result<()> {
        let nanos = |moment: Moment| i64::try_from(moment.0.as_nanos()).unwrap_or(i64::MAX);
        let order = [group.0.as_raw().into(), nanos(deadline.term), nanos(deadline.kill)];
        (&*self.0).write_all(order.map(i64::to_ne_bytes).as_flattened())
    }
}

/// The supervisor's side of a watchdog. Dropping it ends the watchdog, and spares the command.
pub struct Watchdog {
    /// Until it has been collected, after which its id may be another's.
    process: Option<Pid>,
    pub line: Line,
    has_struck: bool,
}

impl Watchdog {
    pub fn start() -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        // A file session ends when its OS lock is freed. These copies, which `exec` leaves open,
        // keep that from happening before the watchdog is done.
        let _inherited: Vec<OwnedFd> =
            polylock_file::session_locks().iter().map(dup).collect::<Result<_, _>>()?;
        let child = Command::new(this_program()?)
            .arg0(TITLE)
            .arg(ARGUMENT)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let process = Some(Pid::from_raw(child.id().cast_signed()));
        Ok(Self { process, line: Line(Arc::new(ours)), has_struck: false })
    }

    /// Whether it has begun to end the command.
    pub fn has_struck(&mut self) -> bool {
        self.has_struck |= matches!((&*self.line.0).read(&mut [0]), Ok(1));
        self.has_struck
    }

    /// Takes note of a child that has ended.
    pub fn collected(&mut self, child: Pid) {
        self.process.take_if(|process| *process == child);
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if let Some(process) = self.process {
            let _ = nix::sys::signal::kill(process, Signal::SIGKILL);
            let _ = nix::sys::wait::waitpid(process, None);
        }
    }
}

/// On Linux, this works even if an upgrade has replaced the file during the wait for the lock.
fn this_program() -> io::Result<PathBuf> {
    let running = PathBuf::from("/proc/self/exe");
    if running.exists() { Ok(running) } else { std::env::current_exe() }
}

pub fn is_this_process() -> bool {
    std::env::args_os().nth(1).is_some_and(|argument| argument == ARGUMENT)
}

pub fn main() -> ExitCode {
    let _ = SigSet::all().thread_block();
    #[cfg(target_os = "linux")]
    let _ = std::ffi::CString::new(TITLE).map(|title| nix::sys::prctl::set_name(&title));
    let Ok(line) = io::stdin().as_fd().try_clone_to_owned().map(File::from) else {
        return ExitCode::FAILURE;
    };
    if let Some((group, deadline)) = read_order(&line) {
        Watch { line: Some(line), clock: Clock::system(), group, deadline }.keep();
    }
    ExitCode::SUCCESS
}

fn read_order(mut line: &File) -> Option<(Group, Deadline)> {
    let mut order = [[0; 8]; 3];
    line.read_exact(order.as_flattened_mut()).ok()?;
    let [group, term, kill] = order.map(i64::from_ne_bytes);
    let group = i32::try_from(group).ok().filter(|&id| id > 1)?;
    let moment = |nanos: i64| Moment(Duration::from_nanos(nanos.cast_unsigned()));
    Some((Group(Pid::from_raw(group)), Deadline { term: moment(term), kill: moment(kill) }))
}

struct Watch {
    /// Until `polylock` is dead.
    line: Option<File>,
    clock: Clock,
    group: Group,
    deadline: Deadline,
}

impl Watch {
    fn keep(mut self) {
        while self.line.is_some() && self.wait(self.deadline.term, |_, new| new) {}
        let _ = self.line.as_ref().map(|mut line| line.write(&[0]));
        self.group.ask(Signal::SIGTERM);

        // A command that has been told to end gets no reprieve.
        while !self.is_done() && self.wait(self.deadline.kill, Deadline::and) {}
        if !self.is_done() {
            self.group.signal(Signal::SIGKILL);
        }
        let end = self.clock.now() + LAST_BREATH;
        while !self.is_done() && self.wait(end, Deadline::and) {}
    }

    /// A nested `polylock` is in the group of the enclosing run, and its command is not. It may
    /// have been killed because the enclosing lock is about to pass on.
    fn on_death(&mut self) {
        self.line = None;
        if nesting::is_nested() {
            self.group.signal(Signal::SIGKILL);
        }
    }

    /// While `polylock` lives, it is the one to end the watch.
    fn is_done(&self) -> bool {
        self.line.is_none() && self.group.is_empty()
    }

    /// Sleeps for part of the time until `end`, or takes one order. False once `end` has come and
    /// no order is left to read.
    fn wait(&mut self, end: Moment, merge: fn(Deadline, Deadline) -> Deadline) -> bool {
        let left = end.since(self.clock.now());
        match &self.line {
            Some(line) if readable(line, left.min(NAP)) => {
                match read_order(line) {
                    Some((_, new)) => self.deadline = merge(self.deadline, new),
                    None => self.on_death(),
                }
                return true;
            }
            Some(_) => {}
            None => std::thread::sleep(left.min(LOOK_AGAIN)),
        }
        !left.is_zero()
    }
}

fn readable(line: &File, within: Duration) -> bool {
    let millis = within.as_nanos().div_ceil(1_000_000);
    let timeout = PollTimeout::try_from(millis).unwrap_or(PollTimeout::ZERO);
    poll(&mut [PollFd::new(line.as_fd(), PollFlags::POLLIN)], timeout).is_ok_and(|ready| ready > 0)
}
