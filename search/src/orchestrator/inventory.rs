//! Our own inventory as one supplier. Nights are read for every answer; a city's hotels and rooms
//! are shared by the searches that see the same trust record.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use anyhow::Result;
use cache::{Cache, Freshness, Held, Redis, read};
use model::{HotelAnswer, HotelStock, Id, PersuasionRule, Trust};
use tokio::time::Instant;

use crate::Question;

/// A stalled mark does not move, while corrections still come.
const SHARED_FOR_MAX: Duration = Duration::from_millis(500);
const SHARED_HOTELS_MAX: usize = 50_000;

pub struct Inventory {
    redis: Redis,
    freshness: Freshness,
    shared: Mutex<Shared>,
}

/// Each city was read after `trust` was, so its rows are at least as new as that mark.
struct Shared {
    trust: Option<Trust>,
    since: Instant,
    hotels: usize,
    cities: HashMap<Id, Arc<Vec<HotelStock>>>,
}

impl Shared {
    fn new(trust: Option<Trust>) -> Self {
        Self { trust, since: Instant::now(), hotels: 0, cities: HashMap::new() }
    }

    fn get(&mut self, trust: &Option<Trust>, city: &Id) -> Option<Arc<Vec<HotelStock>>> {
        if self.trust != *trust || self.since.elapsed() > SHARED_FOR_MAX {
            *self = Self::new(trust.clone());
        }
        self.cities.get(city).cloned()
    }

    /// Good enough to ask suppliers about, whatever the mark is now.
    fn recent(&self, city: &Id) -> Option<Arc<Vec<HotelStock>>> {
        self.cities.get(city).filter(|_| self.since.elapsed() <= SHARED_FOR_MAX).cloned()
    }

    fn put(&mut self, trust: &Option<Trust>, city: &Id, hotels: &Arc<Vec<HotelStock>>) {
        if self.trust == *trust && !hotels.is_empty() && self.hotels < SHARED_HOTELS_MAX {
            self.hotels += hotels.len();
            self.cities.insert(city.clone(), hotels.clone());
        }
    }
}

impl Inventory {
    pub fn new(settings: &cache::Settings, freshness: Freshness) -> Result<Self> {
        Ok(Self { redis: Redis::new(settings)?, freshness, shared: Mutex::new(Shared::new(None)) })
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().expect("no holder panics")
    }

    async fn city(&self, city: &Id) -> Result<(Cache, Held, Arc<Vec<HotelStock>>)> {
        let cache = self.redis.connect().await?;
        let held = cache.trust().await?;
        if let Some(hotels) = self.shared().get(&held.trust, city) {
            return Ok((cache, held, hotels));
        }
        let hotels = Arc::new(read::city_rooms(&cache, city).await?);
        self.shared().put(&held.trust, city, &hotels);
        Ok((cache, held, hotels))
    }

    /// The active ones, whether or not we have rooms in them. None while the city may be missing.
    pub async fn hotels_of(&self, city: &Id) -> Result<Option<Vec<Id>>> {
        let recent = self.shared().recent(city);
        let (hotels, is_filled) = match recent {
            Some(hotels) => (hotels, true),
            None => self.city(city).await.map(|(_, held, hotels)| (hotels, held.is_filled()))?,
        };
        let active = hotels.iter().filter(|stock| stock.hotel.active).map(|stock| stock.id.clone());
        let mut ids: Vec<_> = active.collect();
        ids.sort_unstable();
        Ok((!ids.is_empty() || is_filled).then_some(ids))
    }

    /// Never stored, so that `fresh` is true of the moment that it is shown.
    pub async fn answers(
        &self,
        question: &Question,
        rule: &PersuasionRule,
    ) -> Result<Option<Vec<HotelAnswer>>> {
        let (cache, held, hotels) = self.city(&question.city_id).await?;
        let stock = read::with_nights(&cache, Vec::clone(&hotels), question.stay()?).await?;
        let served = cache.serve(held, stock, question.guests, (&self.freshness, rule)).await?;
        Ok((!served.rebuilding || !served.hotels.is_empty()).then_some(served.hotels))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_city_is_never_shared_across_marks() {
        let at = |second| {
            Some(Trust { mark: jiff::Timestamp::from_second(second).ok(), ..Trust::default() })
        };
        let hotel =
            serde_json::from_str(r#"{"city_id": "1", "name": "", "stars": null, "active": true}"#)
                .unwrap();
        let (city, hotels) =
            (Id::from(1), Arc::new(vec![HotelStock { id: 1.into(), hotel, rooms: Vec::new() }]));
        let mut shared = Shared::new(at(1));
        shared.put(&at(1), &city, &hotels);
        assert_eq!(shared.cities.len(), 1);
        assert!(shared.get(&at(2), &city).is_none());
        shared.put(&at(1), &city, &hotels);
        assert!(shared.get(&at(2), &city).is_none());
    }
}
