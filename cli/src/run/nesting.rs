//! A `run` inside a `run` of the same lock would wait for itself.

use polylock::{Client, Error, ErrorKind, Locks, Name, Result};

/// The locks of the enclosing runs, as `<encoded name>=<pid>@<host>` with spaces between.
pub const VARIABLE: &str = "POLYLOCK_HELD";

pub fn is_nested() -> bool {
    std::env::var_os(VARIABLE).is_some()
}

/// The value of [`VARIABLE`] for a command that this process runs under `name`.
pub fn held_with(name: &Name) -> String {
    let own = mark(name, &Client::current());
    std::env::var(VARIABLE).map_or(own.clone(), |outer| format!("{outer} {own}"))
}

/// Fails if an enclosing run holds `name`. The backend has the last word, since the name may be
/// another namespace's, and a daemon keeps its variables long after the run that started it.
pub async fn refuse_own(locks: &Locks, name: &Name) -> Result<()> {
    let held = std::env::var(VARIABLE).unwrap_or_default();
    let prefix = format!("{}=", name.encoded());
    let marks: Vec<_> = held.split(' ').filter(|mark| mark.starts_with(&prefix)).collect();
    if marks.is_empty() {
        return Ok(());
    }
    let mut holders = locks.status(name).await?.holders.into_iter().filter_map(|it| it.client);
    let Some(outer) = holders.find(|client| marks.contains(&mark(name, client).as_str())) else {
        return Ok(());
    };
    let message = format!(
        "already held by the enclosing `polylock run` (pid {}), so a nested one would wait for ever",
        outer.pid
    );
    Err(Error::new(ErrorKind::InvalidRequest, message).with_name(name))
}

fn mark(name: &Name, client: &Client) -> String {
    format!("{}={}@{}", name.encoded(), client.pid, Name::encode_prefix(&client.host))
}
