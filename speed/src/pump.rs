//! The two loops of a session. `inflow` reads Kafka and writes Redis; `outflow` follows it, publishes,
//! and only then moves the checkpoints. So no change waits for the brokers before it reaches Redis.

mod inflow;
mod outflow;

use anyhow::Result;
use model::Offsets;
use service::Shutdown;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use topics::Reader;

pub use self::inflow::Inflow;
use crate::{applier::Applier, enrich::Unpublished};

/// Written to Redis and not yet checkpointed.
const RECORDS_AHEAD_MAX: usize = 6000;

/// What one turn of the inflow hands to the outflow.
struct Turn<'a> {
    unpublished: Option<Unpublished>,
    positions: Offsets,
    /// Its share of [`RECORDS_AHEAD_MAX`], which is never nothing. That bounds the channel.
    share: SemaphorePermit<'a>,
}

pub struct Pump<'a> {
    pub applier: Applier<'a>,
    pub epoch: u32,
    pub live: Reader,
    pub corrections: Reader,
}

impl Pump<'_> {
    /// When either loop ends, the other finishes what it holds.
    pub async fn run(&self, inflow: Inflow, checkpoints: Offsets, end: &Shutdown) -> Result<()> {
        let ahead = Semaphore::new(RECORDS_AHEAD_MAX);
        let (sender, turns) = mpsc::unbounded_channel();
        let (written, published) =
            tokio::join!(inflow.run(self, (&ahead, sender), end), self.outflow(turns, checkpoints));
        written.and(published)
    }
}
