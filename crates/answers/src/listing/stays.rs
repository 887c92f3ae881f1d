//! Finds a hotel's cheapest stay among those that a question allows. Fixed dates allow one.

use compact_str::CompactString;
use engine::{Block, Floor, HotelSet, Pick, Price, Pricer};
use model::Stay;
use rust_decimal::{Decimal, prelude::ToPrimitive};
use smallvec::SmallVec;

use super::{
    Filter,
    markets::{Markets, TOLERANCE},
};

/// The currency that has no exchange rate, if any, then the price, then the stay's place in time.
type Rank = (Option<CompactString>, Decimal, usize);

/// A hotel's offers for one stay.
#[derive(Clone)]
pub struct Priced {
    pub pick: Pick,
    /// In the currency that was asked for, if it can be converted. None where no price is mapped.
    pub shown: Option<Price>,
    /// What hotels and stays are ranked by: the worth of the price, or of one night of it.
    pub worth: Decimal,
}

/// A filter by price, with the currency that it is in.
#[derive(Clone, Copy)]
pub struct Budget<'a> {
    pub filter: &'a Filter,
    /// With none, no hotel passes.
    pub currency: Option<&'a str>,
}

#[derive(Clone, Copy)]
pub struct Stays<'a> {
    /// Of two that cost the same, the earlier in this list wins.
    pub all: &'a [Stay],
    /// They differ in length, and so are compared by the night.
    is_per_night: bool,
}

impl<'a> Stays<'a> {
    pub fn new(all: &'a [Stay]) -> Self {
        Self { all, is_per_night: all.windows(2).any(|pair| pair[0].length() != pair[1].length()) }
    }

    /// What a price for this stay is divided by before it is compared.
    pub fn divisor(&self, stay: Stay) -> usize {
        if self.is_per_night { stay.length() } else { 1 }
    }

    /// How many nights' price a hotel is ranked by.
    pub fn nights_compared(&self) -> usize {
        self.all.first().map_or(1, |stay| stay.length() / self.divisor(*stay))
    }

    /// Prices the stays from the lowest floor up, for as long as they could still win.
    pub fn cheapest(
        &self,
        pricer: &mut Pricer<'_>,
        (block, hotel): (&Block, usize),
        markets: &mut Markets<'_>,
        budget: Option<Budget<'_>>,
    ) -> Option<Priced> {
        if let ([stay], None) = (self.all, budget) {
            return self.priced(pricer, (block, hotel), *stay, markets);
        }
        let most = budget.and_then(|it| it.filter.max_price?.to_f64()).unwrap_or(f64::INFINITY);
        let mut floors = SmallVec::<[_; 4]>::new();
        for (at, stay) in self.all.iter().enumerate() {
            pricer.set_stay(*stay);
            pricer.scan(block, HotelSet::of(hotel), |_, Floor { amount, currency }| {
                let number = markets.number_of(currency);
                let market = &markets.all[number];
                if !market.exceeds(amount, most) {
                    floors.push((
                        market.least_worth(amount) / self.divisor(*stay) as f64,
                        at,
                        number,
                    ));
                }
            });
        }
        floors.sort_unstable_by(|one, other| one.0.total_cmp(&other.0));
        // A price without an exchange rate comes after the others, whatever its number.
        let is_comparable = floors.iter().all(|(.., market)| *market == floors[0].2);
        let mut best: Option<(Rank, Priced)> = None;
        for (floor, at, _) in floors {
            let worth =
                best.as_ref().and_then(|(_, best)| best.worth.to_f64()).filter(|_| is_comparable);
            if worth.is_some_and(|worth| floor > worth + TOLERANCE * (1.0 + worth)) {
                break;
            }
            let priced = self.priced(pricer, (block, hotel), self.all[at], markets);
            let Some(priced) = priced.filter(|it| budget.is_none_or(|budget| budget.admits(it)))
            else {
                continue;
            };
            let apart =
                priced.shown.as_ref().filter(|shown| !markets.exchange.has(&shown.currency));
            let rank = (apart.map(|shown| shown.currency.clone()), priced.worth, at);
            if best.as_ref().is_none_or(|(best, _)| rank < *best) {
                best = Some((rank, priced));
            }
        }
        best.map(|(_, priced)| priced)
    }

    fn priced(
        &self,
        pricer: &mut Pricer<'_>,
        (block, hotel): (&Block, usize),
        stay: Stay,
        Markets { asked, exchange, .. }: &Markets<'_>,
    ) -> Option<Priced> {
        pricer.set_stay(stay);
        let pick = pricer.cheapest(block, hotel)?;
        let shown = pick.price().map(|own| own.converted(*asked, exchange));
        let worth =
            shown.as_ref().map_or(Decimal::ZERO, |it| exchange.rank(it.amount, &it.currency).1);
        let worth = if self.is_per_night { worth / Decimal::from(stay.length()) } else { worth };
        Some(Priced { pick, shown, worth })
    }
}

impl Budget<'_> {
    fn admits(&self, priced: &Priced) -> bool {
        priced.shown.as_ref().is_some_and(|Price { amount, currency }| {
            self.currency == Some(currency) && self.filter.admits_price(*amount)
        })
    }
}
