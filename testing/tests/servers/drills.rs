//! The drills at a small size, for their outcome and not their times.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use drills::{DRILLS, Size, soak::Soak};
use rig::Mode;

/// One waits minutes for an alert, and one stops the broker that every test shares.
const ONLY_BY_HAND: [&str; 2] = ["wal-bloat", "kafka-restart"];

macro_rules! tests {
    ($($module:ident $mode:ident: $($name:ident)*;)*) => {
        $(mod $module {
            use super::*;

            $(#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
            async fn $name() -> Result<()> {
                let name = stringify!($name).replace('_', "-");
                DRILLS.iter().find(|drill| drill.name == name).unwrap().run(Size::Small, Mode::$mode).await.map(drop)
            })*
        })*

        #[test]
        fn no_drill_is_forgotten() {
            let tested = BTreeSet::from([$($(stringify!($name),)*)*]);
            assert_eq!(tested.len() + ONLY_BY_HAND.len(), DRILLS.len());
        }
    };
}

// Debezium's runs cost twice as much, so it gets only those in which the capture plays a part of its own.
tests! {
    direct Direct:
    silent_damage slot_loss capture_paused open_transaction truncate postgres_crash promoted_standby
    frozen_instance killed_mid_batch redis_rollback redis_failover redis_emptied
    computed_racing_reads computed_one_hotel_slow_watch priced_one_hotel_bad_row priced_feed memory_log_gap;

    debezium Debezium:
    slot_loss toast key_changes killed_mid_batch redis_rollback topic_recreated;

    slow_direct Direct:
    slot_loss_while_down idle renamed_column toast key_changes decimals late_parents
    redis_away redis_full redis_evicts hot_rows overload overlapping_writers scheduler different_database
    computed_frozen_instance computed_killed_mid_batch computed_redis_failover computed_postgres_crash
    computed_promoted_standby computed_slot_loss computed_one_hotel_slow_query computed_one_hotel_bulk_change
    priced_slot_loss priced_silent_damage priced_killed_mid_batch priced_redis_emptied priced_redis_failover
    memory_frozen_api memory_cold_start memory_too_small
    synchronised_slot synchronised_slot_behind computed_synchronised_slot;

    slow_debezium Debezium:
    silent_damage slot_loss_while_down capture_paused idle renamed_column decimals open_transaction late_parents
    truncate postgres_crash promoted_standby frozen_instance redis_failover redis_away redis_full redis_emptied
    computed_racing_reads computed_frozen_instance computed_killed_mid_batch computed_redis_failover
    computed_one_hotel_slow_query priced_one_hotel_bad_row priced_slot_loss priced_feed
    snapshot incremental_snapshot topics_recreated_while_down enriched_recreated offset_out_of_range aborted_batch;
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

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_short_soak_has_no_answer_that_is_fresh_and_wrong() -> Result<()> {
    let soak = Soak {
        mode: Mode::Direct,
        size: Size::Small,
        length: Duration::from_secs(30),
        has_faults: true,
        is_computed: false,
        rates_per_second: None,
    };
    let outcome = soak.run().await?;
    assert!(outcome.fresh > 0 && outcome.transactions > 0 && outcome.wrong.is_empty(), "{outcome}");
    Ok(())
}
