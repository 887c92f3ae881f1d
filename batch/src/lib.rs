//! Windows, replays and audits. `planner` queues runs in Postgres, and `worker` takes them a slice
//! at a time: `walk` finds suspects, `compare` judges them, and corrections go out through Kafka.
//!
//! Internal to lastroom: this API may change in any release.

mod audit;
pub mod compare;
mod guard;
mod healer;
mod order;
mod planner;
mod settings;
mod slice;
mod walk;
mod worker;

use anyhow::{Context, Result, ensure};
use cache::{Cache, Freshness, Redis};
use model::Epoch;
use service::Shutdown;
use source::{Ledger, Source};
use topics::Kafka;

pub use self::{
    audit::Audited,
    order::Order,
    settings::{AuditSettings, RepairSettings, Schedule, Settings},
};

/// How corrections reach the speed layer.
#[derive(Clone)]
pub enum Route {
    Kafka(Kafka),
    InProcess(service::Giver<Vec<model::Instruction>>),
}

#[derive(Clone)]
pub struct Batch {
    pub redis: Redis,
    pub route: Route,
    pub source: Source,
    pub ledger: Ledger,
    pub freshness: Freshness,
    pub settings: Settings,
    pub audit: AuditSettings,
    pub repair: RepairSettings,
}

impl Batch {
    /// A run saves its place after each slice, so stopping anywhere costs at most that slice.
    pub async fn run(self, shutdown: Shutdown) -> Result<()> {
        let (mut scheduler, window_is_due) = planner::start_clock(&self.settings.schedule).await?;
        let term = || async {
            tokio::join!(planner::run(&self, &window_is_due), worker::run(&self));
            Ok(())
        };
        self.ledger.lead(Ledger::BATCH_LEASE, &shutdown, term).await;
        Ok(scheduler.shutdown().await?)
    }

    /// The epoch that Postgres and Redis agree on.
    async fn epoch(&self, cache: &Cache) -> Result<Epoch> {
        let trust = cache.trust().await?.trust.unwrap_or_default();
        ensure!(
            !trust.foreign,
            "Postgres is not the database that was cached; `lastroom adopt` accepts it"
        );
        let current = self.ledger.epochs().await?.0.pop();
        let epoch = current
            .filter(|epoch| trust.epoch() == Some(epoch.number))
            .context("waiting for the speed role to start")?;
        self.ledger.require_mapping(&*self.source.mapping().await?).await.map(|()| epoch)
    }
}
