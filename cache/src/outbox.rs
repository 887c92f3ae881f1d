//! Sightings on their way to Postgres. They wait in a stream, so that the hot path never waits for
//! the database, and a crash of lastroom loses none.

use anyhow::{Context, Result};
use jiff::Timestamp;
use model::{Id, Sighting, Version, date_from_epoch_days, epoch_days};

use crate::{Bytes, Cache};

const SIGHTINGS_PER_ENTRY_MAX: usize = 100;
/// Past this the oldest entries are dropped: evidence must not starve the inventory of memory.
const ENTRIES_MAX: u64 = 10_000;
const ENTRIES_PER_READ_MAX: usize = 25;

#[derive(Default)]
pub struct Outbox {
    /// Each with the moment that it reached Redis.
    pub sightings: Vec<(Timestamp, Sighting)>,
    pub has_more: bool,
    pub is_half_full: bool,
    last_id: Option<(i64, u64)>,
}

/// A sighting's fields in order, with times as days and milliseconds since 1970.
type Packed = (Id, i32, (u32, u64, u64), Option<u32>, Option<i64>, bool);

fn pack(
    Sighting { room_id, stay_date, version, rooms_left, committed_at, held }: &Sighting,
) -> Packed {
    let committed_ms = committed_at.map(Timestamp::as_millisecond);
    (room_id.clone(), epoch_days(*stay_date), (*version).into(), *rooms_left, committed_ms, *held)
}

fn unpack(
    (room_id, days, (epoch, position, lsn), rooms_left, committed_ms, held): Packed,
) -> Option<Sighting> {
    Some(Sighting {
        room_id,
        stay_date: date_from_epoch_days(days.into())?,
        version: Version::streamed(epoch, position, lsn),
        rooms_left,
        committed_at: committed_ms.map(Timestamp::from_millisecond).transpose().ok()?,
        held,
    })
}

impl Cache {
    /// False if the outbox is full, so that older sightings are being dropped.
    pub async fn post_sightings(&self, sightings: &[Sighting]) -> Result<bool> {
        if sightings.is_empty() {
            return Ok(true);
        }
        let (key, mut pipeline) = (self.names.state("sightings"), redis::pipe());
        for entry in sightings.chunks(SIGHTINGS_PER_ENTRY_MAX) {
            let packed = postcard::to_stdvec(&Vec::from_iter(entry.iter().map(pack)))?;
            pipeline.cmd("XADD").arg((&key, "MAXLEN", ENTRIES_MAX, "*", "packed", packed)).ignore();
        }
        let (length,): (u64,) = self.query(pipeline.cmd("XLEN").arg(&key)).await?;
        Ok(length < ENTRIES_MAX)
    }

    /// The oldest sightings. They stay until `clear_outbox`.
    pub async fn read_outbox(&self) -> Result<Outbox> {
        let (key, mut pipeline) = (self.names.state("sightings"), redis::pipe());
        pipeline.cmd("XRANGE").arg((&key, "-", "+", "COUNT", ENTRIES_PER_READ_MAX));
        let (entries, length): (Vec<redis::Value>, u64) =
            self.query(pipeline.cmd("XLEN").arg(&key)).await?;
        let mut outbox = Outbox {
            has_more: length > ENTRIES_PER_READ_MAX as u64,
            is_half_full: length > ENTRIES_MAX / 2,
            ..Outbox::default()
        };
        for entry in entries {
            let (id, (_, packed)): (String, (Bytes, Bytes)) = redis::from_redis_value(entry)?;
            let (millis, sequence) = id.split_once('-').context("not a stream's id")?;
            let id = outbox.last_id.insert((millis.parse()?, sequence.parse()?));
            let at = Timestamp::from_millisecond(id.0)?;
            let sightings: Vec<Packed> = postcard::from_bytes(&packed).unwrap_or_default();
            outbox
                .sightings
                .extend(sightings.into_iter().filter_map(|one| Some((at, unpack(one)?))));
        }
        Ok(outbox)
    }

    /// Removes what was read.
    pub async fn clear_outbox(&self, read: &Outbox) -> Result<()> {
        let Some((millis, sequence)) = read.last_id else { return Ok(()) };
        let (key, next) = (self.names.state("sightings"), format!("{millis}-{}", sequence + 1));
        self.query(redis::pipe().cmd("XTRIM").arg((key, "MINID", next))).await
    }
}
