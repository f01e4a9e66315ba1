//! Carries the bytes of each connection, as the rules allow.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};

use super::Counters;
use super::rules::{Direction, Rules, Treatment};
use crate::LinkFault;

/// How many reads may wait in one direction before the sender is made to wait.
const BACKLOG: usize = 16_384;
/// How long a close trails bytes that were held, since a server may drop the requests of a client
/// that it knows to be gone.
const TRAIL: Duration = Duration::from_millis(250);
const REDIAL: Duration = Duration::from_millis(20);

pub(super) async fn serve(
    listener: TcpListener,
    upstream: SocketAddr,
    rules: watch::Receiver<Rules>,
    counters: Arc<Counters>,
) {
    loop {
        let Ok((client, source)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        counters.connections.fetch_add(1, SeqCst);
        counters.open.fetch_add(1, SeqCst);
        let relay = Relay {
            source,
            resets: rules.borrow().resets,
            rules: rules.clone(),
            counters: counters.clone(),
            gaps: Default::default(),
        };
        tokio::spawn(async move {
            relay.run(client, upstream).await;
            relay.counters.open.fetch_sub(1, SeqCst);
        });
    }
}

struct Relay {
    source: SocketAddr,
    /// The count of resets when the connection began.
    resets: u64,
    rules: watch::Receiver<Rules>,
    counters: Arc<Counters>,
    /// Whether bytes have been swallowed, by direction.
    gaps: [AtomicBool; 2],
}

struct Chunk {
    bytes: Vec<u8>,
    due: Instant,
}

impl Relay {
    async fn run(&self, mut client: TcpStream, upstream: SocketAddr) {
        if self.rules.borrow().fault(self.source) == Some(LinkFault::Reset) {
            self.touch();
            return reset(client);
        }
        let Ok(mut server) = self.dial(upstream).await else {
            self.until(|rules| rules.fault(self.source) != Some(LinkFault::Silence)).await;
            return reset(client);
        };
        let _ = (client.set_nodelay(true), server.set_nodelay(true));
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        let both = async {
            tokio::join!(
                self.carry(Direction::Request, from_client, to_server),
                self.carry(Direction::Reply, from_server, to_client),
            )
        };
        tokio::select! {
            biased;
            () = self.until(|rules| self.is_broken(rules)) => {
                reset(client);
                reset(server);
            }
            _ = both => {}
        }
    }

    async fn dial(&self, upstream: SocketAddr) -> std::io::Result<TcpStream> {
        let limit = Instant::now() + self.rules.borrow().patience;
        loop {
            match TcpStream::connect(upstream).await {
                Err(_) if Instant::now() < limit => tokio::time::sleep(REDIAL).await,
                connected => return connected,
            }
        }
    }

    fn is_broken(&self, rules: &Rules) -> bool {
        let resumes_after_gap = |direction| {
            self.gaps[direction as usize].load(SeqCst)
                && rules.treatment(self.source, direction) != Treatment::Swallow
        };
        rules.resets != self.resets
            || resumes_after_gap(Direction::Request)
            || resumes_after_gap(Direction::Reply)
    }

    /// Reading runs ahead of writing, so that held bytes outlive their sender and delays overlap.
    async fn carry(&self, direction: Direction, from: ReadHalf<'_>, to: WriteHalf<'_>) {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        tokio::join!(self.read(direction, from, sender), self.write(direction, receiver, to));
    }

    async fn read(&self, direction: Direction, mut from: ReadHalf<'_>, to: mpsc::Sender<Chunk>) {
        let count = match direction {
            Direction::Request => &self.counters.request_bytes,
            Direction::Reply => &self.counters.reply_bytes,
        };
        let mut buffer = vec![0; 16 * 1024];
        let mut greets = direction == Direction::Request;
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            if std::mem::take(&mut greets) {
                self.rules.borrow().amend_greeting(&mut buffer[..length]);
            }
            count.fetch_add(length as u64, SeqCst);
            let latency = self.rules.borrow().latency(self.source);
            if latency > self.rules.borrow().delay {
                self.touch();
            }
            let chunk = Chunk { bytes: buffer[..length].to_vec(), due: Instant::now() + latency };
            if to.send(chunk).await.is_err() {
                return;
            }
        }
    }

    async fn write(
        &self,
        direction: Direction,
        mut from: mpsc::Receiver<Chunk>,
        mut to: WriteHalf<'_>,
    ) {
        let treatment = |rules: &Rules| rules.treatment(self.source, direction);
        let mut released = None;
        while let Some(Chunk { bytes, due }) = from.recv().await {
            sleep_until(due).await;
            if treatment(&self.rules.borrow()) == Treatment::Hold {
                self.touch();
                self.until(|rules| treatment(rules) != Treatment::Hold).await;
                released = Some(Instant::now());
            }
            let passes = {
                let rules = self.rules.borrow();
                let swallows = treatment(&rules) == Treatment::Swallow;
                if swallows {
                    self.touch();
                    self.gaps[direction as usize].store(true, SeqCst);
                }
                !swallows && !self.is_broken(&rules)
            };
            if passes && to.write_all(&bytes).await.is_err() {
                return;
            }
        }
        self.until(|rules| treatment(rules) == Treatment::Pass).await;
        if let Some(released) = released {
            sleep_until(released + TRAIL).await;
        }
        let _ = to.shutdown().await;
    }

    /// Also returns when the proxy is dropped.
    async fn until(&self, condition: impl FnMut(&Rules) -> bool) {
        let _ = self.rules.clone().wait_for(condition).await;
    }

    fn touch(&self) {
        self.counters.touched.store(true, SeqCst);
    }
}

fn reset(stream: TcpStream) {
    let _ = stream.set_zero_linger();
}

/// Sleeps on a thread, because tokio's timer rounds up to whole milliseconds.
async fn sleep_until(due: Instant) {
    if due > Instant::now() {
        let sleep = move || std::thread::sleep(due.saturating_duration_since(Instant::now()));
        let _ = tokio::task::spawn_blocking(sleep).await;
    }
}
