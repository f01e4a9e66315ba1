//! A comparison as a terminal shows it.

use std::fmt;

use comfy_table::presets::ASCII_BORDERS_ONLY_CONDENSED;
use comfy_table::{CellAlignment, Table};

use super::{Advice, Check, Comparison, Kind, Sheet, Standing};

const WIDTH: usize = 100;

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for sheet in self.sheets() {
            writeln!(f, "\n{}\n{}", sheet.title, self.table(&sheet))?;
            sheet.notes.iter().try_for_each(|note| paragraph(f, note))?;
        }
        section(f, "Failures", self.backends.iter().flat_map(|it| self.failures(it)))?;
        let advice = |Advice { need, pick, because }: &Advice| format!("{need}: {pick}. {because}");
        section(f, "Which to pick", self.advice.iter().map(advice))?;

        let servers = self.results.targets.iter();
        let servers =
            servers.filter_map(|it| Some(format!("{} ({})", it.name, it.server.as_ref()?)));
        let (time, seed) = (self.results.time.as_secs(), self.results.seed);
        let facts = [
            servers.collect::<Vec<_>>().join(", "),
            self.machine.to_string(),
            format!("{time} s, seed {seed}"),
        ];
        section(f, "This run", facts.into_iter().filter(|fact| !fact.is_empty()))
    }
}

impl Comparison {
    /// Of the naive lock's many violations, the first in each scenario is enough.
    fn failures(&self, backend: &Standing) -> Vec<String> {
        let failed = self.results.on(&backend.name).filter(|it| Check::of(it) >= Check::Fail);
        let reasons = failed.map(|it| (&*it.scenario, it.outcome.reason()));
        let end = if backend.kind == Kind::Naive { ';' } else { '\n' };
        let line = |(what, why): (&str, Option<&str>)| {
            Some(format!("{}, {what}: {}", backend.name, why?.split(end).next()?))
        };
        reasons.chain([("speed", backend.speed_error.as_deref())]).filter_map(line).collect()
    }

    fn table(&self, sheet: &Sheet) -> Table {
        let mut table = Table::new();
        let heads = sheet.columns.iter().map(|column| column.head.join("\n"));
        table.load_style(ASCII_BORDERS_ONLY_CONDENSED);
        table.set_header(["\nbackend".into()].into_iter().chain(heads).collect::<Vec<_>>());
        for backend in &self.backends {
            let cells = sheet.columns.iter().map(|column| (column.cell)(backend).0);
            table.add_row([printable(&backend.name)].into_iter().chain(cells).collect::<Vec<_>>());
        }
        table.column_iter_mut().skip(1).for_each(|it| it.set_cell_alignment(CellAlignment::Right));
        table
    }
}

fn section(
    f: &mut fmt::Formatter,
    title: &str,
    items: impl Iterator<Item = String>,
) -> fmt::Result {
    let mut items = items.peekable();
    if items.peek().is_some() {
        writeln!(f, "\n{title}")?;
    }
    items.try_for_each(|item| paragraph(f, &item))
}

/// An item of a list, wrapped.
fn paragraph(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    let mut line = String::from("-");
    for word in printable(text).split_whitespace() {
        if line.chars().count() + 1 + word.chars().count() > WIDTH && line.len() > 1 {
            writeln!(f, "{}", std::mem::replace(&mut line, " ".into()))?;
        }
        line.extend([" ", word]);
    }
    writeln!(f, "{line}")
}

/// A server's words must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::super::sample;

    #[test]
    fn it_names_two_holders_and_passes_on_no_control_character() {
        let text = sample::comparison("\u{1b}[2J").to_string();
        assert!(text.contains("TWO HOLDERS") && text.contains("[2J"), "{text}");
        assert!(!text.contains('\u{1b}'), "{text:?}");
    }
}
