//! From Redis to the enriched topic, and then the checkpoints. It takes all waiting turns at once.

use std::time::Duration;

use anyhow::Result;
use cache::Checkpointed;
use model::Offsets;
use service::metrics::ROLLBACKS;
use tokio::{
    sync::mpsc::UnboundedReceiver,
    time::{Instant, sleep_until},
};

use super::{Pump, Turn};
use crate::enrich::Unpublished;

/// Under a steady trickle, this saves the brokers a request for each booking.
const TRICKLE_PERIOD: Duration = Duration::from_millis(25);
const TRICKLE_RECORDS_MAX: usize = 150;
/// Other instances queue rooms too.
const QUEUE_LOOK_PERIOD: Duration = Duration::from_millis(250);
const COMMIT_PERIOD: Duration = Duration::from_secs(1);

impl Pump<'_> {
    /// Returns early if the session must start again.
    pub(super) async fn outflow(
        &self,
        mut turns: UnboundedReceiver<Turn<'_>>,
        mut checkpoints: Offsets,
    ) -> Result<()> {
        let (mut looked, mut committed, mut rooms_wait) = (Instant::now(), Instant::now(), true);
        while !(turns.is_closed() && turns.is_empty()) {
            let first = if rooms_wait { None } else { turns.recv().await };
            let (began, mut queued) = (Instant::now(), None);
            if rooms_wait || looked.elapsed() >= QUEUE_LOOK_PERIOD {
                (looked, queued) = (began, self.applier.queued().await?);
            }
            let (mut parts, mut shares, mut positions) = (Vec::from_iter(queued), Vec::new(), None);
            for turn in first.into_iter().chain(std::iter::from_fn(|| turns.try_recv().ok())) {
                parts.extend(turn.unpublished);
                shares.push(turn.share);
                positions = Some(turn.positions);
            }
            let unpublished = parts.into_iter().reduce(Unpublished::followed_by);
            rooms_wait = self.applier.publish(unpublished).await?;
            if let Some(positions) = positions {
                if !self.checkpoint(&checkpoints, &positions).await? {
                    return Ok(());
                }
                checkpoints = positions;
            }
            let records: usize = shares.into_iter().map(|share| share.num_permits()).sum();
            if committed.elapsed() >= COMMIT_PERIOD {
                committed = self.commit(&checkpoints).map(|()| began)?;
            }
            if records <= TRICKLE_RECORDS_MAX && !rooms_wait {
                sleep_until(began + TRICKLE_PERIOD).await;
            }
        }
        self.commit(&checkpoints)
    }

    /// False if the session must start again.
    async fn checkpoint(&self, from: &Offsets, to: &Offsets) -> Result<bool> {
        let outcome = self.applier.cache.move_checkpoints(self.epoch, from, to).await?;
        if outcome == Checkpointed::RolledBack {
            tracing::warn!("Redis has lost acknowledged writes; reading them from Kafka again");
            ROLLBACKS.get().increment(1);
        }
        Ok(outcome == Checkpointed::Moved)
    }

    fn commit(&self, checkpoints: &Offsets) -> Result<()> {
        self.live.commit(checkpoints).and_then(|()| self.corrections.commit(checkpoints))
    }
}
