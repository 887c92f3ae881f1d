//! From nights to their enriched records.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use cache::{Entry, Generation, Remembered, Store, read};
use foldhash::HashMap;
use model::{Id, Key};
use topics::{
    Outgoing,
    enriched::{self, Parents},
};

/// None for a room that is not in the join.
type Found = Option<Arc<Parents>>;

#[derive(Default)]
pub struct Join(Mutex<Remembered<Id, Found>>);

impl Join {
    /// One for each night. `generation` was read after the nights were written.
    pub async fn records(
        &self,
        store: &impl Store,
        generation: Generation,
        nights: &[(Key, Option<Entry>)],
    ) -> Result<Vec<Outgoing>> {
        let remembered = || self.0.lock().expect("no holder panics");
        let by_room = || nights.chunk_by(|(a, _), (b, _)| a.id() == b.id());
        let known: Vec<_> = {
            let mut remembered = remembered();
            let known = remembered.within(generation);
            by_room().map(|nights| known.get(nights[0].0.id()).cloned()).collect()
        };
        let unknown = by_room().zip(&known).filter(|(_, known)| known.is_none());
        let read =
            read_parents(store, unknown.map(|(nights, _)| nights[0].0.id()).collect()).await?;

        // Redis's last reply also freed the next write, which must leave before this work and not after it.
        tokio::task::yield_now().await;
        let mut records = Vec::with_capacity(nights.len());
        for (nights, known) in by_room().zip(&known) {
            let parents = known.as_ref().unwrap_or_else(|| &read[nights[0].0.id()]).as_deref();
            records.extend(nights.iter().filter_map(|(key, entry)| {
                let night =
                    || Some((entry.as_ref()?.row.as_ref()?.night()?, entry.as_ref()?.version));
                Some(enriched::encode(key.id(), key.date()?, night().zip(parents)))
            }));
        }
        let mut remembered = remembered();
        for (room, parents) in read {
            let bytes = parents.as_ref().map_or(0, |parents| parents.bytes());
            remembered.keep(generation, room, parents, bytes);
        }
        Ok(records)
    }
}

async fn read_parents(store: &impl Store, ids: BTreeSet<&Id>) -> Result<HashMap<Id, Found>> {
    let rooms = lookup(store, &ids, Key::room).await?;
    let hotel_ids = rooms.values().filter_map(|entry| entry.row.as_ref()?.parent()).collect();
    let hotels = lookup(store, &hotel_ids, Key::hotel).await?;
    let parents = |id: &Id| {
        let room = rooms.get(id)?;
        let hotel = hotels.get(room.row.as_ref()?.parent()?)?;
        Some(Arc::new(Parents::new(
            room.row.as_ref()?.room()?,
            room.version,
            hotel.row.as_ref()?.hotel()?,
            hotel.version,
        )))
    };
    Ok(ids.into_iter().map(|id| (id.clone(), parents(id))).collect())
}

async fn lookup(
    store: &impl Store,
    ids: &BTreeSet<&Id>,
    key: fn(Id) -> Key,
) -> Result<HashMap<Id, Entry>> {
    let keys: Vec<_> = ids.iter().copied().cloned().map(key).collect();
    let entries = keys.iter().zip(read::entries(store, &keys).await?);
    Ok(entries.filter_map(|(key, entry)| Some((key.id().clone(), entry?))).collect())
}
