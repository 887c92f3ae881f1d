//! One month of a block. Every array runs by day, and within a day by room or by plan.

use std::{ops::RangeInclusive, sync::Arc};

use foldhash::{HashMap, fast::RandomState};
use indexmap::IndexMap;
use model::{Extra, Month, Night, Pricing, Rate, epoch_days};
use smallvec::SmallVec;

use super::{
    Roster, bytes_of_extra,
    shape::{ColumnPrices, OCCUPANCIES_MAX, Shape, take_prices},
};
use crate::{
    lengths::Pattern,
    money::{Billionths, Currency},
    price::NightRate,
    rules::{Advance, PlanDay},
};

const DAYS_MAX: usize = 31;
const COMMON_SHAPES_MAX: usize = 1024;
const NO_NIGHT: u32 = u32::MAX;
const NO_RATE: u16 = u16::MAX;
const RARE_SHAPE: u16 = u16::MAX - 1;

#[derive(Clone)]
pub struct MonthColumns {
    pub month: Month,
    /// As days since 1970.
    pub first_day: i32,
    pub days: usize,
    rooms: usize,
    plans: usize,
    stock: Arc<Stock>,
    rates: Arc<Rates>,
    pub patterns: Arc<[Pattern]>,
}

#[derive(Clone)]
struct Stock {
    rooms_left: Box<[u32]>,
    extras: HashMap<usize, Extra>,
    extra_bytes: usize,
}

#[derive(Clone)]
struct Rates {
    /// As many as the longest [`ColumnPrices`] needs. Each sums a plan's prices before its day,
    /// and then has a row with each plan's lowest price on sale.
    sums: Vec<Box<[u32]>>,
    shape_numbers: Box<[u16]>,
    common_shapes: Arc<IndexMap<Rate, Shape, RandomState>>,
    rare_shapes: HashMap<usize, Shape>,
    shape_bytes: usize,
    /// By hotel, of all its rates that have ever been on sale.
    sold_in: Box<[SoldIn]>,
    /// Bit `n` is set if some rate on sale has ever lacked a price for `n` adults.
    unpriced_adults: u128,
    /// The most adults that any rate has ever had a price for.
    adults_priced: usize,
    /// What every rate has ever allowed.
    advance: Advance,
    least_cap: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SoldIn {
    Nothing,
    One(Currency),
    Several,
}

impl SoldIn {
    #[inline]
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, only) | (only, Self::Nothing) => only,
            _ if self == other => self,
            _ => Self::Several,
        }
    }
}

impl MonthColumns {
    pub fn new(month: Month, roster: &Roster) -> Self {
        let [rooms, plans] = [roster.rooms.len(), roster.plans.len()];
        let days = month.first_day().days_in_month() as usize;
        let rates = Rates {
            sums: vec![[vec![0; plans * (days + 1)], vec![u32::MAX; plans]].concat().into()],
            shape_numbers: vec![NO_RATE; plans * days].into(),
            common_shapes: Arc::default(),
            rare_shapes: HashMap::default(),
            shape_bytes: 0,
            sold_in: vec![SoldIn::Nothing; roster.hotels.len()].into(),
            unpriced_adults: 0,
            adults_priced: 0,
            advance: Advance::ANY,
            least_cap: u32::MAX,
        };
        let rooms_left = vec![NO_NIGHT; rooms * days].into();
        Self {
            month,
            first_day: epoch_days(month.first_day()),
            days,
            rooms,
            plans,
            stock: Arc::new(Stock { rooms_left, extras: HashMap::default(), extra_bytes: 0 }),
            rates: Arc::new(rates),
            patterns: vec![0; plans * days].into(),
        }
    }

    pub fn bytes(&self) -> usize {
        let Self { stock, rates, patterns, .. } = self;
        size_of::<(Self, Stock, Rates)>()
            + size_of_val(&*stock.rooms_left)
            + stock.extra_bytes
            + size_of_val(&*rates.sums[0]) * rates.sums.len()
            + size_of_val(&*rates.shape_numbers)
            + rates.shape_bytes
            + size_of_val(&**patterns)
    }

    #[inline]
    pub fn rooms_left(&self, room: usize, day: usize) -> Option<u32> {
        Some(self.stock.rooms_left[day * self.rooms + room]).filter(|left| *left != NO_NIGHT)
    }

    pub fn night_extra(&self, room: usize, day: usize) -> Option<&Extra> {
        self.stock.extras.get(&(day * self.rooms + room))
    }

