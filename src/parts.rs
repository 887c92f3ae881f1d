//! Builds each role from the settings. Nothing connects until it is used.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use batch::{Batch, Route};
use cache::Redis;
use reconciler::{Oracle, Reconciler};
use search::{
    Driver, Orchestrator,
    supplier::{File, HttpSupplier},
};
use source::Postgres;
use speed::Speed;
use status::Observer;
use topics::Kafka;

use crate::settings::Settings;

/// Each role gets connections of its own, so that one's work does not queue behind another's.
impl Settings {
    pub fn postgres(&self) -> Result<Postgres> {
        Postgres::new(&self.postgres.without_standby(), &self.tables)
    }

    pub fn is_direct(&self) -> bool {
        self.postgres.capture == model::Capture::Direct
    }

    pub fn kafka(&self) -> Result<Option<Kafka>> {
        let is_wanted = !self.is_direct() || !self.kafka.brokers.is_empty();
        is_wanted.then(|| Kafka::new(&self.kafka, &self.tables, self.postgres.capture)).transpose()
    }

    pub fn speed(&self) -> Result<Speed> {
        let Postgres { source, ledger } = self.postgres()?;
        Ok(Speed {
            redis: Redis::new(&self.redis)?,
            kafka: self.kafka()?,
            connector: self
                .is_direct()
                .then(|| capture::Connector::new(&self.postgres))
                .transpose()?,
            source,
            ledger,
            freshness: self.freshness.clone(),
            evidence: self.evidence.clone(),
            low_count: self.persuasion.low_count(),
        })
    }

    pub fn batch(&self) -> Result<Batch> {
        let route = match self.kafka()? {
            Some(kafka) => Route::Kafka(kafka),
            None => {
                let ((giver, taker), speed) = (service::handover(), self.speed()?);
                tokio::spawn(async move {
                    taker.serve(|corrections| speed.apply_corrections(corrections)).await
                });
                Route::InProcess(giver)
            }
        };
        let Postgres { source, ledger } = Postgres::new(&self.postgres, &self.tables)?;
        Ok(Batch {
            redis: Redis::new(&self.redis)?,
            route,
            source,
            ledger,
            freshness: self.freshness.clone(),
            settings: self.batch.clone(),
            audit: self.audit.clone(),
            repair: self.repair.clone(),
        })
    }

    pub fn reconciler(&self) -> Result<Reconciler> {
        let Postgres { source, ledger } = self.postgres()?;
        Ok(Reconciler {
            redis: Redis::new(&self.redis)?,
            oracle: Oracle::new(&self.hotels_api, source.clone())?,
            source,
            ledger,
            freshness: self.freshness.clone(),
            low_count: self.persuasion.low_count(),
            settings: self.reconciler.clone(),
        })
    }

    pub fn orchestrator(&self) -> Result<Arc<Orchestrator>> {
        Orchestrator::new(
            &self.search,
            &self.redis,
            (self.freshness.clone(), self.persuasion.clone()),
        )
    }

    /// Those in `names`, or else every one that has a request in its file.
    pub fn drivers(&self, names: &[String]) -> Result<Vec<Driver<HttpSupplier>>> {
        self.search.check()?;
        let (known, mut drivers) = (&self.search.suppliers, Vec::new());
        for name in names {
            ensure!(
                known.contains_key(name),
                "{name:?} is not one of search.suppliers: {:?}",
                known.keys()
            );
        }
        for (name, path) in
            known.iter().filter(|(name, _)| names.is_empty() || names.contains(name))
        {
            let file = File::read(path)?;
            if file.has_request() || !names.is_empty() {
                let supplier =
                    HttpSupplier::new(name, &file, |variable| std::env::var(variable).ok());
                let supplier =
                    supplier.with_context(|| format!("cannot drive the supplier {name}"))?;
                drivers.push(Driver::new((&self.search, &self.redis), (name, &file), supplier)?);
            }
        }
        Ok(drivers)
    }

    pub fn observer(&self) -> Result<Observer> {
        let Postgres { source, ledger } = self.postgres()?;
        Ok(Observer {
            redis: Redis::new(&self.redis)?,
            kafka: self.kafka()?,
            source,
            ledger,
            freshness: self.freshness.clone(),
            low_count: self.persuasion.low_count(),
        })
    }
}
