//! The one path from a batch to Redis and the topics, wherever the batch came from.

use std::sync::Arc;

use anyhow::Result;
use cache::Cache;
use jiff::Timestamp;
use mapping::Mapping;
use model::horizon;
use service::metrics::{CHANGES, COMMIT_TO_CACHE, DEAD_LETTERS, ENRICHED};
use topics::{Input, Names, Outgoing, Publisher, dead_letter};

use crate::{
    Speed,
    batch::Batch,
    enrich::{self, Sink},
    evidence,
};

pub struct Applier<'a> {
    pub speed: &'a Speed,
    pub cache: Cache,
    pub mapping: Arc<Mapping>,
    topics: Option<(Publisher, &'a Names)>,
}

struct Enriched<'a>(&'a Publisher, &'a str);

impl Sink for Enriched<'_> {
    async fn send(&self, records: Vec<Outgoing>) -> Result<()> {
        let count = records.len() as u64;
        self.0.send(self.1, records.into_iter()).await.inspect(|()| ENRICHED.get().increment(count))
    }
}

impl<'a> Applier<'a> {
    pub async fn new(speed: &'a Speed, cache: Cache) -> Result<Self> {
        let topics = speed
            .kafka
            .as_ref()
            .map(|kafka| kafka.publisher().map(|publisher| (publisher, &*kafka.names)));
        Ok(Self {
            speed,
            cache,
            topics: topics.transpose()?,
            mapping: speed.followed_mapping().await?,
        })
    }

    pub async fn apply(&self, mut batch: Batch) -> Result<()> {
        let Speed { source, ledger, .. } = self.speed;
        for report in batch.reports() {
            ledger.report(&report).await?;
        }
        if !batch.unsettled.is_empty() {
            source.await_commits(&batch.transactions).await?;
            batch.settle(
                &self.mapping,
                source.rows(&Vec::from_iter(batch.unsettled.clone())).await?,
            );
        }
        if !batch.dead_letters.is_empty() {
            ledger.add_dead_letters(&batch.dead_letters).await?;
            let letters =
                batch.dead_letters.iter().map(|letter| dead_letter::encode(&letter.place, letter));
            if let Some((publisher, names)) = &self.topics {
                publisher.send(&names.dead_letters, letters).await?;
            }
            DEAD_LETTERS.get().increment(batch.dead_letters.len() as u64);
        }
        if !batch.instructions.is_empty() {
            let written = enrich::write(&self.cache, batch.instructions).await?;
            if let Some(committed) = batch.oldest_commit_ms {
                COMMIT_TO_CACHE
                    .get()
                    .record((Timestamp::now().as_millisecond() - committed).max(0) as f64 / 1e3);
            }
            let sightings = evidence::select(self.speed, batch.steps, &written.applied);
            let publish = async {
                let Some(sink) = self.enriched() else { return Ok(()) };
                enrich::publish(&self.cache, &sink, written).await
            };
            tokio::try_join!(evidence::post(&self.cache, &sightings), publish)?;
        }
        for (input, count) in
            Input::ALL.into_iter().zip(batch.counts).filter(|(_, count)| *count > 0)
        {
            CHANGES.with([input.label()]).increment(count);
        }
        Ok(())
    }

    /// False if no room waited for it.
    pub async fn republish_some(&self) -> Result<bool> {
        let Some(sink) = self.enriched() else { return Ok(false) };
        enrich::republish_some(&self.cache, &sink, horizon(Timestamp::now())).await
    }

    /// For when a batch that a crash left unpublished may never be read again.
    pub async fn republish_all(&self) -> Result<()> {
        if self.topics.is_some() {
            cache::republish::request_all(&self.cache).await
        } else {
            Ok(())
        }
    }

    fn enriched(&self) -> Option<Enriched<'_>> {
        self.topics.as_ref().map(|(publisher, names)| Enriched(publisher, &names.enriched))
    }
}
