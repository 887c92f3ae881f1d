use std::{collections::BTreeSet, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{HotelStock, Scope, Witness};

/// Every read loads the doubts, so past this many they become one doubt about everything.
pub const DOUBTED_SCOPES_MAX: usize = 100;
/// A mark further ahead of the clock than this was made by another clock, and proves nothing.
const CLOCK_STEP_MAX: SignedDuration = SignedDuration::from_secs(1);

/// What can be vouched for. One instance writes it, and every answer is judged by it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trust {
    /// The stream has been applied up to this moment, on Redis's clock.
    pub mark: Option<Timestamp>,
    /// While everything is in doubt: the number of the latest report of that.
    pub loss: Option<i64>,
    pub doubts: BTreeSet<Scope>,
    /// The cache was found empty and has not been filled yet.
    pub filling: bool,
    /// Postgres is not the database that was cached, so nothing is applied.
    pub foreign: bool,
    pub witness: Option<Witness>,
}

impl Trust {
    pub fn mark_age(&self, now: Timestamp) -> Option<Duration> {
        let age = now.duration_since(self.mark?);
        (age > -CLOCK_STEP_MAX).then(|| age.max(SignedDuration::ZERO).unsigned_abs())
    }

    pub fn is_current(&self, now: Timestamp, age_max: Duration) -> bool {
        !self.foreign && self.mark_age(now).is_some_and(|age| age < age_max)
    }

    pub fn doubts_hotel(&self, stock: &HotelStock) -> bool {
        self.doubts.iter().any(|scope| match scope {
            Scope::All => true,
            Scope::City(id) => *id == stock.hotel.city_id,
            Scope::Hotel(id) => *id == stock.id,
            Scope::Room(id) => stock.rooms.iter().any(|room| room.id == *id),
        })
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
    fn a_mark_is_current_only_while_it_is_young_and_not_from_the_future() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let trust = Trust { mark: Some(at(100)), ..Trust::default() };
        let current = |trust: &Trust, now| trust.is_current(at(now), Duration::from_secs(10));
        assert_eq!([98, 100, 109, 110].map(|now| current(&trust, now)), [false, true, true, false]);
        assert!(!current(&Trust::default(), 100));
        assert!(!current(&Trust { foreign: true, ..trust }, 100));
    }
}
