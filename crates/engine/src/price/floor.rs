//! A price that no offer of a hotel can fall below. It only spares work: the closer it is, the fewer
//! offers are priced. A rule that adds to a price may be left out here. One that takes from it may not.

use std::sync::Arc;

use model::{CHILD_AGE_MAX, Party};

use super::{
    Booking, ChargeTerms, Levy, PromotionTerms, Season, Supplements,
    guests::{ChildCost, priced_adults, priced_children},
    promotions::Discount,
};
use crate::{
    Question,
    money::{BILLION, Billionths, Currency, HUNDRED_PERCENT},
};

/// Covers the error of single precision.
const SAFETY: f64 = 1.0 - 1e-6;

/// Its amounts are in whole units of the hotel's currency.
#[derive(Clone, Default)]
pub struct PriceFloor {
    /// One plus the percents that even the least taxed night pays.
    markup: f32,
    /// The amounts that every stay pays, by whether they are per night and then per guest.
    amounts: [[f32; 2]; 2],
    /// Each may be rounded down.
    charges: f32,
    /// These are the most generous that any of the hotel's plans has.
    extra_adult: f32,
    included_adults: i32,
    fills_to: u32,
    /// By age: the part of one adult's cost, and the amount, that a child pays. Empty if none pays.
    children: Arc<[[f32; 2]]>,
}

/// The most that a hotel's promotions can take off a stay. For those that do not stack, and then
/// those that do: the greatest part of the price, and the greatest amount.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Relief([[f64; 2]; 2]);

fn units(amount: Billionths) -> f32 {
    (amount as f64 / BILLION as f64) as f32
}

impl Relief {
    #[inline]
    pub fn of(promotions: &[PromotionTerms], booking: &Booking<'_>) -> Self {
        Self::counting(promotions, |promotion| promotion.counted(booking).map(u128::count_ones))
    }

    /// For a stay of this length, whatever its dates.
    pub fn at_most(promotions: &[PromotionTerms], question: &Question<'_>, nights: usize) -> Self {
        Self::counting(promotions, |promotion| {
            let most = match promotion.discount {
                // Its share is greatest where it counts no night beyond a whole run.
                Discount::FreeNights { of_every, .. } => of_every.min(nights as u32),
                _ => nights as u32,
            };
            promotion.is_offered(question.now, question.access, nights).then_some(most)
        })
    }

    #[inline]
    fn counting(
        promotions: &[PromotionTerms],
        nights_of: impl Fn(&PromotionTerms) -> Option<u32>,
    ) -> Self {
        let mut relief = Self::default();
        for promotion in promotions {
            let Some(nights) = nights_of(promotion) else { continue };
            let [part, amount] = &mut relief.0[usize::from(promotion.stacks)];
            match promotion.discount {
                Discount::Percent(percent) => {
                    *part = part.max(percent as i64 as f64 / HUNDRED_PERCENT as f64)
                }
                Discount::Amount(each) => {
                    *amount = amount.max(each as f64 / BILLION as f64 * f64::from(nights))
                }
                // The free nights are the cheapest, so they cost no more than their share.
                Discount::FreeNights { of_every, free } => {
                    *part = part.max(f64::from(nights / of_every * free) / f64::from(nights))
                }
            }
        }
        relief
    }

    /// `rounding` is what one promotion can take off beyond its due.
    #[inline]
    fn off(&self, price: f64, rounding: f64) -> f64 {
        if *self == Self::default() {
            return price;
        }
        self.0.iter().fold(price * SAFETY, |price, [part, amount]| {
            (price - (price * part).max(*amount) - rounding).max(0.0)
        })
    }
}

