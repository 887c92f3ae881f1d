//! The drills at a small size, for their outcome and not their times.

use anyhow::Result;
use drills::{DRILLS, Size};

/// One waits minutes for an alert, and one stops the broker that every test shares.
const ONLY_BY_HAND: [&str; 2] = ["wal-bloat", "kafka-restart"];

macro_rules! tests {
    ($($name:ident)*) => {
        $(#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
        async fn $name() -> Result<()> {
            let name = stringify!($name).replace('_', "-");
            DRILLS.iter().find(|drill| drill.name == name).unwrap().run(Size::Small).await.map(drop)
        })*

        #[test]
        fn no_drill_is_forgotten() {
            assert_eq!([$(stringify!($name)),*].len() + ONLY_BY_HAND.len(), DRILLS.len());
        }
    };
}

tests! {
    silent_damage slot_loss slot_loss_while_down capture_paused snapshot incremental_snapshot idle hot_rows
    renamed_column toast key_changes decimals open_transaction late_parents
    truncate postgres_crash promoted_standby different_database
    topic_recreated topics_recreated_while_down enriched_recreated offset_out_of_range aborted_batch
    frozen_instance killed_mid_batch scheduler
    redis_rollback redis_failover redis_away redis_full redis_evicts redis_emptied
}
