//! Answers for guests: the joined rows, judged by the trust record.

use std::time::Duration;

use anyhow::Result;
use model::{HotelAnswer, HotelStock, Id, PersuasionRule, Stay};
use serde::Deserialize;

use crate::{Cache, Held, read};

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

#[derive(Debug)]
pub struct Served {
    pub hotels: Vec<HotelAnswer>,
    /// A hotel may be missing only because the cache has not got it back yet.
    pub rebuilding: bool,
}

impl Cache {
    pub async fn hotel_answer(
        &self,
        hotel: &Id,
        (stay, guests): (Stay, u32),
        rules: (&Freshness, &PersuasionRule),
    ) -> Result<Served> {
        let held = self.trust().await?;
        let stock = read::stock(self, std::slice::from_ref(hotel), stay).await?;
        self.serve(held, stock, guests, rules).await
    }

    pub async fn city_answer(
        &self,
        city: &Id,
        (stay, guests): (Stay, u32),
        rules: (&Freshness, &PersuasionRule),
    ) -> Result<Served> {
        let held = self.trust().await?;
        let stock = read::city_stock(self, city, stay).await?;
        self.serve(held, stock, guests, rules).await
    }

    /// `held` was read before `stock`, so the rows are at least as new as its mark.
    pub async fn serve(
        &self,
        held: Held,
        stock: Vec<HotelStock>,
        guests: u32,
        (freshness, persuasion): (&Freshness, &PersuasionRule),
    ) -> Result<Served> {
        // Finding nothing may mean that Redis was emptied between the two reads.
        let rebuilding =
            !held.is_filled() || (stock.is_empty() && !self.trust().await?.is_filled());
        let current = held.is_current(freshness.max_age);
        let trust = held.trust.unwrap_or_default();
        let cleared = match trust.loss {
            Some(loss) if current => self.cleared(loss, &stock).await?,
            _ => vec![true; stock.len()],
        };
        let answers = stock.into_iter().zip(cleared).filter_map(|(stock, cleared)| {
            let fresh = current && cleared && !trust.doubts_hotel(&stock);
            let mut answer = stock.answer(guests)?;
            answer.as_of = trust.mark;
            if fresh {
                answer.vouch(persuasion);
            }
            Some(answer)
        });
        Ok(Served { hotels: answers.collect(), rebuilding })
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
