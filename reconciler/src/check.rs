//! Compares what a guest would see, and tells a mismatch from a booking in flight.

use std::{
    slice,
    sync::atomic::{AtomicUsize, Ordering},
};

use anyhow::Result;
use cache::{Cache, Entry, read};
use futures::{StreamExt, TryStreamExt, stream};
use model::{Harm, Key, Stay};

use crate::{Mismatch, Reconciler, sample::Probe, view::View};

const REQUESTS_IN_FLIGHT_MAX: usize = 8;
/// A night that has changed before each of these looks is being kept up by the stream.
const LOOKS_MAX: usize = 4;
/// After this many, the rest of the round fails without waiting for a timeout each.
const FAILURES_MAX: usize = 16;

#[derive(Clone, Debug)]
pub enum Outcome {
    Match,
    Mismatch(Box<Mismatch>),
    Busy,
    /// With the reason, unless it was not even tried.
    Failed(Option<String>),
}

#[derive(Default)]
pub struct Checked {
    pub outcomes: Vec<(Probe, Outcome)>,
    pub stalled: bool,
}

/// The entries' versions show a change that has since been reversed.
#[derive(PartialEq, Eq)]
struct Cached {
    entries: Vec<Option<Entry>>,
    view: Option<View>,
}

struct Look {
    probe: Probe,
    cached: Cached,
    outcome: Outcome,
}

pub async fn all(reconciler: &Reconciler, cache: &Cache, mut open: Vec<Probe>) -> Result<Checked> {
    let (mut checked, failures) = (Checked::default(), AtomicUsize::new(0));
    for _ in 0..LOOKS_MAX {
        let looks = stream::iter(open.split_off(0))
            .map(|probe| look(reconciler, cache, probe, &failures))
            .buffer_unordered(REQUESTS_IN_FLIGHT_MAX);
        let looks: Vec<_> = looks.try_collect().await?;
        let differs = |look: &Look| matches!(look.outcome, Outcome::Mismatch(_));
        if looks.iter().any(differs) {
            checked.stalled |= !cache.await_mark(reconciler.freshness.max_age).await?;
        }
        for look in looks {
            if differs(&look) && read_cache(cache, &look.probe).await? != look.cached {
                open.push(look.probe);
            } else {
                checked.outcomes.push((look.probe, look.outcome));
            }
        }
    }
    checked.outcomes.extend(open.into_iter().map(|probe| (probe, Outcome::Busy)));
    Ok(checked)
}

/// Redis first: whatever the source then shows was committed before the mark that is waited for.
async fn look(
    reconciler: &Reconciler,
    cache: &Cache,
    probe: Probe,
    failures: &AtomicUsize,
) -> Result<Look> {
    let cached = read_cache(cache, &probe).await?;
    if failures.load(Ordering::Relaxed) >= FAILURES_MAX {
        return Ok(Look { probe, cached, outcome: Outcome::Failed(None) });
    }
    let outcome = match reconciler.oracle.view(&probe).await {
        Ok(source) => {
            let shown = reconciler.oracle.narrow(cached.view.clone());
            judge(&probe, shown.as_ref(), source.as_ref(), reconciler.low_count)
        }
        Err(error) => {
            failures.fetch_add(1, Ordering::Relaxed);
            Outcome::Failed(Some(format!("{error:#}")))
        }
    };
    Ok(Look { probe, cached, outcome })
}

async fn read_cache(cache: &Cache, probe: &Probe) -> Result<Cached> {
    let Probe { hotel, room, date, .. } = probe;
    let keys =
        [Key::Hotel(hotel.clone()), Key::Room(room.clone()), Key::Night(room.clone(), *date)];
    let entries = read::entries(cache, &keys).await?;
    let stock = read::stock(cache, slice::from_ref(hotel), Stay::one_night(*date)).await?.pop();
    Ok(Cached { entries, view: View::of(stock.and_then(|stock| stock.answer(0)), room) })
}

fn judge(probe: &Probe, cached: Option<&View>, source: Option<&View>, low_count: u32) -> Outcome {
    if cached == source {
        return Outcome::Match;
    }
    let city = [source, cached].into_iter().find_map(|view| Some(view?.labels.as_ref()?.2.clone()));
    let [shown, real] = [cached, source].map(|view| {
        let View { rooms_left, price, currency, .. } = view?;
        Some(((*rooms_left)?, price.map(|price| (price, currency.as_deref().unwrap_or_default()))))
    });
    Outcome::Mismatch(Box::new(Mismatch {
        hotel_id: probe.hotel.clone(),
        city_id: city,
        room_id: probe.room.clone(),
        stay_date: probe.date,
        kind: Harm::of(shown, real, low_count),
        cached: in_words(cached),
        source: in_words(source),
    }))
}

fn in_words(view: Option<&View>) -> String {
    view.map_or("not shown".into(), View::to_string)
}
