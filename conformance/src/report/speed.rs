//! The charts of throughput and latency.

use anyhow::Result;
use maud::{Markup, html};
use plotters::prelude::{IntoLogRange, RGBColor};

use super::chart::{self, INK, OTHER, OURS};
use super::{Rate, Time};
use crate::compare::{Kind, Pace, Speed, Standing};

/// A shorter wait is drawn as this one, since a logarithmic axis has no zero.
const SHORTEST: f64 = 1e-7;

type Row<'a> = (&'a str, Pace, RGBColor);
type Pick = fn(Speed) -> Pace;

const LOADS: [(&str, Pick); 3] = [
    ("One caller", |it| it.solo),
    ("256 tasks, a name each", |it| it.wide),
    ("64 tasks on one name", |it| it.hot),
];

pub(super) fn section(backends: &[Standing]) -> Result<Markup> {
    let ours_elsewhere = backends.iter().any(|it| !matches!(it.kind, Kind::Process | Kind::Naive));
    let (dwarfing, charted): (Vec<_>, Vec<_>) =
        backends.iter().partition(|it| it.kind == Kind::Process && ours_elsewhere);
    let rows = |pick: Pick| {
        let colour = |it: &Standing| if it.kind == Kind::Naive { OTHER } else { OURS };
        let rows = charted.iter().filter_map(|it| Some((&*it.name, pick(it.speed?), colour(it))));
        rows.collect::<Vec<Row<'_>>>()
    };
    Ok(html! {
        section #speed {
            h2 { "Throughput and latency" }
            .figures { @for (load, pick) in LOADS {
                @let rows = rows(pick);
                @if !rows.is_empty() {
                    figure {
                        figcaption { b { (load) } span.muted { "locks per second" } }
                        (throughput(load, &rows)?)
                    }
                    figure {
                        figcaption { b { (load) } span.muted { "wait: ● p50, ○ p99, log scale" } }
                        (latency(load, &rows)?)
                    }
                }
            } }
            ul.notes {
                @for it in dwarfing { li { (it.name) " does no I/O, and is only in the table." } }
                @for it in backends {
                    @if let Some(error) = &it.speed_error {
                        li { (it.name) " could not be timed: " (error) }
                    }
                }
            }
        }
    })
}

fn throughput(load: &str, rows: &[Row<'_>]) -> Result<Markup> {
    let most = rows.iter().map(|(_, pace, _)| pace.rate).fold(1.0, f64::max);
    let tick = |&rate: &f64| match rate {
        ..1e3 => rate.to_string(),
        ..1e6 => format!("{}k", rate / 1e3),
        _ => format!("{}M", rate / 1e6),
    };
    let about = format!("Locks per second. {load}.");
    chart::draw(&about, &labels(rows), (0.0..most * 1.15, &tick), |chart| {
        rows.iter().enumerate().try_for_each(|(row, &(_, pace, colour))| {
            let x = chart.x(0.0)..chart.x(pace.rate);
            chart.bar(row, x.clone(), colour)?;
            chart.beside(row, x, &Rate(pace.rate).to_string(), INK)
        })
    })
}

fn latency(load: &str, rows: &[Row<'_>]) -> Result<Markup> {
    let least = rows.iter().map(|(_, it, _)| it.p50).fold(f64::MAX, f64::min).max(SHORTEST);
    let most = rows.iter().map(|(_, it, _)| it.p99).fold(least, f64::max);
    // The room on the right is for the figures.
    let axis = (least / 1.5..most * (most / least).max(10.0).powf(0.55)).log_scale();
    let about = format!("The median and 99th percentile of the wait for a grant. {load}.");
    chart::draw(&about, &labels(rows), (axis, &|&wait| Time(wait).to_string()), |chart| {
        rows.iter().enumerate().try_for_each(|(row, &(_, Pace { p50, p99, .. }, colour))| {
            let x = chart.x(p50.max(least))..chart.x(p99.max(least));
            chart.reach(row, x.clone(), colour)?;
            chart.beside(
                row,
                x.start - 5..x.end + 5,
                &format!("{} – {}", Time(p50), Time(p99)),
                INK,
            )
        })
    })
}

fn labels<'a>(rows: &[Row<'a>]) -> Vec<&'a str> {
    rows.iter().map(|&(name, ..)| name).collect()
}
