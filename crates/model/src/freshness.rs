use std::{collections::BTreeSet, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Cut, Lsn, Pricing, Scope, Table, Witness};

/// Every read loads the suspect scopes, so past this many they become one scope of everything.
pub const SUSPECT_SCOPES_MAX: usize = 1000;
/// A watermark further ahead of the clock than this was made by another clock, and proves nothing.
const CLOCK_STEP_MAX: SignedDuration = SignedDuration::from_secs(1);

/// What can be vouched for. One instance writes it, and every answer is judged by it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FreshnessRecord {
    /// The stream has been applied up to this moment, on Redis's clock.
    #[serde(rename = "mark")]
    pub watermark: Option<Timestamp>,
    /// It has also been applied up to this position.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lsn: Option<Lsn>,
    /// The cut of the watermark's heartbeat.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut: Option<Cut>,
    /// While everything is suspect: the number of the latest report of that.
    pub loss: Option<i64>,
    #[serde(rename = "doubts")]
    pub suspect_scopes: BTreeSet<Scope>,
    /// Those of the suspect scopes in which every hotel and room is known to be where it belongs.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub placed_scopes: BTreeSet<Scope>,
    /// The cache was found empty and has not been filled yet.
    pub filling: bool,
    /// Postgres is not the database that was cached, so nothing is applied.
    pub foreign: bool,
    pub witness: Option<Witness>,
    /// Readers go by this and not by their own settings, which may be behind or ahead of the writer's.
    #[serde(default, skip_serializing_if = "Pricing::is_off")]
    pub pricing: Pricing,
}

/// The suspect scopes of a record that is being made.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Doubts {
    pub suspect: BTreeSet<Scope>,
    /// Those in which a hotel or a room may be missing, or in the wrong place.
    pub misplaced: BTreeSet<Scope>,
}

impl Doubts {
    /// `tables` are those whose rows may be wrong, if that is known.
    pub fn add(&mut self, scope: Scope, tables: Option<&BTreeSet<Table>>) {
        let places_rooms = |table: &Table| !table.is_dated() && !table.is_term();
        if scope == Scope::All || tables.is_none_or(|tables| tables.iter().any(places_rooms)) {
            self.misplaced.insert(scope.clone());
        }
        self.suspect.insert(scope);
    }

    pub fn bounded(self) -> Self {
        if self.suspect.len() <= SUSPECT_SCOPES_MAX && !self.suspect.contains(&Scope::All) {
            return self;
        }
        Self { suspect: [Scope::All].into(), misplaced: [Scope::All].into() }
    }
}

impl FreshnessRecord {
    pub fn doubts(&self) -> Doubts {
        Doubts {
            suspect: self.suspect_scopes.clone(),
            misplaced: &self.suspect_scopes - &self.placed_scopes,
        }
    }

    pub fn watermark_age(&self, now: Timestamp) -> Option<Duration> {
        let age = now.duration_since(self.watermark?);
        (age > -CLOCK_STEP_MAX).then(|| age.max(SignedDuration::ZERO).unsigned_abs())
    }

    pub fn is_current(&self, now: Timestamp, age_max: Duration) -> bool {
        !self.foreign && self.watermark_age(now).is_some_and(|age| age < age_max)
    }

    /// The epoch in which changes may be applied now.
    pub fn epoch(&self) -> Option<u32> {
        self.witness.as_ref().filter(|_| !self.foreign).map(|witness| witness.epoch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watermark_is_current_only_while_it_is_young_and_not_from_the_future() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let record = FreshnessRecord { watermark: Some(at(100)), ..FreshnessRecord::default() };
        let current =
            |record: &FreshnessRecord, now| record.is_current(at(now), Duration::from_secs(10));
        assert_eq!(
            [98, 100, 109, 110].map(|now| current(&record, now)),
            [false, true, true, false]
        );
        assert!(!current(&FreshnessRecord::default(), 100));
        assert!(!current(&FreshnessRecord { foreign: true, ..record }, 100));
    }
}
