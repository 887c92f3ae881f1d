//! The one ranking. It counts and orders a place's hotels by their floors, and prices only those that
//! could be on the page.

mod counting;
mod facets;
mod filter;
mod markets;
mod order;
mod ranking;
mod scanning;
mod stays;

use engine::{Floor, HotelSet, Pricer};
use model::{Stay, money::MissingRate};
use rust_decimal::prelude::ToPrimitive;

pub(crate) use self::{facets::Facets, ranking::Entry, stays::Priced};
pub use self::{
    filter::Filter,
    order::{Cursor, Sort},
};
use self::{
    markets::Markets,
    stays::{Budget, Stays},
};
use crate::{Currencies, Refusal, memory::Part, read::Pace};

/// Which of a place's hotels are listed, and in what order.
pub(crate) struct Listing<'a> {
    pub filter: &'a Filter,
    /// Each hotel is listed with the cheapest of these, and of two that cost the same with the earlier.
    pub stays: &'a [Stay],
    pub sort: Sort,
    /// Each hotel's own if None.
    pub currency: Option<&'a str>,
    pub cursor: Option<&'a Cursor>,
    pub limit: usize,
    /// The hotels that cannot take the stay follow the others.
    pub keeps_unavailable: bool,
    /// With facets, into how many buckets the prices are divided.
    pub facets: Option<u32>,
}

pub(crate) struct Ranked<'p> {
    /// The hotels on all pages, and how many of those can take the stay.
    pub total: usize,
    pub available: usize,
    pub facets: Facets,
    pub page: Vec<Entry<'p>>,
    pub next_cursor: Option<String>,
    pub missing_rates: Vec<MissingRate>,
}

#[derive(Clone, Copy)]
struct Candidate {
    /// A floor under its price, or under one night of it.
    floor: f64,
    part: u32,
    hotel: u16,
    /// Its place among the markets, or [`UNAVAILABLE`].
    market: u16,
}

const UNAVAILABLE: u16 = u16::MAX;

/// What a scan found of one part's hotels.
struct Scanned {
    /// Those whose own rows pass the filter.
    wanted: HotelSet,
    /// Those that can take some stay. With facets, also among those that fail only by their stars, or only by their amenities.
    available: HotelSet,
    /// Those of `wanted` that can under each of the facets' other filters of plans.
    by_plans: Vec<HotelSet>,
}

struct Lister<'a, 'p, 'q> {
    listing: &'a Listing<'a>,
    stays: Stays<'a>,
    parts: &'p [Part],
    pricer: &'a mut Pricer<'q>,
    pace: &'a mut Pace,
    markets: Markets<'a>,
}

impl<'a> Listing<'a> {
    pub fn by_price(
        filter: &'a Filter,
        stays: &'a [Stay],
        currency: Option<&'a str>,
        limit: usize,
    ) -> Self {
        let (sort, cursor) = (Sort::Price, None);
        Self {
            filter,
            stays,
            sort,
            currency,
            cursor,
            limit,
            keeps_unavailable: false,
            facets: None,
        }
    }

    /// Every hotel before a cursor has to be priced too, to know that it is.
    pub fn priced_hotels(&self) -> usize {
        let is_ranked_by_floor = self.sort != Sort::PriceDesc && !self.filter.has_prices();
        if is_ranked_by_floor && self.cursor.is_none() && self.facets <= Some(0) {
            self.limit
        } else {
            usize::MAX
        }
    }

    pub async fn rank<'p>(
        &self,
        parts: &'p [Part],
        pricer: &mut Pricer<'_>,
        pace: &mut Pace,
    ) -> Result<Ranked<'p>, Refusal> {
        let exchange = &pricer.exchange.clone();
        let markets = Markets { all: Vec::new(), asked: self.currency, exchange };
        let mut lister =
            Lister { listing: self, stays: Stays::new(self.stays), parts, pricer, pace, markets };
        let other_plans =
            self.facets.map_or(Vec::new(), |_| facets::plan_filters(parts, &self.filter.plans));
        let (mut candidates, mut scanned) = lister.scan(&other_plans).await?;
        let is_wanted = |scanned: &[Scanned], it: &Candidate| {
            scanned[it.part as usize].wanted.contains(it.hotel.into())
        };
        let others = Vec::from_iter(candidates.extract_if(.., |it| !is_wanted(&scanned, it)));
        let currencies = lister.group_markets(&candidates)?;
        let missing_rates = lister.missing_rates(&currencies, &candidates);
        let unavailable = lister.unavailable(&scanned).await?;
        let currency = self.filter.has_prices().then(|| currencies.of_filter()).transpose()?;
        let budget = currency.map(|currency| Budget { filter: self.filter, currency });
        let unfiltered = self.facets.map(|_| candidates.clone());
        if budget.is_some() || self.sort == Sort::PriceDesc {
            candidates = lister.price_all(candidates, budget, &mut scanned).await?;
        }
        if budget.is_some() {
            lister.price_all(others, budget, &mut scanned).await?;
        }
        let available = candidates.len();
        candidates.extend(unavailable);
        let total = candidates.len();
        let mut page =
            lister.first(candidates, (self.sort, self.cursor), budget, self.limit + 1).await?;
        let next_cursor = (page.len() > self.limit).then(|| {
            page.truncate(self.limit);
            Cursor::encode(
                self.sort,
                self.currency,
                currencies.order(),
                page[self.limit - 1].position,
            )
        });
        let mut facets = Facets::default();
        if let Some((unfiltered, buckets)) = unfiltered.zip(self.facets) {
            facets = lister.count(&mut scanned, &other_plans, budget).await?;
            facets.price = lister.price_facet(unfiltered, buckets).await?;
        }
        Ok(Ranked { total, available, facets, page, next_cursor, missing_rates })
    }
}

