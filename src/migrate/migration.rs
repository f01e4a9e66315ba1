//! The operator's side of a migration.

use polylock_api::Result;

use super::fleet::target;
use super::record::{Move, Record};
use super::route::Route;
use super::{Fleet, Progress, Side, Step, refusal};

/// Reports on a migration and moves it on. [`Config::migration`](crate::Config::migration) makes
/// one, and [the module](super) has an example.
#[derive(Debug)]
pub struct Migration(View);

#[derive(Debug)]
enum View {
    Both(Route),
    One(Side),
}

impl Migration {
    /// The migration from `old` to `new`, whether it has begun or not.
    pub fn new(old: Side, new: Side) -> Self {
        Self(View::Both(Route::new(old, new)))
    }

    /// Whatever one namespace knows of migrations, for a config without `[migrate_from]`. It can
    /// report, but not act.
    pub fn of(side: Side) -> Self {
        Self(View::One(side))
    }

    /// Which step the fleet is at, and what to do next. It changes nothing.
    pub async fn status(&self) -> Result<Progress> {
        let route = match &self.0 {
            View::Both(route) => route,
            View::One(side) => return one_sided(side).await,
        };
        let (current, fleet) = (route.look().await?.current, route.fleet().await?);
        let step = match &current {
            Some(done) if done.is_done() => Step::after(&fleet),
            Some(decided) if decided.is_decided() => Step::CutOver,
            Some(_) if fleet.check_ready().is_ok() => Step::CutOver,
            _ => Step::RollOutBoth,
        };
        Ok(Progress::new(step, Some(route.old.id.clone()), route.new.id.clone(), fleet))
    }

    /// Makes every migrating client hand out the new backend's tokens, above all old ones. There is
    /// no way back but another migration.
    ///
    /// It is `InvalidConfig` while any client uses one of the two backends alone. It is
    /// `Unavailable` while the new backend is a Redis whose clock is far behind the old tokens.
    ///
    /// # Cancel safety
    ///
    /// It is safe to repeat or interrupt. One that has passed the point of no return is finished by
    /// the next client that takes a lock.
    pub async fn cut_over(&self) -> Result<Progress> {
        self.route()?.cut_over().await?;
        self.status().await
    }

    /// Frees the new namespace for plain use, after a rollback. The old one needs no such step, and
    /// nor does a later migration.
    ///
    /// It is `InvalidConfig` while any client is migrating, and after the cut-over.
    pub async fn abandon(&self) -> Result<Progress> {
        let route = self.route()?;
        route.abandon().await?;
        Ok(Progress::new(Step::Idle, None, route.old.id.clone(), Fleet::default()))
    }

    /// Ends its sessions.
    pub async fn close(&self) -> Result<()> {
        match &self.0 {
            View::Both(route) => route.close().await,
            View::One(side) => side.lock.close().await,
        }
    }

    fn route(&self) -> Result<&Route> {
        match &self.0 {
            View::Both(route) => Ok(route),
            View::One(_) => Err(refusal(
                "this needs the config of the migration: `url` for the new backend, and \
                 [migrate_from] for the old one",
            )),
        }
    }
}

async fn one_sided(side: &Side) -> Result<Progress> {
    let admin = side.admin()?;
    let (moves, clients) = (Record::read(admin).await?.moves, admin.clients().await?);
    let ends = |it: &Move| (Some(it.from.clone()), it.to.clone());
    let leaving = Fleet::of_old(clients.clone());
    let staying = Fleet::of_new(clients);
    let bound_for = leaving.migrating.iter().find_map(target).map(str::to_owned);
    let (step, (from, to), fleet) = match (&moves.arrival, moves.left(), bound_for) {
        (Some(arrival), ..) if !arrival.is_done() => (Step::NeedsBoth, ends(arrival), staying),
        (_, Some(departure), _) => (Step::Left, ends(departure), leaving),
        (_, _, Some(to)) => (Step::NeedsBoth, (Some(side.id.clone()), to), leaving),
        (Some(arrival), ..) => (Step::after(&staying), ends(arrival), staying),
        (None, ..) => (Step::Idle, (None, side.id.clone()), Fleet::default()),
    };
    Ok(Progress::new(step, from, to, fleet))
}
