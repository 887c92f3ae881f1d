//! A trial's topics, named without their prefix: `public.inventory`, `enriched`.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result, anyhow};
use rdkafka::{
    ClientConfig, Message, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    client::DefaultClientContext,
    consumer::{BaseConsumer, Consumer},
    error::KafkaError,
    producer::{FutureProducer, FutureRecord, Producer},
    types::RDKafkaErrorCode,
};
use serde_json::Value;

use crate::eventually;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const PARTITIONS: i32 = 4;

pub struct Topics {
    prefix: String,
    pub brokers: String,
    config: ClientConfig,
}

impl Topics {
    pub fn new(prefix: &str, brokers: &str) -> Self {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", brokers);
        Self { prefix: prefix.into(), brokers: brokers.into(), config }
    }

    fn full(&self, topic: &str) -> String {
        format!("{}.{topic}", self.prefix)
    }

    fn admin(&self) -> Result<(AdminClient<DefaultClientContext>, AdminOptions)> {
        Ok((self.config.create()?, AdminOptions::new().operation_timeout(Some(REQUEST_TIMEOUT))))
    }

    /// Whoever is quickest makes it again: this, the connector or lastroom.
    pub async fn recreate(&self, topic: &str) -> Result<()> {
        let (admin, options) = self.admin()?;
        admin
            .delete_topics(&[&self.full(topic)], &options)
            .await?
            .remove(0)
            .map_err(|error| anyhow!("{error:?}"))?;
        self.create(topic).await
    }

    pub async fn create(&self, topic: &str) -> Result<()> {
        let ((admin, options), name) = (self.admin()?, self.full(topic));
        let topic = NewTopic::new(&name, PARTITIONS, TopicReplication::Fixed(1));
        match admin.create_topics([&topic], &options).await?.remove(0) {
            Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => Ok(()),
            Err(error) => Err(anyhow!("{error:?}")),
        }
    }

    pub async fn delete_records(&self, topic: &str) -> Result<()> {
        let (admin, options) = self.admin()?;
        admin.delete_records(&self.every_partition(topic, Offset::End)?, &options).await?;
        Ok(())
    }

    pub(crate) async fn delete_all(&self) -> Result<()> {
        let (admin, options) = self.admin()?;
        let metadata = admin.inner().fetch_metadata(None, REQUEST_TIMEOUT)?;
        let names = metadata.topics().iter().map(|topic| topic.name());
        let ours: Vec<_> = names.filter(|name| name.contains(&self.prefix)).collect();
        if !ours.is_empty() {
            admin.delete_topics(&ours, &options).await?;
        }
        Ok(())
    }

    pub async fn send(&self, topic: &str, key: &[u8], value: &[u8]) -> Result<()> {
        deliver(&self.config.create()?, FutureRecord::to(&self.full(topic)).key(key).payload(value))
            .await
    }

    /// Leaves the record in an aborted transaction, and the partition ending in its marker.
    pub async fn send_aborted(&self, topic: &str, value: &[u8]) -> Result<()> {
        let producer: FutureProducer =
            self.config.clone().set("transactional.id", &self.prefix).create()?;
        producer.init_transactions(REQUEST_TIMEOUT)?;
        producer.begin_transaction()?;
        deliver(&producer, FutureRecord::to(&self.full(topic)).key(&b"{}"[..]).payload(value))
            .await?;
        Ok(producer.abort_transaction(REQUEST_TIMEOUT)?)
    }

    /// How many records have ever been written to it.
    pub async fn written(&self, topic: &str) -> Result<i64> {
        let (consumer, ends) =
            (self.config.create::<BaseConsumer>()?, self.every_partition(topic, Offset::End)?);
        let ends =
            tokio::task::spawn_blocking(move || consumer.offsets_for_times(ends, REQUEST_TIMEOUT))
                .await??;
        Ok(ends.elements().iter().filter_map(|end| end.offset().to_raw()).sum())
    }

    /// The last value of each key, less the tombstones.
    pub async fn folded(&self, topic: &str) -> Result<Vec<Value>> {
        self.folded_bytes(topic)
            .await?
            .iter()
            .map(|bytes| Ok(serde_json::from_slice(bytes)?))
            .collect()
    }

    pub async fn folded_bytes(&self, topic: &str) -> Result<Vec<Vec<u8>>> {
        eventually(async || {
            let mut config = self.config.clone();
            config
                .set("group.id", "rig")
                .set("enable.auto.commit", "false")
                .set("enable.partition.eof", "true");
            let consumer: BaseConsumer = config.set("fetch.queue.backoff.ms", "5").create()?;
            consumer.assign(&self.every_partition(topic, Offset::Beginning)?)?;
            tokio::task::spawn_blocking(move || fold(&consumer)).await?
        })
        .await
    }

    fn every_partition(&self, topic: &str, offset: Offset) -> Result<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        (0..PARTITIONS)
            .try_for_each(|number| list.add_partition_offset(&self.full(topic), number, offset))?;
        Ok(list)
    }
}

async fn deliver(producer: &FutureProducer, record: FutureRecord<'_, [u8], [u8]>) -> Result<()> {
    producer.send(record, REQUEST_TIMEOUT).await.map(drop).map_err(|(error, _)| error.into())
}

fn fold(consumer: &BaseConsumer) -> Result<Vec<Vec<u8>>> {
    let (mut last, mut ended) = (HashMap::new(), [false; PARTITIONS as usize]);
    while ended.contains(&false) {
        match consumer.poll(REQUEST_TIMEOUT).context("the topic does not answer")? {
            Ok(record) => drop(
                last.insert(record.key().map(<[u8]>::to_vec), record.payload().map(<[u8]>::to_vec)),
            ),
            Err(KafkaError::PartitionEOF(number)) => ended[number as usize] = true,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(last.into_values().flatten().collect())
}
