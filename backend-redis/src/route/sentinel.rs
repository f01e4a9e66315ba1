//! What a sentinel is asked, and what it says.

use polylock_api::Address;
use redis::{Pipeline, Value};

use super::witnesses::{Primary, Seat, Testimony};
use crate::reply::{items, text};

pub(super) fn commands(service: &str) -> Pipeline {
    let mut commands = Pipeline::new();
    commands.cmd("SENTINEL").arg("MYID");
    commands.cmd("SENTINEL").arg("SENTINELS").arg(service);
    commands.cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(service);
    commands
}

pub(super) fn read(replies: &[Value]) -> Option<Testimony> {
    let [id, others, primary] = replies else { return None };
    let (others, [host, port]) = (items(others)?, items(primary)?) else { return None };
    let primary = address(host, port)?;
    let announced = |other| address(field(other, "ip")?, field(other, "port")?);
    Some(Testimony {
        seat: Some(Seat::Sentinel(text(id)?.to_owned())),
        // One that is down, or whose address another has taken, counts as it does for a failover.
        seats: others.len() + 1,
        names: Some(Primary { id: primary.to_string(), address: primary }),
        names_itself: false,
        others: others.iter().filter_map(announced).collect(),
    })
}

fn address(host: &Value, port: &Value) -> Option<Address> {
    let port = text(port)?.parse().ok().filter(|&port| port != 0)?;
    Some(Address { host: text(host)?.to_owned(), port })
}

fn field<'a>(map: &'a Value, name: &str) -> Option<&'a Value> {
    map.as_map_iter()?.find(|(key, _)| text(key) == Some(name)).map(|(_, value)| value)
}
