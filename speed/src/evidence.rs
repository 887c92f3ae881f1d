//! Keeps the record of low counts: picks the changes that belong in it, and moves them to Postgres.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use cache::{Applied, Cache, Entry};
use foldhash::HashMap;
use jiff::Timestamp;
use model::{Key, Row, Sighting, Version, time_to_sell};
use serde::Deserialize;
use service::{
    metrics::{EVIDENCE_OVERFLOWS, TIME_TO_SELL},
    repeat,
};
use source::LowCount;

use crate::Speed;

const MOVE_PERIOD: Duration = Duration::from_millis(100);
/// While the mark is older than this, catching up comes first, and moves are far apart.
const CAUGHT_UP_AGE_MAX: Duration = Duration::from_secs(3);
const PAUSE_PER_SIGHTING_WHILE_BEHIND: Duration = Duration::from_micros(250);
const FORGET_PERIOD: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub enabled: bool,
    /// Counted from the night of the stay.
    #[serde(with = "humantime_serde")]
    pub retention: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self { enabled: true, retention: Duration::from_secs(90 * 86_400) }
    }
}

/// None unless `key` is a night's.
pub(crate) fn sighting(key: &Key, row: Option<&Row>, version: Version) -> Option<Sighting> {
    Some(Sighting {
        stay_date: key.date()?,
        room_id: key.id().clone(),
        version,
        rooms_left: count(row),
        committed_at: None,
        held: true,
    })
}

fn count(row: Option<&Row>) -> Option<u32> {
    row?.night().filter(|night| !night.closed).map(|night| night.rooms_left())
}

/// `applied` is in the order of its keys.
pub(crate) fn select(speed: &Speed, steps: Vec<Sighting>, applied: &[Applied]) -> Vec<Sighting> {
    if speed.evidence.enabled { low_changes(steps, applied, speed.low_count) } else { Vec::new() }
}

/// The changes into, within and out of the low range.
fn low_changes(mut steps: Vec<Sighting>, applied: &[Applied], low_count: u32) -> Vec<Sighting> {
    let is_low = |left: Option<u32>| left.is_some_and(|left| left <= low_count);
    steps.sort_by(|a, b| (&a.room_id, a.stay_date).cmp(&(&b.room_id, b.stay_date)));
    let (mut steps, mut trail, mut chosen) = (steps.into_iter().peekable(), Vec::new(), Vec::new());
    for Applied { key, before, stored, .. } in applied {
        let Key::Night(room, date) = key else { continue };
        let night = |step: &Sighting| (&step.room_id, step.stay_date).cmp(&(room, *date));
        while steps.next_if(|step| night(step).is_lt()).is_some() {}
        trail.clear();
        trail.extend(std::iter::from_fn(|| steps.next_if(|s| night(s).is_eq())));
        let Some(Entry { version, row }) = stored else { continue };
        match trail.iter_mut().rfind(|step| step.version == *version) {
            Some(step) => step.held = true,
            None if stored != before => trail.extend(sighting(key, row.as_ref(), *version)),
            None => {}
        }
        let held_before = before.as_ref().and_then(|entry| count(entry.row.as_ref()));
        let (mut previous, before) = (held_before, before.as_ref().map(|entry| entry.version));
        for step in trail.drain(..) {
            // What it replaced is unknown: it is a redelivery, or a correction showed it early.
            let is_late = before >= Some(step.version);
            let moved = |from| from != step.rooms_left && (is_low(from) || is_low(step.rooms_left));
            let belongs = match step.held {
                true => is_late || moved(held_before) || moved(previous),
                false => moved(previous) || is_late && is_low(step.rooms_left),
            };
            previous = step.rooms_left;
            chosen.extend(belongs.then_some(step));
        }
    }
    chosen
}

pub(crate) async fn post(cache: &Cache, sightings: &[Sighting]) -> Result<()> {
    if !cache.post_sightings(sightings).await? {
        EVIDENCE_OVERFLOWS.get().increment(1);
    }
    Ok(())
}

/// For the one instance that keeps the mark.
pub(crate) async fn keep(speed: &Speed) {
    let forget = || async {
        while speed.ledger.forget_evidence(speed.evidence.retention).await? {}
        Ok(())
    };
    tokio::join!(
        repeat("evidence", MOVE_PERIOD, || move_to_postgres(speed)),
        repeat("evidence-retention", FORGET_PERIOD, forget),
    );
}

