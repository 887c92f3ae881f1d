//! From Kafka to Redis. The next batch is decoded while Redis writes this one.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use model::Offsets;
use service::{Shutdown, metrics::STOPPED_PARTITIONS};
use tokio::{
    sync::{Notify, Semaphore, mpsc::UnboundedSender},
    task::yield_now,
    time::{Instant, timeout},
};

use super::{Pump, RECORDS_AHEAD_MAX, Turn};
use crate::{batch::Batch, intake::Intake};

/// More would save little, and no longer fit the processor's cache.
const LIVE_RECORDS_MAX: usize = 1000;
/// A turn with more than this means a backlog.
const BACKLOG_RECORDS_MIN: usize = CORRECTIONS_MAX + 100;
/// Few, since a live change that arrives during their batch waits for all of them.
const CORRECTIONS_MAX: usize = 200;
const IDLE_WAIT_MAX: Duration = Duration::from_millis(100);
/// An idle session checks its checkpoints this often, and so notices a Redis that has lost writes.
const IDLE_TURN_PERIOD: Duration = Duration::from_millis(250);
/// While corrections are held back, how soon to look for room again.
const ROOM_POLL_PERIOD: Duration = Duration::from_millis(2);

pub struct Inflow {
    intake: Intake,
    arrival: Arc<Notify>,
    /// How many records, as a guess at the next read.
    last_read: usize,
}

struct Read {
    batch: Batch,
    records: usize,
    positions: Offsets,
}

impl Inflow {
    pub fn new(intake: Intake, arrival: Arc<Notify>) -> Self {
        Self { intake, arrival, last_read: 0 }
    }

    pub(super) async fn run<'a>(
        mut self,
        pump: &Pump<'_>,
        (ahead, turns): (&'a Semaphore, UnboundedSender<Turn<'a>>),
        end: &Shutdown,
    ) -> Result<()> {
        // Corrections get half of the room ahead, so that they never make a live change wait for it.
        let takes_corrections = || ahead.available_permits() > RECORDS_AHEAD_MAX / 2;
        let (mut next, mut last_turn, mut is_behind) = (None, Instant::now(), false);
        while !end.is_cancelled() {
            // A backlog of live changes must not starve them, though.
            let with_corrections = is_behind || takes_corrections();
            let is_due = last_turn.elapsed() >= IDLE_TURN_PERIOD;
            if next.is_none() {
                next = self.read(pump, with_corrections, is_due)?;
            }
            let Some(Read { batch, records, positions }) = next.take() else {
                let wait = if with_corrections { IDLE_WAIT_MAX } else { ROOM_POLL_PERIOD };
                let _ = timeout(wait, self.arrival.notified()).await;
                continue;
            };
            (last_turn, is_behind) = (Instant::now(), records > BACKLOG_RECORDS_MIN);
            let share = ahead.acquire_many(records.max(1).try_into()?).await?;
            let read_ahead = async {
                // Lets the write leave first. Without a backlog, reading later finds more.
                yield_now().await;
                if is_behind { self.read(pump, true, false) } else { Ok(None) }
            };
            // A failed read must not cut the write short.
            let (written, read) = tokio::join!(pump.applier.write(batch), read_ahead);
            let unpublished = written?;
            next = read?;
            if turns.send(Turn { unpublished, positions, share }).is_err() {
                break;
            }
        }
        Ok(())
    }

    /// None if nothing has arrived, unless a turn `is_due`.
    fn read(
        &mut self,
        pump: &Pump<'_>,
        with_corrections: bool,
        is_due: bool,
    ) -> Result<Option<Read>> {
        let (mut batch, intake) = (Batch::with_room_for(self.last_read), &mut self.intake);
        let mut records =
            pump.live.drain(LIVE_RECORDS_MAX, |record| intake.take(&record, &mut batch))?;
        if with_corrections {
            records += pump
                .corrections
                .drain(CORRECTIONS_MAX, |record| intake.take(&record, &mut batch))?;
        }
        self.last_read = records;
        if records == 0 && !is_due {
            return Ok(None);
        }
        let mut positions = pump.live.positions()?;
        positions.extend(pump.corrections.positions()?);
        for (partition, offset) in &intake.stopped {
            positions.entry(partition.clone()).and_modify(|position| position.offset = *offset);
        }
        STOPPED_PARTITIONS.get().set(intake.stopped.len() as f64);
        Ok(Some(Read { batch, records, positions }))
    }
}
