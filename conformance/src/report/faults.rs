//! For each fault, a timeline on each backend.

use anyhow::Result;
use maud::{Markup, html};

use super::{Time, matrix, timeline};
use crate::compare::Check;
use crate::suite::{Measure, Results, Verdict};

/// With more scenarios than this, only those with a failure start out unfolded.
const UNFOLDED: usize = 8;

pub(super) fn section(results: &Results) -> Result<Markup> {
    let drawn = |(name, shows)| {
        let all = results.results.iter().filter(|it| it.scenario == name && has_timeline(it));
        Some((name, shows, all.collect::<Vec<_>>())).filter(|(_, _, all)| !all.is_empty())
    };
    let scenarios: Vec<_> = results.scenarios().into_iter().filter_map(drawn).collect();
    Ok(html! {
        @if !scenarios.is_empty() {
            section #faults {
                h2 { "Who held the lock during each fault" }
                (legend())
                @for (name, shows, verdicts) in &scenarios {
                    @let failed = verdicts.iter().any(|it| Check::of(it) >= Check::Fail);
                    details open[failed || scenarios.len() <= UNFOLDED] {
                        summary { b { (name) } " " span.muted { (shows) } }
                        .figures {
                            @for verdict in verdicts {
                                figure id=(matrix::anchor(results, verdict)) {
                                    figcaption { b { (verdict.target) } (matrix::badge(verdict)) }
                                    (picture(verdict, |_| true)?)
                                    p.muted { (figures(verdict)) }
                                }
                            }
                        }
                    }
                }
            }
        }
    })
}

pub(super) fn has_timeline(verdict: &Verdict) -> bool {
    let timeline = &verdict.evidence.timeline;
    !timeline.holds.is_empty() && (!timeline.faults.is_empty() || Check::of(verdict) >= Check::Fail)
}

/// The timeline of the names that are `shown`.
pub(super) fn picture(verdict: &Verdict, shown: impl Fn(&str) -> bool) -> Result<Markup> {
    let Verdict { scenario, target, evidence, .. } = verdict;
    let outcome = Check::of(verdict).word();
    let about = format!("Who held the lock in {scenario} on {target}: {outcome}");
    let mut part = evidence.timeline.clone();
    part.holds.retain(|hold| shown(&hold.name));
    timeline::draw(&part, &about)
}

fn legend() -> Markup {
    html! {
        ul.legend {
            li.held { "a client holds the lock, by its own guard" }
            li.busy { "grants of a second, busy lock: a gap is a stall" }
            li.fault { "the fault lasts" }
            li.wrong { "two holders at once" }
        }
    }
}

fn figures(verdict: &Verdict) -> String {
    let figures = verdict.evidence.measurements.iter().map(|(&name, &value)| match (name, value) {
        ("holder-kept", Measure::Count(0)) => "lock lost".into(),
        ("holder-kept", _) => "lock kept".into(),
        (_, Measure::Count(count)) => format!("{count} {name}"),
        (_, Measure::Seconds(time)) => format!("{name} {}", Time(time.as_secs_f64())),
    });
    figures.collect::<Vec<_>>().join(" · ")
}