async fn move_to_postgres(Speed { redis, ledger, .. }: &Speed) -> Result<()> {
    let cache = redis.connect().await?;
    loop {
        let outbox = cache.read_outbox().await?;

        if !outbox.sightings.is_empty() {
            let sales =
                outbox.sightings.iter().map(|(_, sighting)| sighting).filter(|s| is_sale(s));
            let nights: BTreeSet<_> = sales.map(|sale| (&sale.room_id, sale.stay_date)).collect();
            let counts = timed(&outbox.sightings, &ledger.low_count_history(&nights).await?);
            ledger.add_low_counts(&counts).await?;
            for seconds in counts.iter().filter_map(|count| count.seconds_to_sell) {
                TIME_TO_SELL.get().record(seconds);
            }
        }
        cache.clear_outbox(&outbox).await?;
        if !outbox.has_more {
            return Ok(());
        }
        if !outbox.is_half_full && !cache.trust().await?.is_current(CAUGHT_UP_AGE_MAX) {
            tokio::time::sleep(
                PAUSE_PER_SIGHTING_WHILE_BEHIND * outbox.sightings.len().try_into()?,
            )
            .await;
        }
    }
}

fn is_sale(sighting: &Sighting) -> bool {
    sighting.rooms_left == Some(0) && sighting.committed_at.is_some()
}

fn timed(new: &[(Timestamp, Sighting)], history: &[Sighting]) -> Vec<LowCount> {
    let sales = new.iter().map(|(_, sighting)| sighting).filter(|sighting| is_sale(sighting));
    let mut by_night: HashMap<_, Vec<_>> =
        sales.map(|sale| ((&sale.room_id, sale.stay_date), Vec::new())).collect();
    for seen in history {
        by_night.entry((&seen.room_id, seen.stay_date)).or_default().push(seen);
    }
    let counts = new.iter().map(|(at, sighting)| {
        let history = by_night.get_mut(&(&sighting.room_id, sighting.stay_date));
        let time = history.as_ref().and_then(|history| time_to_sell(sighting, history));
        history.into_iter().for_each(|history| history.push(sighting));
        let seconds_to_sell = time.map(|time| time.as_secs_f64().max(0.0));
        LowCount { sighting: sighting.clone(), at: *at, seconds_to_sell }
    });
    counts.collect()
}

#[cfg(test)]
mod tests {
    use model::{Date, Night};

    use super::*;

    fn entry((position, available): (u64, i32)) -> Entry {
        let night = Night {
            available,
            price: 1.into(),
            currency: "EUR".into(),
            closed: false,
            extra: model::Extra::new(),
        };
        Entry { version: Version::fenced(1, position), row: Some(Row::Night(night)) }
    }

    /// States are a version's position and a count. Returns each count chosen, and whether it was held.
    fn chosen(before: (u64, i32), streamed: &[(u64, i32)], stored: (u64, i32)) -> Vec<(u32, bool)> {
        let key = Key::Night(1.into(), Date::ZERO);
        let steps = streamed.iter().map(|state| entry(*state)).map(|Entry { version, row }| {
            Sighting { held: false, ..sighting(&key, row.as_ref(), version).unwrap() }
        });
        let (steps, before, stored) = (steps.collect(), Some(entry(before)), Some(entry(stored)));
        let chosen = low_changes(
            steps,
            &[Applied { key, before, stored, is_news: true, was_unlisted: false }],
            5,
        );
        chosen.into_iter().map(|seen| (seen.rooms_left.unwrap(), seen.held)).collect()
    }

    #[test]
    fn records_changes_into_within_and_out_of_the_low_range() {
        assert_eq!(chosen((1, 6), &[(2, 5)], (2, 5)), [(5, true)]);
        assert_eq!(chosen((1, 5), &[(2, 6)], (2, 6)), [(6, true)]);
        assert_eq!(chosen((1, 5), &[(2, 6), (3, 7)], (3, 7)), [(6, false), (7, true)]);
        assert_eq!(chosen((1, 0), &[(2, 1), (3, 0)], (3, 0)), [(1, false), (0, true)]);
        assert_eq!(chosen((1, 9), &[], (2, 2)), [(2, true)]);
    }

    #[test]
    fn leaves_out_high_counts_and_changes_of_price_alone() {
        assert_eq!(chosen((1, 9), &[(2, 8)], (2, 8)), []);
        assert_eq!(chosen((1, 2), &[(2, 2)], (2, 2)), []);
        assert_eq!(chosen((1, 2), &[], (2, 2)), []);
    }

    #[test]
    fn a_redelivery_is_recorded_in_case_a_crash_lost_the_first_record() {
        assert_eq!(chosen((2, 6), &[(2, 6)], (2, 6)), [(6, true)]);
        assert_eq!(chosen((3, 0), &[(2, 0)], (3, 0)), [(0, false)]);
    }
}
