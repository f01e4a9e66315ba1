//! Distinct names never interact, and neither do distinct namespaces.

use anyhow::{Context as _, Result, ensure};
use futures_util::future::try_join_all;
use polylock_api::{Name, Settings, limits};

use super::checks::{busy, drained, free, release};
use crate::suite::{Context, Scenario};

pub const ALL: &[Scenario] = &[
    scenario!(
        "names-are-independent",
        names,
        "Names that look like paths, hash tags, patterns, escapes or each other are all separate \
         locks."
    ),
    scenario!(
        "namespaces-are-independent",
        namespaces,
        "One name is a separate lock in each namespace, however alike the namespaces look."
    ),
];

/// What some store would take for structure, and pairs that some store would take for one name.
const AWKWARD: &[&str] = &[
    "a",
    "A",
    "a ",
    "ab",
    "a/",
    "/a",
    "a/1",
    "a%2F1",
    "a%2f1",
    "a%252F1",
    "a\\1",
    "a:1",
    "a.1",
    "/",
    ".",
    "..",
    "../a",
    "{a}",
    "{a}:b",
    "{}",
    "}{",
    "*",
    "a*",
    "?",
    "[a]",
    "%",
    "-",
    "0",
    "00",
    "lock-0000000001",
    "zookeeper",
    "nul",
    "a\0",
    "a\nb",
    "a\r\n",
    "\"",
    "']]--",
    "$(a)",
    "é",
    "e\u{301}",
    "锁",
    "🔒",
    "\u{feff}a",
];

async fn names(cx: Context) -> Result<()> {
    let [a, b] = cx.clients().await?;
    let longest = |filler: &str, last: char| {
        format!("{}{last}", filler.repeat((limits::NAME_BYTES - 1) / filler.len()))
    };
    let mut names: Vec<_> = AWKWARD.iter().map(|&name| name.to_owned()).collect();
    names.extend([longest("x", '1'), longest("x", '2'), longest("锁", '1'), longest("锁", '2')]);
    fastrand::Rng::with_seed(cx.seed()).shuffle(&mut names);

    let mut guards = Vec::new();
    for name in &names {
        guards.push(free(a.lock(name)).await.with_context(|| format!("the name {name:?}"))?);
    }
    let listed: Vec<_> = b.list("").await?.iter().map(|status| status.name.to_string()).collect();
    let mut sorted = names.clone();
    sorted.sort();
    ensure!(listed == sorted, "held {sorted:?}, but listed {listed:?}");

    // Each is busy until its own release, and free after it while the rest are still held.
    for (name, guard) in names.iter().zip(guards) {
        let passes_on = async {
            ensure!(guard.name() == name, "its guard is called {:?}", guard.name());
            busy(b.lock(name)).await?;
            release(guard).await?;
            release(free(b.lock(name)).await?).await
        };
        passes_on.await.with_context(|| format!("the name {name:?}"))?;
    }
    drained(&a).await
}

async fn namespaces(cx: Context) -> Result<()> {
    const NAMES: [&str; 4] = ["a", "x", "x/a", "x:a"];

    let mut all = Vec::new();
    for suffix in ["", "x", "/x", ":x", "{x}"] {
        let namespace = Name::new(format!("{}{suffix}", cx.settings().namespace))?;
        all.push(Settings { namespace, ..cx.settings().clone() });
    }
    let clients = try_join_all(all.iter().map(|settings| cx.client_with(settings))).await?;
    let mut held = Vec::new();
    for locks in &clients {
        held.push(free(locks.lock_all(NAMES)).await?);
    }
    for (locks, guards) in clients.iter().zip(held) {
        let listed: Vec<_> = locks.list("").await?.into_iter().map(|it| it.name).collect();
        ensure!(listed == NAMES, "a namespace that holds {NAMES:?} lists {listed:?}");
        release(guards).await?;
        drained(locks).await?;
    }
    Ok(())
}
