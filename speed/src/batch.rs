//! What one turn of the speed layer applies: instructions for Redis, and what must be reported first.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use mapping::{Changed, Mapping};
use model::{
    Change, Dates, Instruction, Key, Origin, Row, Scope, Sighting, Sign, Table, Version, horizon,
};
use source::{DeadLetter, Report};
use topics::Input;

use crate::evidence;

/// Dead letters about more scopes than this, in one batch, put everything in doubt.
const DEAD_SCOPES_MAX: usize = 20;

pub struct Batch {
    horizon: Dates,
    pub instructions: Vec<Instruction>,
    pub dead_letters: Vec<DeadLetter>,
    signs: BTreeMap<(Sign, Scope), String>,
    /// By position in [`Input::ALL`].
    pub counts: [u64; Input::ALL.len()],
    pub oldest_commit_ms: Option<i64>,
    /// Every streamed change of a night, in order. Redis keeps only the last of each night's.
    pub steps: Vec<Sighting>,
    /// Rows that their events do not settle, so that Postgres must be asked.
    pub unsettled: BTreeSet<Key>,
    /// The transactions of those events, whose commits that read must see.
    pub transactions: BTreeSet<u64>,
}

/// Where and when a change was made. A snapshot's row has only its version.
#[derive(Clone, Copy)]
pub struct Commit {
    pub version: Version,
    pub at_ms: Option<i64>,
    pub transaction: Option<u64>,
}

impl Batch {
    pub fn new() -> Self {
        Self {
            horizon: horizon(Timestamp::now()),
            instructions: Vec::new(),
            dead_letters: Vec::new(),
            signs: BTreeMap::new(),
            counts: Default::default(),
            oldest_commit_ms: None,
            steps: Vec::new(),
            unsettled: BTreeSet::new(),
            transactions: BTreeSet::new(),
        }
    }

    /// Growing would copy every change again.
    pub fn with_room_for(changes: usize) -> Self {
        Self {
            instructions: Vec::with_capacity(changes),
            steps: Vec::with_capacity(changes),
            ..Self::new()
        }
    }

    pub fn add_streamed(
        &mut self,
        mapping: &Mapping,
        table: Table,
        changed: Changed,
        commit: Commit,
    ) {
        let (Commit { version, at_ms, transaction }, horizon) = (commit, self.horizon);
        self.counts[table as usize] += 1;
        self.oldest_commit_ms = self.oldest_commit_ms.into_iter().chain(at_ms).min();
        let committed_at = at_ms.and_then(|ms| Timestamp::from_millisecond(ms).ok());
        for (key, row) in changed.into_iter().flatten().filter(|(key, _)| is_cached(key, horizon)) {
            if row.as_ref().map_or(!mapping.of(table).key_is_unique, Row::lacks_text) {
                self.unsettled.insert(key.clone());
                self.transactions.extend(transaction);
            }
            let step = committed_at.and_then(|_| evidence::sighting(&key, row.as_ref(), version));
            self.steps.extend(step.map(|step| Sighting { committed_at, held: false, ..step }));
            self.instructions.push(Instruction::Change(Change {
                key,
                row,
                version,
                origin: Origin::Stream,
            }));
        }
    }

    pub fn add_correction(&mut self, instruction: Instruction) {
        self.counts[Table::ALL.len()] += 1;
        if !matches!(&instruction, Instruction::Change(change) if !is_cached(&change.key, self.horizon))
        {
            self.instructions.push(instruction);
        }
    }

    /// With no key, it could have been about anything.
    pub fn add_dead_letter(&mut self, letter: DeadLetter, key: Option<&Key>) {
        let detail = format!("{}: {}", letter.place, letter.reason);
        self.signs.insert((Sign::DeadLetter, key.map_or(Scope::All, Scope::from)), detail);
        self.dead_letters.push(letter);
    }

    pub fn add_sign(&mut self, sign: Sign, detail: impl FnOnce() -> String) {
        self.signs.entry((sign, Scope::All)).or_insert_with(detail);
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

    /// `current` may be newer than the events, and later events then carry the same. A row that
    /// lacks a text and is gone is dropped, as its delete is on the way.
    pub fn settle(&mut self, mapping: &Mapping, current: Vec<(Key, Row)>) {
        let current: HashMap<_, _> = current.into_iter().collect();
        self.instructions.retain_mut(|instruction| {
            let Instruction::Change(Change { key, row, origin: Origin::Stream, .. }) = instruction
            else {
                return true;
            };
            match row {
                Some(row) if row.lacks_text() => {
                    return current.get(key).map(|now| row.fill_texts(now)).is_some();
                }
                // Another row may hold the key that this one has left.
                None if !mapping.of(key.table()).key_is_unique => *row = current.get(key).cloned(),
                _ => {}
            }
            true
        });
    }
}

fn is_cached(key: &Key, horizon: Dates) -> bool {
    key.date().is_none_or(|date| horizon.contains(date))
}
