//! The one comparison behind every replay and audit: read Redis, take the fence, read Postgres.

use std::{collections::BTreeSet, fmt};

use anyhow::Result;
use cache::{Bytes, Cell, Entry, Hash, Store};
use model::{Change, Dates, Digest, Discard, Epoch, Instruction, Key, Month, Origin, Row, Version};
use serde::Serialize;
use source::{Fence, Truth};

/// Each page gets a fence of its own.
const TARGETS_PER_PAGE_MAX: usize = 5000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Row(Key),
    /// A keyset's member, or a field that should not be there at all.
    Field(Cell),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Fault {
    Missing,
    Extra,
    Wrong,
    Unreadable,
    /// The value may be right, but no change could replace it.
    FutureVersion,
    /// The entry is right, but its keyset or its room's index of months does not list it.
    Unlisted,
    /// A field that belongs to no row.
    Stray,
}

#[derive(Clone, Debug)]
pub struct Difference {
    pub target: Target,
    pub fault: Fault,
    pub cached: Option<Bytes>,
    pub source: Option<Row>,
    /// Mends it, provided that the comparison was fenced.
    pub instruction: Instruction,
}

impl Target {
    /// None for a night outside `dates`.
    pub(crate) fn of(cell: Cell, dates: Dates) -> Option<Self> {
        match cell.key() {
            Some(key) => {
                key.date().is_none_or(|date| dates.contains(date)).then_some(Self::Row(key))
            }
            None => Some(Self::Field(cell)),
        }
    }

    pub fn cell(&self) -> Cell {
        match self {
            Self::Row(key) => Cell::of(key),
            Self::Field(cell) => cell.clone(),
        }
    }

    /// The row that this is, or that it claims to list.
    pub fn key(&self) -> Option<Key> {
        match self {
            Self::Row(key) => Some(key.clone()),
            Self::Field(Cell { hash: Hash::CityHotels(_), field }) => {
                field.parse().ok().map(Key::Hotel)
            }
            Self::Field(Cell { hash: Hash::HotelRooms(_), field }) => {
                field.parse().ok().map(Key::Room)
            }
            Self::Field(_) => None,
        }
    }
}

/// How an entry differs from its row. No true version is above `now`.
pub fn judge(
    key: &Key,
    cached: Option<&[u8]>,
    source: Option<&Row>,
    now: Version,
) -> Option<Fault> {
    let Some(bytes) = cached else { return source.map(|_| Fault::Missing) };
    let Some(entry) = Entry::decode(key.table(), bytes) else { return Some(Fault::Unreadable) };
    match (&entry.row, source) {
        (None, Some(_)) => Some(Fault::Missing),
        (Some(_), None) => Some(Fault::Extra),
        (held, real) if held.as_ref() != real => Some(Fault::Wrong),
        _ => (entry.version > now).then_some(Fault::FutureVersion),
    }
}

pub async fn compare(
    (store, truth, epoch): (&impl Store, &impl Truth, &Epoch),
    targets: &[Target],
    fence: Fence,
) -> Result<Vec<Difference>> {
    let mut differences = Vec::new();
    for page in targets.chunks(TARGETS_PER_PAGE_MAX) {
        let seen = read_cache(store, page).await?;
        let keys = distinct_keys(page);
        let reading = truth.read(epoch, &keys, fence).await?;
        differences.extend(page.iter().zip(seen).filter_map(|(target, seen)| {
            let source = target.key().and_then(|key| reading.rows.get(&key));
            difference(target, seen, source, reading.version)
        }));
    }
    Ok(differences)
}

/// Every one of these rows as a correction, whatever Redis holds.
pub async fn restate(
    truth: &impl Truth,
    epoch: &Epoch,
    targets: &[Target],
) -> Result<Vec<Instruction>> {
    let mut corrections = Vec::with_capacity(targets.len());
    for page in targets.chunks(TARGETS_PER_PAGE_MAX) {
        let keys = distinct_keys(page);
        let mut reading = truth.read(epoch, &keys, Fence::Wait).await?;
        let correct = |key| correction(reading.rows.remove(&key), key, reading.version, None);
        corrections.extend(keys.into_iter().map(correct));
    }
    Ok(corrections)
}

