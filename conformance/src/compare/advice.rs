//! Which backend suits which need, by the figures of one run.

use serde::Serialize;

use super::{Check, Kind, Standing};
use crate::report::{Rate, Time};

/// The best backend for one need. None that failed a scenario is ever picked.
#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    /// What the reader may need most.
    pub need: &'static str,
    /// The backend's name.
    pub pick: String,
    /// The figures that speak for it, and what it costs.
    pub because: String,
}

pub(super) fn from(backends: &[Standing]) -> Vec<Advice> {
    let sound: Vec<_> = backends.iter().filter(|it| it.sound).collect();
    [steady, fast, highly_available, local].iter().filter_map(|need| need(&sound)).collect()
}

/// A backend without a single order of waiters comes last, whatever its figures.
fn steady(backends: &[&Standing]) -> Option<Advice> {
    let stall = |it: &Standing| it.stall.filter(|_| it.survives == Some(true));
    let mut ranked = rank(backends, stall);
    ranked.sort_by_key(|(it, _)| it.order != Check::Pass);
    let &(best, stall) = ranked.first()?;
    let mut because = format!(
        "The holder kept its lock when the leader died. Grants paused for {}.",
        Time(stall)
    );
    if best.order != Check::Pass {
        because += UNORDERED;
    }
    let others = ranked[1..].iter().map(|(it, stall)| match it.order {
        Check::Pass => format!("{} ({})", it.name, Time(*stall)),
        _ => format!("{} ({}, no order)", it.name, Time(*stall)),
    });
    if ranked.len() > 1 {
        because += &format!(" Also kept on {}.", others.collect::<Vec<_>>().join(" and "));
    }
    Some(advice("Locks that outlast a failover", best, because))
}

fn fast(backends: &[&Standing]) -> Option<Advice> {
    let best = fastest(backends, |it| matches!(it.kind, Kind::Network | Kind::Remote))?;
    Some(advice("The most speed across hosts", best, pace(best)? + &cost(best)))
}

/// Left out where it would repeat the advice on speed.
fn highly_available(backends: &[&Standing]) -> Option<Advice> {
    let best = fastest(backends, |it| it.stall.is_some())?;
    let is_new = fast(backends).is_some_and(|it| it.pick != best.name);
    let because = pace(best)? + &cost(best);
    is_new.then(|| advice("Speed, with no single server to lose", best, because))
}

fn local(backends: &[&Standing]) -> Option<Advice> {
    let best = fastest(backends, |it| it.kind == Kind::Host)?;
    let takeover =
        best.takeover.map(|it| format!(" A crashed holder's lock passed on in {}.", Time(it)));
    Some(advice(
        "One host, and no server to run",
        best,
        pace(best)? + &takeover.unwrap_or_default(),
    ))
}

const UNORDERED: &str = " Waiters have no order.";

fn pace(backend: &Standing) -> Option<String> {
    let speed = backend.speed?;
    Some(format!(
        "{} locks/s, and {} for a lone caller.",
        Rate(speed.wide.rate),
        Time(speed.solo.p50)
    ))
}

fn cost(backend: &Standing) -> String {
    let failover = match (backend.stall.map(Time), backend.survives) {
        (Some(stall), Some(true)) => format!(" A failover paused grants for {stall}."),
        (Some(stall), _) => format!(" A failover cost the holder its lock, and took {stall}."),
        (None, _) if backend.kind == Kind::Remote => " No fault was tried on it.".into(),
        (None, _) => " It is one server: while that is down, nothing is granted.".into(),
    };
    failover + if backend.order == Check::Pass { "" } else { UNORDERED }
}

fn fastest<'a>(backends: &[&'a Standing], fits: fn(&Standing) -> bool) -> Option<&'a Standing> {
    let rate = |it: &Standing| it.speed.filter(|_| fits(it)).map(|speed| speed.wide.rate);
    rank(backends, rate).pop().map(|(best, _)| best)
}

/// Those of ours that have a `figure`, from its least to its greatest.
fn rank<'a>(
    backends: &[&'a Standing],
    figure: impl Fn(&Standing) -> Option<f64>,
) -> Vec<(&'a Standing, f64)> {
    let ours = backends.iter().filter(|it| it.kind != Kind::Naive);
    let mut ranked: Vec<_> = ours.filter_map(|&it| Some((it, figure(it)?))).collect();
    ranked.sort_by(|(_, one), (_, other)| one.total_cmp(other));
    ranked
}

fn advice(need: &'static str, pick: &Standing, because: String) -> Advice {
    Advice { need, pick: pick.name.clone(), because }
}

#[cfg(test)]
mod tests {
    use super::super::sample::standing;
    use super::*;

    fn picks(backends: &[Standing]) -> Vec<String> {
        from(backends).into_iter().map(|advice| advice.pick).collect()
    }

    #[test]
    fn the_figures_decide() {
        let backend = |name, rate, stall, kept| Standing {
            stall: Some(stall),
            survives: Some(kept),
            ..standing(name, Kind::Network, rate)
        };
        let mut all = [
            backend("slow", 10.0, 3.0, true),
            backend("steady", 20.0, 2.0, true),
            backend("forgetful", 30.0, 1.0, false),
            standing("lone", Kind::Network, 40.0),
            standing("file", Kind::Host, 50.0),
            standing("memory", Kind::Process, 60.0),
            Standing { kind: Kind::Naive, ..backend("naive", 70.0, 0.1, true) },
        ];
        assert_eq!(picks(&all), ["steady", "lone", "forgetful", "file"]);

        all[0] = backend("quick", 80.0, 0.5, true);
        assert_eq!(picks(&all), ["quick", "quick", "file"]);

        all[0].sound = false;
        all[1].sound = false;
        assert_eq!(picks(&all), ["lone", "forgetful", "file"]);
    }
}
