//! A migration by config, between two folders.

use std::path::Path;

use polylock::migrate::{Progress, Step};
use polylock::{Config, Locks, Result};
use serde_json::json;

use crate::site::assert_refused;

fn config(url: &Path, migrate_from: Option<&Path>) -> Config {
    let url_of = |folder: &Path| format!("url = 'file://{}'\n", folder.display());
    let old = migrate_from.map(|old| format!("[migrate_from]\n{}", url_of(old)));
    Config::from_toml(&(url_of(url) + &old.unwrap_or_default())).unwrap()
}

async fn status(config: &Config) -> Result<Progress> {
    let migration = config.migration().await?;
    let progress = migration.status().await;
    migration.close().await.and(progress)
}

#[tokio::test]
async fn a_fleet_moves_by_config() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (old, new) = (folder.path().join("old"), folder.path().join("new"));
    let configs = [config(&old, None), config(&new, Some(&old)), config(&new, None)];
    let [old_only, both, new_only] = &configs;
    let steps = async || {
        let [a, b, c] = [status(old_only).await?, status(both).await?, status(new_only).await?];
        Result::<_>::Ok([a.step, b.step, c.step])
    };
    let token = async |locks: &Locks| locks.lock("a").run(async |token| token).await;

    // A folder's tokens start from the clock, so those of the one made first are the lower.
    new_only.connect().await?.close().await?;
    let before = old_only.connect().await?;
    let mut tokens = vec![token(&before).await?];
    assert_eq!(steps().await?, [Step::Idle, Step::RollOutBoth, Step::Idle]);

    let during = both.connect().await?;
    let held = during.lock("a").await?;
    tokens.push(held.token());
    assert!(before.lock("a").try_now().await?.is_none());
    assert_refused(new_only.connect().await, "not cut over yet");
    before.close().await?;
    assert_eq!(steps().await?, [Step::NeedsBoth, Step::CutOver, Step::NeedsBoth]);

    assert_refused(new_only.migration().await?.cut_over().await, "[migrate_from]");
    both.migration().await?.cut_over().await?;
    assert_eq!(steps().await?, [Step::Left, Step::RollOutNew, Step::RollOutNew]);
    let after = new_only.connect().await?;
    assert!(after.lock("a").try_now().await?.is_none());
    held.release().await?;
    tokens.extend([token(&after).await?, token(&during).await?, token(&after).await?]);
    assert!(tokens.is_sorted_by(|a, b| a < b), "{tokens:?}");

    during.close().await?;
    assert_eq!(steps().await?, [Step::Left, Step::Done, Step::Done]);
    let progress = status(both).await?;
    assert!(progress.to_string().contains("Clients: 0 old-only, 0 migrating, 1 new-only\n"));
    let shown = serde_json::to_value(&progress).unwrap();
    assert_eq!((&shown["step"], &shown["old_only"]), (&json!("done"), &json!([])));
    Ok(())
}

#[tokio::test]
async fn a_folder_is_known_by_any_of_its_names() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let [old, new, alias] = ["old", "new", "alias"].map(|name| folder.path().join(name));
    std::fs::create_dir(&new).unwrap();
    std::os::unix::fs::symlink(&new, &alias).unwrap();

    let circular = config(&alias, Some(&new));
    assert_refused(circular.connect().await, "both lead to");
    let operator = circular.migration().await?;
    assert_refused(operator.cut_over().await, "both lead to");
    operator.close().await?;

    let _during = config(&alias, Some(&old)).connect().await?;
    let progress = config(&new, Some(&old)).migration().await?.cut_over().await?;
    assert_eq!((progress.step, progress.fleet.migrating.len()), (Step::RollOutNew, 1));
    Ok(())
}
