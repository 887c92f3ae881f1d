//! Which promotions a stay gets, and what they take off its nights.

use compact_str::CompactString;
use jiff::Timestamp;
use model::{Access, Id, Promotion, PromotionCode};
use smallvec::SmallVec;

use super::{NightCost, Season, is_for};
use crate::money::{Billionths, Currency, HUNDRED_PERCENT, MinorUnits, billionths, divide_half_up};

const EVERY_WEEKDAY: u8 = 0x7f;
/// The first of January 1970 was a Thursday.
const FIRST_WEEKDAY: i32 = 3;

/// The one that does not stack and then the one that does, each by its place among the hotel's
/// terms and with what it takes off.
pub type Applied = [Option<(usize, MinorUnits)>; 2];

/// Bit `n` stands for a stay's night number `n`.
pub(super) type Nights = u128;

/// What a promotion's conditions are held against.
#[derive(Clone, Copy)]
pub struct Booking<'a> {
    pub now: Timestamp,
    pub access: &'a Access,
    pub days_ahead: i32,
    /// As days since 1970.
    pub first_night: i32,
    pub nights: usize,
}

#[derive(Clone)]
pub struct PromotionTerms {
    listed_at: usize,
    pub(super) discount: Discount,
    pub(super) stacks: bool,
    plan: Option<Id>,
    audience: Option<CompactString>,
    code: Option<PromotionCode>,
    book_from: Timestamp,
    book_until: Timestamp,
    season: Season,
    /// Bit 0 is Monday.
    weekdays: u8,
    min_stay: i32,
    min_advance: i32,
    max_advance: i32,
}

#[derive(Clone, Copy)]
pub(super) enum Discount {
    Percent(Billionths),
    Amount(Billionths),
    FreeNights { of_every: u32, free: u32 },
}

impl PromotionTerms {
    /// Of a row that makes no sense, only [`Self::counted_on`] may be asked.
    pub fn of(row: &Promotion, listed_at: usize) -> Self {
        let bit = |day: &i64| if (1..=7).contains(day) { 1 << (day - 1) } else { EVERY_WEEKDAY };
        let weekdays = |days: &Vec<i64>| days.iter().map(bit).fold(0, |all, day| all | day);
        let count = |nights: Option<i32>| nights.unwrap_or(0).unsigned_abs();
        Self {
            listed_at,
            discount: match (row.percent, row.amount) {
                (Some(percent), _) => Discount::Percent(billionths(percent)),
                (_, Some(amount)) => Discount::Amount(billionths(amount)),
                _ => Discount::FreeNights {
                    of_every: count(row.stay_nights),
                    free: count(row.free_nights),
                },
            },
            stacks: row.stacks,
            plan: row.plan_id.clone(),
            audience: row.audience.clone(),
            code: row.code.clone(),
            book_from: row.book_from.unwrap_or(Timestamp::MIN),
            book_until: row.book_until.unwrap_or(Timestamp::MAX),
            season: Season::of(row.first_night, row.last_night),
            weekdays: row.weekdays.as_ref().map_or(EVERY_WEEKDAY, weekdays),
            min_stay: row.min_stay.unwrap_or(0),
            min_advance: row.min_advance.unwrap_or(i32::MIN),
            max_advance: row.max_advance.unwrap_or(i32::MAX),
        }
    }

    /// Whether the conditions hold that do not depend on a stay's dates.
    #[inline]
    pub(super) fn is_offered(&self, now: Timestamp, access: &Access, nights: usize) -> bool {
        nights as i32 >= self.min_stay
            && (self.book_from..self.book_until).contains(&now)
            && access.sees(self.audience.as_deref())
            && access.knows(self.code.as_ref())
    }

    /// The nights that it counts on a plan that it is for. None if it does not apply.
    #[inline]
    pub(super) fn counted(&self, booking: &Booking<'_>) -> Option<Nights> {
        let Booking { now, access, days_ahead, first_night, nights } = *booking;
        let applies = (self.min_advance..=self.max_advance).contains(&days_ahead)
            && self.is_offered(now, access, nights);
        let places = applies.then(|| self.season.within(first_night, nights))?;
        let is_on_weekday = |place: &usize| {
            self.weekdays >> (first_night + *place as i32 + FIRST_WEEKDAY).rem_euclid(7) & 1 == 1
        };
        let counted = match self.weekdays {
            EVERY_WEEKDAY => (1 << places.end) - (1 << places.start),
            _ => places.filter(is_on_weekday).map(|place| 1 << place).sum(),
        };
        Some(counted).filter(|counted| *counted != 0)
    }

    #[inline]
    pub fn counted_on(&self, plan: Option<&Id>, booking: &Booking<'_>) -> Option<Nights> {
        is_for(self.plan.as_ref(), plan).then(|| self.counted(booking))?
    }
}

impl Discount {
    fn apply(self, counted: Nights, costs: &mut [NightCost], currency: Currency) {
        let counted = (0..).zip(costs).filter(|(place, _)| counted >> place & 1 == 1);
        let counted = counted.map(|(_, cost): (u32, _)| cost);
        match self {
            Self::Percent(percent) => counted.for_each(|cost| {
                let kept = i128::from(*cost) * (HUNDRED_PERCENT - percent);
                *cost = divide_half_up(kept, HUNDRED_PERCENT) as NightCost;
            }),
            Self::Amount(amount) => counted.for_each(|cost| {
                let kept = i128::from(*cost) * currency.minor_unit() - amount;
                *cost = currency.round(kept.max(0)) as NightCost;
            }),
            Self::FreeNights { of_every, free } => {
                let mut counted = SmallVec::<[_; 8]>::from_iter(counted);
                // The sort is stable, so of two nights that cost the same the earlier is free.
                counted.sort_by_key(|cost| **cost);
                let free = counted.len() / of_every as usize * free as usize;
                counted.into_iter().take(free).for_each(|cost| *cost = 0);
            }
        }
    }
}

/// Reduces `costs` by the best promotion that does not stack, and then by the best that does.
/// Of two that take off the same, the one that is listed first wins.
pub fn promote(
    promotions: &[PromotionTerms],
    plan: Option<&Id>,
    booking: &Booking<'_>,
    currency: Currency,
    costs: &mut [NightCost],
) -> Applied {
    let sum = |costs: &[NightCost]| costs.iter().map(|cost| i128::from(*cost)).sum::<i128>();
    [false, true].map(|stacks| {
        let (before, mut best) = (sum(costs), None);
        let mut most_off = 0;
        for promotion in promotions.iter().filter(|promotion| promotion.stacks == stacks) {
            let Some(counted) = promotion.counted_on(plan, booking) else { continue };
            let mut trial = SmallVec::<[_; 16]>::from_slice(costs);
            promotion.discount.apply(counted, &mut trial, currency);
            let off = before - sum(&trial);
            if off > most_off {
                (most_off, best) = (off, Some((promotion, counted)));
            }
        }
        let (promotion, counted) = best?;
        promotion.discount.apply(counted, costs, currency);
        Some((promotion.listed_at, most_off))
    })
}
