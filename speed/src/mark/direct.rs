//! Direct capture. The keeper of the mark reads the slot, so beats and rows come in one stream.
//!
//! The slot is acknowledged only up to the checkpoint in Redis. A slot that is ahead of the
//! checkpoint therefore means a loss, whether the slot was replaced or Redis went back.

use std::{mem, time::Duration};

use anyhow::{Result, ensure};
use cache::{Cache, Checkpointed};
use capture::{Connector, Decoded, Item, Stream};
use futures::FutureExt;
use jiff::Timestamp;
use model::{Offsets, Partition, Position, Scope, Sign, Version};
use source::{DeadLetter, Prepared, Report};
use tokio::time::{Instant, sleep, timeout};

use super::{CHAIN_STATE, Chain, Term, chain::Beat, push_bounded};
use crate::{
    applier::Applier,
    batch::{Batch, Commit},
};

/// Why the slot is not being read, for `lastroom status`.
pub const CAPTURE_STATE: &str = "capture_failure";
/// Set by the demo and the drills.
const PAUSED_STATE: &str = "capture_paused";
const ITEMS_PER_BATCH_MAX: usize = 5000;
const IDLE_WAIT_MAX: Duration = Duration::from_millis(100);
/// Also how long changes may be read again after a crash.
const CHECKPOINT_PERIOD: Duration = Duration::from_millis(100);
const LOOK_PERIOD: Duration = Duration::from_millis(500);

struct Session<'a> {
    applier: Applier<'a>,
    book: Cache,
    stream: Stream,
    epoch: u32,
    /// In Redis.
    checkpoint: u64,
    /// Applied, and perhaps not yet checkpointed.
    reached: u64,
    /// The latest beat that has been applied, with its position.
    beat: Option<(Timestamp, u64)>,
}

fn offsets(epoch: u32, lsn: u64) -> Offsets {
    let position = Position { topic_id: epoch.to_string(), offset: lsn.cast_signed() };
    [(Partition { topic: "slot".into(), number: 0 }, position)].into_iter().collect()
}

/// Why the slot cannot take up where Redis left off. A new epoch is a loss of its own.
fn gap(
    slot: &Prepared,
    epoch: u32,
    checkpoint: Option<&Position>,
    filling: bool,
) -> Option<&'static str> {
    slot.gap.or(match checkpoint {
        Some(at) if at.topic_id != epoch.to_string() => None,
        Some(at) => (at.offset.cast_unsigned() < slot.confirmed)
            .then_some("the slot has passed changes that Redis does not have"),
        None => (!filling).then_some("Redis has no checkpoint for the slot"),
    })
}

impl Term<'_> {
    pub(super) async fn read_slot(&self, connector: &Connector) -> Result<()> {
        loop {
            let ended = async {
                match self.open(connector).await? {
                    Some(session) => self.pump(session).await,
                    None => sleep(IDLE_WAIT_MAX).map(Ok).await,
                }
            };
            if let Err(error) = ended.await {
                // If this fails too, status says that Postgres is down.
                let _ = self.speed.ledger.set_state(CAPTURE_STATE, &format!("{error:#}")).await;
                return Err(error);
            }
        }
    }

    /// None until the epoch is settled.
    async fn open(&self, connector: &Connector) -> Result<Option<Session<'_>>> {
        let (speed, cache) = (self.speed, self.speed.redis.separate().connect().await?);
        let (held, book) = (cache.trust().await?, cache.slot_book());
        let (trust, epochs) =
            (held.trust.clone().unwrap_or_default(), speed.ledger.epochs().await?);
        let lineage = speed.source.wal().await?.lineage;
        let current = epochs
            .current()
            .filter(|epoch| trust.epoch() == Some(epoch.number) && epoch.lineage == lineage);
        let Some(epoch) = current.map(|epoch| epoch.number) else { return Ok(None) };
        self.require_unpaused().await?;

        let (applier, slot) =
            (Applier::new(speed, cache).await?, speed.source.prepare_slot().await?);
        if let Some(detail) =
            gap(&slot, epoch, book.checkpoints().await?.values().next(), trust.filling)
        {
            let report = Report::new(Sign::SlotGap, Scope::All, detail);
            speed
                .ledger
                .report(&Report { unnoticed_for: trust.mark_age(held.now), ..report })
                .await?;
            applier.republish_all().await?;
        }
        book.reset_checkpoints(&offsets(epoch, slot.confirmed), &[]).await?;
        let stream = Stream::open(connector, applier.mapping.clone()).await?;
        ensure!(
            speed.source.wal().await?.lineage == lineage,
            "Postgres changed while the slot was opened"
        );
        speed.ledger.set_state(CAPTURE_STATE, &"").await?;
        Ok(Some(Session {
            applier,
            book,
            stream,
            epoch,
            checkpoint: slot.confirmed,
            reached: slot.confirmed,
            beat: None,
        }))
    }

    async fn require_unpaused(&self) -> Result<()> {
        ensure!(self.speed.ledger.state(PAUSED_STATE).await? != Some(true), "capture is paused");
        Ok(())
    }

    /// Returns when the session must start again.
    async fn pump(&self, mut session: Session<'_>) -> Result<()> {
        let (speed, mapping) = (self.speed, session.applier.mapping.clone());
        let watching = async {
            while speed.followed_mapping().await? == mapping
                && speed.source.publication_fix().await?.is_none()
            {
                self.require_unpaused().await?;
                let (sent, seen_at) = {
                    let progress = self.progress();
                    (progress.sent, progress.applied_at)
                };
                speed
                    .ledger
                    .set_state(
                        CHAIN_STATE,
                        &Chain { sent, seen: sent, seen_at, ..Chain::default() },
                    )
                    .await?;
                sleep(LOOK_PERIOD).await;
            }
            Ok(())
        };
        let pumping = async {
            let (mut checked, mut rooms_wait) = (Instant::now(), false);
            loop {
                let batch =
                    session.read(if rooms_wait { Duration::ZERO } else { IDLE_WAIT_MAX }).await?;
                session.applier.apply(batch).await?;
                let is_due = checked.elapsed() >= CHECKPOINT_PERIOD;
                if is_due {
                    checked = Instant::now();
                    if !session.checkpoint().await? {
                        return Ok(());
                    }
                    if let Some((at, lsn)) = mem::take(&mut session.beat) {
                        let mut progress = self.progress();
                        push_bounded(&mut progress.surveyed, (at, offsets(session.epoch, lsn)));
                        progress.applied_at = Some(at);
                    }
                }
                if is_due || rooms_wait {
                    rooms_wait = session.applier.publish(session.applier.queued().await?).await?;
                }
            }
        };
        tokio::select! { ended = watching => ended, ended = pumping => ended }
    }
}

