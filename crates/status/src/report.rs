//! The status document, which the console and `lastroom status` both show.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use service::metrics::SALES;
use state::{Incident, Round, Run};

use crate::{
    BadRows, Cause, Diagnosis, Hop, Observer,
    diagnosis::diagnose,
    facts::{Facts, PostgresFacts},
};

#[derive(Clone, Debug, Serialize)]
pub struct Status {
    pub at: Timestamp,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    /// The watermark is young and no loss is open. Single hotels may still be suspect.
    pub fresh: bool,
    /// What guests see, in words.
    pub guests_see: &'static str,
    #[serde(rename = "mark_age_seconds")]
    pub watermark_age_seconds: Option<f64>,
    pub hops: Vec<HopState>,
    pub round: Option<Round>,
    pub bad_rows: BadRows,
    pub incidents: Vec<Incident>,
    pub runs: Vec<Run>,
    pub time_to_sell: Sales,
}

/// What anyone may see. Its texts are fixed, so none can quote a row or a server.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    at: Timestamp,
    cause: Cause,
    hop: Option<Hop>,
    headline: &'static str,
    next_step: &'static str,
    fresh: bool,
    guests_see: &'static str,
    #[serde(rename = "mark_age_seconds")]
    watermark_age_seconds: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct HopState {
    pub hop: Hop,
    pub broken: bool,
    pub state: String,
}

/// The latest sales of a last room.
#[derive(Clone, Debug, Serialize)]
pub struct Sales {
    pub count: usize,
    pub median_seconds: Option<f64>,
    /// Each bucket's upper bound in seconds, and its count. The last has no bound.
    pub buckets: Vec<(Option<f64>, usize)>,
}

impl Observer {
    pub async fn status(&self) -> Status {
        Status::of(&self.facts().await, self.freshness.max_age)
    }
}

impl Status {
    pub fn summary(&self) -> Summary {
        let Self { at, fresh, guests_see, watermark_age_seconds, .. } = *self;
        let Diagnosis { cause, hop, headline, next_step, .. } = self.diagnosis;
        Summary { at, cause, hop, headline, next_step, fresh, guests_see, watermark_age_seconds }
    }

    pub(crate) fn of(facts: &Facts, age_max: Duration) -> Self {
        let diagnosis = diagnose(facts, age_max);
        let none = PostgresFacts::default();
        let redis = facts.redis.as_ref().ok();
        let postgres = facts.postgres.as_ref().unwrap_or(&none);
        let record = redis.and_then(|redis| Some((redis.record.as_ref()?, redis.now)));
        let fresh = record.is_some_and(|(record, now)| {
            record.is_current(now, age_max)
                && record.loss.is_none()
                && !record.suspect_scopes.contains(&model::Scope::All)
        });
        let watermark_age = record.and_then(|(record, now)| record.watermark_age(now));
        let hop = |hop: &Hop| HopState {
            hop: *hop,
            broken: diagnosis.hop == Some(*hop),
            state: state(*hop, facts, watermark_age).unwrap_or_else(|| "unknown".into()),
        };
        let bad_rows = redis.map(BadRows::of).unwrap_or_default();
        let is_whole = bad_rows.worst_unreadable().is_none();
        let unfinished = postgres.unfinished.iter();
        let finished = postgres.recent_runs.iter().filter(|run| run.finished_at.is_some());
        Self {
            at: Timestamp::now(),
            fresh,
            guests_see: match record {
                _ if redis.is_none() => "Guests get no availability: every request is a 503.",
                Some(_) if fresh && redis.is_some_and(|redis| redis.checker_silence.is_some()) => {
                    "Guests see current counts, and no persuasions."
                }
                Some((record, _)) if fresh && is_whole && record.suspect_scopes.is_empty() => {
                    "Guests see current counts, with persuasions."
                }
                Some(_) if fresh => "Some hotels may show wrong counts, and show no persuasions.",
                Some((record, _)) if !record.filling => {
                    "Guests may see wrong counts. Persuasions are withdrawn."
                }
                _ => "Guests see only the hotels that have been filled.",
            },
            watermark_age_seconds: watermark_age.map(|age| age.as_secs_f64()),
            hops: facts.hops.iter().map(hop).collect(),
            round: postgres.round.clone(),
            bad_rows,
            incidents: postgres.recent_incidents.clone(),
            runs: unfinished.chain(finished).take(postgres.recent_runs.len()).cloned().collect(),
            time_to_sell: Sales::of(postgres.times_to_sell.clone()),
            diagnosis,
        }
    }
}

fn state(hop: Hop, facts: &Facts, watermark_age: Option<Duration>) -> Option<String> {
    let redis = facts.redis.as_ref().ok();
    let postgres = facts.postgres.as_ref().ok();
    let age = |at: Timestamp| Some(redis?.now.duration_since(at).as_secs_f64().max(0.0));
    Some(match hop {
        Hop::Postgres => match &postgres?.slot {
            Some(slot) => format!("slot holds {:.1} MB", slot.retained_bytes as f64 / 1e6),
            None => "no slot".into(),
        },
        Hop::Debezium => format!("last heartbeat {:.1} s ago", age(postgres?.heartbeat_at?)?),
        Hop::Kafka => {
            format!("records waiting: {}", facts.kafka.clone().ok()??.iter().sum::<i64>())
        }
        Hop::Speed => format!("applied to {:.1} s ago", watermark_age?.as_secs_f64()),
        Hop::Redis => redis.and(postgres).map(|p| format!("open incidents: {}", p.open.len()))?,
        Hop::Batch => format!("runs under way: {}", postgres?.unfinished.len()),
        Hop::Reconciler => {
            let round = postgres?.round.as_ref()?;
            format!("{:.1}% wrong, {:.0} s ago", round.ratio? * 100.0, age(round.at)?)
        }
    })
}

impl Sales {
    fn of(mut seconds: Vec<f64>) -> Self {
        seconds.sort_by(f64::total_cmp);
        let mut counted = 0;
        let buckets = SALES.iter().copied().map(Some).chain([None]).map(|bound| {
            let up_to = seconds.partition_point(|time| bound.is_none_or(|bound| *time <= bound));
            (bound, up_to - std::mem::replace(&mut counted, up_to))
        });
        Self {
            buckets: buckets.collect(),
            count: seconds.len(),
            median_seconds: seconds.get(seconds.len() / 2).copied(),
        }
    }
}
