//! From Kafka's records to a batch: instructions for Redis, and what must be reported first.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use anyhow::Result;
use jiff::Timestamp;
use model::{
    Change, Dates, Epochs, Instruction, Key, Offsets, Origin, Row, Scope, Sighting, Sign, Table,
};
use source::Report;
use topics::{
    Input, Names, Outgoing, Record, corrections, dead_letter,
    debezium::{self, Decoder, Event, UNAVAILABLE},
};

use crate::evidence;

/// Dead letters about more scopes than this, in one batch, put everything in doubt.
const DEAD_SCOPES_MAX: usize = 20;

pub struct Intake {
    names: Arc<Names>,
    epochs: Epochs,
    /// Gives each partition's topic id.
    starts: Offsets,
    decoder: Decoder,
}

pub struct Batch {
    horizon: Dates,
    pub instructions: Vec<Instruction>,
    pub dead_letters: Vec<Outgoing>,
    signs: BTreeMap<(Sign, Scope), String>,
    /// By position in [`Input::ALL`].
    pub counts: [u64; Input::ALL.len()],
    pub oldest_commit_ms: Option<i64>,
    /// Every streamed change of a night, in order. Redis keeps only the last of each night's.
    pub steps: Vec<Sighting>,
}

impl Intake {
    pub fn new(names: Arc<Names>, epochs: Epochs, starts: Offsets) -> Self {
        Self { names, epochs, starts, decoder: Decoder::default() }
    }

    pub fn take(&mut self, record: &Record<'_>, batch: &mut Batch) {
        // A tombstone is there for compaction, and follows the delete that it belongs to.
        let (Some(input), Some(value)) = (self.names.input_of(record.topic()), record.value())
        else {
            return;
        };
        let (decoded, index) = match input {
            Input::Table(table) => (self.streamed(table, record, value, batch), table as usize),
            Input::Corrections => (corrections::decode(value).map(Some), Table::ALL.len()),
        };
        match decoded {
            Ok(instruction) => {
                batch.counts[index] += 1;
                batch.instructions.extend(
                    instruction.filter(|instruction| is_cached(instruction, batch.horizon)),
                );
            }
            Err(error) => {
                let key = match input {
                    Input::Table(table) => {
                        record.key().and_then(|key| debezium::key_of(table, key))
                    }
                    Input::Corrections => None,
                };
                let reason = format!("{error:#}");
                batch.dead_letters.push(dead_letter::encode(record, &reason));
                let detail =
                    format!("{} at offset {}: {reason}", record.partition(), record.offset());
                batch.signs.insert(
                    (Sign::DeadLetter, key.as_ref().map_or(Scope::All, Scope::from)),
                    detail,
                );
            }
        }
    }

    fn streamed(
        &mut self,
        table: Table,
        record: &Record<'_>,
        value: &[u8],
        batch: &mut Batch,
    ) -> Result<Option<Instruction>> {
        let event = match self.decoder.decode(table, value)? {
            Event::Row(event) => event,
            Event::Ignored => return Ok(None),
            Event::Truncate => {
                batch.signs.insert((Sign::Truncate, Scope::All), format!("{table} was truncated"));
                return Ok(None);
            }
        };
        if event.is_snapshot() {
            batch
                .signs
                .entry((Sign::Snapshot, Scope::All))
                .or_insert_with(|| "the connector took a snapshot".into());
        } else {
            batch.oldest_commit_ms =
                batch.oldest_commit_ms.into_iter().chain(event.committed_ms).min();
        }
        let version = event.version(self.epoch_of(record));
        if let Some(committed) = event.committed_ms.filter(|_| !event.is_snapshot()) {
            let step = evidence::sighting(&event.key, event.row.as_ref(), version);
            let committed_at = Timestamp::from_millisecond(committed).ok();
            batch.steps.extend(step.map(|step| Sighting { committed_at, held: false, ..step }));
        }
        Ok(Some(Instruction::Change(Change {
            key: event.key,
            row: event.row,
            version,
            origin: Origin::Stream,
        })))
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

fn is_cached(instruction: &Instruction, horizon: Dates) -> bool {
    match instruction {
        Instruction::Change(change) => change.key.date().is_none_or(|date| horizon.contains(date)),
        Instruction::Discard(_) => true,
    }
}

impl Batch {
    pub fn new(horizon: Dates) -> Self {
        Self {
            horizon,
            instructions: Vec::new(),
            dead_letters: Vec::new(),
            signs: BTreeMap::new(),
            counts: Default::default(),
            oldest_commit_ms: None,
            steps: Vec::new(),
        }
    }

    pub fn reports(&self) -> Vec<Report> {
        let flood = self.signs.len() > DEAD_SCOPES_MAX;
        let widened = self.signs.iter().map(|((sign, scope), detail)| {
            ((*sign, if flood { Scope::All } else { scope.clone() }), detail)
        });
        let distinct: BTreeMap<_, _> = widened.collect();
        distinct
            .into_iter()
            .map(|((sign, scope), detail)| Report::new(sign, scope, detail))
            .collect()
    }

    /// Rows whose name was left out of the event, as Postgres does with a long value that did not change.
    pub fn nameless(&mut self) -> Vec<Key> {
        let nameless = |instruction: &mut Instruction| match instruction {
            Instruction::Change(Change { key, row: Some(row), origin: Origin::Stream, .. }) => {
                (name_of(row)? == UNAVAILABLE).then(|| key.clone())
            }
            _ => None,
        };
        self.instructions.iter_mut().filter_map(nameless).collect()
    }

    /// Today's name may be newer than the event, and a later event then carries it too. A row that
    /// is gone is dropped, as its delete is on the way.
    pub fn fill_names(&mut self, current: Vec<(Key, Row)>) {
        let mut current: HashMap<_, _> = current.into_iter().collect();
        self.instructions.retain_mut(|instruction| {
            let Instruction::Change(Change { key, row: Some(row), origin: Origin::Stream, .. }) =
                instruction
            else {
                return true;
            };
            let Some(name) = name_of(row).filter(|name| *name == UNAVAILABLE) else { return true };
            current.get_mut(key).and_then(name_of).map(|real| name.clone_from(real)).is_some()
        });
    }
}

fn name_of(row: &mut Row) -> Option<&mut String> {
    match row {
        Row::Hotel(hotel) => Some(&mut hotel.name),
        Row::Room(room) => Some(&mut room.name),
        Row::Night(_) => None,
    }
}
