//! Raw commands, without a client library.

use std::io::{BufRead, BufReader, Write};

use anyhow::{Context, Result, bail};

use crate::servers::Server;
use crate::servers::server::value_of;

/// What Redis answered. An error reply is an `Err` instead.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Reply {
    /// No value.
    Nil,
    /// An integer.
    Int(i64),
    /// A status or a string. Bytes that are not UTF-8 are replaced.
    Text(String),
    /// An array.
    List(Vec<Reply>),
}

impl Reply {
    /// The string, or an empty one if this is something else.
    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    /// The integer, if this is one.
    pub fn int(&self) -> Option<i64> {
        if let Self::Int(int) = self { Some(*int) } else { None }
    }

    /// The items, or none if this is not an array.
    pub fn list(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    /// The string after `key` in an array of keys and values, or an empty one.
    pub fn field(&self, key: &str) -> &str {
        self.list().chunks_exact(2).find(|pair| pair[0].text() == key).map_or("", |it| it[1].text())
    }

    fn read(from: &mut impl BufRead) -> Result<Self> {
        let mut line = String::new();
        from.read_line(&mut line)?;
        let (kind, rest) = line.trim_end().split_at_checked(1).context("Redis hung up")?;
        Ok(match (kind, rest) {
            ("$" | "*", "-1") => Self::Nil,
            ("+", _) => Self::Text(rest.to_owned()),
            (":", _) => Self::Int(rest.parse()?),
            ("$", _) => {
                let length = rest.parse::<usize>()?;
                let mut bytes = vec![0; length + 2];
                from.read_exact(&mut bytes)?;
                Self::Text(String::from_utf8_lossy(&bytes[..length]).into())
            }
            ("*", _) => Self::List(
                (0..rest.parse::<usize>()?).map(|_| Self::read(from)).collect::<Result<_>>()?,
            ),
            _ => bail!("{rest}"),
        })
    }
}

impl Server {
    /// Runs one command on a Redis node or sentinel, on a connection of its own.
    pub fn redis(&self, command: &[&str]) -> Result<Reply> {
        let mut stream = BufReader::new(self.dial()?);
        let mut call = |words: &[&str]| {
            let bulk = |word: &&str| format!("${}\r\n{word}\r\n", word.len());
            let request =
                format!("*{}\r\n{}", words.len(), String::from_iter(words.iter().map(bulk)));
            stream.get_mut().write_all(request.as_bytes())?;
            Reply::read(&mut stream)
        };
        if let Some((user, password)) = &self.login {
            // Sentinels may have no such user. Where one is needed, the command itself will say so.
            let _ = call(&["AUTH", user, password]);
        }
        call(command)
    }

    /// One field of a Redis node's `INFO`, such as `role`.
    pub fn redis_info(&self, field: &str) -> Result<String> {
        value_of(self.redis(&["INFO"])?.text(), &format!("{field}:")).map(str::to_owned)
    }
}
