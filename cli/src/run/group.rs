//! The command's process group.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

/// How often to look whether a group has emptied, of which no signal tells.
pub const LOOK_AGAIN: Duration = Duration::from_millis(10);

/// How long after KILL a group may still seem to be there. What is left then runs no code: it is
/// stuck in the kernel, or dead with a parent that does not collect it.
pub const LAST_BREATH: Duration = Duration::from_secs(1);

/// A group, by the id of its leader. The command itself leads, because programs such as `timeout`
/// and shells would otherwise leave for a group of their own.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Group(pub Pid);

impl Group {
    /// Starts `command` in a new group. `prepare` runs in the new process before the program does.
    ///
    /// # Safety
    ///
    /// `prepare` runs between `fork` and `exec`, so it must neither allocate nor take a lock.
    #[expect(unsafe_code, reason = "the command must not run before the watchdog knows its group")]
    pub unsafe fn start(
        mut command: Command,
        prepare: impl Fn(Self) -> io::Result<()> + Send + Sync + 'static,
    ) -> io::Result<Self> {
        // Orphans then become children of this process, so that none lingers as a zombie.
        #[cfg(target_os = "linux")]
        let _ = nix::sys::prctl::set_child_subreaper(true);
        // SAFETY: `getpid` is a bare system call, and the caller answers for `prepare`.
        unsafe { command.process_group(0).pre_exec(move || prepare(Self(Pid::this()))) };
        Ok(Self(Pid::from_raw(command.spawn()?.id().cast_signed())))
    }

    pub fn signal(self, signal: Signal) {
        let _ = killpg(self.0, signal);
    }

    /// Sends a signal that asks for an end, which a stopped process must be woken to act on.
    pub fn ask(self, signal: Signal) {
        self.signal(signal);
        self.signal(Signal::SIGCONT);
    }

    pub fn is_empty(self) -> bool {
        killpg(self.0, None) == Err(Errno::ESRCH)
    }

    /// Whether all that is left belongs to another user, as after `sudo`.
    pub fn is_out_of_reach(self) -> bool {
        killpg(self.0, None) == Err(Errno::EPERM)
    }
}

/// The next child of this process that has ended or stopped, if any has.
#[expect(unsafe_code, reason = "nix's wrapper loses a child that a real-time signal has ended")]
pub fn changed_child() -> Option<(Pid, ExitStatus)> {
    let mut status = 0;
    // SAFETY: it writes only to `status`.
    let pid = unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG | libc::WUNTRACED) };
    (pid > 0).then(|| (Pid::from_raw(pid), ExitStatus::from_raw(status)))
}
