//! From Kafka's records to a batch.

use std::{collections::HashMap, sync::Arc};

use anyhow::Result;
use mapping::Mapping;
use model::{Epochs, Offsets, Partition, Sign, Table};
use source::DeadLetter;
use topics::{
    Input, Kafka, Record, corrections,
    debezium::{Decoder, Event},
};

use crate::batch::{Batch, Commit};

pub struct Intake {
    kafka: Kafka,
    mapping: Arc<Mapping>,
    epochs: Epochs,
    /// Gives each partition's topic id.
    starts: Offsets,
    decoder: Decoder,
    /// The length of each partition's unbroken run of dead letters.
    dead_runs: HashMap<Partition, u32>,
    /// Partitions that a flood has stopped, each at the first offset that was not taken.
    pub stopped: HashMap<Partition, i64>,
}

impl Intake {
    pub fn new(kafka: Kafka, mapping: Arc<Mapping>, epochs: Epochs, starts: Offsets) -> Self {
        let decoder = kafka.decoder(mapping.clone());
        Self {
            kafka,
            mapping,
            epochs,
            starts,
            decoder,
            dead_runs: HashMap::new(),
            stopped: HashMap::new(),
        }
    }

    pub fn take(&mut self, record: &Record<'_>, batch: &mut Batch) {
        // A tombstone is there for compaction, and follows the delete that it belongs to.
        let (Some(input), Some(value)) =
            (self.kafka.names.input_of(record.topic()), record.value())
        else {
            return;
        };
        if !self.stopped.is_empty() && self.stopped.contains_key(&record.partition()) {
            return;
        }
        let decoded = match input {
            Input::Table(table) => self.streamed(table, record, value, batch),
            Input::Corrections => {
                corrections::decode(value).map(|instruction| batch.add_correction(instruction))
            }
        };
        match decoded {
            Ok(()) if self.dead_runs.is_empty() => {}
            Ok(()) => drop(self.dead_runs.remove(&record.partition())),
            Err(error) => self.refuse(input, record, &error, batch),
        }
    }

    /// A flood means a changed format, not a bad row, and must not divert the whole topic.
    fn refuse(
        &mut self,
        input: Input,
        record: &Record<'_>,
        error: &anyhow::Error,
        batch: &mut Batch,
    ) {
        let (partition, offset) = (record.partition(), record.offset());
        let run = self.dead_runs.entry(partition.clone()).or_default();
        if *run >= self.kafka.dead_letters_in_a_row_max() {
            tracing::error!(%partition, offset, reason = format!("{error:#}"), "too many dead letters; the partition is stopped");
            self.stopped.insert(partition, offset);
            return;
        }
        *run += 1;
        let key = match input {
            Input::Table(table) => record.key().and_then(|key| self.decoder.key_of(table, key)),
            Input::Corrections => None,
        };
        let letter = DeadLetter::new(
            format!("{partition}@{offset}"),
            format!("{error:#}"),
            record.key(),
            record.value(),
        );
        batch.add_dead_letter(letter, key.as_ref());
    }

    fn streamed(
        &mut self,
        table: Table,
        record: &Record<'_>,
        value: &[u8],
        batch: &mut Batch,
    ) -> Result<()> {
        let Event::Rows(event) = self.decoder.decode(table, value)? else {
            batch.add_sign(Sign::Truncate, || format!("{table} was truncated"));
            return Ok(());
        };
        if event.is_snapshot() {
            batch.add_sign(Sign::Snapshot, || "the connector took a snapshot".into());
        }
        let (version, at_ms) = (
            event.version(self.epoch_of(record)),
            event.committed_ms.filter(|_| !event.is_snapshot()),
        );
        batch.add_streamed(
            &self.mapping,
            table,
            event.changed,
            Commit { version, at_ms, transaction: event.transaction },
        );
        Ok(())
    }

    fn epoch_of(&self, record: &Record<'_>) -> u32 {
        if let [only] = self.epochs.0.as_slice()
            && only.begins_at.is_empty()
        {
            return only.number;
        }
        let partition = record.partition();
        let topic_id = self.starts.get(&partition).map_or("", |start| &start.topic_id);
        self.epochs.of_record(&partition, topic_id, record.offset())
    }
}
