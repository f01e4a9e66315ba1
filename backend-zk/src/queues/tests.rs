//! Sessions against a model of one folder, whose replies and events arrive late.

use std::collections::VecDeque;

use polylock_api::Mode;
use polylock_api::store::{SessionId, granted};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::layout::{self, Label};

const MODES: [Mode; 4] = [
    Mode::Exclusive,
    Mode::Shared,
    Mode::Permits { take: 1, of: 3 },
    Mode::Permits { take: 2, of: 4 },
];

type Message = Box<dyn FnOnce(&mut Queues)>;

#[derive(Default)]
struct Client {
    queues: Queues,
    inbox: VecDeque<Message>,
    watches: HashSet<String>,
    granted: HashSet<Serial>,
}

#[derive(Default)]
struct World {
    nodes: Vec<String>,
    created: u64,
    clients: [Client; 3],
    asked: usize,
}

fn name() -> Name {
    Name::new("a").unwrap()
}

impl World {
    fn create(&mut self, prefix: &str) -> String {
        let node = format!("{prefix}{:010}", self.created);
        self.created += 1;
        self.nodes.push(node.clone());
        node
    }

    fn delete(&mut self, node: &str, announced: bool) {
        self.nodes.retain(|other| other != node);
        for client in &mut self.clients {
            if client.watches.remove(node) {
                let (written, deleted) = (node.to_owned(), node.to_owned());
                if announced {
                    client.inbox.push_back(Box::new(move |it| _ = it.written(&name(), &written)));
                }
                client.inbox.push_back(Box::new(move |it| it.deleted(&name(), &deleted)));
            }
        }
    }

    /// The reply may overtake what is in the inbox, as it does in a session.
    fn join(&mut self, who: usize, mode: Mode, lists: bool) {
        let serial = Serial(self.created + 1);
        let node = self.create(&Label { session: SessionId(who as u64), serial, mode }.prefix());
        let join = Join { name: name(), serial, mode, rank: 0, turns: 1, value: None, waits: true };
        let queues = &mut self.clients[who].queues;
        queues.place(&join, node.as_str().into());
        if lists {
            queues.listed(&name(), self.nodes.clone(), queues.horizon());
        }
        queues.advance(&name());
        if let Outcome::Queued { behind: Some(ahead), .. } = queues.outcome(&join, 0) {
            assert_eq!(**queues.node(ahead).unwrap(), self.nodes[self.nodes.len() - 2]);
        }
    }

    fn leave(&mut self, index: usize) {
        let Some(node) = self.nodes.get(index).cloned() else { return };
        let Some(label) = Label::parse(&node) else { return self.delete(&node, false) };
        let leaves = [Leave { name: name(), serial: label.serial }];
        let client = &mut self.clients[label.session.0 as usize];
        let announced = client.queues.depart(&leaves).contains(&label.serial);
        client.queues.left(&leaves);
        self.delete(&node, announced);
    }

    fn ask(&mut self, who: usize) {
        let client = &mut self.clients[who];
        for ask in client.queues.asks() {
            self.asked += 1;
            let (nodes, horizon) = (self.nodes.clone(), client.queues.horizon());
            client.inbox.push_back(match ask {
                Ask::List(name) => Box::new(move |it| it.listed(&name, nodes, horizon)),
                Ask::Watch(name, node) if nodes.iter().any(|other| **other == *node) => {
                    client.watches.insert(node.to_string());
                    Box::new(move |it| it.watching(&name, &node))
                }
                Ask::Watch(name, node) => Box::new(move |it| it.missed(&name, &node)),
            });
        }
    }

    fn deliver(&mut self, who: usize) {
        let client = &mut self.clients[who];
        if let Some(message) = client.inbox.pop_front() {
            message(&mut client.queues);
        }
    }

    fn disconnect(&mut self, who: usize) {
        let client = &mut self.clients[who];
        client.inbox.clear();
        client.watches.clear();
        client.queues.disconnect();
    }

    /// Delivers everything, after which every holder must know that it holds.
    fn settle(&mut self) {
        let busy = |client: &Client| !(client.inbox.is_empty() && client.queues.is_settled());
        while let Some(who) = self.clients.iter().position(busy) {
            self.ask(who);
            self.deliver(who);
        }
        assert_eq!(self.believers(), self.holders());
    }

    fn holders(&self) -> HashSet<Serial> {
        let count = granted(self.nodes.iter().map(|node| layout::mode(node)));
        self.nodes[..count].iter().filter_map(|node| Some(Label::parse(node)?.serial)).collect()
    }

    fn believers(&mut self) -> HashSet<Serial> {
        for Client { queues, granted, .. } in &mut self.clients {
            for effect in std::mem::take(&mut queues.effects) {
                let Effect::Granted(serial) = effect else { panic!("{effect:?}") };
                granted.insert(serial);
            }
            granted.retain(|&serial| queues.node(serial).is_some());
        }
        self.clients.iter().flat_map(|client| &client.granted).copied().collect()
    }
}

#[test]
fn a_hand_off_costs_one_watch_however_long_the_queue() {
    let mut world = World::default();
    (0..300).for_each(|turn| world.join(turn % 3, Mode::Exclusive, true));
    world.settle();
    world.asked = 0;
    for _ in 0..300 {
        world.leave(0);
        world.settle();
    }
    assert!(world.asked <= 300, "{} requests", world.asked);
}

#[test]
fn a_write_by_somebody_else_announces_nothing() {
    let mut world = World::default();
    (0..3).for_each(|who| world.join(who, Mode::Exclusive, true));
    world.settle();
    let (queues, middle) = (&mut world.clients[2].queues, &world.nodes[1]);
    assert!(queues.written(&name(), middle));
    queues.watching(&name(), middle);
    world.leave(1);
    world.settle();
    assert_eq!(world.believers(), HashSet::from([Serial(1)]));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn tickets_are_granted_never_early_and_always_in_the_end(
        steps in vec((0..20u8, 0..3usize, 0..4usize, any::<bool>()), 0..120),
    ) {
        let mut world = World::default();
        for (step, who, pick, flag) in steps {
            match step {
                0..4 => world.join(who, MODES[pick], flag),
                4 => _ = world.create("_c_foreign-lock-"),
                5..9 => world.leave(if flag { 0 } else { pick }),
                9..12 => world.ask(who),
                12 => world.disconnect(who),
                13 => world.settle(),
                _ => world.deliver(who),
            }
            prop_assert!(world.believers().is_subset(&world.holders()));
        }
        while !world.nodes.is_empty() {
            world.settle();
            world.leave(0);
        }
    }
}
