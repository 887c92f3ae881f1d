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
    enrich::{Enricher, Sink, Unpublished},
    evidence,
};

pub struct Applier<'a> {
    pub speed: &'a Speed,
    pub cache: Cache,
    pub mapping: Arc<Mapping>,
    topics: Option<(Publisher, &'a Names)>,
    enricher: Enricher,
}

struct Enriched<'a>(&'a Publisher, &'a str);

impl Sink for Enriched<'_> {
    async fn send(&self, records: &[Outgoing]) -> Result<()> {
        let count = records.len() as u64;
        self.0.send(self.1, records).await.inspect(|()| ENRICHED.get().increment(count))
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
            enricher: Enricher::default(),
            mapping: speed.followed_mapping().await?,
        })
    }

    /// Writes and then publishes, for a caller that does one thing at a time.
    pub async fn apply(&self, batch: Batch) -> Result<()> {
        self.publish(self.write(batch).await?).await.map(drop)
    }

    /// Does all but the enriched topic, and returns what is left for that.
    pub async fn write(&self, mut batch: Batch) -> Result<Option<Unpublished>> {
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
                publisher.send(&names.dead_letters, &Vec::from_iter(letters)).await?;
            }
            DEAD_LETTERS.get().increment(batch.dead_letters.len() as u64);
        }
        let mut unpublished = None;
        if !batch.instructions.is_empty() {
            let others = self.enricher.others();
            let applied = cache::apply(&self.cache, batch.instructions).await?;
            if let Some(committed) = batch.oldest_commit_ms {
                COMMIT_TO_CACHE
                    .get()
                    .record((Timestamp::now().as_millisecond() - committed).max(0) as f64 / 1e3);
            }
            evidence::post(&self.cache, &evidence::select(self.speed, batch.steps, &applied))
                .await?;
            unpublished = self.topics.is_some().then(|| Unpublished::written(applied, others));
        }
        for (input, count) in
            Input::ALL.into_iter().zip(batch.counts).filter(|(_, count)| *count > 0)
        {
            CHANGES.with([input.label()]).increment(count);
        }
        Ok(unpublished)
    }

    /// The nights of a few rooms that wait to be published again.
    pub async fn queued(&self) -> Result<Option<Unpublished>> {
        if self.topics.is_none() {
            return Ok(None);
        }
        self.enricher.queued(&self.cache, horizon(Timestamp::now())).await
    }

    /// True if rooms may wait in the queue afterwards.
    pub async fn publish(&self, unpublished: Option<Unpublished>) -> Result<bool> {
        let Some((sink, unpublished)) = self.enriched().zip(unpublished) else { return Ok(false) };
        let rooms_wait = unpublished.concerns_the_queue();
        self.enricher.publish(&self.cache, &sink, unpublished).await.map(|()| rooms_wait)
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
