//! Which process made a connection, as Linux tells it.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::LazyLock;

/// Whether the process `pid` holds the socket with this inode.
pub(super) fn holds(pid: u32, inode: u32) -> bool {
    let socket = format!("socket:[{inode}]");
    let files = std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    files.flat_map(|file| std::fs::read_link(file.path())).any(|it| it.as_os_str() == &*socket)
}

/// The inode of the socket at `from` that is connected to `to`, unless it has been closed.
pub(super) fn socket(from: SocketAddr, to: SocketAddr) -> Option<u32> {
    static CAN_ASK: LazyLock<bool> = LazyLock::new(|| ask_about_our_own().is_some());
    if *CAN_ASK { ask(from, to) } else { search(from, to) }.filter(|&inode| inode != 0)
}

fn ask_about_our_own() -> Option<u32> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).ok()?;
    let stream = TcpStream::connect(listener.local_addr().ok()?).ok()?;
    ask(stream.local_addr().ok()?, stream.peer_addr().ok()?)
}

/// Asks the kernel about that one socket, with the messages of `sock_diag(7)`.
#[cfg(target_os = "linux")]
fn ask(from: SocketAddr, to: SocketAddr) -> Option<u32> {
    use rustix::net::{AddressFamily, SocketFlags, SocketType, netlink, socket_with};

    const LENGTH: u32 = 72;
    const BY_FAMILY: [u8; 2] = 20_u16.to_ne_bytes();
    const IS_REQUEST: [u8; 2] = 1_u16.to_ne_bytes();
    const TCP_OVER_IPV4: [u8; 4] = [2, 6, 0, 0];
    const ANY: [u8; 4] = [0xff; 4];
    const INODE_AT: usize = 84;

    let (SocketAddr::V4(from), SocketAddr::V4(to)) = (from, to) else { return None };
    let header = [&LENGTH.to_ne_bytes()[..], &BY_FAMILY, &IS_REQUEST, &[0; 8]].concat();
    let ports = [from.port().to_be_bytes(), to.port().to_be_bytes()].concat();
    let hosts = [&from.ip().octets()[..], &[0; 12], &to.ip().octets(), &[0; 12]].concat();
    let (states, interface, cookie) = (ANY, [0; 4], [ANY, ANY].concat());
    let request = [&header[..], &TCP_OVER_IPV4, &states, &ports, &hosts, &interface, &cookie];

    let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::SOCK_DIAG));
    let kernel = socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol).ok()?;
    rustix::io::write(&kernel, &request.concat()).ok()?;
    let mut reply = [0; 512];
    rustix::io::read(&kernel, &mut reply).ok()?;
    let inode = reply[INODE_AT..].first_chunk().filter(|_| reply[4..6] == BY_FAMILY)?;
    Some(u32::from_ne_bytes(*inode))
}

#[cfg(not(target_os = "linux"))]
fn ask(_: SocketAddr, _: SocketAddr) -> Option<u32> {
    None
}

/// Reads the table of all sockets, which on a busy machine holds up every proxy.
fn search(from: SocketAddr, to: SocketAddr) -> Option<u32> {
    let port = |address: &str| u16::from_str_radix(address.rsplit(':').next()?, 16).ok();
    std::fs::read_to_string("/proc/net/tcp").ok()?.lines().find_map(|line| {
        let mut fields = line.split_whitespace();
        let ports = (port(fields.nth(1)?)?, port(fields.next()?)?);
        fields.nth(6).filter(|_| ports == (from.port(), to.port()))?.parse().ok()
    })
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_connection_leads_to_its_process() -> anyhow::Result<()> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let stream = TcpStream::connect(listener.local_addr()?)?;
        let inode = socket(stream.local_addr()?, stream.peer_addr()?).expect("it is open");
        assert!(holds(std::process::id(), inode));
        assert!(!holds(std::os::unix::process::parent_id(), inode));
        Ok(())
    }
}
