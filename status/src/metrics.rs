//! From one look to the gauges.

use model::{Class, Sign};
use service::metrics::*;
use source::{RunStatus, Trigger};
use strum::VariantArray;
use topics::Input;

use crate::{Cause, Status, facts::Facts};

/// `increase()` cannot see the first step of a counter that was not there before it.
pub fn start_counters() {
    DEAD_LETTERS.get().increment(0);
    ROLLBACKS.get().increment(0);
    ROWS_READ.get().increment(0);
    for sign in Sign::VARIANTS {
        INCIDENTS.with([sign.into()]).increment(0);
    }
    for trigger in Trigger::VARIANTS {
        for outcome in [RunStatus::Done, RunStatus::Failed] {
            RUNS.with([trigger.into(), outcome.into()]).increment(0);
        }
    }
}

pub fn export(facts: &Facts, status: &Status) {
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
        AWAITING_PERSON.with(["held_repair"]).set(u8::from(is_held));
        for (net, at) in [
            ("window", postgres.last_window),
            ("audit", postgres.last_audit),
            ("sample", postgres.last_sample),
        ] {
            LAST_SUCCESS.with([net]).set(at.map_or(0.0, |at| at.as_second() as f64));
        }
        RECURRING_DRIFT.get().set(postgres.recurring_scopes as f64);
    }
}
