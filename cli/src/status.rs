//! `polylock status`

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use humantime::{format_duration, format_rfc3339_millis, format_rfc3339_seconds};
use polylock::{Entry, Locks, Mode, Name, Result, Status};
use serde::Serialize;

use crate::exit::Exit;
use crate::output::{print, print_json, table, word};

/// RFC 3339 ends with the year 9999, and a client may claim any time.
const LAST_DATE: Duration = Duration::from_secs(253_402_300_799);

pub async fn show(locks: &Locks, name: Option<Name>, json: bool) -> Result<Exit> {
    let all = match &name {
        Some(name) => vec![locks.status(name).await?],
        None => locks.list("").await?,
    };
    let is_idle = all.iter().all(|status| status.holders.is_empty() && status.waiters.is_empty());
    match (name, json) {
        (Some(_), true) => print_json(&all.first().map(Lock::from)),
        (None, true) => print_json(&all.iter().map(Lock::from).collect::<Vec<_>>()),
        (Some(name), false) if is_idle => print(&format!("{} is free\n", word(&name))),
        (None, false) if is_idle => print("no lock is in use\n"),
        (_, false) => print(&table(&rows(&all))),
    }
}

/// Whose ticket it is, for a sentence.
pub fn describe(entry: &Entry) -> String {
    let Some(client) = &entry.client else { return "another lock library".to_owned() };
    let since = since(entry).map(|since| format!(", since {}", moment(since)));
    format!("pid {} on {}{}", client.pid, word(&client.host), since.unwrap_or_default())
}

fn rows(all: &[Status]) -> Vec<[String; 8]> {
    let has_values = |it: &Status| it.holders.iter().chain(&it.waiters).any(|e| e.value.is_some());
    let value = if all.iter().any(has_values) { "VALUE" } else { "" };
    let head = ["NAME", "STATE", "MODE", "HOST", "PID", "SINCE", "TOKEN", value];
    let mut rows = vec![head.map(String::from)];
    for status in all {
        rows.extend(status.holders.iter().map(|entry| row(&status.name, "holds", entry)));
        rows.extend(status.waiters.iter().map(|entry| row(&status.name, "waits", entry)));
    }
    rows
}

fn row(name: &Name, state: &str, entry: &Entry) -> [String; 8] {
    let known = |cell: Option<String>| cell.unwrap_or_else(|| "-".to_owned());
    let turns = if entry.turns > 1 { format!(" x{}", entry.turns) } else { String::new() };
    [
        word(name),
        state.to_owned(),
        format!("{}{turns}", entry.mode),
        known(entry.client.as_ref().map(|client| word(&client.host))),
        known(entry.client.as_ref().map(|client| client.pid.to_string())),
        known(since(entry).map(moment)),
        known(entry.token.map(|token| token.to_string())),
        entry.value.as_deref().map(word).unwrap_or_default(),
    ]
}

fn since(entry: &Entry) -> Option<SystemTime> {
    entry.since.filter(|since| (UNIX_EPOCH..UNIX_EPOCH + LAST_DATE).contains(since))
}

fn moment(time: SystemTime) -> String {
    let age = Duration::from_secs(time.elapsed().unwrap_or_default().as_secs());
    format!("{} ({})", format_rfc3339_seconds(time), format_duration(age))
}

/// The JSON of one name.
#[derive(Serialize)]
struct Lock<'a> {
    name: &'a str,
    holders: Vec<Ticket<'a>>,
    waiters: Vec<Ticket<'a>>,
}

#[derive(Serialize)]
struct Ticket<'a> {
    mode: &'static str,
    take: Option<u32>,
    permits: Option<u32>,
    host: Option<&'a str>,
    pid: Option<u32>,
    since: Option<String>,
    /// Text, because most readers of JSON round numbers above 2^53.
    token: Option<String>,
    turns: u16,
    value: Option<&'a str>,
}

impl<'a> From<&'a Status> for Lock<'a> {
    fn from(status: &'a Status) -> Self {
        let tickets = |entries: &'a [Entry]| entries.iter().map(Ticket::from).collect();
        let (holders, waiters) = (tickets(&status.holders), tickets(&status.waiters));
        Self { name: &status.name, holders, waiters }
    }
}

impl<'a> From<&'a Entry> for Ticket<'a> {
    fn from(entry: &'a Entry) -> Self {
        let (mode, take, permits) = match entry.mode {
            Mode::Exclusive => ("exclusive", None, None),
            Mode::Shared => ("shared", None, None),
            Mode::Permits { take, of } => ("permits", Some(take), Some(of)),
        };
        Self {
            mode,
            take,
            permits,
            host: entry.client.as_ref().map(|client| client.host.as_str()),
            pid: entry.client.as_ref().map(|client| client.pid),
            since: since(entry).map(|since| format_rfc3339_millis(since).to_string()),
            token: entry.token.map(|token| token.to_string()),
            turns: entry.turns,
            value: entry.value.as_deref(),
        }
    }
}