    #[inline]
    pub fn shape(&self, plan: usize, day: usize) -> Option<&Shape> {
        let cell = day * self.plans + plan;
        match self.rates.shape_numbers[cell] {
            RARE_SHAPE => self.rates.rare_shapes.get(&cell),
            number => Some(self.rates.common_shapes.get_index(number.into())?.1),
        }
    }

    #[inline]
    pub fn plan_day(&self, room: usize, plan: usize, day: usize) -> PlanDay<'_> {
        PlanDay { rooms_left: self.rooms_left(room, day), rate: self.shape(plan, day) }
    }

    /// None if there is no price for that many adults.
    #[inline]
    pub fn night_rate(&self, plan: usize, day: usize, adults: u32) -> Option<NightRate> {
        let shape = self.shape(plan, day)?;
        let units = self.sums(adults, day + 1)[plan] - self.sums(adults, day)[plan];
        let in_column = Billionths::from(units) * shape.currency.column_unit();
        Some(match shape.adult_prices.get(adults as usize - 1) {
            Some(Some(rest)) => NightRate::ForTheseAdults(in_column + rest),
            _ => NightRate::Base(in_column + shape.price?),
        })
    }

    /// For each plan, at most what the days before this one cost these adults.
    #[inline]
    pub fn sums(&self, adults: u32, day: usize) -> &[u32] {
        let sums = &self.rates.sums;
        &sums.get(adults as usize).unwrap_or(&sums[0])[day * self.plans..][..self.plans]
    }

    /// For each plan, at most what its cheapest night on sale costs these adults.
    pub fn least_rates(&self, adults: u32) -> &[u32] {
        self.sums(adults, self.days + 1)
    }

    /// For each plan.
    #[inline]
    pub fn patterns(&self, arrival: usize) -> &[Pattern] {
        &self.patterns[arrival * self.plans..][..self.plans]
    }

    pub fn set_pattern(&mut self, plan: usize, arrival: usize, pattern: Pattern) {
        let cell = arrival * self.plans + plan;
        if self.patterns[cell] != pattern {
            Arc::make_mut(&mut self.patterns)[cell] = pattern;
        }
    }

    #[inline]
    pub fn sold_in(&self, hotel: usize) -> SoldIn {
        self.rates.sold_in[hotel]
    }

    pub fn may_have_price_for(&self, adults: u32) -> bool {
        adults as usize <= self.rates.adults_priced
    }

    /// What this allows, no rate bars.
    pub fn advance(&self) -> Advance {
        self.rates.advance
    }

    /// No rate's cap is below this.
    pub fn least_cap(&self) -> u32 {
        self.rates.least_cap
    }

    pub fn may_lack_price_for(&self, adults: u32) -> bool {
        self.rates.unpriced_adults >> adults.min(127) & 1 == 1
    }

    /// Returns the days, since 1970, on which the room may have opened or closed.
    pub fn set_nights<'a>(
        &mut self,
        room: usize,
        nights: impl Iterator<Item = (usize, Option<&'a Night>)>,
    ) -> Option<RangeInclusive<i32>> {
        let stock = Arc::make_mut(&mut self.stock);
        let mut changed = 0;
        for (day, night) in nights {
            let cell = day * self.rooms + room;
            let left = night.map_or(NO_NIGHT, Night::rooms_left);
            let is_open = |left| left != 0 && left != NO_NIGHT;
            let before = std::mem::replace(&mut stock.rooms_left[cell], left);
            changed |= u32::from(is_open(before) != is_open(left)) << day;
            stock.extra_bytes -= stock.extras.remove(&cell).as_ref().map_or(0, bytes_of_extra);
            if let Some(Night { extra, .. }) = night.filter(|night| !night.extra.is_empty()) {
                stock.extra_bytes += bytes_of_extra(extra);
                stock.extras.insert(cell, extra.clone());
            }
        }
        self.span_of(changed)
    }

    /// Returns the days, since 1970, on which more than a price may have changed.
    pub fn set_rates(
        &mut self,
        plan: usize,
        hotel: usize,
        rates: impl Iterator<Item = (usize, Option<Rate>)>,
        pricing: Pricing,
    ) -> Option<RangeInclusive<i32>> {
        let mut new_prices = [None; DAYS_MAX];
        let mut changed = 0;
        for (day, mut rate) in rates {
            let prices = rate.as_mut().map_or_else(ColumnPrices::default, take_prices);
            let cell = day * self.plans + plan;
            let known = |rate| Some(self.rates.common_shapes.get_index_of(rate)? as u16);
            // A booking usually leaves the price as it is, and then nothing need be copied.
            if rate.as_ref().map_or(Some(NO_RATE), known) != Some(self.rates.shape_numbers[cell]) {
                Arc::make_mut(&mut self.rates).set_shape(cell, hotel, rate, pricing);
                changed |= 1 << day;
            }
            new_prices[day] = Some(prices);
        }
        let mut has_changed = changed != 0;
        for column in 0..self.rates.sums.len() {
            let new_price = |day: usize| new_prices[day].map(|prices| prices[column]);
            let old = &self.rates.sums[column];
            let old_price =
                |day: usize| old[(day + 1) * self.plans + plan] - old[day * self.plans + plan];
            let differs = |day: &usize| new_price(*day).is_some_and(|new| new != old_price(*day));
            let Some(first) = (0..self.days).find(differs) else { continue };
            let sums = &mut Arc::make_mut(&mut self.rates).sums[column];
            let [mut old_sum, mut sum] = [sums[first * self.plans + plan]; 2];
            for day in first..self.days {
                let after = &mut sums[(day + 1) * self.plans + plan];
                sum += new_price(day).unwrap_or(*after - old_sum);
                old_sum = std::mem::replace(after, sum);
            }
            has_changed = true;
        }
        if has_changed {
            self.find_least_rates(plan);
        }
        self.span_of(changed)
    }

    fn find_least_rates(&mut self, plan: usize) {
        let is_on_sale = |day: &usize| self.shape(plan, *day).is_some_and(Shape::is_on_sale);
        let on_sale = SmallVec::<[_; DAYS_MAX + 1]>::from_iter((0..self.days).filter(is_on_sale));
        let cell = |day: usize| day * self.plans + plan;
        for sums in &mut Arc::make_mut(&mut self.rates).sums {
            let prices = on_sale.iter().map(|day| sums[cell(day + 1)] - sums[cell(*day)]);
            sums[cell(self.days + 1)] = prices.min().unwrap_or(u32::MAX);
        }
    }

    pub fn has_same_nights(&self, room: usize, other: &Self, others: usize) -> bool {
        (0..self.days).all(|day| {
            self.rooms_left(room, day) == other.rooms_left(others, day)
                && self.night_extra(room, day) == other.night_extra(others, day)
        })
    }

    pub fn has_same_rates(&self, plan: usize, other: &Self, others: usize) -> bool {
        (0..self.days).all(|day| {
            let is_same_sum =
                |adults| self.sums(adults, day + 1)[plan] == other.sums(adults, day + 1)[others];
            self.shape(plan, day) == other.shape(others, day)
                && (0..=OCCUPANCIES_MAX as u32).all(is_same_sum)
        })
    }

    /// From the first of these days of the month to the last.
    fn span_of(&self, days: u32) -> Option<RangeInclusive<i32>> {
        let last = days.checked_ilog2()?;
        Some(self.first_day + days.trailing_zeros() as i32..=self.first_day + last as i32)
    }
}

