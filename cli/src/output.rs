//! Writing for people and for programs. Names, hosts and values come from other clients, so none
//! may reach a terminal as a control sequence.

use std::fmt::Display;
use std::io::{self, Write};

use polylock::Result;
use serde::Serialize;

use crate::exit::{Exit, system};

/// Writes one line to standard error, if anybody still reads it.
pub fn say(message: impl Display) {
    let line = format!("polylock: {}\n", printable(&message.to_string()));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Writes a result to standard output. A reader that has seen enough, as `head` does, is no failure.
pub fn print(text: &str) -> Result<Exit> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(system("print")(error)),
        _ => Ok(Exit::SUCCESS),
    }
}

/// Writes one line of JSON, with more escaped than JSON itself asks for.
pub fn print_json(value: &impl Serialize) -> Result<Exit> {
    let json = serde_json::to_string(value).map_err(|error| system("print")(error.into()))?;
    let escape =
        |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
    print(&(replace_unprintable(&json, escape) + "\n"))
}

/// The text on one line, with escapes for what is invisible or would act on a terminal.
pub fn printable(text: &str) -> String {
    replace_unprintable(text, |c| c.escape_debug().collect())
}

/// The text as it is if it reads as one word, and otherwise in quotes.
pub fn word(text: &str) -> String {
    let is_plain = |c| is_printable(c) && !matches!(c, ' ' | '"' | '\\');
    if !text.is_empty() && text.chars().all(is_plain) { text.into() } else { format!("{text:?}") }
}

fn replace_unprintable(text: &str, escape: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_printable(c) { safe.push(c) } else { safe.push_str(&escape(c)) }
    }
    safe
}

fn is_printable(c: char) -> bool {
    c.escape_debug().len() == 1 || matches!(c, '"' | '\'' | '\\')
}

/// Lines up rows in columns.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default()
    });
    let line = |row: &[String; N]| {
        let pad = |(cell, width): (&String, usize)| " ".repeat(width - cell.chars().count());
        let cells = row.iter().zip(widths).map(|it| it.0.clone() + &pad(it));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
