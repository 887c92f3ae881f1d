//! Our own inventory as one supplier.

use anyhow::Result;
use cache::{Freshness, Place, Redis};
use model::{HotelAnswer, Id, PersuasionRule};

use crate::Question;

pub struct Inventory {
    redis: Redis,
    freshness: Freshness,
}

impl Inventory {
    pub fn new(settings: &cache::Settings, freshness: Freshness) -> Result<Self> {
        Ok(Self { redis: Redis::new(settings)?, freshness })
    }

    /// The active ones, whether or not we have rooms in them. None while the city may be missing.
    pub async fn hotels_of(&self, city: &Id) -> Result<Option<Vec<Id>>> {
        let (held, hotels) = self.redis.connect().await?.hotels(&Place::City(city.clone())).await?;
        let active = hotels.iter().filter(|stock| stock.hotel.active).map(|stock| stock.id.clone());
        let mut ids: Vec<_> = active.collect();
        ids.sort_unstable();
        Ok((!ids.is_empty() || held.is_filled()).then_some(ids))
    }

    /// Never stored, so that `fresh` is true of the moment that it is shown.
    pub async fn answers(
        &self,
        question: &Question,
        rule: &PersuasionRule,
    ) -> Result<Option<Vec<HotelAnswer>>> {
        let (cache, city) = (self.redis.connect().await?, Place::City(question.city_id.clone()));
        let served = cache
            .answer(&city, (question.stay()?, question.guests), (&self.freshness, rule))
            .await?;
        Ok((!served.rebuilding || !served.hotels.is_empty()).then_some(served.hotels))
    }
}
