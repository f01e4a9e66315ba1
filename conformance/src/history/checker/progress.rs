//! Whether the faults bit, and how the load fared through and after them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Demands, Violation};
use crate::history::{Event, Record, Who};
use crate::suite::{Disturbance, FaultSpan};

/// The workers under load, and the names that they keep busy. A copy of it is struck off as grants
/// come, and the load has made progress once that is empty.
#[derive(Clone, Debug, Default)]
pub(in crate::history) struct Roster {
    workers: BTreeSet<Who>,
    names: BTreeSet<String>,
}

impl Roster {
    /// Keeps up with workers that come and go.
    pub fn follow(&mut self, record: &Record) {
        match &record.event {
            Event::Loading { names } => {
                self.workers.insert(record.who.clone());
                self.names.extend(names.iter().cloned());
            }
            Event::Killed | Event::Stopping | Event::Exited { .. } => {
                self.workers.remove(&record.who);
            }
            _ => {}
        }
    }

    /// Strikes off whom a record shows to be granted, or gone.
    pub fn strike_off(&mut self, record: &Record) {
        match &record.event {
            Event::Granted { name, until, .. } if *until > record.at => {
                self.workers.remove(&record.who);
                self.names.remove(name);
            }
            Event::Loading { .. } => {}
            _ => self.follow(record),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.workers.is_empty() && self.names.is_empty()
    }

    /// Everyone on it, for a message.
    pub fn list(&self) -> Vec<String> {
        let names = self.names.iter().map(|name| format!("{name:?}"));
        self.workers.iter().map(Who::to_string).chain(names).collect()
    }
}

#[derive(Default)]
pub(super) struct Progress {
    pub violations: Vec<Violation>,
    pub faults: Vec<FaultSpan>,
    pub missed: usize,
    pub stall: Option<Duration>,
    pub recovery: Option<Duration>,
}

pub(super) fn follow(history: &[&Record], demands: &Demands) -> Progress {
    let (faults, missed) = faults(history);
    let (recovery, mut violations) = recoveries(history, demands.recovery);
    if faults.len() < demands.faults || missed.len() > demands.misses {
        violations.push(Violation::Toothless { bit: faults.len(), missed: missed.clone() });
    }
    Progress { violations, stall: stall(history, &faults), faults, missed: missed.len(), recovery }
}

/// The faults that bit, and those that did not.
fn faults(history: &[&Record]) -> (Vec<FaultSpan>, Vec<Disturbance>) {
    let (mut open, mut bitten, mut missed) = (Vec::new(), Vec::new(), Vec::new());
    for &Record { at, who, event } in history {
        match *event {
            Event::Killed => {
                bitten.push(FaultSpan { fault: Disturbance::KillClient, from: *at, to: Some(*at) });
            }
            Event::Injected { fault } => open.push((who, FaultSpan { fault, from: *at, to: None })),
            Event::Healed { fault, bit } => {
                for (_, span) in open.extract_if(.., |(of, span)| *of == who && span.fault == fault)
                {
                    match bit {
                        true => bitten.push(FaultSpan { to: Some(*at), ..span }),
                        false => missed.push(fault),
                    }
                }
            }
            _ => {}
        }
    }
    bitten.extend(open.into_iter().map(|(_, span)| span));
    (bitten, missed)
}

/// The longest recovery, and those that took too long. A new fault excuses one that has time left.
fn recoveries(history: &[&Record], limit: Duration) -> (Option<Duration>, Vec<Violation>) {
    let (mut roster, mut open) = (Roster::default(), 0_usize);
    let mut pending = None::<(Duration, Roster)>;
    let (mut longest, mut late) = (None, Vec::new());
    let stuck = |(healed, left): (_, Roster)| Violation::NoProgress { healed, left: left.list() };
    for record in history {
        roster.follow(record);
        late.extend(pending.take_if(|(healed, _)| record.at - *healed > limit).map(stuck));
        if let Some((_, left)) = &mut pending {
            left.strike_off(record);
        }
        if let Some((healed, _)) = pending.take_if(|(_, left)| left.is_empty()) {
            longest = longest.max(Some(record.at - healed));
        }
        match record.event {
            Event::Injected { .. } => open += 1,
            Event::Healed { .. } => open = open.saturating_sub(1),
            Event::Killed => {}
            _ => continue,
        }
        pending = (open == 0 && !roster.is_empty()).then(|| (record.at, roster.clone()));
    }
    late.extend(pending.map(stuck));
    (longest, late)
}

/// The longest gap between two grants of a busy name that ends after the first fault began.
fn stall(history: &[&Record], faults: &[FaultSpan]) -> Option<Duration> {
    let first = faults.iter().map(|fault| fault.from).min()?;
    let (mut roster, mut latest) = (Roster::default(), BTreeMap::new());
    let gaps = history.iter().filter_map(|record| {
        roster.follow(record);
        let Event::Granted { name, .. } = &record.event else { return None };
        let before = latest.insert(name, record.at)?;
        (record.at > first && roster.names.contains(name)).then(|| record.at - before)
    });
    gaps.max()
}
