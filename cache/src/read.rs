//! Redis holds the three tables. These reads join them.

use std::collections::BTreeSet;

use anyhow::Result;
use model::{Dates, HotelStock, Id, Key, Month, RoomStock, Row, Stay, Table};

use crate::{Bytes, Cell, Entry, Field, Hash, Store};

/// Bounds the size of one round of reads, whatever the size of the city.
const HOTELS_PER_READ_MAX: usize = 200;

/// An entry that is missing or unreadable is None.
pub async fn entries(store: &impl Store, keys: &[Key]) -> Result<Vec<Option<Entry>>> {
    let cells: Vec<_> = keys.iter().map(Cell::of).collect();
    let values = store.read_cells(&cells).await?;
    Ok(keys.iter().zip(values).map(|(key, bytes)| Entry::decode(key.table(), &bytes?)).collect())
}

async fn rows(store: &impl Store, keys: &[Key]) -> Result<std::vec::IntoIter<Option<Row>>> {
    Ok(entries(store, keys)
        .await?
        .into_iter()
        .map(|entry| entry?.row)
        .collect::<Vec<_>>()
        .into_iter())
}

/// For each parent, the ids of `table` that its keyset lists. Some may have moved away.
pub async fn members(store: &impl Store, table: Table, parents: &[Id]) -> Result<Vec<Vec<Id>>> {
    let keysets: Vec<_> = parents.iter().map(|parent| Hash::keyset(table, parent)).collect();
    let ids =
        |fields: Vec<_>| fields.into_iter().filter_map(|(id, _)| Id::try_from(id).ok()).collect();
    Ok(store.read_hashes(&keysets).await?.into_iter().map(ids).collect())
}

/// The hashes of nights that these rooms' indexes list within `dates`.
pub async fn months(store: &impl Store, rooms: &[Id], dates: Dates) -> Result<BTreeSet<Hash>> {
    let indexes: Vec<_> = rooms.iter().cloned().map(Hash::Months).collect();
    let listed = rooms.iter().zip(store.read_hashes(&indexes).await?).flat_map(|(room, fields)| {
        let months = fields.into_iter().filter_map(|(month, _)| month.parse::<Month>().ok());
        months.filter(|month| dates.touches(*month)).map(|month| Hash::Nights(room.clone(), month))
    });
    Ok(listed.collect())
}

/// Every field of these hashes.
pub async fn cells(store: &impl Store, hashes: &[Hash]) -> Result<Vec<(Cell, Bytes)>> {
    let contents = store.read_hashes(hashes).await?;
    let mut cells = Vec::with_capacity(contents.iter().map(Vec::len).sum());
    for (hash, fields) in hashes.iter().zip(contents) {
        cells.extend(
            fields.into_iter().map(|(field, bytes)| (Cell { hash: hash.clone(), field }, bytes)),
        );
    }
    Ok(cells)
}

/// Every readable night of these months, tombstones included.
pub async fn nights(store: &impl Store, months: &[Hash]) -> Result<Vec<(Key, Entry)>> {
    let decoded = cells(store, months).await?.into_iter();
    Ok(decoded
        .filter_map(|(cell, bytes)| Some((cell.night()?, Entry::decode(Table::Inventory, &bytes)?)))
        .collect())
}

/// Those of the hotels that exist, each with its rooms, and with no nights yet.
pub async fn rooms(store: &impl Store, hotels: &[Id]) -> Result<Vec<HotelStock>> {
    let hotel_keys: Vec<_> = hotels.iter().cloned().map(Key::Hotel).collect();
    let (hotel_rows, listed) =
        tokio::try_join!(rows(store, &hotel_keys), members(store, Table::Rooms, hotels))?;
    let room_keys: Vec<_> = listed.iter().flatten().cloned().map(Key::Room).collect();
    let mut room_rows = rows(store, &room_keys).await?;

    let mut stock = Vec::with_capacity(hotels.len());
    for ((id, row), listed) in hotels.iter().zip(hotel_rows).zip(listed) {
        let rooms =
            listed.into_iter().zip(room_rows.by_ref()).filter_map(|(room_id, row)| match row {
                Some(Row::Room(room)) if room.hotel_id == *id => {
                    Some(RoomStock { id: room_id, room, nights: Vec::new() })
                }
                _ => None,
            });
        let rooms = rooms.collect();
        if let Some(Row::Hotel(hotel)) = row {
            stock.push(HotelStock { id: id.clone(), hotel, rooms });
        }
    }
    Ok(stock)
}

pub async fn with_nights(
    store: &impl Store,
    mut stock: Vec<HotelStock>,
    stay: Stay,
) -> Result<Vec<HotelStock>> {
    let days: Vec<_> = stay.nights().map(|date| (Month::of(date), Cell::day(date))).collect();
    for hotels in stock.chunks_mut(HOTELS_PER_READ_MAX) {
        let rooms: Vec<_> = hotels.iter_mut().flat_map(|hotel| &mut hotel.rooms).collect();
        let mut cells = Vec::with_capacity(rooms.len() * days.len());
        for RoomStock { id, .. } in &rooms {
            let cell = |(month, day): &(Month, Field)| Cell {
                hash: Hash::Nights(id.clone(), *month),
                field: day.clone(),
            };
            cells.extend(days.iter().map(cell));
        }
        let values = store.read_cells(&cells).await?;
        for (room, values) in rooms.into_iter().zip(values.chunks(days.len())) {
            room.nights = values.iter().map(|bytes| Entry::night_of(bytes.as_ref()?)).collect();
        }
    }
    Ok(stock)
}

/// Those of the hotels that exist, each with its rooms and their nights for `stay`.
pub async fn stock(store: &impl Store, hotels: &[Id], stay: Stay) -> Result<Vec<HotelStock>> {
    with_nights(store, rooms(store, hotels).await?, stay).await
}

/// With no nights yet.
pub async fn city_rooms(store: &impl Store, city: &Id) -> Result<Vec<HotelStock>> {
    let listed = members(store, Table::Hotels, std::slice::from_ref(city)).await?.concat();
    let mut found = Vec::with_capacity(listed.len());
    for hotels in listed.chunks(HOTELS_PER_READ_MAX) {
        found.extend(
            rooms(store, hotels).await?.into_iter().filter(|stock| stock.hotel.city_id == *city),
        );
    }
    Ok(found)
}
