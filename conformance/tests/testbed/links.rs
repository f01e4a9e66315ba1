//! What each fault of a link does to the bytes.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use polylock_conformance::proxy::Proxy;
use polylock_conformance::servers::eventually;
use polylock_conformance::{Link, LinkFault};

/// What became of one byte.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Arrives,
    Held,
    Lost,
}

/// A proxy, and the client's and the server's end of a connection through it.
fn connection() -> Result<(Proxy, TcpStream, TcpStream)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let proxy = Proxy::to(listener.local_addr()?)?;
    let client = TcpStream::connect(proxy.address())?;
    Ok((proxy, client, listener.accept()?.0))
}

fn read(stream: &mut TcpStream, wait: Duration) -> std::io::Result<()> {
    stream.set_read_timeout(Some(wait))?;
    stream.read_exact(&mut [0])
}

const LONG: Duration = Duration::from_secs(30);

#[test]
fn each_fault_strikes_its_own_direction() -> Result<()> {
    use Fate::*;
    let cases = [
        (LinkFault::Silence, [Lost, Lost]),
        (LinkFault::DropRequests, [Lost, Arrives]),
        (LinkFault::DropReplies, [Arrives, Lost]),
        (LinkFault::HoldRequests, [Held, Arrives]),
        (LinkFault::HoldReplies, [Arrives, Held]),
    ];
    for (fault, fates) in cases {
        for (is_reply, fate) in [false, true].into_iter().zip(fates) {
            let (proxy, client, server) = connection()?;
            let (mut from, mut to) = if is_reply { (server, client) } else { (client, server) };
            proxy.fail(fault);
            from.write_all(b"x")?;
            if fate != Arrives {
                eventually("the fault bites", || {
                    ensure!(proxy.touched());
                    Ok(())
                })?;
                let quiet = read(&mut to, Duration::from_millis(30));
                assert!(quiet.is_err_and(|it| it.kind() == ErrorKind::WouldBlock), "{fault:?}");
                assert!(proxy.heal());
            }
            assert_eq!(read(&mut to, LONG).is_ok(), fate != Lost, "{fault:?}, reply: {is_reply}");
            assert!(!proxy.heal(), "{fault:?} touched what it should not");
        }
    }
    Ok(())
}

#[test]
fn a_reset_ends_connections_even_if_it_is_healed_at_once() -> Result<()> {
    let (proxy, mut client, _server) = connection()?;
    proxy.fail(LinkFault::Reset);
    assert!(proxy.heal());
    assert!(read(&mut client, LONG).is_err_and(|it| it.kind() == ErrorKind::ConnectionReset));
    Ok(())
}

#[test]
fn a_delay_makes_bytes_late() -> Result<()> {
    let (proxy, mut client, mut server) = connection()?;
    proxy.fail(LinkFault::Delay);
    let start = Instant::now();
    client.write_all(b"x")?;
    read(&mut server, LONG)?;
    assert!(start.elapsed() >= Duration::from_millis(50) && proxy.heal());
    Ok(())
}
