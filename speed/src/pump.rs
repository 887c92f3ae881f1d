//! The loop of a session: read, apply, publish, and only then move the checkpoints.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use cache::Checkpointed;
use model::Offsets;
use service::{
    Shutdown,
    metrics::{ROLLBACKS, STOPPED_PARTITIONS},
};
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};
use topics::Reader;

use crate::{applier::Applier, batch::Batch, intake::Intake};

const LIVE_RECORDS_MAX: usize = 5000;
/// Small, since a live change that arrives during the batch waits for all of it.
const CORRECTIONS_MAX: usize = 2000;
/// What corrections get while live changes fill the batch.
const CORRECTIONS_SHARE_MIN: usize = 500;
const IDLE_WAIT_MAX: Duration = Duration::from_millis(100);
/// An idle session checks its checkpoints this often, and so notices a Redis that has lost writes.
const CHECKPOINT_PERIOD: Duration = Duration::from_millis(250);
const COMMIT_PERIOD: Duration = Duration::from_secs(1);

pub struct Pump<'a> {
    pub applier: Applier<'a>,
    pub epoch: u32,
    pub live: Reader,
    pub corrections: Reader,
    pub arrival: Arc<Notify>,
    pub intake: Intake,
    /// As this session last left them.
    pub checkpoints: Offsets,
}

impl Pump<'_> {
    pub async fn run(&mut self, end: &Shutdown) -> Result<()> {
        let (mut checked, mut committed, mut rooms_wait) = (Instant::now(), Instant::now(), true);
        while !end.is_cancelled() {
            let (batch, records) = self.read()?;
            self.applier.apply(batch).await?;
            let timer = checked.elapsed() >= CHECKPOINT_PERIOD;
            if records > 0 || timer {
                if !self.checkpoint().await? {
                    return Ok(());
                }
                if committed.elapsed() >= COMMIT_PERIOD {
                    committed = self.commit().map(|()| Instant::now())?;
                }
            }
            if timer {
                checked = Instant::now();
            }
            if rooms_wait || timer {
                rooms_wait = self.applier.republish_some().await?;
            }
            if records == 0 && !rooms_wait {
                let _ = timeout(IDLE_WAIT_MAX, self.arrival.notified()).await;
            }
        }
        if self.checkpoint().await? { self.commit() } else { Ok(()) }
    }

    fn read(&mut self) -> Result<(Batch, usize)> {
        let mut batch = Batch::new();
        let live =
            self.live.drain(LIVE_RECORDS_MAX, |record| self.intake.take(&record, &mut batch))?;
        let share = if live == 0 { CORRECTIONS_MAX } else { CORRECTIONS_SHARE_MIN };
        let corrections =
            self.corrections.drain(share, |record| self.intake.take(&record, &mut batch))?;
        Ok((batch, live + corrections))
    }

    /// False if the session must start again.
    async fn checkpoint(&mut self) -> Result<bool> {
        let mut positions = self.live.positions()?;
        positions.extend(self.corrections.positions()?);
        for (partition, offset) in &self.intake.stopped {
            positions.entry(partition.clone()).and_modify(|position| position.offset = *offset);
        }
        STOPPED_PARTITIONS.get().set(self.intake.stopped.len() as f64);
        let outcome =
            self.applier.cache.move_checkpoints(self.epoch, &self.checkpoints, &positions).await?;
        if outcome == Checkpointed::RolledBack {
            tracing::warn!("Redis has lost acknowledged writes; reading them from Kafka again");
            ROLLBACKS.get().increment(1);
        }
        self.checkpoints = positions;
        Ok(outcome == Checkpointed::Moved)
    }

    fn commit(&self) -> Result<()> {
        self.live
            .commit(&self.checkpoints)
            .and_then(|()| self.corrections.commit(&self.checkpoints))
    }
}
