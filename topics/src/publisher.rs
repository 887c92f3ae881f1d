use std::{collections::VecDeque, time::Duration};

use anyhow::{Context, Result};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord};

use crate::Kafka;

const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);
const IN_FLIGHT_BYTES_MAX: usize = 8 << 20;
const IN_FLIGHT_RECORDS_MAX: usize = 20_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outgoing {
    pub key: Vec<u8>,
    /// None is a tombstone.
    pub value: Option<Vec<u8>>,
}

/// Drop it after a failure: an idempotent producer does not recover from every one.
pub struct Publisher(FutureProducer);

impl Kafka {
    pub fn publisher(&self) -> Result<Publisher> {
        let mut config = self.config(&[("compression.type", "lz4"), ("linger.ms", "1")]);
        config.set("enable.idempotence", "true");
        // Java's partitioner, so that the enriched topic can be joined with others by key.
        config.set("partitioner", "murmur2_random");
        config.set("message.timeout.ms", DELIVERY_TIMEOUT.as_millis().to_string());
        Ok(Publisher(config.create()?))
    }
}

impl Publisher {
    /// Returns once the brokers have acknowledged every record. Those of one key keep their order.
    pub async fn send(&self, topic: &str, records: impl Iterator<Item = Outgoing>) -> Result<()> {
        self.deliver(topic, records)
            .await
            .with_context(|| format!("cannot write to the topic {topic}"))
    }

    async fn deliver(&self, topic: &str, records: impl Iterator<Item = Outgoing>) -> Result<()> {
        let (mut in_flight, mut bytes) = (VecDeque::new(), 0);
        for Outgoing { key, value } in records {
            let size = key.len() + value.as_ref().map_or(0, Vec::len);
            let record =
                FutureRecord { payload: value.as_ref(), ..FutureRecord::to(topic).key(&key) };
            in_flight.push_back((self.0.send_result(record).map_err(|(error, _)| error)?, size));
            bytes += size;
            while (bytes > IN_FLIGHT_BYTES_MAX || in_flight.len() > IN_FLIGHT_RECORDS_MAX)
                && let Some((delivery, size)) = in_flight.pop_front()
            {
                acknowledged(delivery).await?;
                bytes -= size;
            }
        }
        for (delivery, _) in in_flight {
            acknowledged(delivery).await?;
        }
        Ok(())
    }
}

async fn acknowledged(delivery: DeliveryFuture) -> Result<()> {
    delivery.await?.map_err(|(error, _)| error)?;
    Ok(())
}
