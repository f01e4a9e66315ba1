//! The scenarios whose clients are all in this process, by theme.

use super::Scenario;

/// Every scenario that needs only a [`Subject`](crate::Subject).
pub fn scenarios() -> Vec<Scenario> {
    vec![Scenario::new("try-is-refused", "A held name is busy.", |cx| {
        Box::pin(async move {
            let [a, b] = cx.clients().await?;
            let _held = a.lock("a").await?;
            anyhow::ensure!(b.lock("a").try_now().await?.is_none(), "two holders");
            Ok(())
        })
    })]
}
