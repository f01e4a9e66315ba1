//! Writing a majority's token back to a node. Stamps that pile up share one call, as joins do.

use parking_lot::Mutex;
use polylock_api::{Error, FencingToken, Name, Result};
use redis::Value;
use tokio::sync::oneshot;

use crate::RedisLock;
use crate::error::unavailable;
use crate::layout::{queue_field, token_bytes};
use crate::reply::items;
use crate::route::Quorum;
use crate::store::operate;

const AT_ONCE: usize = 512;

/// The stamps that wait for one node. It is `None` while no task is sending them.
#[derive(Default)]
pub(crate) struct Stamps(Mutex<Option<Vec<Stamp>>>);

struct Stamp {
    /// The queue, the ticket's own token, and the agreed one.
    operands: [Vec<u8>; 3],
    answer: oneshot::Sender<Result<()>>,
}

/// Gives the ticket with the token `own` the token `agreed`, and keeps later ones above that.
pub(super) async fn stamp(
    node: &RedisLock,
    name: &Name,
    own: FencingToken,
    agreed: FencingToken,
) -> Result<()> {
    let (answer, answered) = oneshot::channel();
    let operands = [queue_field(name), token_bytes(own), token_bytes(agreed)];
    let start = || {
        tokio::spawn(send_all(node.clone()));
        Vec::new()
    };
    node.store().stamps.0.lock().get_or_insert_with(start).push(Stamp { operands, answer });
    answered.await.unwrap_or_else(|_| Err(Error::closed()))
}

async fn send_all(node: RedisLock) {
    while let Some(stamps) = node.store().stamps.next() {
        let (operands, answers): (Vec<_>, Vec<_>) =
            stamps.into_iter().map(|it| (it.operands, it.answer)).unzip();
        let call = node.call(async move |store| {
            let operands = Vec::from_iter(operands.into_iter().flatten());
            operate(&store.router.locate(0, Quorum::All).await?, ("stamp", operands)).await
        });
        let reply = call.await;
        for (index, answer) in answers.into_iter().enumerate() {
            let _ = answer.send(match reply.as_ref().map(|reply| items(reply)?.get(index)) {
                Ok(Some(Value::Int(1))) => Ok(()),
                Ok(_) => Err(unavailable("the ticket is gone")),
                Err(error) => Err(error.clone()),
            });
        }
    }
}

impl Stamps {
    /// The next that are still wanted. With `None`, the sending task must end.
    fn next(&self) -> Option<Vec<Stamp>> {
        let mut waiting = self.0.lock();
        waiting.as_mut()?.retain(|stamp| !stamp.answer.is_closed());
        waiting.take_if(|stamps| stamps.is_empty());
        waiting.as_mut().map(|stamps| stamps.drain(..stamps.len().min(AT_ONCE)).collect())
    }
}
