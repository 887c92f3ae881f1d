//! Sends corrections, and waits until speed has applied them.

use std::{slice, time::Duration};

use anyhow::{Result, ensure};
use cache::{Cache, Store};
use model::{Instruction, Offsets};
use service::metrics::CORRECTIONS;
use source::{Fence, Tally};
use tokio::time::{Instant, sleep};
use topics::{Publisher, corrections};

use crate::{
    Route,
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

/// As many as the speed layer takes from Kafka at once.
const CORRECTIONS_PER_HANDOVER_MAX: usize = 2000;

pub struct Delivery<'a> {
    cache: &'a Cache,
    route: &'a Route,
    publisher: Option<&'a Publisher>,
}

impl<'a> Delivery<'a> {
    /// `kept` outlives the slice, as a producer takes a while to start.
    pub fn new(
        cache: &'a Cache,
        route: &'a Route,
        kept: &'a mut Option<Publisher>,
    ) -> Result<Self> {
        if let (Route::Kafka(kafka), None) = (route, &kept) {
            *kept = Some(kafka.publisher()?);
        }
        Ok(Self { cache, route, publisher: kept.as_ref() })
    }

    /// An older change that is still queued would undo nothing, but would make a right entry wrong
    /// after the walk had passed it. Waiting for corrections is also what bounds that topic's lag.
    pub async fn await_backlog(&self, backlog: &mut Offsets) -> Result<()> {
        if let Route::Kafka(kafka) = self.route
            && !backlog.is_empty()
        {
            let layout = kafka.layout(kafka.names.tables()).await?;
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
        let Route::Kafka(kafka) = self.route else { return Ok(Offsets::default()) };
        let ends = kafka.ends(slice::from_ref(kafka.names.corrections())).await?;
        ensure!(
            !ends.is_empty(),
            "waiting for the speed role to create {}",
            kafka.names.corrections()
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
            match (self.route, self.publisher) {
                (Route::InProcess(speed), _) => {
                    for chunk in Vec::from_iter(instructions).chunks(CORRECTIONS_PER_HANDOVER_MAX) {
                        speed.give(chunk.iter().copied().cloned().collect()).await?;
                    }
                }
                (Route::Kafka(kafka), publisher) => {
                    let publisher = publisher.expect("made with the delivery");
                    publisher
                        .send(
                            kafka.names.corrections(),
                            &Vec::from_iter(instructions.map(corrections::encode)),
                        )
                        .await?;
                }
            }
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
