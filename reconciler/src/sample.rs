//! Draws room-nights from both sides: Redis shows what is extra, and Postgres what is missing.

use std::collections::HashMap;

use anyhow::Result;
use cache::{Cache, read};
use jiff::Timestamp;
use model::{Date, Id, Key, Row, horizon};
use source::Stratum;

use crate::Reconciler;

/// Risky nights in Redis are the riskiest of this many times as many random ones.
const OVERDRAW: usize = 8;

#[derive(Clone, Debug)]
pub struct Probe {
    pub hotel: Id,
    pub room: Id,
    pub date: Date,
    /// Only uniform draws count towards the ratio.
    pub uniform: bool,
}

pub async fn draw(reconciler: &Reconciler, cache: &Cache) -> Result<Vec<Probe>> {
    let Reconciler { source, settings, low_count, .. } = reconciler;
    let dates = horizon(Timestamp::now());
    let (uniform, risky) = (usize::from(settings.sample.get()), usize::from(settings.risky_sample));

    let cached = cache.random_nights(uniform / 2, dates).await?.into_iter().map(|(key, _)| key);
    let mut candidates = cache.random_nights(risky / 2 * OVERDRAW, dates).await?;
    candidates.sort_by_key(|(key, entry)| {
        let left = entry.row.as_ref().and_then(Row::night).map(|night| night.rooms_left());
        (left > Some(*low_count), key.date())
    });
    let cached = strata(cached, candidates.into_iter().take(risky / 2).map(|(key, _)| key));
    let stored = strata(
        source.sample(Stratum::Uniform, uniform.div_ceil(2), dates).await?,
        source.sample(Stratum::Risky { threshold: *low_count }, risky.div_ceil(2), dates).await?,
    );

    let rooms = rooms_of(&cached);
    let entries = rooms.iter().cloned().zip(read::entries(cache, &rooms).await?);
    let from_redis = probes(cached, entries.filter_map(|(key, entry)| Some((key, entry?.row?))));
    let rooms = source.rows(&rooms_of(&stored)).await?;
    Ok(in_turn(from_redis, probes(stored, rooms.into_iter())))
}

fn strata(
    uniform: impl IntoIterator<Item = Key>,
    risky: impl IntoIterator<Item = Key>,
) -> Vec<(Key, bool)> {
    let uniform = uniform.into_iter().map(|key| (key, true));
    uniform.chain(risky.into_iter().map(|key| (key, false))).collect()
}

fn rooms_of(nights: &[(Key, bool)]) -> Vec<Key> {
    nights.iter().map(|(key, _)| Key::Room(key.id().clone())).collect()
}

/// A night with no room on its own side is shown to nobody, so it is left out.
fn probes(nights: Vec<(Key, bool)>, rooms: impl Iterator<Item = (Key, Row)>) -> Vec<Probe> {
    let rooms: HashMap<_, _> = rooms.collect();
    let probe = |(key, uniform): (Key, bool)| {
        let hotel = rooms.get(&Key::Room(key.id().clone()))?.parent()?.clone();
        Some(Probe { hotel, room: key.id().clone(), date: key.date()?, uniform })
    };
    nights.into_iter().filter_map(probe).collect()
}

/// Alternates, so that a round which is cut short has still seen both sides.
fn in_turn(first: Vec<Probe>, second: Vec<Probe>) -> Vec<Probe> {
    let mut numbered: Vec<_> =
        first.into_iter().enumerate().chain(second.into_iter().enumerate()).collect();
    numbered.sort_by_key(|(turn, _)| *turn);
    numbered.into_iter().map(|(_, probe)| probe).collect()
}
