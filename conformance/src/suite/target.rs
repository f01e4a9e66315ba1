//! A backend that a run starts when it needs it.

use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::Subject;

type Start = dyn Fn() -> BoxFuture<'static, Result<Arc<dyn Subject>>> + Send + Sync;

/// A name, and how to start the [`Subject`] that goes by it. See [`Runner`](super::Runner) for an
/// example.
#[derive(Clone)]
pub struct Target {
    name: String,
    start: Arc<Start>,
}

impl Target {
    /// A target whose servers `start` starts. They are stopped by dropping the subject.
    pub fn new<S, F>(name: impl Into<String>, start: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        S: Subject,
        F: Future<Output = Result<S>> + Send + 'static,
    {
        Self::erased(name, move || start().map(|subject| Ok(Arc::new(subject?) as _)))
    }

    /// Like [`new`](Self::new), for a subject whose type is chosen as it starts.
    pub fn erased<F>(name: impl Into<String>, start: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Arc<dyn Subject>>> + Send + 'static,
    {
        Self { name: name.into(), start: Arc::new(move || start().boxed()) }
    }

    /// Its name in reports and on the command line.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Starts a subject with servers of its own.
    pub fn start(&self) -> BoxFuture<'static, Result<Arc<dyn Subject>>> {
        (self.start)()
    }
}

#[cfg(feature = "tool")]
impl From<crate::targets::Target> for Target {
    fn from(target: crate::targets::Target) -> Self {
        Self::erased(target.to_string(), move || async move { Ok(target.start().await? as _) })
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Target").field(&self.name).finish()
    }
}
