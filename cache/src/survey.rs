//! Finding entries without knowing their keys: by scan for audits, at random for samples.

use anyhow::Result;
use model::{Dates, Key, Table};
use rand::RngExt;

use crate::{Bytes, Cache, Entry, Hash, read};

/// The bits above these say which of a cluster's primaries is being scanned.
const NODE_CURSOR_BITS: u32 = 52;
/// Other programs' keys, and empty days, waste draws.
const DRAWS_PER_KEY_MAX: usize = 20;

impl Cache {
    /// These hold Redis up for about a millisecond.
    pub const KEYS_PER_SCAN: usize = 1000;

    /// One step of a scan, over about this many `keys`. A scan begins and ends with cursor 0.
    pub async fn scan(&self, cursor: u64, keys: usize) -> Result<(u64, Vec<Hash>)> {
        let (primaries, index) = (self.primaries().await?, cursor >> NODE_CURSOR_BITS);
        let Some(primary) = primaries.get(index as usize) else { return Ok((0, Vec::new())) };
        let mut scan = redis::cmd("SCAN");
        scan.arg((cursor % (1 << NODE_CURSOR_BITS), "MATCH", self.names.pattern(), "COUNT", keys));
        let (within, keys): (u64, Vec<Bytes>) = self.ask(primary, &scan).await?;
        let index = if within == 0 { (index + 1) % primaries.len() as u64 } else { index };
        let cursor = index << NODE_CURSOR_BITS | within;
        Ok((cursor, keys.iter().filter_map(|key| self.names.parse(key)).collect()))
    }

    /// Counts live rows, and stops once it has found `enough`.
    pub async fn count_rows(&self, enough: u64) -> Result<u64> {
        let (mut cursor, mut count) = (0, 0);
        loop {
            let (next, mut hashes) = self.scan(cursor, Self::KEYS_PER_SCAN).await?;
            hashes.retain(|hash| table_of(hash).is_some());
            let live = |(cell, bytes): &(crate::Cell, Bytes)| {
                table_of(&cell.hash).and_then(|table| Entry::decode(table, bytes)?.row).is_some()
            };
            count +=
                read::cells(self, &hashes).await?.iter().filter(|cell| live(cell)).count() as u64;
            if next == 0 || count >= enough {
                return Ok(count);
            }
            cursor = next;
        }
    }

    /// Up to `count` cached nights. A random day of a random month, kept only if it is there, makes
    /// each night equally likely however full its month is.
    pub async fn random_nights(&self, count: usize, dates: Dates) -> Result<Vec<(Key, Entry)>> {
        let (mut found, primaries, draw) =
            (Vec::new(), self.primaries().await?, redis::cmd("RANDOMKEY"));
        for _ in 0..DRAWS_PER_KEY_MAX {
            let draws =
                primaries.iter().cycle().take(count).map(|primary| self.ask(primary, &draw));
            let keys: Vec<Option<Bytes>> =
                futures::future::try_join_all(draws.collect::<Vec<_>>()).await?;
            let night = |key: Bytes| match self.names.parse(&key)? {
                Hash::Nights(room, month) => {
                    let date = month.day(rand::rng().random_range(1..=31))?;
                    dates.contains(date).then_some(Key::Night(room, date))
                }
                _ => None,
            };
            let keys: Vec<_> = keys.into_iter().flatten().filter_map(night).collect();
            let entries = read::entries(self, &keys).await?;
            let live = |(key, entry): (Key, Option<Entry>)| {
                Some((key, entry.filter(|entry| entry.row.is_some())?))
            };
            found.extend(keys.into_iter().zip(entries).filter_map(live));
            if found.len() >= count {
                break;
            }
        }
        found.truncate(count);
        Ok(found)
    }
}

fn table_of(hash: &Hash) -> Option<Table> {
    match hash {
        Hash::Hotel(_) => Some(Table::Hotels),
        Hash::Room(_) => Some(Table::Rooms),
        Hash::Nights(..) => Some(Table::Inventory),
        _ => None,
    }
}
