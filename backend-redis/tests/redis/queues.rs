//! Queues that are longer, and names that are more, than one call handles.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use polylock_api::{Guard, Locks, Settings};
use polylock_conformance::proxy::Proxy;
use polylock_conformance::servers::{Redis, Setup};
use polylock_conformance::{Link, LinkFault};

use crate::client::{Client, SHARED, SHORT, soon, until, waiter};

const MANY: usize = 2500;

async fn hold_many(locks: &Locks) -> Result<Vec<Guard>> {
    Ok(try_join_all((0..MANY).map(|n| locks.lock(format!("order:{n}")).into_future())).await?)
}

fn fields(client: &Client) -> Result<i64> {
    Ok(SHARED.command(&["HLEN", &client.key()])?.int().unwrap_or(-1))
}

#[tokio::test]
async fn a_listing_takes_many_pages_and_released_names_leave_nothing() -> Result<()> {
    let client = Client::of(SHARED.primary().address()).eager();
    let locks = client.connect().await?;
    let base = fields(&client)?;
    let guards = hold_many(&locks).await?;
    let odd = locks.lock_all(["o*", "o?x", "o[r]", "o\\"]).await?;

    assert_eq!(locks.list("order:").await?.len(), MANY);
    for prefix in ["o*", "o?", "o[", "o\\"] {
        assert_eq!(locks.list(prefix).await?.len(), 1, "{prefix} is no pattern");
    }
    try_join_all(guards.into_iter().map(Guard::release)).await?;
    odd.release().await?;
    assert_eq!(fields(&client)?, base);
    Ok(())
}

#[tokio::test]
async fn the_tickets_of_a_dead_client_are_swept_away() -> Result<()> {
    let (proxy, client) =
        (Proxy::to(SHARED.primary().address())?, Client::of(SHARED.primary().address()));
    let survivor = client.connect().await?;
    let base = fields(&client)?;
    let doomed = Client { options: Client::of(proxy.address()).options, ..client.clone() };
    let doomed = doomed.connect().await?;
    let _guards = hold_many(&doomed).await?;
    let _readers = try_join_all((0..MANY).map(|_| doomed.read("shared").into_future())).await?;
    let next = waiter(&survivor, "shared").await?;

    proxy.fail(LinkFault::Reset);
    soon("granted", next).await???.release().await?;
    until("swept", async || Ok(fields(&client)? == base)).await
}

#[tokio::test]
async fn a_dead_reader_that_a_live_one_joins_is_swept_away_too() -> Result<()> {
    let (proxy, client) =
        (Proxy::to(SHARED.primary().address())?, Client::of(SHARED.primary().address()).eager());
    let survivor = client.connect().await?;
    let _bulk = hold_many(&survivor).await?;
    let doomed = Client::of(proxy.address()).eager().options;
    let settings = Settings { lease: SHORT, ..client.settings.clone() };
    let doomed = Client { options: doomed, settings }.connect().await?;
    let names: Vec<_> = (0..200).map(|n| n.to_string()).collect();
    let _dead = try_join_all(names.iter().map(|name| doomed.read(name).into_future())).await?;
    let last = doomed.lock("last").await?;
    let next = waiter(&survivor, last.name()).await?;

    // A session's own waits are freed at the start of a sweep.
    proxy.fail(LinkFault::Reset);
    let _next = soon("granted", next).await???;
    try_join_all(names.iter().map(|name| survivor.read(name).run(async |_| ()))).await?;
    Ok(soon("granted", survivor.lock_all(&names)).await??.release().await?)
}

#[tokio::test]
async fn more_readers_than_one_call_grants_all_get_in() -> Result<()> {
    let client = Client::of(SHARED.primary().address()).eager();
    let (one, other) = (client.connect().await?, client.connect().await?);
    let writer = one.lock("a").await?;
    let readers: Vec<_> =
        (0..MANY * 2).map(|_| tokio::spawn(other.read("a").into_future())).collect();
    until("queued", async || Ok(one.status("a").await?.waiters.len() == MANY * 2)).await?;
    writer.release().await?;
    let readers = soon("granted", try_join_all(readers)).await??;
    assert!(readers.iter().all(|reader| reader.as_ref().is_ok_and(Guard::is_held)));
    Ok(())
}

#[tokio::test]
async fn a_hand_off_takes_the_same_calls_however_long_the_queue() -> Result<()> {
    let redis = Redis::start(&Setup::default())?;
    let client = Client::of(redis.primary().address()).eager();
    let (one, other) = (client.connect().await?, client.connect().await?);
    let commands =
        || anyhow::Ok(redis.primary().redis_info("total_commands_processed")?.parse::<u64>()?);
    let mut costs = Vec::new();
    for (name, length) in [("short", 3), ("long", MANY)] {
        let guard = one.lock(name).await?;
        let next = waiter(&other, name).await?;
        // A candidate has a ticket to itself.
        let campaign =
            |n: usize| tokio::spawn(one.election(name).campaign(n.to_string()).into_future());
        let _behind: Vec<_> = (0..length).map(campaign).collect();
        until("queued", async || Ok(one.status(name).await?.waiters.len() > length)).await?;
        let values = one.status(name).await?.waiters.into_iter().filter_map(|it| it.value);
        assert!(values.eq((0..length).map(|n| n.to_string())), "the pages are in order");

        let before = commands()?;
        guard.release().await?;
        let next = soon("granted", next).await???;
        costs.push((commands()? - before, next));
    }
    // Each client's heartbeat may have come between.
    assert!(costs[1].0 <= costs[0].0 + 12, "{costs:?}");
    Ok(())
}

#[tokio::test]
async fn a_lone_caller_gets_a_socket_on_its_own_runtime() -> Result<()> {
    let proxy = Proxy::to(SHARED.primary().address())?;
    let locks = Client::of(proxy.address()).eager().connect().await?;
    locks.lock("a").await?.release().await?;
    assert_eq!(proxy.traffic().connections, 2, "one lock earns none");

    let mut last = None;
    for _ in 0..200 {
        let guard = locks.lock("a").await?;
        assert!(last.replace(guard.token()) < last);
        guard.release().await?;
    }
    assert!(proxy.traffic().connections > 2);
    Ok(())
}

#[test]
fn a_caller_whose_runtime_has_no_sockets_is_served_all_the_same() -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(async {
        let locks = Client::of(SHARED.primary().address()).eager().connect().await?;
        for _ in 0..20 {
            locks.lock("a").timeout(Duration::from_secs(30)).await?.release().await?;
        }
        assert!(!locks.status("a").await?.is_held());
        Ok(())
    })
}

#[tokio::test]
async fn closing_with_a_few_locks_frees_them_without_a_sweep() -> Result<()> {
    let redis = Redis::start(&Setup::default())?;
    let client = Client::of(redis.primary().address()).eager();
    let (one, other) = (client.connect().await?, client.connect().await?);
    let _guards = one.lock_all(["a", "b"]).await?;
    let next = waiter(&other, "a").await?;

    one.close().await?;
    let _next = soon("granted", next).await???;
    assert!(other.lock("b").try_now().await?.is_some());
    assert!(!redis.command(&["INFO", "commandstats"])?.text().contains("hscan"));
    Ok(())
}
