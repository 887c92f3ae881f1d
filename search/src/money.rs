//! Amounts stay exact, and change currency only at a configured rate.

use std::collections::BTreeMap;

use rust_decimal::{Decimal, RoundingStrategy};
use serde::Deserialize;

/// What one unit of each currency is worth, in any one common unit.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Rates(BTreeMap<String, Decimal>);

impl TryFrom<BTreeMap<String, String>> for Rates {
    type Error = anyhow::Error;

    fn try_from(written: BTreeMap<String, String>) -> anyhow::Result<Self> {
        let rates = written.into_iter().map(|(currency, rate)| {
            let worth = rate.parse().ok().filter(|worth| *worth > Decimal::ZERO);
            let worth = worth.ok_or_else(|| anyhow::anyhow!("{rate:?} is not a rate above 0"))?;
            Ok((crate::question::code("each key of search.rates", &currency, 3)?, worth))
        });
        rates.collect::<anyhow::Result<_>>().map(Self)
    }
}

impl Rates {
    pub fn convert(&self, amount: Decimal, from: &str, to: &str) -> Option<Decimal> {
        if from == to {
            return Some(amount);
        }
        let exact = amount.checked_mul(*self.0.get(from)?)?.checked_div(*self.0.get(to)?)?;
        Some(rounded(exact, to))
    }
}

/// By ISO 4217.
fn minor_digits(currency: &str) -> u32 {
    match currency {
        "BIF" | "CLP" | "DJF" | "GNF" | "ISK" | "JPY" | "KMF" | "KRW" | "PYG" | "RWF" | "UGX"
        | "VND" | "VUV" | "XAF" | "XOF" | "XPF" => 0,
        "BHD" | "IQD" | "JOD" | "KWD" | "LYD" | "OMR" | "TND" => 3,
        _ => 2,
    }
}

/// With at least the currency's decimal places, and none of its own lost.
pub fn padded(mut amount: Decimal, currency: &str) -> Decimal {
    amount.rescale(amount.normalize().scale().max(minor_digits(currency)));
    amount
}

/// For amounts that we computed. A supplier's own are never rounded.
fn rounded(amount: Decimal, currency: &str) -> Decimal {
    let strategy = RoundingStrategy::MidpointAwayFromZero;
    padded(amount.round_dp_with_strategy(minor_digits(currency), strategy), currency)
}
