//! One connection to one member. Requests go out in the order of the calls, without waiting for
//! replies, and the server carries them out in that order.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use parking_lot::Mutex;
use polylock_api::{Error, ErrorKind, Result};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::dial::{Stream, broken};
use super::jute::{Reader, Writer};
use super::{Code, Request};

/// The xid of a watch's notification.
const NOTIFICATION: i32 = -1;
/// What the read buffer has room for at least, and shrinks back to.
const READ_BYTES: usize = 16 * 1024;

/// A watch that has fired.
#[derive(Debug)]
pub(crate) struct Event {
    pub change: Change,
    pub path: String,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Change {
    Deleted,
    Data,
    Children,
}

/// The events of one connection. They end when it does, and so do its watches.
pub(crate) type Events = mpsc::UnboundedReceiver<Event>;

/// Dropping it hangs up, and leaves the session open.
pub(crate) struct Connection {
    shared: Arc<Shared>,
    events: Mutex<Option<Events>>,
    task: AbortHandle,
}

struct Shared {
    traffic: Mutex<Traffic>,
    wake_writer: Notify,
    /// The greatest zxid in any reply.
    seen: AtomicI64,
}

type Answer = Result<Result<Vec<u8>, Code>>;

struct Traffic {
    unwritten: Writer,
    awaited: VecDeque<(i32, oneshot::Sender<Answer>)>,
    xid: i32,
    /// Since when the member has owed a reply and sent nothing.
    quiet_since: Instant,
    failure: Option<Error>,
}

impl Connection {
    /// Takes over a stream after its handshake. It fails once the member has owed a reply for
    /// `patience`, as one does that is frozen or cut off from its leader.
    pub(super) fn start(stream: Stream, patience: Duration, seen: i64) -> Self {
        let traffic = Mutex::new(Traffic {
            unwritten: Writer::default(),
            awaited: VecDeque::new(),
            xid: 0,
            quiet_since: Instant::now(),
            failure: None,
        });
        let shared = Arc::new(Shared { traffic, wake_writer: Notify::new(), seen: seen.into() });
        let (sender, events) = mpsc::unbounded_channel();
        let task = tokio::spawn(shared.clone().run(stream, sender, patience)).abort_handle();
        Self { shared, events: Mutex::new(Some(events)), task }
    }

    /// Queues the request now, whether or not the reply is ever awaited.
    pub fn send<T>(&self, request: Request<T>) -> Pending<T> {
        let (sender, answer) = oneshot::channel();
        let traffic = &mut *self.shared.traffic.lock();
        if let Some(failure) = &traffic.failure {
            let _ = sender.send(Err(failure.clone()));
        } else {
            if traffic.awaited.is_empty() {
                traffic.quiet_since = Instant::now();
            }
            traffic.xid = traffic.xid.checked_add(1).unwrap_or(1);
            traffic.awaited.push_back((traffic.xid, sender));
            let Request { op, body: Writer(body), .. } = &request;
            traffic.unwritten.length(8 + body.len()).int(traffic.xid).int(*op).raw(body);
            self.shared.wake_writer.notify_one();
        }
        Pending { answer, parse: request.parse }
    }

    /// Only the first call gets them.
    pub fn take_events(&self) -> Option<Events> {
        self.events.lock().take()
    }

    pub fn failure(&self) -> Option<Error> {
        self.shared.traffic.lock().failure.clone()
    }

    /// Gives the connection up, so that the session moves to another member.
    pub fn abandon(&self, cause: Error) {
        self.task.abort();
        self.shared.fail(cause);
    }

    /// How far a member must have come to take the session over.
    pub fn seen(&self) -> i64 {
        self.shared.seen.load(Relaxed)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.abandon(hung_up());
    }
}

impl Shared {
    async fn run(
        self: Arc<Self>,
        stream: Stream,
        events: mpsc::UnboundedSender<Event>,
        patience: Duration,
    ) {
        let (input, output) = tokio::io::split(stream);
        // Reading comes before the timer, so that a pause of this process is not taken for silence.
        let Err(cause) = tokio::select! {
            biased;
            failed = self.write(output) => failed,
            failed = self.read(input, &events) => failed,
            failed = self.silence(patience) => failed,
        };
        self.fail(cause);
    }

