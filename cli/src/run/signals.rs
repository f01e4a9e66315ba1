//! The signals that this process catches.

use std::future::poll_fn;
use std::io;
use std::task::Poll;

use nix::libc;
use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, sigaction};
use tokio::signal::unix::{self, SignalKind};

/// The signals with which a process is asked to end.
pub const ENDING: [Signal; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

/// Some signals, as a stream of those that arrive. Each stays caught for good.
pub struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    /// Catches the signals that end a wait, and that are passed on to a command.
    ///
    /// `nohup` ignores HUP, and a script shields its background jobs from the terminal by ignoring
    /// INT and QUIT. Those stay ignored, here and in the command.
    pub fn catch(on_terminal: bool) -> io::Result<Self> {
        let is_shielded =
            |&signal: &Signal| (on_terminal || signal == SIGHUP) && is_ignored(signal);
        let all = ENDING.into_iter().chain([SIGUSR1, SIGUSR2]);
        Self::of(all.filter(|signal| !is_shielded(signal)))
    }

    pub fn of(signals: impl IntoIterator<Item = Signal>) -> io::Result<Self> {
        let catch = |signal| Ok((signal, unix::signal(SignalKind::from_raw(signal as i32))?));
        signals.into_iter().map(catch).collect::<io::Result<_>>().map(Self)
    }

    /// Cancel safe.
    pub async fn next(&mut self) -> Signal {
        poll_fn(|cx| {
            let mut streams = self.0.iter_mut();
            let arrived = streams.find_map(|(it, s)| s.poll_recv(cx).is_ready().then_some(*it));
            arrived.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

/// Gives a signal its default effect from now on.
pub fn restore(signal: Signal) {
    swap(signal, &action(SigHandler::SigDfl));
}

/// Gives a signal its default effect while `during` runs.
pub fn uncaught(signal: Signal, during: impl FnOnce()) {
    let caught = swap(signal, &action(SigHandler::SigDfl));
    during();
    swap(signal, &caught);
}

#[expect(unsafe_code, reason = "nix cannot read a signal's action without setting it")]
pub fn is_ignored(signal: Signal) -> bool {
    let mut action = libc::sigaction::from(action(SigHandler::SigDfl));
    // SAFETY: it writes only to `action`.
    unsafe { libc::sigaction(signal as i32, std::ptr::null(), &raw mut action) };
    action.sa_sigaction == libc::SIG_IGN
}

fn action(handler: SigHandler) -> SigAction {
    SigAction::new(handler, SaFlags::empty(), SigSet::empty())
}

#[expect(unsafe_code, reason = "tokio cannot give back a signal that it has caught")]
fn swap(signal: Signal, new: &SigAction) -> SigAction {
    // SAFETY: every action set here is the default, or one that was in place before.
    unsafe { sigaction(signal, new) }.unwrap_or(*new)
}
