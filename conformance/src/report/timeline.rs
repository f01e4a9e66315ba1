//! The picture of who held a lock while a fault lasted.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use maud::Markup;
use plotters::style::Color;

use super::chart::{self, Chart, FAULT, INK, OTHER, OURS, WRONG};
use super::overlap::{Overlap, overlaps};
use crate::suite::{Disturbance, FaultSpan, HoldEnd, HoldSpan, Timeline};
use crate::{Fault, LinkFault};

/// A name with more holds than this is one row of ticks, and not a row for each holder.
const FEW: usize = 12;
/// The width of the shortest hold or overlap, in pixels.
const MARK: i32 = 5;

/// One row of holds, all of one name, in order of their start.
struct Lane<'a> {
    name: &'a str,
    label: String,
    busy: bool,
    holds: Vec<&'a HoldSpan>,
}

/// A row for each kind of fault, then the lanes, then a row for any overlaps.
pub(super) fn draw(timeline: &Timeline, about: &str) -> Result<Markup> {
    let Timeline { holds, faults } = timeline;
    let starts = holds.iter().map(|it| it.from).chain(faults.iter().map(|it| it.from));
    let ends = holds.iter().map(|it| it.to).chain(faults.iter().map(|it| it.to.unwrap_or(it.from)));
    let (start, end) = (starts.min().unwrap_or_default(), ends.max().unwrap_or_default());
    let since_start = |time: Duration| time.saturating_sub(start).as_secs_f64();

    let (kinds, lanes, overlaps) = (kinds(faults), lanes(holds), overlaps(timeline));
    let mut labels = vec!["fault"; kinds.len()];
    labels.extend(lanes.iter().map(|lane| &*lane.label));
    labels.extend(overlaps.first().map(|_| "overlap"));
    let rows = labels.len();

    let tick = |seconds: &f64| format!("{} s", (seconds * 1e3).round() / 1e3);
    chart::draw(about, &labels, (0.0..since_start(end).max(0.01), &tick), |chart| {
        let span = |from, to| chart.x(since_start(from))..chart.x(since_start(to));
        let mark = |it: &Overlap<'_>| at_least(MARK, span(it.from, it.to));
        for (row, &kind) in kinds.iter().enumerate() {
            let spans = faults.iter().filter(|it| it.fault == kind);
            let spans = spans.map(|it| at_least(3, span(it.from, it.to.unwrap_or(end))));
            draw_fault(chart, row..rows, kind, &merged(spans))?;
        }
        for (row, lane) in (kinds.len()..).zip(&lanes) {
            let wrong = merged(overlaps.iter().filter(|it| it.name == lane.name).map(mark));
            draw_lane(chart, row, lane, &wrong, |hold| span(hold.from, hold.to))?;
        }
        let marks = merged(overlaps.iter().map(mark));
        marks.iter().try_for_each(|x| chart.bar(rows - 1, x.clone(), WRONG))?;
        let Some((first, last)) = marks.first().zip(marks.last()) else { return Ok(()) };
        chart.beside(rows - 1, first.start..last.end, "two holders", WRONG)
    })
}

/// A bar in the first of `rows`, and its shade on the rest.
fn draw_fault(
    chart: &Chart<'_, '_>,
    rows: Range<usize>,
    kind: Disturbance,
    spans: &[Range<i32>],
) -> Result<()> {
    for x in spans {
        chart.band(rows.clone(), x.clone(), FAULT.mix(0.13))?;
        chart.bar(rows.start, x.clone(), FAULT)?;
    }
    spans.first().map_or(Ok(()), |x| chart.label(rows.start, x.clone(), describe(kind)))
}

/// Whatever is held during one of the `wrong` spans is drawn as wrong.
fn draw_lane(
    chart: &Chart<'_, '_>,
    row: usize,
    lane: &Lane<'_>,
    wrong: &[Range<i32>],
    span: impl Fn(&HoldSpan) -> Range<i32>,
) -> Result<()> {
    let (least, colour) = if lane.busy { (2, OTHER) } else { (MARK, OURS) };
    wrong.iter().try_for_each(|x| chart.band(row..row + 1, x.clone(), WRONG.mix(0.2)))?;
    for x in merged(lane.holds.iter().map(|hold| at_least(least, span(hold)))) {
        chart.bar(row, x.clone(), colour)?;
        let shared = wrong.iter().map(|it| it.start.max(x.start)..it.end.min(x.end));
        shared.filter(|it| !it.is_empty()).try_for_each(|x| chart.bar(row, x, WRONG))?;
    }
    lane.holds.iter().filter(|_| !lane.busy).try_for_each(|hold| match hold.end {
        HoldEnd::Released => Ok(()),
        HoldEnd::Lost => chart.beside(row, at_least(MARK, span(hold)), "lost", INK),
        HoldEnd::Killed => chart.beside(row, at_least(MARK, span(hold)), "killed", INK),
    })
}