impl Session<'_> {
    /// Whatever has arrived, after waiting at most `wait` for the first of it.
    async fn read(&mut self, wait: Duration) -> Result<Batch> {
        let (mut batch, mut next) = (Batch::new(), timeout(wait, self.stream.next()).await.ok());
        for taken in 1.. {
            let Some(item) = next.transpose()? else { break };
            self.take(item, &mut batch);
            // Tokio would make a task that receives this much yield, which reads as an empty queue.
            next = (taken < ITEMS_PER_BATCH_MAX)
                .then(|| tokio::task::unconstrained(self.stream.next()).now_or_never())
                .flatten();
        }
        Ok(batch)
    }

    fn take(&mut self, item: Item, batch: &mut Batch) {
        match item {
            Item::Reached(lsn) => self.reached = self.reached.max(lsn),
            Item::Message { prefix, content, lsn } => {
                let beat = Beat::decode(&content)
                    .filter(|_| prefix == Beat::prefix(self.applier.speed.source.slot_name()));
                self.beat = beat.map(|beat| (beat.at, lsn)).or(self.beat);
            }
            Item::Change { decoded: Decoded::Rows(table, changed), lsn, transaction } => {
                let version = Version::streamed(self.epoch, transaction.commit_lsn, lsn);
                let commit = Commit {
                    version,
                    at_ms: Some(transaction.committed_ms),
                    transaction: Some(transaction.id.into()),
                };
                batch.add_streamed(&self.applier.mapping, table, changed, commit);
            }
            Item::Change { decoded: Decoded::Truncate(table), .. } => {
                batch.add_sign(Sign::Truncate, || format!("{table} was truncated"))
            }
            Item::Change { decoded: Decoded::Unreadable(error, key), lsn, .. } => {
                let (place, name) = (
                    format!("slot@{:X}/{:X}", lsn >> 32, lsn as u32),
                    key.as_ref().map(ToString::to_string),
                );
                batch.add_dead_letter(
                    DeadLetter::new(
                        place,
                        format!("{error:#}"),
                        name.as_deref().map(str::as_bytes),
                        None,
                    ),
                    key.as_ref(),
                );
            }
        }
    }

    /// False if Redis went back, or the epoch changed.
    async fn checkpoint(&mut self) -> Result<bool> {
        let [from, to] = [self.checkpoint, self.reached].map(|lsn| offsets(self.epoch, lsn));
        let has_moved =
            self.book.move_checkpoints(self.epoch, &from, &to).await? == Checkpointed::Moved;
        if has_moved {
            self.checkpoint = self.reached;
            self.stream.acknowledge(self.reached);
        }
        Ok(has_moved)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_that_is_ahead_of_redis_is_a_loss() {
        let is_loss = |epoch, lsn: Option<u64>, filling| {
            let checkpoints = lsn.map(|lsn| offsets(epoch, lsn)).unwrap_or_default();
            gap(&Prepared { confirmed: 100, gap: None }, 2, checkpoints.values().next(), filling)
                .is_some()
        };
        assert_eq!([99, 100, 101].map(|lsn| is_loss(2, Some(lsn), false)), [true, false, false]);
        assert_eq!(
            [is_loss(1, Some(5), false), is_loss(2, None, true), is_loss(2, None, false)],
            [false, false, true]
        );
    }
}
