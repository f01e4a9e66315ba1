//! The watches that a listener has set and that have yet to fire.

use std::collections::HashSet;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt, TryFutureExt};
use zookeeper_client::{OneshotWatcher, WatchedEvent};

use crate::member::{Connection, Pending};

/// What a watch hears of, beside the node's deletion.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub(super) enum Aspect {
    Data,
    Children,
}

impl Aspect {
    /// A watch is set only if the node exists.
    pub fn watch<'a>(self, connection: &'a Connection, path: &str) -> Pending<'a, OneshotWatcher> {
        match self {
            Self::Data => connection
                .send(|client| client.get_and_watch_data(path).map_ok(|(.., watcher)| watcher)),
            Self::Children => connection
                .send(|client| client.list_and_watch_children(path).map_ok(|(_, watcher)| watcher)),
        }
    }
}

#[derive(Default)]
pub(super) struct Watches {
    kept: HashSet<(String, Aspect)>,
    events: FuturesUnordered<BoxFuture<'static, ((String, Aspect), WatchedEvent)>>,
}

impl Watches {
    /// Keeps one watcher for each aspect of a node, as the server does, however many waiters come
    /// and go behind it. If the earlier one has fired, its event has the node watched again.
    pub fn keep(&mut self, path: String, aspect: Aspect, watcher: OneshotWatcher) {
        let key = (path, aspect);
        if self.kept.insert(key.clone()) {
            self.events.push(watcher.changed().map(|event| (key, event)).boxed());
        }
    }

    /// To be awaited through [`Connection::watch`]. Dropping it loses no event.
    pub async fn next(&mut self) -> WatchedEvent {
        let Some((key, event)) = self.events.next().await else {
            return std::future::pending().await;
        };
        self.kept.remove(&key);
        event
    }
}
