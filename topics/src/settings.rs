use anyhow::{Result, ensure};
use model::Table;
use serde::Deserialize;

const TOPIC_PREFIX_BYTES_MAX: usize = 200;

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
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            brokers: String::new(),
            debezium_prefix: "hotels".into(),
            prefix: "lastroom".into(),
            partitions: 4,
            replication_factor: -1,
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
    pub messages: String,
    pub enriched: String,
    pub dead_letters: String,
}

impl Names {
    pub fn new(settings: &Settings) -> Result<Self> {
        let (theirs, ours) = (&settings.debezium_prefix, &settings.prefix);
        for (setting, prefix) in [("debezium_prefix", theirs), ("prefix", ours)] {
            let legal = prefix.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
            ensure!(
                legal && (1..=TOPIC_PREFIX_BYTES_MAX).contains(&prefix.len()),
                "kafka.{setting} must be 1 to {TOPIC_PREFIX_BYTES_MAX} letters, digits or - _ ."
            );
        }
        Ok(Self {
            inputs: Input::ALL.map(|input| match input {
                Input::Table(table) => format!("{theirs}.public.{table}"),
                Input::Corrections => format!("{ours}.corrections"),
            }),
            messages: format!("{theirs}.message"),
            enriched: format!("{ours}.enriched"),
            dead_letters: format!("{ours}.dead-letters"),
        })
    }

    pub fn inputs(&self) -> &[String] {
        &self.inputs
    }

    pub fn tables(&self) -> &[String] {
        &self.inputs[..Table::ALL.len()]
    }

    pub fn corrections(&self) -> &String {
        &self.inputs[Table::ALL.len()]
    }

    pub fn input_of(&self, topic: &str) -> Option<Input> {
        self.inputs.iter().position(|name| name == topic).map(|index| Input::ALL[index])
    }
}
