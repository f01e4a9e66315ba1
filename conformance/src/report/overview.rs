//! The top of a comparison: what to pick, why the common lock will not do, and the figures.

use anyhow::Result;
use maud::{Markup, html};

use super::{faults, overlaps};
use crate::compare::{Check, Comparison, Kind, Tone};
use crate::history::STOCK;
use crate::suite::Verdict;

pub(super) fn advice(comparison: &Comparison) -> Markup {
    let ours = comparison.backends.iter().filter(|it| it.kind != Kind::Naive);
    let unsound: Vec<_> = ours.filter(|it| !it.sound).map(|it| &*it.name).collect();
    html! {
        @if !unsound.is_empty() {
            p.alarm {
                "Not recommended, after a " a href="#scenarios" { "failed scenario" } ": "
                (unsound.join(", "))
            }
        }
        section.cards {
            @for advice in &comparison.advice {
                article.card { h2 { (advice.need) } h3 { (advice.pick) } p { (advice.because) } }
            }
        }
    }
}

/// The naive lock's first scenario with two holders, beside one of ours that passed it. Each
/// shows one name, which needs no legend.
pub(super) fn two_holders(comparison: &Comparison) -> Result<Markup> {
    let Comparison { backends, results, .. } = comparison;
    let naive = backends.iter().filter(|it| it.kind == Kind::Naive);
    let Some(wrong) =
        naive.flat_map(|it| results.on(&it.name)).find(|it| Check::of(it) == Check::TwoHolders)
    else {
        return Ok(html! {});
    };
    let passed = |it: &&Verdict| it.scenario == wrong.scenario && Check::of(it) == Check::Pass;
    let right = results.results.iter().find(passed);
    let overlaps = overlaps(&wrong.evidence.timeline);
    let worst = overlaps.iter().max_by_key(|it| it.to.saturating_sub(it.from)).map(|it| it.name);
    Ok(html! {
        section.figures.contrast {
            figure {
                figcaption {
                    b { "The common Redis lock, " code { "SET NX PX" } }
                    span.bad { "two holders" }
                }
                (faults::picture(wrong, |name| Some(name) == worst)?)
            }
            @if let Some(right) = right {
                figure {
                    figcaption {
                        b { "polylock on " (right.target) ", same fault" }
                        span.good { "one at a time" }
                    }
                    (faults::picture(right, |name| name.starts_with(STOCK))?)
                }
            }
        }
    })
}

pub(super) fn sheets(comparison: &Comparison) -> Markup {
    html! {
        @for sheet in comparison.sheets() {
            section {
                h2 { (sheet.title) }
                .scroll tabindex="0" { table {
                    thead { tr {
                        th scope="col" { "backend" }
                        @for column in sheet.columns {
                            th scope="col" { (column.head[0]) br; (column.head[1]) }
                        }
                    } }
                    tbody { @for backend in &comparison.backends { tr.naive[backend.kind == Kind::Naive] {
                        th scope="row" { (backend.name) }
                        @for column in sheet.columns {
                            @let (text, tone) = (column.cell)(backend);
                            td { span class=(class(tone)) { (text) } }
                        }
                    } } }
                } }
                ul.notes { @for note in &sheet.notes { li { (note) } } }
            }
        }
    }
}

fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Good => "good",
        Tone::Bad => "bad",
        Tone::Costly => "costly",
        Tone::Figure => "figure",
        Tone::Absent => "absent",
    }
}
