//! From columns to rows. A row that the cache cannot hold, such as one priced NaN, reads as absent.
//!
//! Dates travel as days since 1970 and prices as text, so that no session setting changes them.

use anyhow::Result;
use model::{Hotel, Id, Key, Night, Room, Row, date_from_epoch_days, epoch_days};
use rust_decimal::Decimal;
use sqlx::PgConnection;

use crate::explained;

macro_rules! select_hotels {
    ($rest:literal) => {
        concat!("select id, city_id, name, stars, active from public.hotels ", $rest)
    };
}
macro_rules! select_rooms {
    ($rest:literal) => {
        concat!("select id, hotel_id, name, max_guests::int, active from public.rooms ", $rest)
    };
}
macro_rules! select_nights {
    ($rest:literal) => {
        concat!(
            "select room_id, stay_date - date 'epoch', available, ",
            // Debezium drops the trailing zeros of a `numeric` that has no scale of its own.
            "case when (select atttypmod from pg_attribute where attrelid = 'public.inventory'::regclass ",
            "and attname = 'price') = -1 then trim_scale(price) else price end::text, ",
            "currency::text, closed ",
            "from public.inventory ",
            $rest
        )
    };
}
pub(super) use {select_hotels, select_nights, select_rooms};

pub(super) type HotelColumns = (i64, i64, String, Option<i16>, bool);
pub(super) type RoomColumns = (i64, i64, String, i32, bool);
pub(super) type NightColumns = (i64, i32, i32, String, String, bool);

pub(super) fn hotel((id, city_id, name, stars, active): HotelColumns) -> Option<(Key, Row)> {
    cacheable(
        Key::Hotel(id.into()),
        Row::Hotel(Hotel { city_id: city_id.into(), name, stars, active }),
    )
}

pub(super) fn room((id, hotel_id, name, max_guests, active): RoomColumns) -> Option<(Key, Row)> {
    cacheable(
        Key::Room(id.into()),
        Row::Room(Room { hotel_id: hotel_id.into(), name, max_guests, active }),
    )
}

pub(super) fn night(
    (room, days, available, price, currency, closed): NightColumns,
) -> Option<(Key, Row)> {
    let price = Decimal::from_str_exact(&price).ok()?;
    cacheable(
        night_key(room, days)?,
        Row::Night(Night { available, price, currency: currency.into(), closed }),
    )
}

pub(super) fn night_key(room: i64, days: i32) -> Option<Key> {
    Some(Key::Night(room.into(), date_from_epoch_days(days.into())?))
}

fn cacheable(key: Key, row: Row) -> Option<(Key, Row)> {
    (!row.is_too_long()).then_some((key, row))
}

/// None for an id that no row can have, such as `x` or `007`.
pub(super) fn number(id: &Id) -> Option<i64> {
    id.as_str().parse().ok().filter(|number| Id::from(*number) == *id)
}

pub(super) fn numbers<'a>(ids: impl IntoIterator<Item = &'a Id>) -> Vec<i64> {
    ids.into_iter().filter_map(number).collect()
}

/// Those of the rows that exist.
pub(super) async fn by_key(connection: &mut PgConnection, keys: &[Key]) -> Result<Vec<(Key, Row)>> {
    let (mut hotels, mut rooms, mut nights) = (Vec::new(), Vec::new(), (Vec::new(), Vec::new()));
    for key in keys {
        match (key, number(key.id())) {
            (Key::Hotel(_), id) => hotels.extend(id),
            (Key::Room(_), id) => rooms.extend(id),
            (Key::Night(_, date), id) => nights.extend(id.map(|id| (id, epoch_days(*date)))),
        }
    }
    let mut rows = Vec::with_capacity(keys.len());
    if !hotels.is_empty() {
        let query = sqlx::query_as(select_hotels!("where id = any($1)")).bind(hotels);
        rows.extend(
            query
                .fetch_all(&mut *connection)
                .await
                .map_err(explained)?
                .into_iter()
                .filter_map(hotel),
        );
    }
    if !rooms.is_empty() {
        let query = sqlx::query_as(select_rooms!("where id = any($1)")).bind(rooms);
        rows.extend(
            query
                .fetch_all(&mut *connection)
                .await
                .map_err(explained)?
                .into_iter()
                .filter_map(room),
        );
    }
    if !nights.0.is_empty() {
        // The limit keeps this one index lookup a key, whatever the planner thinks of the table's size.
        let query = sqlx::query_as(concat!(
            "select night.* from unnest($1::bigint[], $2::int[]) wanted(room, day), lateral (",
            select_nights!(
                "where room_id = room and stay_date = date 'epoch' + day limit 1) night"
            )
        ));
        let found =
            query.bind(nights.0).bind(nights.1).fetch_all(connection).await.map_err(explained)?;
        rows.extend(found.into_iter().filter_map(night));
    }
    Ok(rows)
}
