//! The reads behind the reference hotels API.

use std::{collections::HashMap, slice};

use anyhow::Result;
use mapping::{Column, TableMap};
use model::{HotelStock, Id, Key, RoomStock, Row, Stay, Table};

use super::{Source, rows};

impl Source {
    pub async fn hotel_stock(&self, hotel: &Id, stay: Stay) -> Result<Vec<HotelStock>> {
        self.stock(|hotels| &hotels.columns[0], hotel, stay).await
    }

    pub async fn city_stock(&self, city: &Id, stay: Stay) -> Result<Vec<HotelStock>> {
        self.stock(parent, city, stay).await
    }

    async fn stock(
        &self,
        by: fn(&TableMap) -> &Column,
        id: &Id,
        stay: Stay,
    ) -> Result<Vec<HotelStock>> {
        let (mapping, mut connection) = (self.mapping().await?, self.reader().await?);
        let [hotels, rooms, nights] = Table::ALL.map(|table| mapping.of(table));
        let ids =
            |rows: &[(Key, Row)]| rows.iter().map(|(key, _)| key.id().clone()).collect::<Vec<_>>();
        let hotels =
            rows::by_column(&mut connection, hotels, by(hotels), slice::from_ref(id)).await?;
        let rooms = rows::by_column(&mut connection, rooms, parent(rooms), &ids(&hotels)).await?;
        let nights = rows::nights(&mut connection, nights, &ids(&rooms), stay.dates()).await?;
        let nights: HashMap<_, _> = nights.into_iter().collect();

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

fn parent(map: &TableMap) -> &Column {
    map.parent_column().expect("hotels and rooms have parents")
}
