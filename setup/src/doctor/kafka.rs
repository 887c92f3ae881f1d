//! The topics, and what the connector puts in them.

use std::{slice, sync::Arc, time::Duration};

use anyhow::Result;
use model::{Offsets, Table};
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};
use topics::Kafka;

use super::{Doctor, Findings, Level};

const POLL_PERIOD: Duration = Duration::from_millis(100);
const RECORD_WAIT_MAX: Duration = Duration::from_secs(3);
/// Far enough back to get past tombstones and transaction markers.
const RECORDS_TRIED: i64 = 5;

impl Doctor {
    pub(super) async fn topics(&self, kafka: &Kafka, found: &mut Findings) -> Result<()> {
        for (topic, why) in kafka.uncreatable_topics().await? {
            let policy = if topic == kafka.names.enriched { "compact" } else { "delete" };
            let fix = format!(
                "kafka-topics.sh --create --topic {topic} --partitions 4 --config cleanup.policy={policy}"
            );
            found.add(
                "topics",
                Level::Fail,
                format!("{topic} is missing and cannot be created: {why}"),
                fix,
            );
        }
        let present = kafka.layout(kafka.names.tables()).await?;
        for (table, topic) in Table::ALL
            .iter()
            .zip(kafka.names.tables())
            .filter(|(_, topic)| !present.contains_key(*topic))
        {
            let fix = format!(
                "It appears with the first change. If it has another name, set tables.{table}.topic."
            );
            found.add("topics", Level::Warn, format!("there is no topic {topic}"), fix);
        }
        Ok(())
    }

    /// Decodes the latest record of each table.
    pub(super) async fn formats(&self, kafka: &Kafka, found: &mut Findings) -> Result<()> {
        let mut decoder = kafka.decoder(self.postgres.source.mapping().await?);
        for (table, topic) in Table::ALL.into_iter().zip(kafka.names.tables()) {
            let (firsts, ends) = (
                kafka.beginnings(slice::from_ref(topic)).await?,
                kafka.ends(slice::from_ref(topic)).await?,
            );
            let mut starts: Offsets =
                ends.clone().into_iter().filter(|(at, end)| firsts.behind(at, end) > 0).collect();
            for (partition, start) in starts.iter_mut() {
                start.offset -= firsts.behind(partition, start).min(RECORDS_TRIED);
            }
            let (reader, began, mut latest) =
                (kafka.reader(starts.clone(), &Arc::new(Notify::new()))?, Instant::now(), None);
            let is_read =
                |positions: Offsets| starts.keys().all(|at| positions.behind(at, &ends[at]) == 0);
            while !is_read(reader.positions()?) && began.elapsed() < RECORD_WAIT_MAX {
                sleep(POLL_PERIOD).await;
                reader.drain(usize::MAX, |record| {
                    let outcome = record
                        .value()
                        .map(|value| (record.time_ms(), decoder.decode(table, value).err()));
                    latest = latest.take().into_iter().chain(outcome).max_by_key(|(time, _)| *time);
                })?;
            }
            if let Some((_, Some(error))) = latest {
                found.add("record format", Level::Fail, format!("{topic}: {error:#}"), "");
            }
        }
        Ok(())
    }

    /// Sends a message the way that beats go, and times the slot.
    pub(super) async fn heartbeat(&self, kafka: &Kafka, found: &mut Findings) -> Result<()> {
        let (source, topic) = (&self.postgres.source, slice::from_ref(&kafka.names.messages));
        let (before, sent, began) =
            (kafka.ends(topic).await?, source.wal().await?.inserted, Instant::now());
        let (mut has_arrived, mut is_confirmed) = (false, false);
        while !(has_arrived && is_confirmed)
            && began.elapsed() < self.freshness.max_age.mul_f32(0.8)
        {
            source.emit("lastroom.doctor", "").await?;
            sleep(POLL_PERIOD * 5).await;
            has_arrived = !before.has_passed(&kafka.ends(topic).await?);
            is_confirmed = source.slot().await?.is_some_and(|slot| slot.confirmed >= sent);
        }
        match (has_arrived, is_confirmed, self.freshness.wait_for_slot) {
            (false, ..) => {
                let fix = "Start the connector, with no message.prefix filter. If its topic has another name, set kafka.message_topic.";
                found.add(
                    "heartbeat",
                    Level::Fail,
                    format!("a message sent through the WAL did not reach {}", topic[0]),
                    fix,
                );
            }
            (true, false, true) => {
                let fix = "Set the Connect worker's offset.flush.interval.ms=1000. On a worker that you cannot change, set freshness.wait_for_slot = false.";
                found.add(
                    "heartbeat",
                    Level::Fail,
                    "the connector confirms its slot too seldom for an answer to be fresh",
                    fix,
                );
            }
            (true, true, false) => {
                found.add(
                    "heartbeat",
                    Level::Warn,
                    "the slot is quick enough for the stronger mode",
                    "Set freshness.wait_for_slot = true.",
                );
            }
            _ => {}
        }
        Ok(())
    }
}
