//! The reads behind the reference hotels API.

use std::collections::HashMap;

use anyhow::Result;
use model::{HotelStock, Id, Key, RoomStock, Row, Stay};

use super::rows::{self, number, numbers, select_hotels, select_rooms};
use crate::{Source, explained};

impl Source {
    pub async fn hotel_stock(&self, hotel: &Id, stay: Stay) -> Result<Vec<HotelStock>> {
        self.stock(select_hotels!("where id = $1"), hotel, stay).await
    }

    pub async fn city_stock(&self, city: &Id, stay: Stay) -> Result<Vec<HotelStock>> {
        self.stock(select_hotels!("where city_id = $1"), city, stay).await
    }

    async fn stock(&self, select: &'static str, id: &Id, stay: Stay) -> Result<Vec<HotelStock>> {
        let hotels = sqlx::query_as(select)
            .bind(number(id))
            .fetch_all(&self.pool)
            .await
            .map_err(explained)?;
        let hotels: Vec<_> = hotels.into_iter().filter_map(rows::hotel).collect();
        let query = sqlx::query_as(select_rooms!("where hotel_id = any($1)"));
        let query = query.bind(numbers(hotels.iter().map(|(key, _)| key.id())));
        let rooms: Vec<_> = query
            .fetch_all(&self.pool)
            .await
            .map_err(explained)?
            .into_iter()
            .filter_map(rows::room)
            .collect();
        let ids: Vec<_> = rooms.iter().map(|(key, _)| key.id().clone()).collect();
        let nights: HashMap<_, _> = self.nights(&ids, stay.dates()).await?.into_iter().collect();

        let mut by_hotel: HashMap<_, Vec<_>> = HashMap::new();
        for (key, row) in rooms {
            if let (Key::Room(id), Row::Room(room)) = (key, row) {
                let night = |date| nights.get(&Key::Night(id.clone(), date))?.night().cloned();
                let nights = stay.nights().map(night).collect();
                by_hotel.entry(room.hotel_id.clone()).or_default().push(RoomStock {
                    id,
                    room,
                    nights,
                });
            }
        }
        let stock = hotels.into_iter().filter_map(|pair| {
            let (Key::Hotel(id), Row::Hotel(hotel)) = pair else { return None };
            Some(HotelStock { rooms: by_hotel.remove(&id).unwrap_or_default(), id, hotel })
        });
        Ok(stock.collect())
    }
}
