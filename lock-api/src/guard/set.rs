//! Several guards that stand or fall together.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;

use super::{Guard, Lost};
use crate::{ErrorKind, FencingToken, Name, Result};

/// The token of each name in a [`Guards`]. Index it by name: `tokens["acct:1"]`.
pub type Tokens = BTreeMap<Name, FencingToken>;

/// The locks of one [`lock_all`](crate::Locks::lock_all). It is lost as soon as one of them is.
///
/// ```
/// # #[tokio::main] async fn main() -> polylock_api::Result<()> {
/// # let locks = polylock_api::Locks::new(polylock_api::MemoryLock::new());
/// let both = locks.lock_all(["acct:2", "acct:1"]).await?;
/// assert!(both.is_held());
/// assert_eq!(both.token("acct:1"), Some(both.tokens()["acct:1"]));
/// assert_eq!(both.iter().map(|guard| guard.name()).collect::<Vec<_>>(), ["acct:1", "acct:2"]);
/// both.release().await
/// # }
/// ```
#[derive(Debug)]
#[must_use = "dropping the guards releases their locks"]
pub struct Guards(pub(crate) Vec<Guard>);

impl Guards {
    /// The token of one of the names.
    pub fn token(&self, name: impl AsRef<str>) -> Option<FencingToken> {
        self.iter().find(|guard| guard.name() == name.as_ref()).map(Guard::token)
    }

    /// The token of every name.
    pub fn tokens(&self) -> Tokens {
        self.iter().map(|guard| (guard.name.clone(), guard.token)).collect()
    }

    /// The guards, in order of name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Guard> {
        self.0.iter()
    }

    /// Whether all are still held.
    pub fn is_held(&self) -> bool {
        self.iter().all(Guard::is_held)
    }

    /// The least [`Guard::valid_for`] among them.
    pub fn valid_for(&self) -> Duration {
        self.iter().map(Guard::valid_for).min().unwrap_or_default()
    }

    /// Resolves when any of them is lost or given up.
    pub fn lost(&self) -> Lost {
        let mut losses: FuturesUnordered<Lost> = self.iter().map(Guard::lost).collect();
        Box::pin(async move { losses.next().await.unwrap_or_default() })
    }

    /// Frees all of them, as [`Guard::release`] frees one. Of several errors, `Lost` comes first.
    pub async fn release(self) -> Result<()> {
        let released = join_all(self.0.into_iter().map(Guard::release)).await;
        let errors = released.into_iter().filter_map(Result::err);
        errors.min_by_key(|error| error.kind() != ErrorKind::Lost).map_or(Ok(()), Err)
    }
}

/// Joins guards into a set, for a backend whose one lock is several locks of others.
impl FromIterator<Guard> for Guards {
    fn from_iter<I: IntoIterator<Item = Guard>>(guards: I) -> Self {
        Self(guards.into_iter().collect())
    }
}
