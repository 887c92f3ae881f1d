//! Finds the hotels that can take some stay, and a floor under each one's price.

use engine::{BLOCK_HOTELS_MAX, Block, Floor, HotelSet, PlanFilter, StayRange};

use super::{Candidate, Lister, Scanned};
use crate::{Refusal, memory::Part};

/// None for a hotel that can take no stay.
type Floors = [Option<Floor>; BLOCK_HOTELS_MAX];

impl Lister<'_, '_, '_> {
    pub(super) async fn scan(
        &mut self,
        other_plans: &[PlanFilter],
    ) -> Result<(Vec<Candidate>, Vec<Scanned>), Refusal> {
        let filter = self.listing.filter;
        let range = (self.stays.all.len() != 1).then(|| StayRange::of(self.stays.all));
        let mut candidates =
            Vec::with_capacity(self.parts.iter().map(|part| part.hotels.len()).sum());
        let mut scanned = Vec::with_capacity(self.parts.len());
        for (part, Part { block, hotels, .. }) in (0..).zip(self.parts) {
            let scored = filter.with_score(block, *hotels);
            let starred = filter.with_stars(block.features(), scored);
            let equipped = filter.with_amenities(block.features(), scored);
            let wanted = starred & equipped;
            let weighed = if self.listing.facets.is_some() { starred | equipped } else { wanted };
            let floors = match &range {
                Some(range) => self.floors_of_range(block, weighed, range).await?,
                None => self.floors_of_stay(block, weighed).await?,
            };
            let mut available = HotelSet::NONE;
            for (hotel, floor) in weighed.iter().filter_map(|hotel| Some((hotel, floors[hotel]?))) {
                available |= HotelSet::of(hotel);
                let (hotel, market) = (hotel as u16, self.markets.number_of(floor.currency) as u16);
                candidates.push(Candidate { floor: floor.amount, part, hotel, market });
            }
            let by_plans = self.sift(block, wanted, other_plans).await?;
            scanned.push(Scanned { wanted, available, by_plans });
        }
        Ok((candidates, scanned))
    }

    async fn floors_of_stay(&mut self, block: &Block, hotels: HotelSet) -> Result<Floors, Refusal> {
        let mut floors = [None; BLOCK_HOTELS_MAX];
        self.pricer.set_stay(self.stays.all[0]);
        self.pricer.scan(block, hotels, |hotel, floor| floors[hotel] = Some(floor));
        self.pace.spend(self.pricer.take_effort()).await?;
        Ok(floors)
    }

    async fn floors_of_range(
        &mut self,
        block: &Block,
        hotels: HotelSet,
        range: &StayRange,
    ) -> Result<Floors, Refusal> {
        let mut floors = [None; BLOCK_HOTELS_MAX];
        // One stay shows that a hotel is available, so most hotels are scanned for few.
        let possible = self.pricer.with_plans(block, hotels, &self.listing.filter.plans);
        let mut left = possible;
        for stay in self.stays.all {
            if left.is_empty() {
                break;
            }
            self.pricer.set_stay(*stay);
            self.pricer.scan(block, left, |hotel, _| left = left - HotelSet::of(hotel));
            self.pace.spend(self.pricer.take_effort()).await?;
        }
        let available = possible - left;
        let nightly = self.pricer.nightly_floors(block, available, range);
        let nights = self.stays.nights_compared() as f64;
        for hotel in available.iter() {
            floors[hotel] = match nightly[hotel] {
                Some(floor) => Some(Floor { amount: floor.amount * nights, ..floor }),
                None => (self.stays.cheapest(self.pricer, (block, hotel), &mut self.markets, None))
                    .map(|priced| self.floor_of(&priced)),
            };
            self.pace.spend(self.pricer.take_effort()).await?;
        }
        Ok(floors)
    }

    /// For each of `filters`, those of `hotels` that can take some stay under it.
    async fn sift(
        &mut self,
        block: &Block,
        hotels: HotelSet,
        filters: &[PlanFilter],
    ) -> Result<Vec<HotelSet>, Refusal> {
        let mut passed = vec![HotelSet::NONE; filters.len()];
        let possible = Vec::from_iter(filters.iter().map(|filter| match self.stays.all {
            [_] => hotels,
            _ => self.pricer.with_plans(block, hotels, filter),
        }));
        for stay in self.stays.all {
            let left = possible.iter().zip(&passed).map(|(possible, passed)| *possible - *passed);
            let left = left.fold(HotelSet::NONE, |all, left| all | left);
            if left.is_empty() {
                break;
            }
            self.pricer.set_stay(*stay);
            self.pricer.sift(block, left, filters, &mut passed);
            self.pace.spend(self.pricer.take_effort()).await?;
        }
        Ok(passed)
    }
}
