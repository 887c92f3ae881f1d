//! Keeps the enriched topic equal to the join in Redis.
//!
//! Two instances may publish one night in either order. So each checks afterwards whether anyone
//! else wrote meanwhile and, if so, publishes again what has changed. The last record of a key is
//! then the stored state, and a consumer can simply fold by key.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use cache::{Applied, Entry, Store, read, republish};
use model::{Dates, Id, Instruction, Key, Table};
use topics::{
    Outgoing,
    enriched::{self, Joined, Versions},
};

/// Past this, the nights that still change are left to the queue.
const PUBLISH_ROUNDS_MAX: usize = 3;
/// Live changes wait while these rooms are published.
const ROOMS_PER_REPUBLISH_MAX: usize = 8;

pub trait Sink: Sync {
    /// Returns once every record is acknowledged.
    fn send(&self, records: Vec<Outgoing>) -> impl Future<Output = Result<()>> + Send;
}

/// A batch that is in Redis, and not yet in the enriched topic.
pub struct Written {
    pub applied: Vec<Applied>,
    /// What the count of batches is if no other instance has written since this one began.
    count_if_alone: u64,
}

pub async fn write(store: &impl Store, instructions: Vec<Instruction>) -> Result<Written> {
    let count_if_alone = store.count_batches(0).await? + 1;
    let applied = cache::apply(store, instructions).await?;
    store.count_batches(1).await?;
    Ok(Written { applied, count_if_alone })
}

pub async fn publish(store: &impl Store, sink: &impl Sink, written: Written) -> Result<()> {
    let (mut hotels, mut rooms, mut nights) = (Vec::new(), BTreeSet::new(), Vec::new());
    for Applied { key, stored, .. } in written.applied.into_iter().filter(|applied| applied.is_news)
    {
        match key {
            Key::Hotel(id) => hotels.push(id),
            Key::Room(id) => drop(rooms.insert(id)),
            Key::Night(..) => nights.push((key, stored)),
        }
    }
    rooms.extend(read::members(store, Table::Rooms, &hotels).await?.concat());
    republish::request(store, &rooms, rand::random()).await?;
    publish_nights(store, sink, nights, written.count_if_alone).await
}

/// Publishes a few of the rooms whose own or whose hotel's row changed. False if none waited.
pub async fn republish_some(store: &impl Store, sink: &impl Sink, horizon: Dates) -> Result<bool> {
    let tickets = republish::next(store, ROOMS_PER_REPUBLISH_MAX).await?;
    if tickets.is_empty() {
        return Ok(false);
    }
    let count = store.count_batches(0).await?;
    let rooms: Vec<_> = tickets.iter().map(|ticket| ticket.room.clone()).collect();
    let nights = read::nights(store, &rooms, horizon).await?.into_iter();
    publish_nights(store, sink, nights.map(|(key, entry)| (key, Some(entry))).collect(), count)
        .await?;
    republish::finish(store, tickets).await.map(|()| true)
}

async fn publish_nights(
    store: &impl Store,
    sink: &impl Sink,
    nights: Vec<(Key, Option<Entry>)>,
    mut count_if_alone: u64,
) -> Result<()> {
    let (mut keys, entries): (Vec<_>, Vec<_>) = nights.into_iter().unzip();
    let mut records = join(store, &keys, &entries).await?;
    for _ in 0..PUBLISH_ROUNDS_MAX {
        if keys.is_empty() {
            return Ok(());
        }
        sink.send(records.clone()).await?;
        let count = store.count_batches(0).await?;
        if std::mem::replace(&mut count_if_alone, count) == count {
            return Ok(());
        }
        let stored = join(store, &keys, &read::entries(store, &keys).await?).await?;
        let outdated =
            keys.into_iter().zip(stored).zip(records).filter(|((_, stored), sent)| stored != sent);
        (keys, records) = outdated.map(|(pair, _)| pair).unzip();
    }
    republish::request(store, &keys.iter().map(|key| key.id().clone()).collect(), rand::random())
        .await
}

async fn join(
    store: &impl Store,
    nights: &[Key],
    entries: &[Option<Entry>],
) -> Result<Vec<Outgoing>> {
    let rooms = lookup(store, nights.iter().map(Key::id).collect(), Key::Room).await?;
    let parents = rooms.values().filter_map(|entry| entry.row.as_ref()?.parent());
    let hotels = lookup(store, parents.collect(), Key::Hotel).await?;
    let records = nights.iter().zip(entries).filter_map(|(key, night)| {
        let joined = || {
            let (night, room) = (night.as_ref()?, rooms.get(key.id())?);
            let hotel = hotels.get(room.row.as_ref()?.parent()?)?;
            Some(Joined {
                night: night.row.as_ref()?.night()?,
                room: room.row.as_ref()?.room()?,
                hotel: hotel.row.as_ref()?.hotel()?,
                versions: Versions {
                    night: night.version,
                    room: room.version,
                    hotel: hotel.version,
                },
            })
        };
        Some(enriched::encode(key.id(), key.date()?, joined()))
    });
    Ok(records.collect())
}

async fn lookup(
    store: &impl Store,
    ids: BTreeSet<&Id>,
    key: fn(Id) -> Key,
) -> Result<HashMap<Id, Entry>> {
    let keys: Vec<_> = ids.into_iter().cloned().map(key).collect();
    let entries = read::entries(store, &keys).await?;
    Ok(keys
        .iter()
        .zip(entries)
        .filter_map(|(key, entry)| Some((key.id().clone(), entry?)))
        .collect())
}
