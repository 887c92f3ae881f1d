//! What the cache is compared with: the hotels API or, where there is none, Postgres.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use model::{Id, Key, Stay, horizon};
use source::{Source, Stratum};

use crate::{
    hotels_api::{HotelsApi, HotelsApiSettings},
    sample::Probe,
    view::{Pointers, View},
};

#[derive(Clone)]
pub struct Oracle {
    api: Option<Arc<HotelsApi>>,
    pointers: Option<Pointers>,
    source: Source,
}

impl Oracle {
    pub fn new(settings: &HotelsApiSettings, source: Source) -> Result<Self> {
        let api = settings
            .url
            .as_ref()
            .map(|url| HotelsApi::new(url, settings).map(Arc::new))
            .transpose()?;
        Ok(Self { pointers: settings.json.clone().filter(|_| api.is_some()), api, source })
    }

    pub fn has_api(&self) -> bool {
        self.api.is_some()
    }

    /// Asks about a few of Postgres's nights, to see that the API answers in a shape that can be read.
    pub async fn try_once(&self) -> Result<()> {
        const NIGHTS_TRIED: usize = 3;
        for night in self
            .source
            .sample(Stratum::Uniform, NIGHTS_TRIED, horizon(jiff::Timestamp::now()))
            .await?
        {
            let room = self.source.rows(&[Key::Room(night.id().clone())]).await?.pop();
            if let Some((hotel, date)) =
                room.and_then(|(_, room)| room.parent().cloned()).zip(night.date())
            {
                self.view(&Probe { hotel, room: night.id().clone(), date, uniform: false }).await?;
            }
        }
        Ok(())
    }

    /// None if the room is not shown.
    pub(crate) async fn view(
        &self,
        Probe { hotel, room, date, .. }: &Probe,
    ) -> Result<Option<View>> {
        let Some(api) = &self.api else {
            let stock = self.source.hotel_stock(hotel, Stay::one_night(*date)).await?.pop();
            return Ok(View::of(stock.and_then(|stock| stock.answer(0)), room));
        };
        match (api.body(hotel, *date).await?, &self.pointers) {
            (None, _) => self.confirm_absent(hotel).await.map(|()| None),
            (Some(body), Some(pointers)) => pointers.read(&body, room),
            (Some(body), None) => {
                let answer = serde_json::from_slice(&body);
                Ok(View::of(
                    answer.context(
                        "the hotels API answers in another shape: set [hotels_api.json]",
                    )?,
                    room,
                ))
            }
        }
    }

    /// Without what this oracle cannot confirm.
    pub(crate) fn narrow(&self, cached: Option<View>) -> Option<View> {
        if let Some(pointers) = &self.pointers { pointers.narrow(cached) } else { cached }
    }

    /// A wrong URL answers 404 too, and must not pass for a wrong cache.
    async fn confirm_absent(&self, hotel: &Id) -> Result<()> {
        let rows = self.source.rows(&[Key::Hotel(hotel.clone())]).await?;
        ensure!(
            !rows.iter().any(|(_, row)| row.hotel().is_some_and(|hotel| hotel.active)),
            "the hotels API answered 404 for hotel {hotel}, which Postgres has; is hotels_api.url right?"
        );
        Ok(())
    }
}
