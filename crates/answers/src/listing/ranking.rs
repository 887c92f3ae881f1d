//! Picks a page's hotels out of the candidates.

use std::{cmp::Ordering, collections::BinaryHeap};

use rust_decimal::prelude::ToPrimitive;

use super::{
    Candidate, Cursor, Lister, Priced, Sort,
    markets::TOLERANCE,
    order::{LAST, Position, in_group, rank_of_amount, rank_of_measure},
    stays::Budget,
};
use crate::{Refusal, memory::Part};

pub(crate) struct Entry<'p> {
    pub part: &'p Part,
    pub hotel: usize,
    /// None if it cannot take the stay.
    pub priced: Option<Priced>,
    pub(super) position: Position<'p>,
    key: Key,
    candidate: Candidate,
}

/// A group of currencies and a number. Hotels are in the order of their keys, to within a float's error.
type Key = (u32, f64);

impl<'p> Lister<'_, 'p, '_> {
    /// The first `count` hotels after the cursor, in order.
    pub(super) async fn first(
        &mut self,
        candidates: Vec<Candidate>,
        (sort, cursor): (Sort, Option<&Cursor>),
        budget: Option<Budget<'_>>,
        count: usize,
    ) -> Result<Vec<Entry<'p>>, Refusal> {
        let mut candidates =
            Vec::from_iter(candidates.into_iter().map(|it| (self.least_key(&it, sort), it)));
        // With the likeliest first, most of the others are beaten by their floor alone.
        let by_key = |(one, _): &(Key, _), (other, _): &(Key, _)| {
            one.0.cmp(&other.0).then(one.1.total_cmp(&other.1))
        };
        if self.stays.all.len() > 1 {
            // Pricing one hotel too many costs more than the whole sort.
            candidates.sort_unstable_by(by_key);
        } else if candidates.len() > count {
            candidates.select_nth_unstable_by(count, by_key);
        }
        let mut best = BinaryHeap::<Entry<'p>>::with_capacity(count + 1);
        let mut beaten_from = (u32::MAX, f64::INFINITY);
        for (least_key, candidate) in candidates {
            if least_key > beaten_from {
                continue;
            }
            let entry = self.entry(candidate, least_key.0, sort, budget);
            if cursor.is_none_or(|cursor| entry.position > cursor.position()) {
                best.push(entry);
            }
            if best.len() > count {
                best.pop();
            }
            if let Some(Entry { key: (group, number), .. }) =
                best.peek().filter(|_| best.len() == count)
            {
                beaten_from = (*group, number + TOLERANCE * (1.0 + number.abs()));
            }
            self.pace.spend(self.pricer.take_effort()).await?;
        }
        let mut page = best.into_sorted_vec();
        for entry in
            page.iter_mut().filter(|entry| entry.priced.is_none() && entry.position.0 != LAST)
        {
            entry.priced = self.priced(&entry.candidate, budget);
            self.pace.spend(self.pricer.take_effort()).await?;
        }
        Ok(page)
    }

    fn least_key(&self, candidate: &Candidate, sort: Sort) -> Key {
        let Some(market) = self.markets.all.get(usize::from(candidate.market)) else {
            return (u32::MAX, 0.0);
        };
        match sort {
            Sort::Price => (market.group, market.least_worth(candidate.floor)),
            Sort::PriceDesc => (market.group, -market.most_worth(candidate.floor)),
            _ => (0, self.measure(candidate, sort).unwrap_or(f64::INFINITY)),
        }
    }

    fn entry(
        &mut self,
        candidate: Candidate,
        group: u32,
        sort: Sort,
        budget: Option<Budget<'_>>,
    ) -> Entry<'p> {
        let (part, hotel) = (&self.parts[candidate.part as usize], candidate.hotel.into());
        let is_available = group != u32::MAX;
        let priced =
            (is_available && sort.is_by_price()).then(|| self.priced(&candidate, budget)).flatten();
        let worth = priced.as_ref().filter(|priced| priced.shown.is_some());
        let worth =
            worth.map(|priced| if sort == Sort::PriceDesc { -priced.worth } else { priced.worth });
        let (rank, number) = match (worth, self.measure(&candidate, sort)) {
            _ if !is_available => (LAST, f64::INFINITY),
            (Some(worth), _) => {
                (in_group(group, rank_of_amount(worth)), worth.to_f64().unwrap_or(f64::INFINITY))
            }
            (_, Some(measure)) => (rank_of_measure(measure), measure),
            _ => (LAST - 1, f64::INFINITY),
        };
        let position = Position(rank, &part.block.hotel(hotel).id);
        Entry { part, hotel, priced, position, key: (group, number), candidate }
    }

    /// What an order that is not by price goes by.
    fn measure(&self, candidate: &Candidate, sort: Sort) -> Option<f64> {
        let (part, hotel) = (&self.parts[candidate.part as usize], candidate.hotel.into());
        match sort {
            Sort::Stars => Some(-part.block.hotel(hotel).hotel.stars.as_ref()?.as_f64()?),
            Sort::Score => Some(-part.block.hotel(hotel).hotel.score.as_ref()?.as_f64()?),
            Sort::Distance => part.distance_km(hotel),
            Sort::Price | Sort::PriceDesc => None,
        }
    }
}

impl PartialEq for Entry<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.position == other.position
    }
}

impl Eq for Entry<'_> {}

impl PartialOrd for Entry<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Entry<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.position.cmp(&other.position)
    }
}
