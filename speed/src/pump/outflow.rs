//! From Redis to the enriched topic, and then the checkpoints. It takes all waiting turns at once.

use std::time::Duration;

use anyhow::Result;
use cache::Checkpointed;
use model::Offsets;
use service::metrics::ROLLBACKS;
use tokio::{
    sync::mpsc::UnboundedReceiver,
    time::{Instant, timeout_at},
};

use super::{Pump, Turn};
use crate::enrich::Unpublished;

/// A round waits this long for that many records. Each one costs the brokers a request for each partition.
const GATHER_TIME_MAX: Duration = Duration::from_millis(25);
const GATHERED_RECORDS_ENOUGH: usize = 2000;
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
            let gathered = if rooms_wait { Vec::new() } else { gather(&mut turns).await };
            let (began, mut queued) = (Instant::now(), None);
            if rooms_wait || looked.elapsed() >= QUEUE_LOOK_PERIOD {
                (looked, queued) = (began, self.applier.queued().await?);
            }
            let (mut parts, mut shares, mut positions) = (Vec::from_iter(queued), Vec::new(), None);
            for turn in gathered.into_iter().chain(std::iter::from_fn(|| turns.try_recv().ok())) {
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
            drop(shares);
            if committed.elapsed() >= COMMIT_PERIOD {
                committed = self.commit(&checkpoints).map(|()| began)?;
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

async fn gather<'a>(turns: &mut UnboundedReceiver<Turn<'a>>) -> Vec<Turn<'a>> {
    let (mut gathered, mut records) = (Vec::new(), 0);
    let (mut next, deadline) = (turns.recv().await, Instant::now() + GATHER_TIME_MAX);
    while let Some(turn) = next.take() {
        records += turn.share.num_permits();
        gathered.push(turn);
        if records < GATHERED_RECORDS_ENOUGH {
            next = timeout_at(deadline, turns.recv()).await.ok().flatten();
        }
    }
    gathered
}
