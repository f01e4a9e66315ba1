//! The scenario-by-backend table, with the reason for each cell that is not a pass.

use maud::{Markup, html};

use super::faults::has_timeline;
use crate::compare::Check;
use crate::suite::{Outcome, Results, Tally, Verdict};

pub(super) fn tallies(results: &Results) -> Markup {
    html! {
        section.cards.tallies {
            @for target in &results.targets {
                @let tally: Tally = results.on(&target.name).collect();
                article.card.failed[tally.failed > 0] {
                    h3 { (target.name) }
                    p { (tally) }
                    p.muted { (target.server.as_deref().unwrap_or_default()) }
                }
            }
        }
    }
}

pub(super) fn section(results: &Results) -> Markup {
    let mut notes = Vec::new();
    for verdict in &results.results {
        if let Outcome::Unsupported(reason) = &verdict.outcome {
            notes.extend(Some(reason).filter(|reason| !notes.contains(reason)));
        }
    }
    let cell = |verdict: &Verdict| match &verdict.outcome {
        Outcome::Unsupported(reason) => {
            let note = notes.iter().take_while(|note| **note != reason).count() + 1;
            html! { a.absent href={ "#note-" (note) } title=(reason) { "n/a" sup { (note) } } }
        }
        Outcome::Fail(_) => {
            html! { a href={ "#why-" (anchor(results, verdict)) } { (badge(verdict)) } }
        }
        Outcome::Pass if has_timeline(verdict) => {
            html! { a href={ "#" (anchor(results, verdict)) } { (badge(verdict)) } }
        }
        Outcome::Pass => badge(verdict),
    };
    html! {
        section #scenarios {
            h2 { "Scenarios" }
            .scroll tabindex="0" { table.matrix {
                thead { tr {
                    th scope="col" { "scenario, and what a pass shows" }
                    @for target in &results.targets { th scope="col" { (target.name) } }
                } }
                tbody { @for (scenario, shows) in results.scenarios() { tr {
                    th scope="row" { (scenario) small { (shows) } }
                    @for target in &results.targets {
                        td { @match results.get(&target.name, scenario) {
                            Some(verdict) => (cell(verdict)),
                            None => span.absent { "not run" },
                        } }
                    }
                } } }
            } }
            ol.notes { @for (index, reason) in notes.iter().enumerate() {
                li id={ "note-" (index + 1) } { "Unsupported: " (reason) "." }
            } }
            @for verdict in &results.results {
                @if let Outcome::Fail(reason) = &verdict.outcome {
                    details.failure {
                        summary { b { (verdict.target) } " failed " (verdict.scenario) }
                        pre id={ "why-" (anchor(results, verdict)) } { (reason) }
                    }
                }
            }
        }
    }
}

pub(super) fn badge(verdict: &Verdict) -> Markup {
    let tone = if verdict.outcome == Outcome::Pass { "good" } else { "bad" };
    html! { span class=(tone) { (Check::of(verdict).word()) } }
}

/// A target goes by its number here, since its name may be a URL.
pub(super) fn anchor(results: &Results, verdict: &Verdict) -> String {
    let target = results.targets.iter().take_while(|it| it.name != verdict.target).count();
    format!("{}-{target}", verdict.scenario)
}
