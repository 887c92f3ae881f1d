//! Looks once a second, for the metrics and the console. However many consoles are open, they read
//! only what this has posted.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use model::{Class, Sign};
use serde::Serialize;
use service::metrics::*;
use source::{RunStatus, Trigger};
use strum::VariantArray;
use tokio::{sync::watch::Sender, time::MissedTickBehavior};
use topics::Input;

use crate::{Cause, Observer, Status, facts::Facts};

const LOOK_PERIOD: Duration = Duration::from_secs(1);
const POINT_SECONDS: i64 = 5;
/// Half an hour. Prometheus keeps the rest.
const POINTS_MAX: usize = 360;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Board {
    /// None before the first look.
    #[serde(flatten)]
    pub status: Option<Status>,
    pub history: VecDeque<Point>,
}

/// The worst of a few seconds.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Point {
    pub second: i64,
    pub fresh: bool,
    pub mark_age: Option<f64>,
    pub ratio: Option<f64>,
}

impl Observer {
    pub async fn watch(&self, board: &Sender<Board>) {
        start_counters();
        let (mut ticks, mut marked) = (tokio::time::interval(LOOK_PERIOD), (Instant::now(), 0.0));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let facts = self.facts().await;
            let status = Status::of(&facts, self.freshness.max_age);
            if let Some(age) = status.mark_age_seconds {
                marked = (Instant::now(), age);
            }
            MARK_AGE.get().set(marked.0.elapsed().as_secs_f64() + marked.1);
            export(&facts, &status);
            board.send_modify(|board| board.post(status));
        }
    }
}

impl Board {
    fn post(&mut self, status: Status) {
        let mut point = Point {
            second: status.at.as_second() / POINT_SECONDS * POINT_SECONDS,
            fresh: status.fresh,
            mark_age: status.mark_age_seconds,
            ratio: status.round.as_ref().and_then(|round| round.ratio),
        };
        if let Some(earlier) = self.history.pop_back_if(|last| last.second == point.second) {
            let worst = |a: Option<f64>, b| a.into_iter().chain(b).reduce(f64::max);
            point.fresh &= earlier.fresh;
            point.mark_age = worst(point.mark_age, earlier.mark_age);
            point.ratio = worst(point.ratio, earlier.ratio);
        }
        if self.history.len() == POINTS_MAX {
            self.history.pop_front();
        }
        self.history.push_back(point);
        self.status = Some(status);
    }
}

/// `increase()` cannot see the first step of a counter that was not there before it.
fn start_counters() {
    DEAD_LETTERS.get().increment(0);
    ROLLBACKS.get().increment(0);
    for sign in Sign::VARIANTS {
        INCIDENTS.with([sign.into()]).increment(0);
    }
    for trigger in Trigger::VARIANTS {
        for outcome in [RunStatus::Done, RunStatus::Failed] {
            RUNS.with([trigger.into(), outcome.into()]).increment(0);
        }
    }
}

fn export(facts: &Facts, status: &Status) {
    let cause = status.diagnosis.cause;
    FRESH.get().set(u8::from(status.fresh));
    for other in Cause::VARIANTS {
        DIAGNOSIS.with([other.into()]).set(u8::from(*other == cause));
    }
    SERVER_UP.with(["redis"]).set(u8::from(facts.redis.is_ok()));
    SERVER_UP.with(["postgres"]).set(u8::from(facts.postgres.is_ok()));
    if facts.has_kafka {
        SERVER_UP.with(["kafka"]).set(u8::from(facts.kafka.is_ok()));
    }
    let lag = facts.kafka.as_ref().ok().copied().flatten();
    for (index, input) in Input::ALL.into_iter().enumerate() {
        LAG.with([input.label()]).set(lag.map_or(f64::NAN, |lag| lag[index] as f64));
    }
    if let Ok(redis) = &facts.redis {
        let is_foreign = redis.trust.as_ref().is_some_and(|trust| trust.foreign);
        REDIS_EVICTS.get().set(u8::from(redis.eviction_policy != "noeviction"));
        AWAITING_PERSON.with(["different_database"]).set(u8::from(is_foreign));
    }
    if let Ok(postgres) = &facts.postgres {
        let retained = postgres.slot.as_ref().map(|slot| slot.retained_bytes as f64);
        SLOT_RETAINED.get().set(retained.unwrap_or(f64::NAN));
        for class in Class::VARIANTS {
            let open = postgres.open.iter().filter(|incident| incident.sign.class() == *class);
            OPEN_INCIDENTS.with([class.into()]).set(open.count() as f64);
        }
        let is_held = postgres.unfinished.iter().any(|run| run.status == RunStatus::Held);
        AWAITING_PERSON.with(["mass_deletion"]).set(u8::from(is_held));
        let sampled =
            postgres.round.as_ref().filter(|round| round.failed == 0).map(|round| round.at);
        for (net, at) in
            [("window", postgres.last_window), ("audit", postgres.last_audit), ("sample", sampled)]
        {
            LAST_SUCCESS.with([net]).set(at.map_or(0.0, |at| at.as_second() as f64));
        }
        RECURRING_DRIFT.get().set(postgres.recurring_scopes as f64);
    }
}
