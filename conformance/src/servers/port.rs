//! Ports that stay ours while their server is down.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;

use anyhow::{Context, Result};
use tokio::net::TcpSocket;

/// Below the ports that systems hand out to outgoing connections.
const RANGE: Range<u16> = 12_000..32_000;

/// A loopback TCP port that no other run takes until this is dropped. Nothing listens on it.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number is the reservation: it excludes other runs, does not get in
    /// the server's way, and ends with this process.
    _reservation: UdpSocket,
}

impl Port {
    /// Finds a free port.
    pub fn reserve() -> Result<Self> {
        (0..1000)
            .find_map(|_| Self::take(fastrand::u16(RANGE)).ok())
            .context("cannot find a free loopback port")
    }

    /// The port on `127.0.0.1`.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.address.port()
    }

    fn take(number: u16) -> std::io::Result<Self> {
        let address = (Ipv4Addr::LOCALHOST, number).into();
        let reservation = UdpSocket::bind(address)?;
        // The probe never listens, so a copy that a concurrent fork holds cannot block the server.
        let probe = TcpSocket::new_v4()?;
        probe.set_reuseaddr(true)?;
        probe.bind(address)?;
        Ok(Self { address, _reservation: reservation })
    }
}
