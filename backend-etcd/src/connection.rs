//! The choice of a member. All calls and watches use one, and move on together when it fails.

use std::sync::Arc;
use std::time::Duration;

use etcd_client::{GetOptions, GetResponse, Txn, TxnResponse};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use polylock_api::{Address, Error, ErrorKind, Result, Settings};
use tokio::sync::{OnceCell, watch};
use tokio::time::timeout;

use crate::error::{Failure, Remedy};
use crate::layout::Keys;
use crate::member::{Member, within};

/// How long a member has to answer before the next is tried as well.
const HEAD_START: Duration = Duration::from_millis(150);

pub(crate) struct Connection {
    pub endpoints: Vec<Address>,
    pub settings: Settings,
    pub keys: Keys,
    current: watch::Sender<Arc<Choice>>,
}

/// One search for a member, whose result all calls share until one of them gives it up.
struct Choice {
    /// The endpoint to try first.
    first: usize,
    found: OnceCell<Result<(usize, Arc<Member>)>>,
}

impl Choice {
    fn starting_at(first: usize) -> Arc<Self> {
        Arc::new(Self { first, found: OnceCell::new() })
    }
}

impl Connection {
    pub fn new(endpoints: Vec<Address>, settings: Settings) -> Self {
        let (keys, current) = (Keys::new(&settings.namespace), Choice::starting_at(0));
        Self { endpoints, settings, keys, current: watch::Sender::new(current) }
    }

    pub async fn get(&self, key: &[u8], options: GetOptions) -> Result<GetResponse> {
        let options = &options;
        self.call(|member| async move { Ok(member.kv().get(key, Some(options.clone())).await?) })
            .await
    }

    pub async fn delete(&self, key: &[u8]) -> Result<()> {
        self.call(|member| async move { Ok(member.kv().delete(key, None).await?) }).await.map(drop)
    }

    pub async fn txn(&self, txn: impl Fn() -> Txn) -> Result<TxnResponse> {
        let txn = &txn;
        self.call(|member| async move { Ok(member.kv().txn(txn()).await?) }).await
    }

    /// Makes a call in bounded time. It is repeated only if etcd refused its auth token.
    pub async fn call<T, F>(&self, call: impl Fn(Arc<Member>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let bounded = |member, _| within(self.settings.patience(), call(member));
        let answer = match self.attempt(bounded).await {
            Err(Failure { remedy: Remedy::LogIn, .. }) => self.attempt(bounded).await,
            answer => answer,
        };
        answer.map_err(|failure| failure.error)
    }

    /// Follows a stream for as long as calls use its member. A stream cannot tell silence from
    /// calm, but a heartbeat can.
    pub async fn follow<T, F>(&self, follow: impl FnOnce(Arc<Member>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let followed = self.attempt(|member, choice| async move {
            let mut current = self.current.subscribe();
            tokio::select! {
                answer = follow(member) => answer,
                _ = current.wait_for(|current| !Arc::ptr_eq(current, &choice)) => {
                    Err(Failure::unavailable("the client has left the member"))
                }
            }
        });
        followed.await.map_err(|failure| failure.error)
    }

    async fn attempt<T, F>(
        &self,
        call: impl FnOnce(Arc<Member>, Arc<Choice>) -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let choice = self.current.borrow().clone();
        let found = choice.found.get_or_init(|| self.search(choice.first)).await.clone();
        let (index, member) = found.inspect_err(|_| self.give_up(&choice, choice.first))?;
        call(member, choice.clone()).await.inspect_err(|failure| match failure.remedy {
            Remedy::Stay => {}
            Remedy::LogIn => self.give_up(&choice, index),
            Remedy::Move => self.give_up(&choice, index + 1),
        })
    }

    fn give_up(&self, choice: &Arc<Choice>, next: usize) {
        self.current.send_if_modified(|current| {
            let is_current = Arc::ptr_eq(current, choice);
            if is_current {
                *current = Choice::starting_at(next);
            }
            is_current
        });
    }

    /// Finds a member that can serve. Failing that, a refusal says more than an outage does.
    async fn search(&self, first: usize) -> Result<(usize, Arc<Member>)> {
        let count = self.endpoints.len();
        let mut untried = (first..first + count).map(|turn| turn % count);
        let mut dials = FuturesUnordered::new();
        let mut cause = Error::new(ErrorKind::Unavailable, "no member answers");
        loop {
            dials.extend(untried.next().map(|index| async move {
                (index, Member::dial(&self.endpoints[index], &self.settings).await)
            }));
            let Ok(next) = timeout(HEAD_START, dials.next()).await else { continue };
            let Some((index, dialled)) = next else { return Err(cause) };
            let address = &self.endpoints[index];
            match dialled {
                Ok(member) => {
                    tracing::debug!(%address, "using this etcd member");
                    return Ok((index, Arc::new(member)));
                }
                Err(Failure { error, .. }) => {
                    tracing::debug!(%address, cause = error.message(), "cannot use this member");
                    if cause.kind() == ErrorKind::Unavailable {
                        cause = error;
                    }
                }
            }
        }
    }
}
