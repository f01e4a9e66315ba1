//! Results as one HTML page, which needs no other file, no network and no script.
//!
//! ```
//! use polylock_conformance::suite::Runner;
//! use polylock_conformance::targets::Target;
//!
//! # #[tokio::main] async fn main() -> anyhow::Result<()> {
//! let scenarios = &polylock_conformance::scenarios()[..1];
//! let results = Runner::new(7).run(&[Target::Memory.into()], scenarios, |_| ()).await;
//! let page = polylock_conformance::report::results_page(&results)?;
//! assert!(page.contains(&scenarios[0].name()));
//! # Ok(()) }
//! ```

mod chart;
mod faults;
mod machine;
mod matrix;
mod overlap;
mod overview;
mod speed;
mod timeline;
mod units;

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};

pub use self::machine::Machine;
pub(crate) use self::overlap::overlaps;
pub(crate) use self::units::{Rate, Time};
use crate::compare::Comparison;
use crate::suite::Results;

/// The page of a comparison.
pub fn comparison_page(comparison: &Comparison) -> Result<String> {
    let Comparison { machine, results, backends, .. } = comparison;
    let body = html! {
        (overview::advice(comparison))
        (overview::two_holders(comparison)?)
        (overview::sheets(comparison))
        (matrix::section(results))
        (speed::section(backends)?)
        (faults::section(results)?)
    };
    let summary = format!("Compared in one run on {}", machine.hardware());
    Ok(page("Which lock backend suits you?", &summary, &body, results, machine))
}

/// The page of a run of scenarios on this machine.
pub fn results_page(results: &Results) -> Result<String> {
    let body = html! {
        (matrix::tallies(results))
        (matrix::section(results))
        (faults::section(results)?)
    };
    Ok(page("Conformance results", &results.tally().to_string(), &body, results, &Machine::this()))
}

fn page(title: &str, summary: &str, body: &Markup, results: &Results, machine: &Machine) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy"
                    content="default-src 'none'; style-src 'unsafe-inline'";
                title { "polylock: " (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header { h1 { (title) } p { b { "polylock" } " · " (summary) } }
                main { (body) (provenance(results, machine)) }
            }
        }
    };
    page.into_string()
}

fn provenance(results: &Results, machine: &Machine) -> Markup {
    html! {
        section #run {
            h2 { "This run" }
            dl {
                dt { "machine" } dd { (machine) }
                dt { "polylock" } dd { (env!("CARGO_PKG_VERSION")) }
                dt { "seed" } dd { (results.seed) }
                dt { "duration" } dd { (Time(results.time.as_secs_f64())) }
                @for target in &results.targets {
                    dt { (target.name) }
                    dd {
                        @if target.lease.is_zero() { "did not start" } @else {
                            (target.server.as_deref().unwrap_or("version unknown"))
                            ", usual lease " (Time(target.lease.as_secs_f64()))
                        }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compare::sample;

    #[test]
    fn text_from_outside_stays_text() -> Result<()> {
        let comparison = sample::comparison("\"><x y=\"&");
        for page in [comparison_page(&comparison)?, results_page(&comparison.results)?] {
            assert!(page.contains("&quot;&gt;&lt;x y=&quot;&amp;"));
            assert!(!page.contains("<x") && !page.contains("y=\"&"), "{page}");
        }
        Ok(())
    }

    #[test]
    fn a_page_fetches_nothing() -> Result<()> {
        let page = comparison_page(&sample::comparison("a"))?;
        assert_eq!(page.matches("href=").count(), page.matches("href=\"#").count());
        assert!(["src=", "url(", "@import", "<script"].iter().all(|it| !page.contains(it)));
        Ok(())
    }

    #[test]
    fn two_holders_are_shown_first_and_only_where_there_were_two() -> Result<()> {
        let mut comparison = sample::comparison("a");
        let page = comparison_page(&comparison)?;
        assert!(page.find("two holders\n</text>").is_some_and(|at| Some(at) < page.find("<table")));

        comparison.results.results.retain(|verdict| !verdict.target.starts_with("naive"));
        assert!(!comparison_page(&comparison)?.contains("two holders\n</text>"));
        Ok(())
    }
}
