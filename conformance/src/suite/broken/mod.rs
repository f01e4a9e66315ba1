//! Tests of the suite itself: scenarios fail on broken locks, and the runner reports what happened.

mod lock;
mod runner;

use std::sync::Arc;
use std::time::Duration;

use self::lock::{Broken, Flaw};
use super::context::new_settings;
use super::{Context, scenarios};

/// Runs a scenario on paused time, so that its waits cost nothing.
fn outcome(name: &str, flaw: Flaw) -> Result<(), String> {
    let scenario = scenarios().into_iter().find(|it| it.name() == name).expect(name);
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all().start_paused(true).build().unwrap().block_on(async {
        let subject = Arc::new(Broken::new(flaw));
        let cx = Context::on(scenario.kind, new_settings(&*subject), subject, 1, None);
        let ran = tokio::time::timeout(scenario.limit, (scenario.body)(cx)).await;
        ran.expect("it ends").map_err(|error| format!("{error:#}"))
    })
}

/// Each test says which scenarios pass without the flaw and fail with it, and with what words.
macro_rules! caught {
    ($($test:ident: $flaw:expr => { $($scenario:literal: $words:literal,)+ })+) => {$(
        #[test]
        fn $test() {$(
            assert_eq!(outcome($scenario, Flaw::None), Ok(()), $scenario);
            let reason = outcome($scenario, $flaw).expect_err($scenario);
            assert!(reason.contains($words), "{} failed for another reason: {reason}", $scenario);
        )+}
    )+};
}

caught! {
    a_lock_that_is_only_local: Flaw::LocalOnly => {
        "try-is-refused": "two holders",
        "read-write-try-is-refused": "two holders",
        "semaphore-exclusion-among-clients": "two holders",
        "reentrancy": "two holders",
        "max-hold": "two holders",
        "lock-all-or-none": "a try was granted",
        "lock-any-takes-a-free-one": "two holders",
        "options-of-campaign": "a try was granted",
    }
    reentry_by_client: Flaw::ReentersByClient => {
        "try-is-refused": "two holders",
        "owners-exclude-each-other": "two holders",
    }
    release_by_name: Flaw::ReleasesByName => {
        "stale-release": "to keep its lock",
        "late-leave": "to keep its lock",
        "permits-released-twice": "a try was granted",
    }
    polling: Flaw::Polls(Duration::from_millis(50)) => {
        "first-come-order": "number of waiters",
        "try-never-jumps-the-queue": "number of waiters",
    }
    slow_polling: Flaw::Polls(Duration::from_secs(2)) => {
        "hand-off": "hand-offs took",
    }
    local_tokens: Flaw::CountsTokensLocally => {
        "tokens-rise": "was granted after",
        "exclusion-among-clients": "was granted after",
        "status": "is shown as",
    }
    no_renewal: Flaw::NeverRenews => {
        "guard-outlives-its-handle": "two holders",
        "renewal-after-faults": "two holders",
        "renewal": "two holders",
    }
    a_guard_with_no_deadline: Flaw::TrustsItself => {
        "silenced-holder": "two holders",
        "disconnected-holder": "two holders",
        "late-heartbeats": "two holders",
        "election-after-a-silent-leader": "two leaders",
        "permits-of-a-silent-holder": "five of three",
        "force-release": "reads as held",
    }
    requests_that_outlive_their_callers: Flaw::IgnoresCancelling => {
        "cancelled-acquire": "expected a grant",
        "leaver-lets-nobody-in": "number of waiters",
        "lock-all-cancelled": "expected a grant",
    }
    no_release_on_drop: Flaw::IgnoresDrop => {
        "dropped-guard": "to read as lost",
        "cancelled-release": "expected a grant",
    }
    a_second_ticket_on_resending: Flaw::JoinsTwice => {
        "lost-join-reply": "a waiter to be granted",
        "abandoned-join": "no ticket to stay",
    }
    an_outage_that_looks_busy: Flaw::CallsOutageBusy => {
        "busy-or-refused": "in place of Unavailable",
    }
    folded_names: Flaw::FoldsCase => {
        "names-are-independent": "it is busy",
    }
    one_namespace: Flaw::IgnoresNamespace => {
        "namespaces-are-independent": "it is busy",
    }
    lists_of_everything: Flaw::IgnoresPrefix => {
        "list": "in place of",
    }
    a_close_that_does_nothing: Flaw::IgnoresClose => {
        "close": "reads as held",
        "close-while-silent": "reads as held",
    }
    lost_values: Flaw::IgnoresValue => {
        "election": "wrong",
        "election-observed": "in place of",
        "largest-input": "did not come back",
    }
    unweighted_permits: Flaw::IgnoresWeight => {
        "permits-are-weighted": "a try was granted",
        "permits-under-load": "two holders",
    }
    readers_that_exclude: Flaw::ReadsExclusively => {
        "readers-share": "it is busy",
        "readers-enter-together": "a waiter to be granted",
        "capabilities-are-true": "it is busy",
    }
    writers_that_share: Flaw::WritesShared => {
        "exclusion-among-tasks": "two holders",
        "readers-starve-no-writer": "two holders",
        "lock-all-in-opposite-orders": "two holders",
        "lock-any-under-load": "two holders",
    }
}

#[test]
fn names_are_distinct_and_in_kebab_case() {
    #[cfg(feature = "tool")]
    let scenarios = crate::scenarios;
    let mut seen = std::collections::HashSet::new();
    for name in scenarios().iter().map(super::Scenario::name) {
        assert!(name.bytes().all(|b| b.is_ascii_lowercase() || b == b'-'), "{name}");
        assert!(seen.insert(name.clone()), "{name} is there twice");
    }
}
