//! What holds for a hotel over a whole range of stays, which spares a scan of each.

use std::collections::BTreeSet;

use model::{Month, Stay};
use smallvec::SmallVec;

use crate::{
    BLOCK_HOTELS_MAX, Block, Floor, HotelSet, PlanFilter, Pricer, block::SoldIn, effort, months_of,
    price::Relief, pricer::LeadTime, rules::Occupancy,
};

/// Cancelling is free at the first of these if it ever is, and at the second only if it always is.
const EXTREME_LEADS: [LeadTime; 2] =
    [LeadTime { days: 0, milliseconds: i64::MAX }, LeadTime { days: 0, milliseconds: -i64::MAX }];

/// The months that some stays lie in, and their lengths.
pub struct StayRange {
    months: Vec<Month>,
    pub lengths: Vec<usize>,
}

impl StayRange {
    pub fn of(stays: &[Stay]) -> Self {
        let nights = Stay::covering(stays.iter().copied());
        let lengths = BTreeSet::from_iter(stays.iter().map(|stay| stay.length()));
        Self {
            months: nights.into_iter().flat_map(months_of).collect(),
            lengths: Vec::from_iter(lengths),
        }
    }
}

impl Pricer<'_> {
    /// Those of `hotels` with a plan that `filter` admits on some date.
    pub fn with_plans(&self, block: &Block, hotels: HotelSet, filter: &PlanFilter) -> HotelSet {
        let (roster, admitted) = (&block.roster, self.ever_admitted(block, filter));
        hotels.filter(|hotel| {
            let numbers = &roster.condition_numbers[roster.hotels[hotel].plans.clone()];
            numbers.iter().any(|number| admitted[*number as usize])
        })
    }

    /// For each of `hotels`, a floor under the price by the night of any stay in the range.
    /// None for a hotel with several currencies.
    pub fn nightly_floors(
        &mut self,
        block: &Block,
        hotels: HotelSet,
        StayRange { months, lengths }: &StayRange,
    ) -> [Option<Floor>; BLOCK_HOTELS_MAX] {
        let (question, roster) = (self.question, &block.roster);
        let months = Vec::from_iter(months.iter().filter_map(|month| block.columns(*month)));
        let admitted = self.ever_admitted(block, question.plans);
        let mut floors = [None; BLOCK_HOTELS_MAX];
        for hotel in hotels.iter() {
            let sold_in = months.iter().map(|month| month.sold_in(hotel)).reduce(SoldIn::and);
            if let Some(SoldIn::One(currency)) = sold_in {
                floors[hotel] = Some(Floor { amount: 0.0, currency });
            }
        }
        for party in question.parties {
            let mut rates = vec![u32::MAX; roster.plans.len()];
            // Its children may be priced as adults.
            for adults in party.adults..=party.size() as u32 {
                for least in months.iter().map(|month| month.least_rates(adults)) {
                    rates.iter_mut().zip(least).for_each(|(rate, least)| *rate = *least.min(rate));
                }
            }
            let need = Occupancy::of_party(party);
            let has_adult_prices = months.iter().any(|it| it.may_have_price_for(party.adults));
            for (entry, floor) in roster.hotels.iter().zip(&mut floors) {
                let Some(Floor { amount, currency }) = floor else { continue };
                let open = entry.plans.clone().filter(|plan| {
                    roster.occupancies[*plan].takes(need)
                        && admitted[roster.condition_numbers[*plan] as usize]
                });
                let rate = open.map(|plan| rates[plan]).min().unwrap_or(0);
                let by_length = lengths.iter().map(|&nights| {
                    let relief = Relief::at_most(&entry.promotions, &question, nights);
                    let sum = rate.saturating_mul(nights as u32);
                    entry.floor.all_in(sum, *currency, nights, party, has_adult_prices, &relief)
                        / nights as f64
                });
                *amount += by_length.fold(f64::INFINITY, f64::min);
                self.effort += effort::of_terms(entry.promotions.len() * lengths.len(), 0);
            }
            self.effort += effort::of_scan(hotels.len() * lengths.len(), rates.len());
        }
        floors
    }

    /// For each of the block's conditions.
    fn ever_admitted(&self, block: &Block, filter: &PlanFilter) -> SmallVec<[bool; 32]> {
        let admitted = block.roster.conditions.iter().map(|plan| {
            self.question.access.sees(plan.audience.as_deref())
                && EXTREME_LEADS.iter().any(|lead| filter.admits(plan, *lead))
        });
        admitted.collect()
    }
}
