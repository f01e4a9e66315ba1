//! `polylock check`

use std::time::{Duration, Instant};

use humantime::format_duration;
use polylock::admin::{Finding, Inspection, Severity};
use polylock::store::SessionId;
use polylock::{Config, Locks, Result};

use crate::exit::Exit;
use crate::output::{print, printable, table, word};

/// The lock is taken this many times, or fewer if they take longer than [`BUDGET`].
const ROUNDS: usize = 21;
const BUDGET: Duration = Duration::from_secs(2);

/// A lock call that takes more than this part of the lease leaves little time to retry a heartbeat.
const SLOW: u32 = 10;

pub async fn report(locks: &Locks, config: &Config) -> Result<Exit> {
    let name = format!("polylock-check:{}", SessionId::random());
    let (times, last) = (time(locks, &name).await?, locks.lock(&name).timeout(BUDGET).await?);
    let excludes = locks.lock(&name).try_now().await?.is_none();
    last.release().await?;

    let Inspection { server, lease, mut findings } = match locks.backend().admin() {
        Some(admin) => admin.inspect().await?,
        None => Inspection::default(),
    };
    let (median, slowest) = (times[times.len() / 2], times[times.len() - 1]);
    if !excludes {
        findings.push(Finding::new(Severity::Unsafe, "a held lock was granted a second time"));
    }
    if median > lease.unwrap_or(config.lease) / SLOW {
        let message = "a lock call takes over a tenth of the lease, so a short stall will lose \
                       locks: raise `lease`, or use a server that is nearer or less busy";
        findings.push(Finding::new(Severity::Warning, message));
    }
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));

    let asked = format_duration(config.lease);
    let lease = match lease {
        Some(granted) if granted == config.lease => format!("{asked}, granted as asked"),
        Some(granted) => format!("{} granted, {asked} asked for", format_duration(granted)),
        None => format!("{asked} asked for"),
    };
    let latency = format!("{median:.2?} to lock and release (median; slowest {slowest:.2?})");
    let mut rows = vec![
        ("Backend:", config.url.to_string()),
        ("Server:", server),
        ("Namespace:", word(&config.namespace)),
        ("Lease:", lease),
        ("Latency:", latency),
    ];
    rows.extend(findings.iter().map(|it| (label(it.severity), it.message.clone())));
    let (verdict, exit) = match findings.first().map(|worst| worst.severity) {
        Some(Severity::Unsafe) => ("unsafe: there can be two holders", Exit::CONFIG),
        Some(Severity::Warning) => ("locks work, with warnings", Exit::SUCCESS),
        Some(Severity::Note) | None => ("ok", Exit::SUCCESS),
    };
    rows.push(("Result:", verdict.to_owned()));
    let rows: Vec<_> = rows.iter().map(|&(key, ref text)| [key.into(), printable(text)]).collect();
    print(&table(&rows)).and(Ok(exit))
}

/// How long it takes to lock and release: at least one time, the shortest first.
async fn time(locks: &Locks, name: &str) -> Result<Vec<Duration>> {
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.is_empty() || (times.len() < ROUNDS && start.elapsed() < BUDGET) {
        let round = Instant::now();
        locks.lock(name).timeout(BUDGET * 2).await?.release().await?;
        times.push(round.elapsed());
    }
    times.sort_unstable();
    Ok(times)
}

fn label(severity: Severity) -> &'static str {
    match severity {
        Severity::Note => "Note:",
        Severity::Warning => "Warning:",
        Severity::Unsafe => "Unsafe:",
    }
}
