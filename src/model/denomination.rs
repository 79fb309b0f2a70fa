//! How people write the amounts of an asset.

/// Either part may be unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Denomination {
    pub symbol: Option<String>,
    pub decimals: Option<u8>,
}

impl Denomination {
    /// With both parts known.
    pub fn new(symbol: &str, decimals: u8) -> Self {
        Self { symbol: Some(symbol.to_owned()), decimals: Some(decimals) }
    }

    /// With what it lacks taken from another.
    pub fn or(self, other: Self) -> Self {
        Self { symbol: self.symbol.or(other.symbol), decimals: self.decimals.or(other.decimals) }
    }

    /// `digits` count the smallest unit. The result is exact, and ends in no needless zero.
    pub fn whole_units(&self, digits: &str) -> Option<String> {
        let decimals = usize::from(self.decimals?);
        let padded = format!("{digits:0>width$}", width = decimals + 1);
        let (whole, fraction) = padded.split_at_checked(padded.len() - decimals)?;
        Some(match fraction.trim_end_matches('0') {
            "" => whole.to_owned(),
            fraction => format!("{whole}.{fraction}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_units_lose_no_digit() {
        for (digits, decimals, expected) in [
            ("0", 18, "0"),
            ("1", 18, "0.000000000000000001"),
            ("1500000", 6, "1.5"),
            ("100", 0, "100"),
            ("100000000000000000001", 18, "100.000000000000000001"),
        ] {
            assert_eq!(Denomination::new("X", decimals).whole_units(digits).unwrap(), expected);
        }
        assert_eq!(Denomination::default().whole_units("1"), None);
    }
}
