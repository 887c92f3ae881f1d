//! The speed layer: applies changes to Redis, publishes their join, and moves the freshness mark.
//!
//! Internal to lastroom: this API may change in any release.

mod applier;
mod batch;
pub mod enrich;
pub mod evidence;
mod intake;
pub mod mark;
mod pump;
pub mod resume;
mod session;

use std::time::Duration;

use cache::{Freshness, Redis};
use service::{Shutdown, persist};
use source::{Ledger, Source};
use tokio::time::{sleep, timeout};
use topics::Kafka;

/// How long the batch in hand may take to finish after SIGTERM.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const RETIRE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Speed {
    pub redis: Redis,
    /// Debezium needs it. Direct capture can do without.
    pub kafka: Option<Kafka>,
    /// For direct capture.
    pub connector: Option<capture::Connector>,
    pub source: Source,
    pub ledger: Ledger,
    pub freshness: Freshness,
    pub evidence: evidence::Settings,
    /// The highest count at which any market shows a persuasion.
    pub low_count: u32,
}

impl Speed {
    pub async fn run(self, shutdown: Shutdown) {
        // A task and a connection of its own, so that a backlog holds up a beat for one turn at most.
        let (leader, stop) =
            (Self { redis: self.redis.separate(), ..self.clone() }, shutdown.clone());
        let marking = tokio::spawn(async move {
            leader.ledger.lead(Ledger::MARK_LEASE, &stop, || mark::term(&leader)).await
        });
        let (marked, ()) = tokio::join!(marking, self.consume(&shutdown));
        marked.expect("the mark's task does not panic");
    }

    /// Without Kafka, the batch role hands its corrections to the same path in its own process.
    pub async fn apply_corrections(
        &self,
        corrections: Vec<model::Instruction>,
    ) -> anyhow::Result<()> {
        let mut batch = batch::Batch::new();
        corrections.into_iter().for_each(|correction| batch.add_correction(correction));
        applier::Applier::new(self, self.redis.connect().await?).await?.apply(batch).await
    }

    /// Fails while this instance's mapping is not the one that the cache follows.
    async fn followed_mapping(&self) -> anyhow::Result<std::sync::Arc<mapping::Mapping>> {
        let mapping = self.source.mapping().await?;
        self.ledger.require_mapping(&mapping).await.map(|()| mapping)
    }

    async fn consume(&self, shutdown: &Shutdown) {
        let Some(kafka) = &self.kafka else { return };
        let sessions = persist("speed", || async {
            while !shutdown.is_cancelled() {
                session::run(self, kafka, shutdown).await?;
            }
            Ok(())
        });
        tokio::select! {
            () = sessions => {}
            () = async { shutdown.cancelled().await; sleep(DRAIN_TIMEOUT).await } => {}
        }
        // If this fails, the others notice the silence.
        let retire =
            async { self.redis.connect().await?.retire_instance(self.ledger.instance()).await };
        let _ = timeout(RETIRE_TIMEOUT, retire).await;
    }
}