impl Rates {
    fn set_shape(&mut self, cell: usize, hotel: usize, rate: Option<Rate>, pricing: Pricing) {
        self.shape_bytes -= self.rare_shapes.remove(&cell).map_or(0, |shape| shape.bytes());
        self.shape_numbers[cell] = NO_RATE;
        let Some(rate) = rate else { return };
        let (number, shape) = match self.common_shapes.get_full(&rate) {
            Some((number, _, shape)) => (number as u16, shape),
            None => {
                let shape = Shape::of(&rate, pricing);
                self.shape_bytes += shape.bytes();
                if self.common_shapes.len() < COMMON_SHAPES_MAX {
                    self.shape_bytes += size_of::<Rate>() + bytes_of_extra(&rate.extra);
                    let (number, _) =
                        Arc::make_mut(&mut self.common_shapes).insert_full(rate, shape);
                    (number as u16, &self.common_shapes[number])
                } else {
                    (RARE_SHAPE, &*self.rare_shapes.entry(cell).or_insert(shape))
                }
            }
        };
        self.shape_numbers[cell] = number;
        self.adults_priced = self.adults_priced.max(shape.adult_prices.len());
        self.advance = self.advance.and(shape.advance);
        self.least_cap = self.least_cap.min(shape.cap);
        while self.sums.len() <= shape.adult_prices.len().min(OCCUPANCIES_MAX) {
            self.sums.push(self.sums[0].clone());
        }
        if shape.is_on_sale() {
            self.sold_in[hotel] = self.sold_in[hotel].and(SoldIn::One(shape.currency));
            if shape.price.is_none() {
                let priced = (1..=shape.adult_prices.len().min(126) as u32)
                    .filter(|n| shape.has_price_for(*n));
                self.unpriced_adults |= !priced.fold(0, |all, adults| all | 1 << adults);
            }
        }
    }
}
