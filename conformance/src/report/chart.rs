//! What every chart is made of: labelled rows over one horizontal axis.
//!
//! Charts are narrow, so that their text can still be read when a phone scales them down.

use std::ops::Range;

use anyhow::Result;
use maud::{Markup, PreEscaped, html};
use plotters::coord::Shift;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

pub(super) const INK: RGBColor = RGBColor(0x1f, 0x29, 0x33);
pub(super) const MUTED: RGBColor = RGBColor(0x5c, 0x67, 0x73);
pub(super) const OURS: RGBColor = RGBColor(0x25, 0x63, 0xb8);
pub(super) const OTHER: RGBColor = RGBColor(0x8d, 0x98, 0xa5);
pub(super) const FAULT: RGBColor = RGBColor(0xf0, 0xb4, 0x3c);
pub(super) const WRONG: RGBColor = RGBColor(0xc8, 0x1e, 0x1e);
const GRID: RGBColor = RGBColor(0xe3, 0xe7, 0xeb);

const WIDTH: i32 = 500;
const ROW: i32 = 21;
const AXIS: i32 = 22;
/// About how wide a letter is. The font is the reader's, so this errs on the wide side.
const LETTER: i32 = 7;
const LONGEST_LABEL: usize = 24;

/// A chart that is being drawn. Horizontal places are in pixels, as [`x`](Self::x) gives them.
pub(super) struct Chart<'a, 'svg> {
    area: &'a DrawingArea<SVGBackend<'svg>, Shift>,
    x: &'a dyn Fn(f64) -> i32,
    left: i32,
}

/// A chart with a row for each of `labels`. `about` describes it to those who cannot see it.
pub(super) fn draw<X: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>>(
    about: &str,
    labels: &[&str],
    (axis, tick): (X, &dyn Fn(&f64) -> String),
    content: impl FnOnce(&Chart<'_, '_>) -> Result<()>,
) -> Result<Markup> {
    let labels: Vec<_> = labels.iter().map(|label| shorten(label)).collect();
    let left = labels.iter().map(|label| width(label)).max().unwrap_or(0) + 18;
    let mut svg = String::new();
    {
        let size = (WIDTH.unsigned_abs(), (top(labels.len()) + AXIS).unsigned_abs());
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        area.fill(&WHITE)?;
        let mut frame = ChartBuilder::on(&area)
            .margin_left(left)
            .margin_right(22)
            .x_label_area_size(AXIS)
            .build_cartesian_2d(axis, 0.0..1.0)?;
        frame
            .configure_mesh()
            .disable_y_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(GRID)
            .set_all_tick_mark_size(3)
            .x_labels(7)
            .x_label_formatter(tick)
            .x_label_style(font(MUTED))
            .draw()?;
        let chart = Chart { area: &area, x: &|value| frame.backend_coord(&(value, 0.0)).0, left };
        for (row, label) in labels.iter().enumerate() {
            chart.write(row, (left - 8, HPos::Right), label, INK)?;
        }
        content(&chart)?;
        area.present()?;
    }
    // plotters has escaped every text that it was given.
    Ok(html! { .chart role="img" aria-label=(about) { (PreEscaped(svg)) } })
}

impl Chart<'_, '_> {
    /// Where a value lies.
    pub fn x(&self, value: f64) -> i32 {
        (self.x)(value)
    }

    /// A bar in one row.
    pub fn bar(&self, row: usize, x: Range<i32>, colour: impl Color) -> Result<()> {
        self.fill(x, top(row) + 3..top(row + 1) - 3, colour)
    }

    /// A band across whole rows.
    pub fn band(&self, rows: Range<usize>, x: Range<i32>, colour: impl Color) -> Result<()> {
        self.fill(x, top(rows.start)..top(rows.end), colour)
    }

    /// A line from a filled dot to a hollow one.
    pub fn reach(&self, row: usize, x: Range<i32>, colour: RGBColor) -> Result<()> {
        let y = middle(row);
        self.fill(x.clone(), y - 1..y + 1, colour)?;
        for (x, radius, colour) in [(x.end, 5, colour), (x.end, 3, WHITE), (x.start, 5, colour)] {
            self.area.draw(&Circle::new((x, y), radius, colour.filled()))?;
        }
        Ok(())
    }

    /// Writes after the mark at `x` if there is room, else before it, else on it.
    pub fn beside(&self, row: usize, x: Range<i32>, text: &str, colour: RGBColor) -> Result<()> {
        let place = match width(text) + 4 {
            needed if x.end + needed <= WIDTH => (x.end + 4, HPos::Left),
            needed if x.start - needed >= self.left => (x.start - 4, HPos::Right),
            _ => (x.start + 4, HPos::Left),
        };
        self.write(row, place, text, colour)
    }

    /// Writes on the pale bar at `x` if there is room, else beside it.
    pub fn label(&self, row: usize, x: Range<i32>, text: &str) -> Result<()> {
        let fits = x.start + width(text) + 4 <= x.end;
        self.beside(row, if fits { x.start..x.start } else { x }, text, INK)
    }

    fn write(
        &self,
        row: usize,
        (x, side): (i32, HPos),
        text: &str,
        colour: RGBColor,
    ) -> Result<()> {
        let style = font(colour).pos(Pos::new(side, VPos::Center));
        Ok(self.area.draw_text(text, &style, (x, middle(row)))?)
    }

    fn fill(&self, x: Range<i32>, y: Range<i32>, colour: impl Color) -> Result<()> {
        let corners = [(x.start, y.start), (x.end.max(x.start + 1), y.end)];
        Ok(self.area.draw(&Rectangle::new(corners, colour.filled()))?)
    }
}

fn top(row: usize) -> i32 {
    i32::try_from(row).unwrap_or(0) * ROW
}

fn middle(row: usize) -> i32 {
    top(row) + ROW / 2
}

fn width(text: &str) -> i32 {
    text.chars().map(|_| LETTER).sum()
}

fn font(colour: RGBColor) -> TextStyle<'static> {
    TextStyle { color: colour.to_backend_color(), ..("sans-serif", 15.5).into() }
}

/// Keeps both ends, since URLs differ at either.
fn shorten(label: &str) -> String {
    let letters: Vec<_> = label.chars().collect();
    if letters.len() <= LONGEST_LABEL {
        return label.to_owned();
    }
    let (head, tail) =
        (&letters[..LONGEST_LABEL / 2], &letters[letters.len() + 1 - LONGEST_LABEL / 2..]);
    head.iter().chain(&['…']).chain(tail).collect()
}
