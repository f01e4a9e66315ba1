//! From the names on the command line to targets and scenarios.

use anyhow::{Result, bail};
use polylock_conformance::suite::Scenario;
use polylock_conformance::targets::Target;

/// The targets that were named, once each, or all that this build has.
pub fn targets(named: &[Target]) -> Vec<Target> {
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
