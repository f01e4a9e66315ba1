//! The live clients of a migration, and which of them stand in the way of its steps.

use std::collections::HashSet;
use std::fmt;

use polylock_api::{Client, Result, Role};
use serde::Serialize;

use super::refusal;

/// How many processes a message names.
const NAMED: usize = 3;

/// The processes that have a session, by the backends that they use.
#[derive(Clone, Debug, Default, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Fleet {
    /// They use the old backend without the new one.
    pub old_only: Vec<Client>,
    /// They take each lock on both.
    pub migrating: Vec<Client>,
    /// They use the new backend without the old one.
    pub new_only: Vec<Client>,
}

impl Fleet {
    /// Sorts the clients of the two namespaces. `to` is the id of the new one.
    pub(super) fn of(old: Vec<Client>, new: Vec<Client>, to: &str) -> Self {
        let leaving: HashSet<_> =
            old.iter().filter(|it| target(it).is_some()).map(process).collect();
        // One that arrives and is not seen to leave comes from some other backend.
        let (arriving, new_only): (Vec<_>, _) =
            lockers(new).partition(|it| is_arriving(it) && leaving.contains(&process(it)));
        let arriving: HashSet<_> = arriving.iter().map(process).collect();
        // One that names another target may only spell it differently, and is then seen there.
        let (migrating, old_only) = lockers(old).partition(|client| {
            target(client).is_some_and(|it| it == to || arriving.contains(&process(client)))
        });
        Self { old_only, migrating, new_only }.distinct()
    }

    /// Sorts the clients of a namespace that is being left.
    pub(super) fn of_old(clients: Vec<Client>) -> Self {
        let (migrating, old_only) = lockers(clients).partition(|client| target(client).is_some());
        Self { old_only, migrating, ..Self::default() }.distinct()
    }

    /// Sorts the clients of a namespace that is being moved to.
    pub(super) fn of_new(clients: Vec<Client>) -> Self {
        let (migrating, new_only) = lockers(clients).partition(is_arriving);
        Self { migrating, new_only, ..Self::default() }.distinct()
    }

    /// Refuses a cut-over that would leave some client behind.
    pub(super) fn check_ready(&self) -> Result<()> {
        let cure = "roll out the config with [migrate_from] first. A client that has died counts \
                    until its lease ends";
        refuse_any(&self.old_only, "cannot cut over while old-only clients are live", cure)?;
        let cure = "they have no session on the backend that [migrate_from] names here: check that \
                    it is the one that they are leaving";
        refuse_any(&self.new_only, "cannot cut over while new-only clients are live", cure)
    }

    /// Refuses to abandon a migration that its clients would open again.
    pub(super) fn check_rolled_back(&self) -> Result<()> {
        let cause = "cannot abandon the migration while clients are migrating";
        refuse_any(&self.migrating, cause, "roll out the old config first")
    }

    /// Refuses to reserve the namespace `id` while it has `clients` of its own.
    pub(super) fn check_vacant(clients: Vec<Client>, id: &str) -> Result<()> {
        // The asker's own session on the old side shows, however differently the two are spelled.
        if clients.iter().any(|client| target(client) == Some(id)) {
            return Err(refusal(format!("`url` and [migrate_from] both lead to {id}")));
        }
        let others = clients.into_iter().filter(|client| !is_arriving(client));
        let Self { old_only, migrating, .. } = Self::of_old(others.collect());
        // They take the two backends in the opposite order, which could deadlock.
        let cause = format!("clients are still migrating away from {id}");
        refuse_any(&migrating, &cause, "finish that migration first")?;
        let cure = "check that `url` is the new backend and [migrate_from] the old one, or \
                    migrate to another namespace";
        refuse_any(&old_only, &format!("cannot migrate to {id}, which is in use"), cure)
    }

    fn distinct(mut self) -> Self {
        for clients in [&mut self.old_only, &mut self.migrating, &mut self.new_only] {
            clients.sort_by(|a, b| process(a).cmp(&process(b)));
            clients.dedup_by(|a, b| process(a) == process(b));
        }
        self
    }
}

impl fmt::Display for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} old-only", self.old_only.len())?;
        if !self.old_only.is_empty() {
            write!(f, " ({})", names(&self.old_only))?;
        }
        write!(f, ", {} migrating, {} new-only", self.migrating.len(), self.new_only.len())
    }
}

/// What the sessions of one process have in common.
pub(super) fn process(client: &Client) -> (&str, u32) {
    (&client.host, client.pid)
}

/// The new namespace, for a client of the old one.
pub(super) fn target(client: &Client) -> Option<&str> {
    match &client.role {
        Some(Role::Leaving { to } | Role::Operator { to: Some(to) }) => Some(to),
        _ => None,
    }
}

fn is_arriving(client: &Client) -> bool {
    client.role == Some(Role::Arriving)
}

/// Leaves out the operators, who take no locks.
fn lockers(clients: Vec<Client>) -> impl Iterator<Item = Client> {
    clients.into_iter().filter(|client| !matches!(client.role, Some(Role::Operator { .. })))
}

fn refuse_any(clients: &[Client], cause: &str, cure: &str) -> Result<()> {
    if clients.is_empty() {
        return Ok(());
    }
    Err(refusal(format!("{cause} ({}): {cure}", names(clients))))
}

fn names(clients: &[Client]) -> String {
    let name = |client: &Client| format!("{} pid {}", client.host.escape_debug(), client.pid);
    let more = (clients.len() > NAMED).then(|| format!("{} more", clients.len() - NAMED));
    clients.iter().take(NAMED).map(name).chain(more).collect::<Vec<_>>().join(", ")
}