    async fn write(&self, mut output: impl AsyncWrite + Unpin) -> Result<Infallible> {
        loop {
            self.wake_writer.notified().await;
            let Writer(bytes) = std::mem::take(&mut self.traffic.lock().unwritten);
            output.write_all(&bytes).await.map_err(broken)?;
            output.flush().await.map_err(broken)?;
        }
    }

    async fn read(
        &self,
        mut input: impl AsyncRead + Unpin,
        events: &mpsc::UnboundedSender<Event>,
    ) -> Result<Infallible> {
        let mut buffer = Vec::new();
        loop {
            buffer.reserve(READ_BYTES);
            if input.read_buf(&mut buffer).await.map_err(broken)? == 0 {
                return Err(hung_up());
            }
            self.traffic.lock().quiet_since = Instant::now();
            let (mut frames, mut unread) = (Reader(&buffer), buffer.len());
            while let Some(frame) = frames.bytes() {
                self.receive(Reader(frame), events).unwrap_or_else(|| Err(malformed()))?;
                unread = frames.0.len();
            }
            buffer.drain(..buffer.len() - unread);
            if buffer.is_empty() {
                buffer.shrink_to(4 * READ_BYTES);
            }
        }
    }

    /// `None` if the frame is not what the protocol allows here.
    fn receive(
        &self,
        mut frame: Reader<'_>,
        events: &mpsc::UnboundedSender<Event>,
    ) -> Option<Result<()>> {
        let (xid, zxid, code) = (frame.int()?, frame.long()?, Code(frame.int()?));
        if code.is_fatal() {
            return Some(Err(code.into()));
        }
        if xid == NOTIFICATION {
            let (change, _state, path) = (frame.int()?, frame.int()?, frame.text()?);
            let change = match change {
                2 => Change::Deleted,
                3 => Change::Data,
                4 => Change::Children,
                _ => return Some(Ok(())),
            };
            let _ = events.send(Event { change, path });
        } else {
            self.seen.fetch_max(zxid, Relaxed);
            let (_, sender) = self.traffic.lock().awaited.pop_front_if(|(next, _)| *next == xid)?;
            let _ = sender.send(Ok(if code.0 == 0 { Ok(frame.0.to_vec()) } else { Err(code) }));
        }
        Some(Ok(()))
    }

    async fn silence(&self, patience: Duration) -> Result<Infallible> {
        loop {
            let quiet = {
                let traffic = self.traffic.lock();
                traffic.awaited.front().map(|_| traffic.quiet_since.elapsed()).unwrap_or_default()
            };
            if quiet >= patience {
                return Err(silent(patience));
            }
            tokio::time::sleep(patience - quiet).await;
        }
    }

    fn fail(&self, cause: Error) {
        let traffic = &mut *self.traffic.lock();
        let cause = traffic.failure.get_or_insert(cause);
        for (_, sender) in traffic.awaited.drain(..) {
            let _ = sender.send(Err(cause.clone()));
        }
    }
}

/// A reply to come. The outer error is the connection's, and leaves the outcome unknown.
pub(crate) struct Pending<T> {
    answer: oneshot::Receiver<Answer>,
    parse: fn(&mut Reader<'_>) -> Option<T>,
}

impl<T> Future for Pending<T> {
    type Output = Result<Result<T, Code>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let answer = ready!(Pin::new(&mut self.answer).poll(context));
        Poll::Ready(match answer.unwrap_or_else(|_| Err(hung_up()))? {
            Ok(body) => (self.parse)(&mut Reader(&body)).map(Ok).ok_or_else(malformed),
            Err(code) => Ok(Err(code)),
        })
    }
}

pub(super) fn hung_up() -> Error {
    Error::new(ErrorKind::Unavailable, "the member closed the connection")
}

pub(super) fn silent(patience: Duration) -> Error {
    Error::new(ErrorKind::Unavailable, format!("no reply from the member in {patience:?}"))
}

pub(super) fn malformed() -> Error {
    Error::new(ErrorKind::Unavailable, "the reply is not in ZooKeeper's protocol")
}
