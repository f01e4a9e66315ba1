//! The scenarios whose clients are all in this process, by theme.
//!
//! Safety is asserted exactly, and liveness within [`checks::SOON`]. A client stays alive while a
//! scenario waits for its ticket to go, so a ticket that was left behind never just expires.

/// A [`Scenario`] whose body is an `async fn`, or a call of one with further arguments.
macro_rules! scenario {
    ($name:literal, $body:ident $(($($argument:expr),*))?, $shows:literal) => {
        Scenario::new($name, $shows, |cx| Box::pin($body(cx $($(, $argument)*)?)))
    };
}

mod cancellation;
mod checks;
mod closing;
mod cut_off;
mod election;
mod exclusion;
mod input;
mod inspection;
mod kinds;
mod messages;
mod names;
mod options;
mod order;
mod outage;
mod ownership;
mod read_write;
mod reentrancy;
mod renewal;
mod room;
mod semaphore;
mod server_faults;
mod sets;
mod tokens;

pub use self::server_faults::SERVER_FAULTS;
use super::Scenario;
use super::scenario::Kind;

const THEMES: &[&[Scenario]] = &[
    exclusion::ALL,
    reentrancy::ALL,
    ownership::ALL,
    order::ALL,
    tokens::ALL,
    renewal::ALL,
    cut_off::ALL,
    messages::ALL,
    cancellation::ALL,
    outage::ALL,
    closing::ALL,
    names::ALL,
    inspection::ALL,
    input::ALL,
    options::ALL,
    sets::ALL,
    election::ALL,
    read_write::ALL,
    semaphore::ALL,
];

/// Every scenario that needs only a [`Subject`](crate::Subject).
///
/// ```
/// let all = polylock_conformance::suite::scenarios();
/// assert!(all.iter().any(|scenario| scenario.name() == "exclusion-among-clients"));
/// ```
pub fn scenarios() -> Vec<Scenario> {
    let on = |kind| THEMES.concat().into_iter().filter_map(move |scenario| scenario.on(kind));
    [Kind::Mutex, Kind::ReadWrite, Kind::Semaphore].into_iter().flat_map(on).collect()
}
