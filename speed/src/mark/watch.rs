//! Signs that no record announces: each is a value that must not change.

use std::slice;

use anyhow::Result;
use cache::republish;
use model::{Scope, Sign};
use serde::{Deserialize, Serialize};
use source::Report;

use crate::Speed;

const STATE: &str = "watched";

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Watched {
    redis_run: String,
    redis_histories: Vec<String>,
    evicted_keys: u64,
    table_files: Vec<Option<i64>>,
    enriched_topic: Option<String>,
    /// Redis may have evicted the queue of rooms to publish again. The repair goes first.
    #[serde(default)]
    owes_republication: bool,
}

pub(super) async fn look(
    Speed { redis, source, ledger, kafka, connector, .. }: &Speed,
) -> Result<()> {
    let cache = redis.connect().await?;
    let (server, before) = (cache.server().await?, ledger.state::<Watched>(STATE).await?);
    let enriched = match kafka {
        Some(kafka) => {
            kafka.layout(slice::from_ref(&kafka.names.enriched)).await?.into_values().next()
        }
        None => None,
    };
    let mut now = Watched {
        owes_republication: before.as_ref().is_some_and(|old| old.owes_republication),
        redis_run: server.run_id,
        redis_histories: server.histories,
        evicted_keys: server.evicted_keys,
        table_files: source.table_files().await?,
        enriched_topic: enriched
            .map(|topic| topic.id)
            .or(before.as_ref().and_then(|old| old.enriched_topic.clone())),
    };
    if let Some(before) = &before {
        let evicted_before =
            if before.redis_run == now.redis_run { before.evicted_keys } else { 0 };
        if now.evicted_keys > evicted_before {
            let detail = "Redis evicted keys: maxmemory-policy must stay noeviction";
            ledger.report(&Report::new(Sign::Eviction, Scope::All, detail)).await?;
            now.owes_republication = kafka.is_some();
        } else if now.owes_republication
            && ledger.open_incidents().await?.iter().all(|open| open.sign != Sign::Eviction)
        {
            republish::request_all(&cache).await?;
            now.owes_republication = false;
        }
        // A cluster's checkpoints are on one node, and an acknowledged slot cannot be read again.
        if (cache.is_cluster() || connector.is_some())
            && before.redis_histories.iter().any(|old| !now.redis_histories.contains(old))
        {
            let detail = "a Redis primary restarted or was replaced";
            ledger.report(&Report::new(Sign::RedisFailover, Scope::All, detail)).await?;
        }
        if now.table_files != before.table_files {
            ledger
                .report(&Report::new(
                    Sign::TableRewritten,
                    Scope::All,
                    "a table was truncated or rewritten",
                ))
                .await?;
        }
        if before.enriched_topic.is_some() && now.enriched_topic != before.enriched_topic {
            tracing::warn!("the enriched topic was recreated; publishing every night again");
            republish::request_all(&cache).await?;
        }
    }
    if before.as_ref() == Some(&now) { Ok(()) } else { ledger.set_state(STATE, &now).await }
}
