//! The drills at a small size, for their outcome and not their times.

use anyhow::Result;
use drills::{DRILLS, Size};
use rig::Mode;

/// One waits minutes for an alert, and one stops the broker that every test shares.
const ONLY_BY_HAND: [&str; 2] = ["wal-bloat", "kafka-restart"];

macro_rules! tests {
    (both: $($both:ident)*; debezium: $($only:ident)*) => {
        tests!(debezium Debezium: $($both)* $($only)*);
        tests!(direct Direct: $($both)*);
    };
    ($module:ident $mode:ident: $($name:ident)*) => {
        mod $module {
            use super::*;

            $(#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
            async fn $name() -> Result<()> {
                let name = stringify!($name).replace('_', "-");
                DRILLS.iter().find(|drill| drill.name == name).unwrap().run(Size::Small, Mode::$mode).await.map(drop)
            })*

            #[test]
            fn no_drill_is_forgotten() {
                let due = DRILLS.iter().filter(|drill| drill.applies_to(Mode::$mode) && !ONLY_BY_HAND.contains(&drill.name));
                assert_eq!([$(stringify!($name)),*].len(), due.count());
            }
        }
    };
}

tests! {
    both:
    silent_damage slot_loss slot_loss_while_down capture_paused idle hot_rows
    renamed_column toast key_changes decimals open_transaction late_parents
    truncate postgres_crash promoted_standby different_database
    frozen_instance killed_mid_batch scheduler
    redis_rollback redis_failover redis_away redis_full redis_evicts redis_emptied;
    debezium:
    snapshot incremental_snapshot
    topic_recreated topics_recreated_while_down enriched_recreated offset_out_of_range aborted_batch
}

macro_rules! search_tests {
    ($($name:ident)*) => {
        mod searches {
            use drills::searches::SEARCH_DRILLS;

            $(#[tokio::test]
            async fn $name() -> anyhow::Result<()> {
                let name = format!("search-{}", stringify!($name).replace('_', "-"));
                SEARCH_DRILLS.iter().find(|drill| drill.name == name).unwrap().run().await.map(drop)
            })*

            #[test]
            fn no_drill_is_forgotten() {
                assert_eq!([$(stringify!($name)),*].len(), SEARCH_DRILLS.len());
            }
        }
    };
}

search_tests! {
    hang drip throttle broken_json bad_offer huge_body
    driver_killed no_driver late_replies broker_restart orchestrator_killed overload
}
