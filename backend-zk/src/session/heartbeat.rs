//! From when a confirmed heartbeat lets the lease count.
//!
//! A heartbeat is a write, so its reply proves that the member is in the quorum and the session is
//! alive. It does not prove that the session was *extended*: a follower notes each request, and
//! passes the notes to the leader, who alone expires sessions, only every half tick. What it does
//! prove is that the follower stayed in the quorum long enough to pass on an earlier heartbeat.
//!
//! So the lease counts from the sending of the previous confirmed heartbeat, provided that half a
//! tick lies between the two. With a lease under three ticks it does not, and the one before counts.

use std::collections::VecDeque;
use std::time::Duration;

use polylock_api::store::Moment;

/// The longest that a follower sits on an extension, given a lease that the ensemble has granted:
/// no session is shorter than two ticks.
pub(crate) fn relay_time(granted: Duration) -> Duration {
    granted / 4
}

/// The confirmed heartbeats that have not counted yet.
#[derive(Default)]
pub(super) struct Heartbeats(VecDeque<Beat>);

/// The member noted it at some time between the two.
#[derive(Clone, Copy)]
pub(super) struct Beat {
    pub sent: Moment,
    pub confirmed: Moment,
}

impl Heartbeats {
    /// Takes in a heartbeat, and returns when the last one that has reached the leader was sent.
    pub fn confirm(&mut self, beat: Beat, relay_time: Duration) -> Moment {
        let mut since = Moment::default();
        while let Some(relayed) = self.0.pop_front_if(|it| it.confirmed + relay_time <= beat.sent) {
            since = relayed.sent;
        }
        self.0.push_back(beat);
        since
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What counts after each heartbeat, given when they were sent and confirmed.
    fn counted(relay_time: u64, beats: &[(u64, u64)]) -> Vec<u128> {
        let (millis, mut heartbeats) = (Duration::from_millis, Heartbeats::default());
        let confirm = |&(sent, confirmed): &(u64, u64)| {
            let beat = Beat { sent: Moment(millis(sent)), confirmed: Moment(millis(confirmed)) };
            heartbeats.confirm(beat, millis(relay_time)).0.as_millis()
        };
        beats.iter().map(confirm).collect()
    }

    #[test]
    fn the_previous_heartbeat_counts() {
        assert_eq!(counted(1000, &[(1666, 1670), (3333, 3340), (5000, 5001)]), [0, 1666, 3333]);
    }

    #[test]
    fn one_that_may_not_have_been_relayed_does_not() {
        let close = [(666, 667), (1333, 1334), (2000, 2001), (2666, 2667)];
        assert_eq!(counted(1000, &close), [0, 0, 666, 1333]);
        let slow = [(1666, 3000), (3333, 3340), (5000, 5001)];
        assert_eq!(counted(1000, &slow), [0, 0, 3333]);
    }
}
