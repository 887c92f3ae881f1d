//! A hotel's rows in Redis beside those in Postgres.

use std::{
    collections::{BTreeSet, HashMap},
    slice,
};

use anyhow::Result;
use batch::compare::{Fault, judge};
use cache::{Cache, Cell, Entry, Store, read};
use jiff::Timestamp;
use model::{Date, Id, Key, PersuasionRule, Row, Stay, Table, Version};
use serde::Serialize;

use crate::Observer;

pub const NIGHTS_EXPLAINED_MAX: u8 = 31;

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub hotel_id: Id,
    pub fresh: bool,
    pub as_of: Option<Timestamp>,
    pub dates: Vec<Date>,
    pub hotel: Line,
    pub rooms: Vec<RoomLines>,
}

#[derive(Debug, Serialize)]
pub struct RoomLines {
    pub room_id: Id,
    pub room: Line,
    /// One for each date.
    pub nights: Vec<Line>,
}

#[derive(Debug, Serialize)]
pub struct Line {
    pub cached: Option<Row>,
    pub source: Option<Row>,
    pub version: Option<Version>,
    /// What wrote the entry last: the stream, a correction or a snapshot.
    pub writer: Option<&'static str>,
    /// It is not confirmed, so it may be a booking in flight.
    pub difference: Option<Fault>,
}

impl Observer {
    /// None if neither side knows the hotel.
    pub async fn explain(&self, hotel: &Id, stay: Stay) -> Result<Option<Explanation>> {
        let cache = self.redis.connect().await?;
        let (rooms, dates) = (self.rooms(&cache, hotel).await?, Vec::from_iter(stay.nights()));
        let mut keys = vec![Key::Hotel(hotel.clone())];
        for room in &rooms {
            keys.push(Key::Room(room.clone()));
            keys.extend(dates.iter().map(|date| Key::Night(room.clone(), *date)));
        }
        let rules = (&self.freshness, &PersuasionRule::default());
        let served =
            cache.answer(&cache::Place::Hotel(hotel.clone()), (stay, 0), rules).await?.hotels.pop();
        let mut lines = self.lines(&cache, &keys).await?.into_iter();
        let mut next = || lines.next().expect("one line for each key");
        let explanation = Explanation {
            hotel_id: hotel.clone(),
            fresh: served.as_ref().is_some_and(|answer| answer.fresh),
            as_of: served.and_then(|answer| answer.as_of),
            hotel: next(),
            rooms: (rooms.into_iter())
                .map(|room_id| RoomLines {
                    room_id,
                    room: next(),
                    nights: dates.iter().map(|_| next()).collect(),
                })
                .collect(),
            dates,
        };
        let Line { version, source, .. } = &explanation.hotel;
        let is_known = version.is_some() || source.is_some() || !explanation.rooms.is_empty();
        Ok(is_known.then_some(explanation))
    }

    /// Those that either side lists.
    pub(crate) async fn rooms(&self, cache: &Cache, hotel: &Id) -> Result<Vec<Id>> {
        let hotel = slice::from_ref(hotel);
        let cached = read::members(cache, Table::Rooms, hotel).await?.concat();
        let stored = self.source.children(Table::Rooms, hotel).await?;
        let mut rooms = Vec::from_iter(stored.into_iter().chain(cached).collect::<BTreeSet<_>>());
        rooms.sort_by(|a, b| a.listing_order().cmp(&b.listing_order()));
        Ok(rooms)
    }

    async fn lines(&self, cache: &Cache, keys: &[Key]) -> Result<Vec<Line>> {
        let cached = cache.read_cells(&keys.iter().map(Cell::of).collect::<Vec<_>>()).await?;
        let mut rows: HashMap<_, _> = self.source.rows(keys).await?.into_iter().collect();
        let epoch = self.ledger.epochs().await?.current().map_or(0, |epoch| epoch.number);
        let now = Version::fenced(epoch, self.source.wal().await?.inserted);
        let lines = keys.iter().zip(cached).map(|(key, bytes)| {
            let (source, bytes) = (rows.remove(key), bytes.as_deref());
            let version = bytes.and_then(Entry::version_of);
            Line {
                difference: judge(key, bytes, source.as_ref(), now),
                cached: bytes.and_then(|bytes| Entry::decode(key.table(), bytes)?.row),
                writer: version.map(Version::writer),
                version,
                source,
            }
        });
        Ok(lines.collect())
    }
}