impl PriceFloor {
    pub fn of<'a>(
        charges: &[ChargeTerms],
        plans: impl Iterator<Item = &'a Supplements> + Clone,
    ) -> Self {
        let certain = charges.iter().filter(|charge| {
            let is_for_all = charge.room.is_none() && charge.plan.is_none();
            let counts_all = charge.max_nights.is_none() && charge.skip_nights == 0;
            !charge.is_included && is_for_all && counts_all && charge.season == Season::ALWAYS
        });
        let mut amounts = [[0.0; 2]; 2];
        for charge in certain.clone().filter(|charge| charge.above.or(charge.up_to).is_none()) {
            if let Levy::Amount { each, per_night, per_guest } = charge.levy {
                amounts[usize::from(per_night)][usize::from(per_guest)] += units(each);
            }
        }
        let percents_at = |cost: Billionths| {
            let in_band = certain.clone().filter(|charge| {
                charge.above.is_none_or(|above| cost > above)
                    && charge.up_to.is_none_or(|up_to| cost <= up_to)
            });
            let percent = |charge: &ChargeTerms| match charge.levy {
                Levy::Percent(percent) => percent,
                Levy::Amount { .. } => 0,
            };
            in_band.map(percent).sum::<Billionths>()
        };
        // The sum changes only just past the edge of a band. A night that costs nothing pays no percent.
        let edges = certain.clone().flat_map(|charge| [charge.above, charge.up_to]).flatten();
        let percents = edges.chain([0]).map(|edge| percents_at(edge.max(0) + 1)).min().unwrap_or(0);
        let children = Vec::from_iter((0..=CHILD_AGE_MAX).map(|age| {
            let costs =
                plans.clone().flat_map(|plan| plan.child_costs(age)).map(|cost| match cost {
                    ChildCost::Percent(percent) => [units(percent) / 100.0, 0.0],
                    ChildCost::Amount(amount) => [0.0, units(amount).max(0.0)],
                });
            costs.reduce(|least, cost| [0, 1].map(|at| least[at].min(cost[at]))).unwrap_or_default()
        }));
        let some_pay = children.iter().any(|cost| *cost != [0.0; 2]);
        Self {
            markup: (1.0 + percents as f64 / HUNDRED_PERCENT as f64) as f32,
            amounts,
            charges: charges.len() as f32,
            extra_adult: units(
                plans.clone().map(|plan| plan.extra_adult).min().unwrap_or(0).max(0),
            ),
            included_adults: plans.clone().map(|plan| plan.included_adults).max().unwrap_or(0),
            fills_to: plans.clone().map(|plan| plan.fills_to).max().unwrap_or(0),
            children: if some_pay { children.into() } else { Arc::default() },
        }
    }

    /// For nights whose rates come to at least `sum` in the columns. Where some rates are for
    /// exactly these adults, none of them is extra.
    #[inline]
    pub fn all_in(
        &self,
        sum: u32,
        currency: Currency,
        nights: usize,
        party: &Party,
        has_adult_prices: bool,
        relief: &Relief,
    ) -> f64 {
        let [minor_unit, column_unit] = currency.fractions();
        let [nights, adults] = [nights as f64, f64::from(party.adults)];
        let extra_adults = (adults - f64::from(self.included_adults)).max(0.0);
        let rates = f64::from(sum) * column_unit;
        let mut supplements = if has_adult_prices {
            0.0
        } else {
            nights * f64::from(self.extra_adult) * extra_adults
        };
        for age in priced_children(party, self.fills_to) {
            let [part, amount] =
                self.children.get(usize::from(*age)).map_or([0.0; 2], |it| it.map(f64::from));
            supplements +=
                part * rates / f64::from(priced_adults(party, self.fills_to)) + amount * nights;
        }
        let rounding = nights * minor_unit;
        let price = relief.off(rates + (supplements - rounding).max(0.0), rounding);
        let [per_stay, per_night] =
            self.amounts.map(|[flat, per_guest]| f64::from(flat) + f64::from(per_guest) * adults);
        (price * f64::from(self.markup) + per_stay + per_night * nights) * SAFETY
            - f64::from(self.charges) * minor_unit
    }
}
