//! From what the command line gives or leaves out to what is run.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use polylock_conformance::suite::Scenario;
use polylock_conformance::targets::Target;

use super::output::progress;

/// The targets that were named, once each, or all that this build has.
pub fn targets(named: &[Target]) -> Vec<Target> {
    for target in Target::ALL.iter().filter(|it| named.is_empty() && !it.is_built()) {
        progress(format_args!("{target} is left out: build with `--features full` to have it"));
    }
    let wanted = |it: &Target| if named.is_empty() { it.is_built() } else { named.contains(it) };
    Target::ALL.iter().copied().filter(wanted).collect()
}

/// The scenarios with these names, or all. A name that ends in `*` is a prefix.
pub fn scenarios(names: &[String]) -> Result<Vec<Scenario>> {
    let all = polylock_conformance::scenarios();
    if let Some(name) = names.iter().find(|name| !all.iter().any(|it| matches(name, it))) {
        bail!("there is no scenario {name:?}: `polylock-conformance list` prints them");
    }
    let wanted = |it: &Scenario| names.is_empty() || names.iter().any(|name| matches(name, it));
    Ok(all.into_iter().filter(wanted).collect())
}

fn matches(pattern: &str, scenario: &Scenario) -> bool {
    match pattern.strip_suffix('*') {
        Some(prefix) => scenario.name().starts_with(prefix),
        None => scenario.name() == pattern,
    }
}

/// The seed that was given, or a new one that is short enough to type.
pub fn seed(given: Option<u64>) -> u64 {
    given.unwrap_or_else(|| fastrand::u32(..).into())
}

/// The program that client processes run, which is this one.
pub fn worker() -> Result<PathBuf> {
    std::env::current_exe().context("cannot find this program's own file")
}
