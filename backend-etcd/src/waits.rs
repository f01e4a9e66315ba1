//! The queues that a session waits in: a view and a watch for each. There is no I/O here.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use polylock_api::Name;
use tokio::time::Instant;

use crate::slots::SPARE;
use crate::view::{News, View};

/// How long a watch outlasts its last waiter. A name that was contended tends to be so again.
const LINGER: Duration = Duration::from_secs(2);

/// How often a queue is read in case etcd has lost an event: this long, and more for each ticket.
const RECHECK: Duration = Duration::from_secs(3);
const RECHECK_PER_TICKET: Duration = Duration::from_millis(10);
const RECHECKS_PER_SWEEP: usize = 64;

/// Names a watch on the session's stream. None is used twice.
pub(crate) type WatchId = i64;

/// The watch on the session's own keys.
pub(crate) const OWN_WATCH: WatchId = 1;

/// What is to be sent on the watch stream.
pub(crate) enum Order {
    Watch(WatchId, Name),
    Cancel(WatchId),
}

#[derive(Default)]
pub(crate) struct Waits {
    queues: HashMap<Name, Watched>,
    names: HashMap<WatchId, Name>,
    watches_made: i64,
    pub orders: Vec<Order>,
    /// The queues to read.
    pub due: HashSet<Name>,
}

struct Watched {
    view: View,
    watch: WatchId,
    used: Instant,
    checked: Instant,
}

impl Waits {
    pub fn view(&self, name: &Name) -> Option<&View> {
        self.queues.get(name).map(|queue| &queue.view)
    }

    pub fn name(&self, watch: WatchId) -> Option<Name> {
        self.names.get(&watch).cloned()
    }

    /// Makes sure that a queue has a view and a watch.
    pub fn enter(&mut self, name: &Name) {
        let now = Instant::now();
        let queue = self.queues.entry(name.clone()).or_insert_with(|| {
            self.watches_made += 1;
            let watch = OWN_WATCH + self.watches_made;
            self.names.insert(watch, name.clone());
            self.orders.push(Order::Watch(watch, name.clone()));
            Watched { view: View::default(), watch, used: now, checked: now }
        });
        queue.used = now;
    }

    /// Changes a queue's view, if it has one, and returns what follows for its waiting tickets.
    pub fn update(&mut self, name: &Name, change: impl FnOnce(&mut View)) -> Vec<News> {
        let Some(Watched { view, .. }) = self.queues.get_mut(name) else { return Vec::new() };
        change(view);
        let news = view.settle();
        if view.needs_read() {
            self.due.insert(name.clone());
        } else {
            // A read that was asked for while the last one was under way is not needed now.
            self.due.remove(name);
        }
        news
    }

    /// Orders every watch anew, for a new stream.
    pub fn rewatch(&mut self) {
        self.queues.values_mut().for_each(|queue| queue.view.watched(None));
        self.orders = self.names.iter().map(|(&id, name)| Order::Watch(id, name.clone())).collect();
    }

    /// Drops the watches that have lingered, and makes due the queues longest unchecked.
    pub fn sweep(&mut self) {
        let (now, mut overdue) = (Instant::now(), Vec::new());
        for (_, idle) in
            (self.queues).extract_if(|_, q| !q.view.is_waiting() && now >= q.used + LINGER)
        {
            self.names.remove(&idle.watch);
            self.orders.push(Order::Cancel(idle.watch));
        }
        self.queues.shrink_to(self.queues.len() * 2 + SPARE);
        self.names.shrink_to(self.names.len() * 2 + SPARE);
        for (name, queue) in self.queues.iter_mut().filter(|(_, queue)| queue.view.is_waiting()) {
            queue.used = now;
            if now >= queue.checked + RECHECK + RECHECK_PER_TICKET * queue.view.len() as u32 {
                overdue.push((name, &mut queue.checked));
            }
        }
        overdue.sort_unstable_by_key(|(_, checked)| **checked);
        for (name, checked) in overdue.into_iter().take(RECHECKS_PER_SWEEP) {
            *checked = now;
            self.due.insert(name.clone());
        }
    }
}
