//! Sends corrections, and waits until speed has applied them.

use std::{slice, time::Duration};

use anyhow::{Result, ensure};
use cache::{Cache, Store};
use model::{Instruction, Offsets};
use service::metrics::CORRECTIONS;
use source::{Fence, Tally};
use tokio::time::{Instant, sleep};
use topics::{Kafka, Publisher, corrections};

use crate::{
    compare::{Difference, compare},
    walk::Walk,
};

const POLL_PERIOD: Duration = Duration::from_millis(20);
/// Past this with no checkpoint moving, the slice gives way and its run says that it waits.
const STANDSTILL_MAX: Duration = Duration::from_secs(3);
/// A backlog may be hours long, and the windows of a stall must get their turn meanwhile.
const BACKLOG_WAIT_MAX: Duration = Duration::from_secs(3);
const CORRECTIONS_WAIT_MAX: Duration = Duration::from_secs(60);
const MEND_ROUNDS_MAX: usize = 3;

pub struct Delivery<'a> {
    pub cache: &'a Cache,
    pub kafka: &'a Kafka,
    pub publisher: &'a Publisher,
}

impl Delivery<'_> {
    /// An older change that is still queued would undo nothing, but would make a right entry wrong
    /// after the walk had passed it. Waiting for corrections is also what bounds that topic's lag.
    pub async fn await_backlog(&self, backlog: &mut Offsets) -> Result<()> {
        if !backlog.is_empty() {
            let layout = self.kafka.layout(self.kafka.names.tables()).await?;
            backlog.retain(|partition, end| {
                layout.get(&partition.topic).is_some_and(|topic| topic.id == end.topic_id)
            });
            self.await_applied(backlog, BACKLOG_WAIT_MAX).await?;
            backlog.clear();
        }
        self.await_corrections().await.map(drop)
    }

    /// Returns the ends that were passed.
    pub async fn await_corrections(&self) -> Result<Offsets> {
        let ends = self.kafka.ends(slice::from_ref(self.kafka.names.corrections())).await?;
        ensure!(
            !ends.is_empty(),
            "waiting for the speed role to create {}",
            self.kafka.names.corrections()
        );
        self.await_applied(&ends, CORRECTIONS_WAIT_MAX).await.map(|()| ends)
    }

    pub async fn send(
        &self,
        instructions: impl ExactSizeIterator<Item = &Instruction>,
        tally: &mut Tally,
    ) -> Result<()> {
        let count = instructions.len() as u64;
        if count > 0 {
            self.publisher
                .send(self.kafka.names.corrections(), instructions.map(corrections::encode))
                .await?;
            CORRECTIONS.get().increment(count);
            tally.corrections += count;
            self.await_corrections().await?;
        }
        Ok(())
    }

    /// Sends the differences, then looks again at each entry that its correction left as it was.
    pub async fn mend(
        &self,
        walk: &Walk<'_>,
        mut differences: Vec<Difference>,
        tally: &mut Tally,
    ) -> Result<()> {
        for _ in 0..MEND_ROUNDS_MAX {
            self.send(differences.iter().map(|difference| &difference.instruction), tally).await?;
            let cells: Vec<_> =
                differences.iter().map(|difference| difference.target.cell()).collect();
            let now = differences.into_iter().zip(self.cache.read_cells(&cells).await?);
            let unchanged: Vec<_> =
                now.filter(|(was, is)| was.cached == *is).map(|(was, _)| was.target).collect();
            differences =
                compare((walk.cache, walk.source, walk.epoch), &unchanged, Fence::Wait).await?;
        }
        tally.unmended += differences.len() as u64;
        Ok(())
    }

    async fn await_applied(&self, ends: &Offsets, wait_max: Duration) -> Result<()> {
        let (began, mut moved, mut least) = (Instant::now(), Instant::now(), i64::MAX);
        loop {
            let checkpoints = self.cache.checkpoints().await?;
            if checkpoints.has_passed(ends) {
                return Ok(());
            }
            let behind =
                ends.iter().map(|(partition, end)| checkpoints.behind(partition, end)).sum();
            if behind < least {
                (moved, least) = (Instant::now(), behind);
            }
            let is_patient = moved.elapsed() < STANDSTILL_MAX && began.elapsed() < wait_max;
            ensure!(is_patient, "waiting for the speed role to apply {behind} records");
            sleep(POLL_PERIOD).await;
        }
    }
}