/// A window meets a row twice if it changes during the walk.
fn distinct_keys(targets: &[Target]) -> Vec<Key> {
    Vec::from_iter(targets.iter().filter_map(Target::key).collect::<BTreeSet<_>>())
}

struct Seen {
    bytes: Option<Bytes>,
    /// For a row, what lists it. For a member, the row that it lists.
    counterpart: Option<Bytes>,
}

async fn read_cache(store: &impl Store, targets: &[Target]) -> Result<Vec<Seen>> {
    let values = store.read_cells(&targets.iter().map(Target::cell).collect::<Vec<_>>()).await?;
    let places: Vec<_> = targets
        .iter()
        .zip(&values)
        .map(|(target, bytes)| counterpart(target, bytes.as_deref()?))
        .collect();
    let distinct = Vec::from_iter(places.iter().flatten().cloned().collect::<BTreeSet<_>>());
    let counterparts = store.read_cells(&distinct).await?;
    let find = |place: Option<Cell>| counterparts[distinct.binary_search(&place?).ok()?].clone();
    Ok(values
        .into_iter()
        .zip(places)
        .map(|(bytes, place)| Seen { bytes, counterpart: find(place) })
        .collect())
}

fn counterpart(target: &Target, bytes: &[u8]) -> Option<Cell> {
    match target {
        Target::Row(Key::Night(room, date)) => Some(Cell::month(room, Month::of(*date))),
        Target::Row(key) => {
            Some(Cell::member(key, Entry::decode(key.table(), bytes)?.row?.parent()?))
        }
        Target::Field(_) => target.key().as_ref().map(Cell::of),
    }
}

fn difference(
    target: &Target,
    seen: Seen,
    source: Option<&Row>,
    version: Version,
) -> Option<Difference> {
    let cached = seen.bytes.as_deref();
    let (fault, instruction) = match target {
        Target::Row(key) => {
            let unlisted =
                (source.is_some() && seen.counterpart.is_none()).then_some(Fault::Unlisted);
            let fault = judge(key, cached, source, version).or(unlisted)?;
            let from_the_future = cached.filter(|bytes| Entry::version_of(bytes) > Some(version));
            (
                fault,
                correction(source.cloned(), key.clone(), version, from_the_future.map(Digest::of)),
            )
        }
        Target::Field(cell) => {
            // A member that the cached row still claims leaves when that row is corrected.
            let claims = |key: Key| {
                let held = seen
                    .counterpart
                    .as_ref()
                    .and_then(|bytes| Entry::decode(key.table(), bytes)?.row);
                [source, held.as_ref()].iter().any(|row| {
                    row.and_then(Row::parent)
                        .is_some_and(|parent| Cell::member(&key, parent) == *cell)
                })
            };
            let seen = Digest::of(cached.filter(|_| !target.key().is_some_and(claims))?);
            (
                Fault::Stray,
                Instruction::Discard(Discard {
                    hash: cell.hash.to_string(),
                    field: cell.field.to_string(),
                    seen,
                }),
            )
        }
    };
    Some(Difference {
        target: target.clone(),
        fault,
        cached: seen.bytes,
        source: source.cloned(),
        instruction,
    })
}

fn correction(
    row: Option<Row>,
    key: Key,
    version: Version,
    replaces: Option<Digest>,
) -> Instruction {
    Instruction::Change(Change { key, row, version, origin: Origin::Correction { replaces } })
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Row(key) => key.fmt(f),
            Self::Field(Cell { hash, field }) => write!(f, "field {field:?} of {hash}"),
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.target, self.fault)
    }
}
