//! The Kafka reader's contract with the loop that sleeps until something arrives.

use std::{slice, sync::Arc};

use anyhow::{Context, Result};
use model::Capture;
use rig::{PATIENCE, Pipeline, Plan, eventually};
use tokio::{sync::Notify, time::timeout};
use topics::{Kafka, Settings};

#[tokio::test]
async fn a_record_behind_many_receipts_is_drained_without_another_arrival() -> Result<()> {
    Pipeline::run(Plan { bare: true, ..Plan::default() }, async |Pipeline { topics, .. }| {
        let (brokers, prefix) = (topics.brokers.clone(), topics.name("reader"));
        let settings = Settings { brokers, prefix, ..Settings::default() };
        let kafka = Kafka::new(&settings, &mapping::Tables::default(), Capture::Debezium)?;
        topics.create("letters").await?;
        topics.ends("letters").await?;
        let starts = kafka.beginnings(slice::from_ref(&topics.name("letters"))).await?;
        let arrival = Arc::new(Notify::new());
        let reader = kafka.reader(starts.clone(), &arrival)?;
        (0..10).try_for_each(|_| reader.commit(&starts))?;
        eventually(async || {
            (kafka.committed(&starts).await? == starts).then_some(()).context("not committed yet")
        })
        .await?;
        topics.send("letters", b"key", b"value").await?;

        while reader.drain(100, |record| assert_eq!(record.value(), Some(&b"value"[..])))? == 0 {
            timeout(PATIENCE, arrival.notified()).await.context("no arrival was notified")?;
        }
        assert_eq!(reader.positions()?.values().map(|at| at.offset).sum::<i64>(), 1);
        Ok(())
    })
    .await
}
