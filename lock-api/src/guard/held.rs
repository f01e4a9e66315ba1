//! One guard or a set of them, for code that serves both.

use std::time::Duration;

use super::{Guard, Guards, Lost};
use crate::{Error, Result};

/// What [`Guard`] and [`Guards`] have in common. Each has these methods without the trait too.
pub trait Held: Send + Sync + Sized + 'static {
    /// See [`Guard::valid_for`].
    fn valid_for(&self) -> Duration;

    /// See [`Guard::is_held`].
    fn is_held(&self) -> bool {
        !self.valid_for().is_zero()
    }

    /// See [`Guard::lost`].
    fn lost(&self) -> Lost;

    /// See [`Guard::release`].
    fn release(self) -> impl Future<Output = Result<()>> + Send;

    #[doc(hidden)]
    fn map_each(self, change: impl FnMut(Guard) -> Guard) -> Self;
}

impl Held for Guard {
    fn valid_for(&self) -> Duration {
        self.valid_for()
    }

    fn lost(&self) -> Lost {
        self.lost()
    }

    fn release(self) -> impl Future<Output = Result<()>> + Send {
        self.release()
    }

    fn map_each(self, mut change: impl FnMut(Guard) -> Guard) -> Self {
        change(self)
    }
}

impl Held for Guards {
    fn valid_for(&self) -> Duration {
        self.valid_for()
    }

    fn lost(&self) -> Lost {
        self.lost()
    }

    fn release(self) -> impl Future<Output = Result<()>> + Send {
        self.release()
    }

    fn map_each(self, change: impl FnMut(Guard) -> Guard) -> Self {
        self.0.into_iter().map(change).collect()
    }
}

/// Releases after work that gave `output`, or was cut short, with the result that
/// [`Acquire::run`](crate::Acquire::run) describes.
#[doc(hidden)]
pub async fn finish<T>(held: impl Held, output: Option<T>) -> Result<T> {
    match (output.filter(|_| held.is_held()), held.release().await) {
        (Some(output), Ok(())) => Ok(output),
        (Some(output), Err(error)) => {
            tracing::warn!(%error, "the work finished, but the release was not confirmed");
            Ok(output)
        }
        (None, released) => Err(released.err().unwrap_or_else(Error::lost)),
    }
}
