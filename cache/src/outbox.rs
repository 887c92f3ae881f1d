//! Sightings on their way to Postgres. They wait in a stream, so that the hot path never waits for
//! the database, and a crash of lastroom loses none.

use anyhow::{Context, Result};
use jiff::Timestamp;
use model::Sighting;

use crate::{Bytes, Cache};

const SIGHTINGS_PER_ENTRY_MAX: usize = 100;
/// Past this the oldest entries are dropped: evidence must not starve the inventory of memory.
const ENTRIES_MAX: u64 = 10_000;
const ENTRIES_PER_READ_MAX: usize = 100;

#[derive(Default)]
pub struct Outbox {
    /// Each with the moment that it reached Redis.
    pub sightings: Vec<(Timestamp, Sighting)>,
    last_id: Option<(i64, u64)>,
}

impl Cache {
    /// False if the outbox is full, so that older sightings are being dropped.
    pub async fn post_sightings(&self, sightings: &[Sighting]) -> Result<bool> {
        if sightings.is_empty() {
            return Ok(true);
        }
        let (key, mut pipeline) = (self.names.state("sightings"), redis::pipe());
        for entry in sightings.chunks(SIGHTINGS_PER_ENTRY_MAX) {
            let json = serde_json::to_vec(entry)?;
            pipeline.cmd("XADD").arg((&key, "MAXLEN", ENTRIES_MAX, "*", "json", json)).ignore();
        }
        let (length,): (u64,) = self.query(pipeline.cmd("XLEN").arg(&key)).await?;
        Ok(length < ENTRIES_MAX)
    }

    /// The oldest sightings. They stay until `clear_outbox`.
    pub async fn read_outbox(&self) -> Result<Outbox> {
        let (key, mut pipeline) = (self.names.state("sightings"), redis::pipe());
        pipeline.cmd("XRANGE").arg((key, "-", "+", "COUNT", ENTRIES_PER_READ_MAX));
        let (entries,): (Vec<redis::Value>,) = self.query(&pipeline).await?;
        let mut outbox = Outbox::default();
        for entry in entries {
            let (id, (_, json)): (String, (Bytes, Bytes)) = redis::from_redis_value(entry)?;
            let (millis, sequence) = id.split_once('-').context("not a stream's id")?;
            let id = outbox.last_id.insert((millis.parse()?, sequence.parse()?));
            let at = Timestamp::from_millisecond(id.0)?;
            let sightings: Vec<Sighting> = serde_json::from_slice(&json).unwrap_or_default();
            outbox.sightings.extend(sightings.into_iter().map(|sighting| (at, sighting)));
        }
        Ok(outbox)
    }

    /// Removes what was read. False if that was nothing.
    pub async fn clear_outbox(&self, read: &Outbox) -> Result<bool> {
        let Some((millis, sequence)) = read.last_id else { return Ok(false) };
        let (key, next) = (self.names.state("sightings"), format!("{millis}-{}", sequence + 1));
        self.query(redis::pipe().cmd("XTRIM").arg((key, "MINID", next))).await.map(|()| true)
    }
}
