//! Figures with no more digits than a run can vouch for.

use std::fmt;

/// Seconds, shown to two digits in a unit that suits them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Time(pub f64);

/// Events per second, shown to three digits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rate(pub f64);

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (value, unit) = match self.0 {
            ..0.000_995 => (self.0 * 1e6, "µs"),
            ..0.995 => (self.0 * 1e3, "ms"),
            _ => (self.0, "s"),
        };
        write!(f, "{} {unit}", rounded(value, 2))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = format!("{:.0}", rounded(self.0, 3));
        for (index, digit) in digits.char_indices() {
            let starts_group = index > 0 && (digits.len() - index).is_multiple_of(3);
            write!(f, "{}{digit}", if starts_group { "," } else { "" })?;
        }
        Ok(())
    }
}

fn rounded(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_short() {
        let times =
            [0.0, 0.000_123, 0.000_999, 0.0456, 0.9999, 12.34].map(|it| Time(it).to_string());
        assert_eq!(times, ["0 µs", "120 µs", "1 ms", "46 ms", "1 s", "12 s"]);
        let rates = [0.0, 87.6, 999.9, 1_234_567.0].map(|it| Rate(it).to_string());
        assert_eq!(rates, ["0", "88", "1,000", "1,230,000"]);
    }
}
