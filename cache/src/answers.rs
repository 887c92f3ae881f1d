//! Answers for guests: the joined rows, judged by the trust record.

use std::{
    slice,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::Result;
use model::{Extra, HotelAnswer, HotelStock, Id, PersuasionRule, RoomStock, Stay};
use serde::Deserialize;

use crate::{Cache, Held, Remembered, read};

/// Answers within this time share one read of the trust record, and allow for its age.
const TRUST_SHARED_FOR_MAX: Duration = Duration::from_millis(10);
const GUEST_WAIT_MAX: Duration = Duration::from_millis(1500);

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Freshness {
    #[serde(with = "humantime_serde")]
    pub max_age: Duration,
    /// Whether a beat counts only once the connector's slot has passed it.
    pub wait_for_slot: bool,
}

impl Default for Freshness {
    fn default() -> Self {
        Self { max_age: Duration::from_secs(10), wait_for_slot: true }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Hotel(Id),
    City(Id),
}

#[derive(Debug)]
pub struct Served {
    pub hotels: Vec<HotelAnswer>,
    /// A hotel may be missing only because the cache has not got it back yet.
    pub rebuilding: bool,
}

/// What the answers over one connection share. Nights are never shared.
#[derive(Default)]
pub(crate) struct Shared {
    trust: tokio::sync::Mutex<Option<(Instant, Arc<Held>)>>,
    hotels: Mutex<Remembered<Place, Arc<[HotelStock]>>>,
}

/// None if Redis fails, or keeps a guest waiting.
pub async fn for_guest<T>(read: impl Future<Output = Result<T>>) -> Option<T> {
    tokio::time::timeout(GUEST_WAIT_MAX, read).await.ok()?.ok()
}

impl Cache {
    pub async fn answer(
        &self,
        place: &Place,
        (stay, guests): (Stay, u32),
        (freshness, persuasion): (&Freshness, &PersuasionRule),
    ) -> Result<Served> {
        let (held, hotels) = self.hotels(place).await?;
        let stock = read::with_nights(self, hotels.to_vec(), stay).await?;
        // Finding nothing may mean that Redis was emptied between the reads.
        let finds_nothing = || {
            let mut rooms = stock.iter().flat_map(|hotel| &hotel.rooms);
            rooms.all(|room| room.nights.iter().all(Option::is_none))
        };
        if held.is_filled() && finds_nothing() && !self.trust().await?.is_filled() {
            return Ok(Served { hotels: Vec::new(), rebuilding: true });
        }
        let age_max = freshness.max_age.saturating_sub(TRUST_SHARED_FOR_MAX);
        // A connection outlives a demotion, so the nights may be of another history than the record.
        let is_current = held.is_current(age_max) && self.recent_trust().await?.continues(&held);
        let trust = held.trust.as_ref().filter(|_| is_current);
        let cleared = match trust.and_then(|trust| trust.loss) {
            Some(loss) => self.cleared(loss, &stock).await?,
            None => vec![true; stock.len()],
        };
        let answers = stock.into_iter().zip(cleared).filter_map(|(stock, cleared)| {
            let fresh = cleared && trust.is_some_and(|trust| !trust.doubts_hotel(&stock));
            let mut answer = stock.answer(guests)?;
            answer.as_of = held.mark();
            if fresh {
                answer.vouch(persuasion);
            }
            Some(answer)
        });
        Ok(Served { hotels: answers.collect(), rebuilding: !held.is_filled() })
    }

    /// With their rooms and no nights. They are at least as new as the record's mark.
    pub async fn hotels(&self, place: &Place) -> Result<(Arc<Held>, Arc<[HotelStock]>)> {
        let held = self.recent_trust().await?;
        let remembered = || self.shared.hotels.lock().expect("no holder panics");
        if let Some(hotels) = remembered().within(held.edition).get(place) {
            return Ok((held, hotels.clone()));
        }
        let hotels: Arc<[_]> = Arc::from(match place {
            Place::Hotel(id) => read::rooms(self, slice::from_ref(id)).await?,
            Place::City(id) => read::city_rooms(self, id).await?,
        });
        if !hotels.is_empty() {
            let bytes = hotels.iter().map(bytes_of).sum();
            remembered().keep(held.edition, place.clone(), hotels.clone(), bytes);
        }
        Ok((held, hotels))
    }

    async fn recent_trust(&self) -> Result<Arc<Held>> {
        let arrived = Instant::now();
        let mut last = self.shared.trust.lock().await;
        if let Some((asked, held)) = &*last
            && arrived.saturating_duration_since(*asked) <= TRUST_SHARED_FOR_MAX
        {
            return Ok(held.clone());
        }
        Ok(last.insert((Instant::now(), Arc::new(self.trust().await?))).1.clone())
    }

    /// For each hotel, whether the repair of `loss` has passed all its rooms.
    async fn cleared(&self, loss: i64, stock: &[HotelStock]) -> Result<Vec<bool>> {
        let replies: Vec<Vec<bool>> = (self.read_each(stock, |pipeline, hotel| {
            // The command needs a member, and no room has an empty id.
            let rooms = hotel.rooms.iter().map(|room| room.id.as_str());
            let rooms: Vec<_> = rooms.chain(hotel.rooms.is_empty().then_some("")).collect();
            pipeline.smismember(self.cleared_key(loss), rooms);
        }))
        .await?;
        Ok(replies.iter().map(|rooms| !rooms.is_empty() && !rooms.contains(&false)).collect())
    }
}

/// Roughly, in memory.
fn bytes_of(stock: &HotelStock) -> usize {
    /// The least that a tree of values allocates.
    const NODE_BYTES: usize = 640;
    let texts = |name: &str, extra: &Extra| {
        let values = extra.values().map(|value| value.as_str().map_or(0, str::len) + NODE_BYTES);
        name.len() + values.sum::<usize>()
    };
    let room = |stock: &RoomStock| size_of_val(stock) + texts(&stock.room.name, &stock.room.extra);
    size_of_val(stock)
        + texts(&stock.hotel.name, &stock.hotel.extra)
        + stock.rooms.iter().map(room).sum::<usize>()
}
