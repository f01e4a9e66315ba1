//! `status`, `check`, `migrate` and `completions`.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::job::Job;
use crate::site::{STAY, Site};

on_every_backend!(status_shows_holders_and_waiters, check_measures_and_leaves_no_lock);

fn status_shows_holders_and_waiters(site: &Site) -> Result<()> {
    site.call("status a")?.expect(0).says("a is free");
    assert_eq!(site.status("")?, json!([]));
    let holder = site.start("run a", &format!("printf $POLYLOCK_TOKEN > token; {STAY}"))?;
    site.await_file("started")?;
    let waiter = site.start("run a --permits 3 --take 2", "true")?;
    site.await_queue("a", 1, 1)?;

    let (status, token) = (site.status("a")?, site.read("token")?);
    let (holds, waits) = (&status["holders"][0], &status["waiters"][0]);
    let host = polylock::Client::current().host;
    assert_eq!([&holds["token"], &holds["host"]], [&token, &host]);
    assert_eq!([&holds["pid"], &waits["pid"]], [holder.pid().as_raw(), waiter.pid().as_raw()]);
    assert_eq!([&waits["take"], &waits["permits"]], [2, 3]);
    let since = humantime::parse_rfc3339(holds["since"].as_str().context("no time")?)?;
    assert!(since.elapsed()? < crate::site::PATIENCE);
    assert_eq!(site.status("")?, json!([status]));

    let table = site.call("status")?.expect(0).stdout;
    let rows: Vec<Vec<_>> = table.lines().map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows[1][..5], ["a", "holds", "exclusive", &host, &holder.pid().to_string()]);
    assert_eq!((rows[1].last(), rows[2][1]), (Some(&&*token), "waits"));
    Ok(())
}

fn check_measures_and_leaves_no_lock(site: &Site) -> Result<()> {
    let ended = site.call("check")?.says("3s, granted as asked").says("to lock and release");
    // What it finds depends on the release of the server.
    let code = if ended.stdout.contains("Unsafe:") { 78 } else { 0 };
    ended.expect(code);
    assert_eq!(site.status("")?, json!([]));
    Ok(())
}

#[test]
fn names_and_values_cannot_act_on_a_terminal() -> Result<()> {
    let (site, text) = (Site::new()?, "é\x1b[2J\u{9b}31m\r\n\x7f\u{202e}\u{e0041}");
    let config = polylock::config::Loader::new([("", ""); 0]).file(site.path("polylock.toml"));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _leader = runtime
        .block_on(async { config.load()?.connect().await?.election(text).campaign(text).await })?;

    let status = site.status("")?;
    assert_eq!([&status[0]["name"], &status[0]["holders"][0]["value"]], [text, text]);
    for (before, after, lines) in [
        ("status", "", 2),
        ("status --json", "", 1),
        ("run --no-wait", "-- true", 1),
        ("release --force", "", 1),
    ] {
        let mut command = site.polylock(before);
        let ended = Job::start(command.arg(text).args(after.split_whitespace()))?.wait()?;
        let shown = ended.stdout + &ended.stderr;
        assert!(shown.chars().all(|c| matches!(c, ' '..='~' | 'é' | '\n')), "{shown:?}");
        assert!(shown.contains('é') && shown.lines().count() == lines, "{shown:?}");
    }
    Ok(())
}

/// A site that moves its locks from `old` to `new`, and the flag that gives the config to do so.
fn migrating() -> Result<(Site, &'static str)> {
    let site = Site::new()?;
    site.write("polylock.toml", "url = 'file:old'")?;
    site.write("both.toml", "url = 'file:new'\nmigrate_from.url = 'file:old'")?;
    Ok((site, "--config both.toml"))
}

#[test]
fn migrate_leads_through_the_steps_and_tokens_rise() -> Result<()> {
    let (site, both) = migrating()?;
    let step = |flags: &str| -> Result<Value> {
        let json = site.call(&format!("migrate status --json {flags}"))?.expect(0).stdout;
        Ok(serde_json::from_str::<Value>(&json)?["step"].take())
    };
    let token = |flags: &str| -> Result<i64> {
        Ok(site
            .run(&format!("run b {flags}"), "printf $POLYLOCK_TOKEN")?
            .expect(0)
            .stdout
            .parse()?)
    };
    site.call("migrate status")?.expect(0).says("no migration");
    site.call("migrate cut-over")?.expect(78).says("migrate_from");

    let old_only = site.hold("run a")?;
    let mut tokens = vec![token("")?, token(both)?];
    assert!(!site.is_free(&format!("a {both}"))?);
    assert_eq!(step(both)?, "roll_out_both");
    site.call(&format!("migrate cut-over {both}"))?.expect(78);
    site.run("run b --url file:new", "true")?.expect(78);

    site.stop()?;
    old_only.wait()?.expect(0);
    site.call(&format!("migrate cut-over {both}"))?.expect(0);
    assert_eq!(step(both)?, "done");
    tokens.extend([token(both)?, token("--url file:new")?]);
    assert!(tokens.is_sorted_by(|a, b| a < b), "{tokens:?}");
    Ok(())
}

#[test]
fn migrate_abandon_frees_the_new_backend() -> Result<()> {
    let (site, both) = migrating()?;
    assert!(site.is_free(&format!("a {both}"))? && !site.is_free("a --url file:new")?);
    site.call(&format!("migrate abandon {both}"))?.expect(0);
    assert!(site.is_free("a --url file:new")?);
    Ok(())
}

#[test]
fn completions_need_no_config_and_bash_reads_its_own() -> Result<()> {
    let site = Site::new()?;
    std::fs::remove_file(site.path("polylock.toml"))?;
    for shell in ["zsh", "fish"] {
        site.call(&format!("completions {shell}"))?.expect(0).says("min-hold");
    }
    let script = r#"eval "$(polylock completions bash)"; COMP_WORDS=(polylock run --min)
                    COMP_CWORD=2; _polylock polylock --min run; echo "${COMPREPLY[@]}""#;
    let ended = Job::start(site.program("bash").args(["-c", script]))?.wait()?;
    assert_eq!(ended.stdout, "--min-hold\n");
    Ok(())
}
