use anyhow::{Result, ensure};
use mapping::Tables;
use model::{Capture, Table};
use serde::Deserialize;

use crate::{client::ClientSettings, debezium::Decimals};

const TOPIC_BYTES_MAX: usize = 249;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub brokers: String,
    /// The connector's `topic.prefix`.
    pub debezium_prefix: String,
    /// Begins the names of lastroom's own topics, and is the name of its consumer group.
    pub prefix: String,
    /// For the topics that lastroom creates. -1 takes the broker's default.
    pub partitions: i32,
    pub replication_factor: i32,
    /// Where the connector puts messages, if not under its prefix.
    pub message_topic: String,
    pub decimals: Option<Decimals>,
    pub dead_letters_in_a_row: u32,
    pub client: ClientSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            brokers: String::new(),
            debezium_prefix: "hotels".into(),
            prefix: "lastroom".into(),
            partitions: 4,
            replication_factor: -1,
            message_topic: String::new(),
            decimals: None,
            dead_letters_in_a_row: 1000,
            client: ClientSettings::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Table(Table),
    Corrections,
}

impl Input {
    pub const ALL: [Self; 4] = [
        Self::Table(Table::Hotels),
        Self::Table(Table::Rooms),
        Self::Table(Table::Inventory),
        Self::Corrections,
    ];

    pub fn label(self) -> &'static str {
        match self {
            Self::Table(table) => table.into(),
            Self::Corrections => "corrections",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Names {
    /// In the order of [`Input::ALL`].
    inputs: [String; 4],
    /// With direct capture the tables have no topics.
    first_input: usize,
    pub messages: String,
    pub enriched: String,
    pub dead_letters: String,
}

impl Names {
    pub fn new(settings: &Settings, tables: &Tables, capture: Capture) -> Result<Self> {
        let (theirs, ours) = (&settings.debezium_prefix, &settings.prefix);
        let is_legal = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let given_or = |given: &str, name: String| match given {
            // As Debezium spells a table's name in a topic's.
            "" => format!("{theirs}.{}", name.replace(|c| !is_legal(c), "_")),
            given => given.into(),
        };
        let names = Self {
            first_input: if capture == Capture::Direct { Table::ALL.len() } else { 0 },
            inputs: Input::ALL.map(|input| match input {
                Input::Table(table) => {
                    let place = tables.place(table);
                    given_or(place.topic, format!("{}.{}", place.schema, place.table))
                }
                Input::Corrections => format!("{ours}.corrections"),
            }),
            messages: given_or(&settings.message_topic, "message".into()),
            enriched: format!("{ours}.enriched"),
            dead_letters: format!("{ours}.dead-letters"),
        };
        let all: Vec<_> = names
            .inputs
            .iter()
            .chain([&names.messages, &names.enriched, &names.dead_letters])
            .collect();
        for (at, name) in all.iter().enumerate() {
            ensure!(
                name.chars().all(is_legal) && name.len() <= TOPIC_BYTES_MAX,
                "the settings name a topic {name:?}, which must be at most {TOPIC_BYTES_MAX} letters, digits or - _ ."
            );
            ensure!(
                !all[..at].contains(name),
                "the settings name the topic {name} for two purposes"
            );
        }
        Ok(names)
    }

    /// Those that lastroom writes.
    pub fn own(&self) -> [String; 3] {
        [self.corrections(), &self.dead_letters, &self.enriched].map(String::clone)
    }

    pub fn inputs(&self) -> &[String] {
        &self.inputs[self.first_input..]
    }

    pub fn tables(&self) -> &[String] {
        &self.inputs[self.first_input..Table::ALL.len()]
    }

    pub fn corrections(&self) -> &String {
        &self.inputs[Table::ALL.len()]
    }

    pub fn input_of(&self, topic: &str) -> Option<Input> {
        self.inputs.iter().position(|name| name == topic).map(|index| Input::ALL[index])
    }
}