/// The kinds of fault, in the order in which they first struck.
fn kinds(faults: &[FaultSpan]) -> Vec<Disturbance> {
    let mut faults = faults.to_vec();
    faults.sort_by_key(|it| it.from);
    faults.iter().fold(Vec::new(), |mut kinds, it| {
        kinds.extend(Some(it.fault).filter(|kind| !kinds.contains(kind)));
        kinds
    })
}

fn lanes(holds: &[HoldSpan]) -> Vec<Lane<'_>> {
    let mut by_name = BTreeMap::<&str, Vec<&HoldSpan>>::new();
    holds.iter().for_each(|hold| by_name.entry(&hold.name).or_default().push(hold));
    by_name.values_mut().for_each(|holds| holds.sort_by_key(|hold| hold.from));
    let (busy, quiet): (Vec<_>, Vec<_>) = by_name.into_iter().partition(|(_, it)| it.len() > FEW);

    let mut lanes = Vec::<Lane<'_>>::new();
    for hold in quiet.iter().flat_map(|(_, holds)| holds) {
        let label = match quiet.len() {
            1 => hold.holder.clone(),
            _ => format!("{}: {}", hold.name, hold.holder),
        };
        match lanes.iter_mut().find(|lane| lane.label == label) {
            Some(lane) => lane.holds.push(hold),
            None => lanes.push(Lane { name: &hold.name, label, busy: false, holds: vec![hold] }),
        }
    }
    let label = |name| if busy.len() == 1 { "a busy lock".into() } else { format!("busy: {name}") };
    lanes.extend(busy.iter().map(|(name, it)| Lane {
        name,
        label: label(name),
        busy: true,
        holds: it.clone(),
    }));
    lanes
}

/// Widens what would be too thin to see.
fn at_least(pixels: i32, x: Range<i32>) -> Range<i32> {
    x.start..x.end.max(x.start + pixels)
}

/// Joins spans that touch, so that a picture's size does not grow with its holds.
fn merged(spans: impl Iterator<Item = Range<i32>>) -> Vec<Range<i32>> {
    let mut spans: Vec<_> = spans.collect();
    spans.sort_by_key(|x| x.start);
    spans.into_iter().fold(Vec::new(), |mut all, x| {
        match all.last_mut() {
            Some(last) if x.start <= last.end => last.end = last.end.max(x.end),
            _ => all.push(x),
        }
        all
    })
}

fn describe(fault: Disturbance) -> &'static str {
    match fault {
        Disturbance::KillClient => "client killed",
        Disturbance::PauseClient => "client frozen",
        Disturbance::Link(fault) => match fault {
            LinkFault::Reset => "connections reset",
            LinkFault::Silence => "client cut off",
            LinkFault::DropRequests => "requests lost",
            LinkFault::DropReplies => "replies lost",
            LinkFault::HoldRequests => "requests held back",
            LinkFault::HoldReplies => "replies held back",
            LinkFault::Delay => "slow network",
        },
        Disturbance::Server(fault) => match fault {
            Fault::KillLeader => "leader killed",
            Fault::PauseLeader => "leader frozen",
            Fault::IsolateLeader => "leader cut off",
            Fault::Switchover => "leader steps down",
            Fault::KillFollower => "follower killed",
            Fault::PauseFollower => "follower frozen",
            Fault::IsolateFollower => "follower cut off",
            Fault::RollingRestart => "rolling restart",
            Fault::Outage => "servers down",
            Fault::StallReplication => "replicas fall behind",
            Fault::Flush => "data flushed",
            Fault::EvictVolatile | Fault::EvictAll => "keys evicted",
            Fault::MemoryFull => "memory full",
            Fault::MigrateSlot => "slot moving",
            Fault::Compact => "history compacted",
        },
    }
}
