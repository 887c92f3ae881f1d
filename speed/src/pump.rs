//! The one pump behind every feed. `inflow` reads the feed and writes Redis. For the tables that
//! are queries, `watches`, `rereads`, `live` and `deferred` follow it. `cuts` says where whole commits
//! end. `outflow` follows them all, publishes, and only then moves the checkpoints. So no change waits
//! for the brokers before it reaches Redis.

pub mod backlog;
mod cuts;
mod deferred;
mod inflow;
mod live;
mod outflow;
mod outlet;
mod rereads;
mod watches;

use std::sync::Mutex;

use anyhow::Result;
use cache::Taken;
use model::Offsets;
use service::{Shutdown, liveness};
use source::Source;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};

use self::{
    backlog::{Cause, Ticket},
    cuts::Cuts,
    deferred::Deferred,
    inflow::Inflow,
    rereads::Rereads,
};
use crate::{
    Speed,
    applier::{Applier, Followup},
    batch::Batch,
    feed::Feed,
};

/// Written to Redis and not yet published.
const RECORDS_AHEAD_MAX: usize = 10_000;
/// A read that is cut off after this part of `max_age` leaves the other hotels fresh.
const HURRIED_READS_PER_MAX_AGE: u32 = 4;

/// What one write hands to the outflow.
struct Turn<'a> {
    followup: Followup,
    completes: Completes,
    /// Its share of [`RECORDS_AHEAD_MAX`], which is never nothing. That bounds the channel.
    share: SemaphorePermit<'a>,
}

enum Completes {
    /// The inflow's turn of this number, which read the feed up to here.
    Read(u64, Offsets),
    Rereads(Ticket),
    Deferred(Taken),
    Nothing,
}

pub struct Pump<'a> {
    pub applier: Applier<'a>,
    epoch: u32,
    ahead: Semaphore,
    /// For the watches and reads that the stream waits for. It gives them only a part of `max_age`.
    hurried: Source,
    cuts: Cuts,
    rereads: Rereads,
    deferred: Deferred,
    /// When Redis was last told that each watch had run.
    watches_noted: watches::Times,
    watches_timed_out: watches::Times,
    /// As the outflow last left them in Redis.
    checkpoints: Mutex<Offsets>,
}

type Turns<'a> = mpsc::UnboundedSender<Turn<'a>>;

impl<'a> Pump<'a> {
    pub fn new(applier: Applier<'a>, epoch: u32) -> Self {
        let Speed { source, freshness, .. } = applier.speed;
        Self {
            hurried: source.hurried(freshness.max_age / HURRIED_READS_PER_MAX_AGE),
            applier,
            epoch,
            ahead: Semaphore::new(RECORDS_AHEAD_MAX),
            cuts: Cuts::default(),
            rereads: Rereads::default(),
            deferred: Deferred::default(),
            watches_noted: watches::Times::default(),
            watches_timed_out: watches::Times::default(),
            checkpoints: Mutex::default(),
        }
    }

    /// Runs from the feed's position, which is where the checkpoints stand. When `watching` returns,
    /// or any loop ends, the outflow finishes what it holds.
    pub async fn run<F: Feed>(
        &self,
        mut feed: F,
        watching: impl Future<Output = Result<()>>,
        shutdown: &Shutdown,
    ) -> Result<()> {
        *self.checkpoints() = feed.position()?;
        self.cuts.begin(feed.cut());
        let end = &shutdown.child_token();
        let (sender, turns) = mpsc::unbounded_channel();
        let rereading = until(end, Box::pin(self.reread(sender.clone())));
        let reading = async {
            let _end_on_return = end.drop_guard_ref();
            Inflow::new(self, &mut feed).run(sender, end).await
        };
        let publishing = async {
            let _end_on_return = end.drop_guard_ref();
            liveness::watched("publish", self.outflow(turns, F::NEEDS_BROKERS)).await
        };
        let raising = until(end, self.raise_cuts());
        let (watched, reread, read, raised, published) =
            tokio::join!(until(end, watching), rereading, reading, raising, publishing);
        watched.and(reread).and(read).and(raised).and(published)?;
        let checkpoints = self.checkpoints().clone();
        feed.acknowledge(&checkpoints)
    }

    /// `cause` is what the reads of any new hotel's or room's dates are put down to.
    async fn write(&self, batch: Batch, cause: &Cause) -> Result<Followup> {
        let followup = self.applier.write(batch, self.epoch).await?;
        if followup.raises_doubt {
            self.doubt();
        }
        self.cuts.readers_await(followup.due);
        self.read_newcomers(&followup.newcomers, cause).await.map(|()| followup)
    }

    fn has_queries(&self) -> bool {
        self.applier.mapping.queries().next().is_some()
    }

    fn checkpoints(&self) -> std::sync::MutexGuard<'_, Offsets> {
        self.checkpoints.lock().expect("no holder panics")
    }

    /// Waits while too much is ahead of the outflow.
    async fn share(&self, records: usize) -> Result<SemaphorePermit<'_>> {
        Ok(self.ahead.acquire_many(records.clamp(1, RECORDS_AHEAD_MAX / 2).try_into()?).await?)
    }
}

async fn until(end: &Shutdown, work: impl Future<Output = Result<()>>) -> Result<()> {
    let _end_on_return = end.drop_guard_ref();
    end.run_until_cancelled(work).await.unwrap_or(Ok(()))
}
