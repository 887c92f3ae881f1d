//! Our id for each of a supplier's hotels, and back.

use std::{collections::HashMap, fs, path::Path};

use anyhow::{Context, Result, ensure};
use model::Id;
use serde::Deserialize;

const FILE_BYTES_MAX: u64 = 256_000_000;

pub enum HotelIds {
    Same,
    Table { theirs: HashMap<Id, String>, ours: HashMap<String, Id> },
}

#[derive(Deserialize)]
struct Pair {
    ours: String,
    theirs: String,
}

impl HotelIds {
    pub fn read(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::Same) };
        let read = || {
            let file = fs::File::open(path)?;
            ensure!(
                file.metadata()?.len() <= FILE_BYTES_MAX,
                "it is over {FILE_BYTES_MAX} bytes long"
            );
            Self::parse(file)
        };
        read().with_context(|| format!("cannot read the hotel ids in {}", path.display()))
    }

    pub(super) fn parse(text: impl std::io::Read) -> Result<Self> {
        let mut reader =
            csv::ReaderBuilder::new().trim(csv::Trim::All).flexible(true).from_reader(text);
        let header: csv::StringRecord = reader.headers()?.iter().map(str::to_lowercase).collect();
        let is_named = |name| header.iter().filter(|column| *column == name).count() == 1;
        ensure!(
            is_named("ours") && is_named("theirs"),
            "its first line must name the columns ours and theirs, with a comma between them"
        );
        let (mut to_theirs, mut to_ours) = (HashMap::new(), HashMap::new());
        for record in reader.records() {
            let record = record?;
            if record.iter().all(str::is_empty) {
                continue;
            }
            let line = record.position().map_or(0, csv::Position::line);
            ensure!(record.len() == header.len(), "line {line} has {} columns", record.len());
            let Pair { ours, theirs } = record.deserialize(Some(&header))?;
            ensure!(!theirs.is_empty(), "line {line} lacks their id");
            let ours: Id = ours.parse().with_context(|| format!("line {line}"))?;
            let is_one_to_one =
                to_ours.insert(theirs.clone(), ours.clone()).is_none_or(|was| was == ours)
                    && to_theirs.insert(ours, theirs.clone()).is_none_or(|was| was == theirs);
            ensure!(
                is_one_to_one,
                "line {line} pairs a hotel that an earlier line pairs otherwise"
            );
        }
        ensure!(!to_ours.is_empty(), "it lists no hotel");
        Ok(Self::Table { theirs: to_theirs, ours: to_ours })
    }

    pub fn theirs<'a>(&'a self, hotel: &'a Id) -> Option<&'a str> {
        match self {
            Self::Same => Some(hotel.as_str()),
            Self::Table { theirs, .. } => theirs.get(hotel).map(String::as_str),
        }
    }

    pub fn ours(&self, hotel: &str) -> Option<Id> {
        match self {
            Self::Same => hotel.parse().ok(),
            Self::Table { ours, .. } => ours.get(hotel).cloned(),
        }
    }
}