impl<'a> Lister<'a, '_, '_> {
    /// The price itself, which is the best floor.
    fn floor_of(&self, Priced { pick, .. }: &Priced) -> Floor {
        let amount = pick.price().and_then(|own| own.amount.to_f64()).unwrap_or(0.0);
        Floor { amount: amount / self.stays.divisor(pick.stay) as f64, currency: pick.currency }
    }

    /// Keeps apart the prices that cannot be compared.
    fn group_markets(&mut self, candidates: &[Candidate]) -> Result<Currencies<'a>, Refusal> {
        let Markets { all, asked, exchange } = &mut self.markets;
        candidates.iter().for_each(|candidate| all[usize::from(candidate.market)].hotels += 1);
        let earlier = self.listing.cursor.map_or(&[][..], |cursor| &cursor.currencies);
        let sold_in = all.iter().filter(|market| market.hotels > 0);
        let counts = sold_in.filter_map(|market| Some((market.shown.as_deref()?, market.hotels)));
        let currencies = Currencies::counted(exchange, *asked, earlier, counts);
        currencies.check_asked()?;
        for market in all {
            market.group =
                market.shown.as_ref().map_or(u32::MAX - 1, |shown| currencies.group(shown) as u32);
        }
        Ok(currencies)
    }

    fn missing_rates(
        &self,
        currencies: &Currencies<'_>,
        candidates: &[Candidate],
    ) -> Vec<MissingRate> {
        let priced = candidates.iter().filter_map(|candidate| {
            let shown = self.markets.all[usize::from(candidate.market)].shown.as_deref()?;
            Some((
                &self.parts[candidate.part as usize].block.hotel(candidate.hotel.into()).id,
                shown,
            ))
        });
        currencies.missing_rates(self.stays.all[0].dates().first, priced)
    }

    /// Those that cannot take the stay, if they are listed. One that has no plan of the wanted kind is filtered out.
    async fn unavailable(&mut self, scanned: &[Scanned]) -> Result<Vec<Candidate>, Refusal> {
        let mut unavailable = Vec::new();
        for (part, scanned) in (0..).zip(scanned).take_while(|_| self.listing.keeps_unavailable) {
            for hotel in (scanned.wanted - scanned.available).iter() {
                let block = &self.parts[part as usize].block;
                if self.listing.filter.plans.is_open()
                    || self.pricer.nearest_reason(block, hotel).is_some()
                {
                    unavailable.push(Candidate {
                        floor: 0.0,
                        part,
                        hotel: hotel as u16,
                        market: UNAVAILABLE,
                    });
                }
                self.pace.spend(self.pricer.take_effort()).await?;
            }
        }
        Ok(unavailable)
    }

    /// Each hotel that is within the budget has its price in place of its floor. The others are no longer available.
    async fn price_all(
        &mut self,
        candidates: Vec<Candidate>,
        budget: Option<Budget<'_>>,
        scanned: &mut [Scanned],
    ) -> Result<Vec<Candidate>, Refusal> {
        let mut passed = Vec::new();
        for candidate in candidates {
            match self.priced(&candidate, budget).map(|priced| self.floor_of(&priced)) {
                Some(Floor { amount, currency }) => {
                    let market = self.markets.number_of(currency) as u16;
                    passed.push(Candidate { floor: amount, market, ..candidate });
                }
                None => {
                    let available = &mut scanned[candidate.part as usize].available;
                    *available = *available - HotelSet::of(candidate.hotel.into());
                }
            }
            self.pace.spend(self.pricer.take_effort()).await?;
        }
        Ok(passed)
    }

    fn priced(&mut self, candidate: &Candidate, budget: Option<Budget<'_>>) -> Option<Priced> {
        let hotel = (&*self.parts[candidate.part as usize].block, candidate.hotel.into());
        self.stays.cheapest(self.pricer, hotel, &mut self.markets, budget)
    }
}

/// The cheapest offers of one hotel for the first of these stays that it can take within the filter.
pub(crate) fn first_available(
    stays: &[Stay],
    (part, hotel): (&Part, usize),
    (filter, asked): (&Filter, Option<&str>),
    pricer: &mut Pricer<'_>,
) -> Option<Priced> {
    let markets = &mut Markets { all: Vec::new(), asked, exchange: &pricer.exchange.clone() };
    stays.chunks(1).find_map(|stay| {
        let priced = Stays::new(stay).cheapest(pricer, (&part.block, hotel), markets, None)?;
        let is_affordable = |price: &engine::Price| {
            asked.is_none_or(|asked| price.currency == asked) && filter.admits_price(price.amount)
        };
        (!filter.has_prices() || priced.shown.as_ref().is_some_and(is_affordable)).then_some(priced)
    })
}
