//! A ZooKeeper ensemble.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::process::Program;
use super::server::{Ports, value_of};
use super::topology::{list, sole_leader};
use super::{Server, Setup, Topology};

const DEBIAN_JAR: &str = "/usr/share/java/zookeeper.jar";
const INSTALL: &str = "install Java and ZooKeeper (Debian: zookeeper), or put java on the path and \
                       set POLYLOCK_TEST_ZOOKEEPER_CLASSPATH";

/// Sessions may last from 1 s to 10 min. A silent member is given up after 2.5 s.
const CONFIG: &str = "\
dataDir=./data
clientPortAddress=127.0.0.1
tickTime=250
syncLimit=10
initLimit=32
minSessionTimeout=1000
maxSessionTimeout=600000
maxClientCnxns=0
admin.enableServer=false
4lw.commands.whitelist=*
fastleader.maxNotificationInterval=800";

/// Flags for a JVM that starts quickly and stays small.
const LIGHT_JVM: [&str; 6] = [
    "-Xmx384m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Dzookeeper.forceSync=no",
    "-Dzookeeper.preAllocSize=1024",
];

/// ZooKeeper, standalone or as an ensemble.
#[derive(Debug)]
pub struct ZooKeeper {
    members: Vec<Server>,
}

impl ZooKeeper {
    /// Starts `count` members, and waits until they serve.
    pub fn start(count: usize, setup: &Setup) -> Result<Self> {
        let classpath = Self::classpath()?;
        let ports = (0..count).map(|_| Ports::reserve(2, setup)).collect::<Result<Vec<_>>>()?;
        let peer = |(id, ports): (usize, &Ports)| {
            let (quorum, election) = (ports.peers[0].number(), ports.peers[1].number());
            format!("server.{id}=member{id}:{quorum}:{election}")
        };
        let peers: Vec<_> = (1..).zip(&ports).filter(|_| count > 1).map(peer).collect();
        let spawn = |(id, ports): (usize, Ports)| {
            let files = [
                ("zoo.cfg", config(&ports, &peers, setup)),
                ("data/myid", id.to_string()),
                ("hosts", hosts(id, count, ports.host)),
            ];
            let member = Server::spawn(program(&classpath, setup), &files, ports, setup)?;
            if let [_, quorum, election] = &member.fronts[..] {
                // A follower may call before its leader listens, and gives up on a reset.
                quorum.set_patience(Duration::from_secs(3));
                // A member asks to be called back where it listens, which is past its proxy.
                election.amend_greetings();
            }
            Ok(member)
        };
        let zookeeper = Self { members: (1..).zip(ports).map(spawn).collect::<Result<_>>()? };
        zookeeper.settle()?;
        Ok(zookeeper)
    }

    /// The jars of the server and its Java client.
    pub fn classpath() -> Result<String> {
        match std::env::var("POLYLOCK_TEST_ZOOKEEPER_CLASSPATH") {
            Ok(classpath) if !classpath.is_empty() => Ok(classpath),
            _ => {
                ensure!(Path::new(DEBIAN_JAR).exists(), "cannot find {DEBIAN_JAR}: {INSTALL}");
                // Debian's manifest leaves out the logger, and a part of Netty that TLS needs.
                let more =
                    ["slf4j-simple", "netty-codec"].map(|it| format!(":/usr/share/java/{it}.jar"));
                Ok([DEBIAN_JAR, &more.concat()].concat())
            }
        }
    }
}

impl Topology for ZooKeeper {
    fn members(&self) -> &[Server] {
        &self.members
    }

    fn url_via(&self, addresses: &[SocketAddr]) -> String {
        format!("zookeeper://{}", list(addresses))
    }

    fn version(&self) -> Result<String> {
        let build = self.members[self.leader()?].zookeeper_metric("zk_version")?;
        Ok(format!("ZooKeeper {}", build.split(['-', ',']).next().unwrap_or_default()))
    }

    fn leader_now(&self) -> Result<usize> {
        sole_leader(&self.members, |member| Ok(matches!(&*mode(member)?, "leader" | "standalone")))
    }

    fn check(&self) -> Result<()> {
        self.members.iter().try_for_each(|member| mode(member).map(drop))?;
        if let followers @ 1.. = self.members.len().saturating_sub(1) {
            let synced =
                self.members[self.leader_now()?].zookeeper_metric("zk_synced_followers")?;
            ensure!(synced == followers.to_string(), "{synced} followers are in step");
        }
        Ok(())
    }
}

impl Server {
    /// Sends a ZooKeeper member a four-letter word, such as `mntr`.
    pub fn four_letters(&self, word: &str) -> Result<String> {
        self.exchange(word)
    }

    /// One line of a ZooKeeper member's `mntr`, such as `zk_znode_count`.
    pub fn zookeeper_metric(&self, name: &str) -> Result<String> {
        value_of(&self.four_letters("mntr")?, &format!("{name}\t")).map(str::to_owned)
    }
}

/// A member that does not serve has no mode.
fn mode(member: &Server) -> Result<String> {
    value_of(&member.four_letters("srvr")?, "Mode:").map(str::to_owned)
}

fn program(classpath: &str, setup: &Setup) -> Program {
    let light = LIGHT_JVM.into_iter().filter(|_| !setup.stock);
    let network = ["-Djdk.net.hosts.file=hosts", "-Djava.net.preferIPv4Stack=true"];
    let main = ["-cp", classpath, "org.apache.zookeeper.server.quorum.QuorumPeerMain", "./zoo.cfg"];
    let args = light.chain(network).chain(setup.jvm.iter().map(String::as_str)).chain(main);
    Program { path: "java".into(), args: args.map(str::to_owned).collect(), install: INSTALL }
}

/// Members listen where their own name leads. So it is by resolving names differently that they
/// come to call each other's proxies.
fn hosts(own: usize, count: usize, others: Ipv4Addr) -> String {
    let host = |id| if id == own { Ipv4Addr::LOCALHOST } else { others };
    let members: String = (1..=count).map(|id| format!("{} member{id}\n", host(id))).collect();
    let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
    format!("127.0.0.1 localhost {machine}\n{members}")
}

fn config(ports: &Ports, peers: &[String], setup: &Setup) -> String {
    let mut lines = vec![CONFIG.to_owned(), format!("clientPort={}", ports.plain.number())];
    if let Some(tls) = &setup.tls {
        lines.extend([
            "serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory".into(),
            "secureClientPortAddress=127.0.0.1".into(),
            format!("secureClientPort={}", ports.client().number()),
            format!("ssl.keyStore.location={}", tls.identity.bundle.display()),
            format!("ssl.trustStore.location={}", tls.ca.display()),
            format!("ssl.clientAuth={}", if tls.mutual { "need" } else { "none" }),
        ]);
    }
    [&lines, peers, &setup.config].concat().join("\n")
}
