//! Faults against real servers under live bookings. Each must end with 0 differences.

mod faults;
pub mod real_bookings;
pub mod searches;
pub mod soak;
mod trial;
pub mod upgrade;
mod witness;

use anyhow::Result;
use futures::future::LocalBoxFuture;

use self::faults::{
    capture, database, failover, feed, instances, kafka, memory, one_hotel, overload, quiet, races,
    redis, rows,
};
pub use self::trial::{Size, Times, Trial};

pub struct Drill {
    pub name: &'static str,
    inflict: for<'a> fn(&'a mut Trial<'_>) -> LocalBoxFuture<'a, Result<()>>,
    pub needs: Needs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    Nothing,
    OwnPostgres,
    /// With a Postgres of its own, of the newest release.
    FailoverSlot,
    /// It stops a server that the others share, or needs the cores to itself.
    WholeStack,
    /// The damage leaves no sign, so only the rolling audit finds it.
    AnAuditCycle,
}

impl Drill {
    fn shape(&self) -> rig::Shape {
        match self.name.split('-').next() {
            Some("computed") => rig::Shape::CountsLessBookings,
            Some("priced" | "memory") => rig::Shape::Rates,
            _ => rig::Shape::Counts,
        }
    }

    /// Those about Debezium's topics and snapshots have no counterpart in direct capture, nor has a failover slot with Debezium. To the
    /// copy in memory, the capture matters only in how a writer without the log shows.
    pub fn applies_to(&self, mode: rig::Mode) -> bool {
        let about_kafka = ["snapshot", "topic", "enriched", "offset", "aborted", "kafka"];
        match mode {
            rig::Mode::Debezium => {
                self.needs != Needs::FailoverSlot
                    && (!self.name.starts_with("memory-") || self.name.contains("writer"))
            }
            _ => !about_kafka.iter().any(|word| self.name.contains(word)),
        }
    }
}

macro_rules! drills {
    ($($name:literal $inflict:path $(, $needs:ident)?;)*) => {
        pub const DRILLS: &[Drill] = &[$(Drill {
            name: $name,
            inflict: |trial| Box::pin($inflict(trial)),
            needs: [$(Needs::$needs,)? Needs::Nothing][0],
        }),*];
    };
}

// The longest come first, so that the others run beside them.
drills! {
    "silent-damage" redis::silent_damage, AnAuditCycle;
    "priced-silent-damage" redis::silent_damage, AnAuditCycle;
    "wal-bloat" capture::wal_bloat, OwnPostgres;
    "priced-feed" feed::consumer, OwnPostgres;
    "slot-loss" capture::slot_loss;
    "slot-loss-while-down" capture::slot_loss_while_down;
    "capture-paused" capture::paused;
    "snapshot" capture::full_snapshot;
    "incremental-snapshot" capture::incremental_snapshot;
    "idle" quiet::idle;
    "renamed-column" rows::renamed_column;
    "toast" rows::toast;
    "key-changes" rows::key_changes;
    "decimals" rows::decimals;
    "open-transaction" rows::open_transaction;
    "overlapping-writers" races::overlapping_writers;
    "late-parents" rows::late_parents;
    "truncate" database::truncate;
    "postgres-crash" database::crash, OwnPostgres;
    "promoted-standby" database::promoted_standby, OwnPostgres;
    "synchronised-slot" failover::lossless, FailoverSlot;
    "synchronised-slot-behind" failover::standby_behind, FailoverSlot;
    "computed-synchronised-slot" failover::lossless, FailoverSlot;
    "different-database" database::different, OwnPostgres;
    "topic-recreated" kafka::topic_recreated;
    "topics-recreated-while-down" kafka::topics_recreated_while_down;
    "enriched-recreated" kafka::enriched_recreated;
    "offset-out-of-range" kafka::offset_out_of_range;
    "aborted-batch" kafka::aborted_batch;
    "frozen-instance" instances::frozen;
    "killed-mid-batch" instances::killed_mid_batch;
    "scheduler" instances::scheduler;
    "redis-rollback" redis::rollback;
    "redis-failover" redis::failover;
    "redis-away" redis::away;
    "redis-full" redis::full;
    "redis-evicts" redis::evicts;
    "redis-emptied" redis::emptied;
    "computed-racing-reads" races::racing_reads;
    "computed-frozen-instance" instances::frozen;
    "computed-killed-mid-batch" instances::killed_mid_batch;
    "computed-postgres-crash" database::crash, OwnPostgres;
    "computed-promoted-standby" database::promoted_standby, OwnPostgres;
    "computed-redis-failover" redis::failover;
    "computed-slot-loss" capture::slot_loss;
    "priced-slot-loss" capture::slot_loss;
    "priced-killed-mid-batch" instances::killed_mid_batch;
    "priced-redis-emptied" redis::emptied;
    "priced-redis-failover" redis::failover;
    "memory-log-gap" memory::log_gap;
    "memory-frozen-api" memory::frozen_api;
    "memory-cold-start" memory::cold_start;
    "memory-too-small" memory::too_small;
    "computed-one-hotel-slow-query" one_hotel::slow_query, WholeStack;
    "computed-one-hotel-slow-watch" one_hotel::slow_watch, WholeStack;
    "computed-one-hotel-bulk-change" one_hotel::bulk_change, WholeStack;
    "priced-one-hotel-bad-row" one_hotel::bad_row, WholeStack;
    "kafka-restart" kafka::restart, WholeStack;
    "hot-rows" quiet::hot_rows, WholeStack;
    "overload" overload::city_reads, WholeStack;
}
