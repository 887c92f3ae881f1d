//! The loop of a session: read, apply, publish, and only then move the checkpoints.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use cache::{Cache, Checkpointed};
use jiff::Timestamp;
use model::{Offsets, horizon};
use service::{
    Shutdown,
    metrics::{CHANGES, COMMIT_TO_CACHE, DEAD_LETTERS, ENRICHED, ROLLBACKS},
};
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};
use topics::{Input, Outgoing, Publisher, Reader};

use crate::{
    Speed,
    enrich::{self, Sink},
    evidence,
    intake::{Batch, Intake},
};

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
    pub speed: &'a Speed,
    pub cache: Cache,
    pub epoch: u32,
    pub live: Reader,
    pub corrections: Reader,
    pub arrival: Arc<Notify>,
    pub intake: Intake,
    pub publisher: Publisher,
    /// As this session last left them.
    pub checkpoints: Offsets,
}

struct Enriched<'a>(&'a Publisher, &'a str);

impl Sink for Enriched<'_> {
    async fn send(&self, records: Vec<Outgoing>) -> Result<()> {
        let count = records.len() as u64;
        self.0.send(self.1, records.into_iter()).await.inspect(|()| ENRICHED.get().increment(count))
    }
}

impl Pump<'_> {
    pub async fn run(&mut self, end: &Shutdown) -> Result<()> {
        let (mut checked, mut committed, mut rooms_wait) = (Instant::now(), Instant::now(), true);
        while !end.is_cancelled() {
            let (batch, records) = self.read()?;
            self.apply(batch).await?;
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
                rooms_wait = enrich::republish_some(
                    &self.cache,
                    &self.enriched(),
                    horizon(Timestamp::now()),
                )
                .await?;
            }
            if records == 0 && !rooms_wait {
                let _ = timeout(IDLE_WAIT_MAX, self.arrival.notified()).await;
            }
        }
        if self.checkpoint().await? { self.commit() } else { Ok(()) }
    }

    fn read(&mut self) -> Result<(Batch, usize)> {
        let mut batch = Batch::new(horizon(Timestamp::now()));
        let live =
            self.live.drain(LIVE_RECORDS_MAX, |record| self.intake.take(&record, &mut batch))?;
        let share = if live == 0 { CORRECTIONS_MAX } else { CORRECTIONS_SHARE_MIN };
        let corrections =
            self.corrections.drain(share, |record| self.intake.take(&record, &mut batch))?;
        Ok((batch, live + corrections))
    }

    async fn apply(&self, mut batch: Batch) -> Result<()> {
        let Speed { source, ledger, kafka, .. } = self.speed;
        for report in batch.reports() {
            ledger.report(&report).await?;
        }
        let nameless = batch.nameless();
        if !nameless.is_empty() {
            batch.fill_names(source.rows(&nameless).await?);
        }
        let dead = batch.dead_letters.len() as u64;
        self.publisher.send(&kafka.names.dead_letters, batch.dead_letters.into_iter()).await?;
        DEAD_LETTERS.get().increment(dead);
        if !batch.instructions.is_empty() {
            let written = enrich::write(&self.cache, batch.instructions).await?;
            if let Some(committed) = batch.oldest_commit_ms {
                COMMIT_TO_CACHE
                    .get()
                    .record((Timestamp::now().as_millisecond() - committed).max(0) as f64 / 1e3);
            }
            let sightings = evidence::select(self.speed, batch.steps, &written.applied);
            let sink = self.enriched();
            tokio::try_join!(
                evidence::post(&self.cache, &sightings),
                enrich::publish(&self.cache, &sink, written),
            )?;
        }
        for (input, count) in
            Input::ALL.into_iter().zip(batch.counts).filter(|(_, count)| *count > 0)
        {
            CHANGES.with([input.label()]).increment(count);
        }
        Ok(())
    }

    /// False if the session must start again.
    async fn checkpoint(&mut self) -> Result<bool> {
        let mut positions = self.live.positions()?;
        positions.extend(self.corrections.positions()?);
        let outcome =
            self.cache.move_checkpoints(self.epoch, &self.checkpoints, &positions).await?;
        if outcome == Checkpointed::RolledBack {
            tracing::warn!("Redis has lost acknowledged writes; reading them from Kafka again");
            ROLLBACKS.get().increment(1);
        }
        self.checkpoints = positions;
        Ok(outcome == Checkpointed::Moved)
    }

    fn commit(&self) -> Result<()> {
        self.live.commit().and_then(|()| self.corrections.commit())
    }

    fn enriched(&self) -> Enriched<'_> {
        Enriched(&self.publisher, &self.speed.kafka.names.enriched)
    }
}
