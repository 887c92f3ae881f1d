//! Sends beats, and watches for them on the connector's message topic.

use std::{slice, sync::Arc, time::Duration};

use anyhow::Result;
use model::Offsets;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};
use topics::{Reader, debezium};

use super::{CHAIN_STATE, Chain, Term, chain::Beat, push_bounded};

const MESSAGES_PER_READ_MAX: usize = 1000;
const IDLE_WAIT_MAX: Duration = Duration::from_millis(200);
const SAVE_PERIOD: Duration = Duration::from_secs(1);

impl Term<'_> {
    pub(super) async fn send_beat(&self) -> Result<()> {
        let now = self.speed.redis.connect().await?.trust().await?.now;
        let reader = self.speed.source.slot().await?.and_then(|slot| slot.reader);
        let beat = Beat::after(self.progress().sent, now, reader);
        self.speed
            .source
            .emit(&Beat::prefix(self.speed.source.slot_name()), &serde_json::to_string(&beat)?)
            .await?;
        self.progress().sent = beat.number;
        Ok(())
    }

    pub(super) async fn follow_beats(&self, kafka: &topics::Kafka) -> Result<()> {
        let ledger = &self.speed.ledger;
        let (topic, arrival) = (slice::from_ref(&kafka.names.messages), Arc::new(Notify::new()));
        let mut chain: Chain = ledger.state(CHAIN_STATE).await?.unwrap_or_default();
        loop {
            let layout = kafka.layout(topic).await?;
            let (beginnings, ends) = (kafka.beginnings(topic).await?, kafka.ends(topic).await?);
            let reader = kafka.reader(resume(&chain.positions, beginnings, &ends), &arrival)?;
            loop {
                let began = Instant::now();
                while began.elapsed() < SAVE_PERIOD {
                    if self.read_beats(&reader, &mut chain).await? == 0 {
                        let _ = timeout(IDLE_WAIT_MAX, arrival.notified()).await;
                    }
                }
                (chain.sent, chain.positions) = (self.progress().sent, reader.positions()?);
                ledger.set_state(CHAIN_STATE, &chain).await?;
                if kafka.layout(topic).await? != layout {
                    break;
                }
            }
        }
    }

    async fn read_beats(&self, reader: &Reader, chain: &mut Chain) -> Result<usize> {
        let (mut beats, prefix) = (Vec::new(), Beat::prefix(self.speed.source.slot_name()));
        let count = reader.drain(MESSAGES_PER_READ_MAX, |record| {
            beats.extend(record.value().and_then(|value| decode(value, &prefix)));
        })?;
        for (lsn, beat) in beats {
            let Some(reports) = chain.link(&beat) else { continue };
            // A loss is on record before the beat that revealed it can move the mark.
            for report in reports {
                self.speed.ledger.report(&report).await?;
            }
            push_bounded(&mut self.progress().arrived, (beat.at, lsn));
        }
        Ok(count)
    }
}

fn decode(value: &[u8], prefix: &str) -> Option<(u64, Beat)> {
    let (lsn, content) = debezium::message(value, prefix)?;
    Some((lsn, Beat::decode(&content)?))
}

/// A position that the topic no longer holds gives way to its beginning. The chain then shows the hole.
fn resume(positions: &Offsets, mut starts: Offsets, ends: &Offsets) -> Offsets {
    for (partition, start) in starts.iter_mut() {
        if let (Some(at), Some(end)) = (positions.get(partition), ends.get(partition))
            && at.topic_id == start.topic_id
            && (start.offset..=end.offset).contains(&at.offset)
        {
            start.offset = at.offset;
        }
    }
    starts
}
