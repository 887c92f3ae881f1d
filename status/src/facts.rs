//! One look at each server. Every read is of a key, an index or a catalogue: none is a scan.

use std::time::Duration;

use anyhow::{Context, Result};
use cache::{Held, Server};
use jiff::Timestamp;
use model::{Offsets, Trust};
use reconciler::{ROUND_STATE, Round, SAMPLED_STATE};
use source::{Incident, Ledger, Run, Slot, Trigger};
use speed::mark::{CAPTURE_STATE, CHAIN_STATE, Chain};
use tokio::time::{sleep, timeout};
use topics::Input;

use crate::Observer;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// A speed layer that keeps up applies what was in Kafka within this.
const CATCH_UP_TIME: Duration = Duration::from_millis(300);
const RECENT_MAX: u32 = 20;
const RECURRENCE_PERIOD: Duration = Duration::from_secs(3600);
const RECURRENCES_MIN: u32 = 3;

/// Each part, or why the server did not give it.
pub struct Facts {
    pub capture: model::Capture,
    pub has_kafka: bool,
    pub redis: Result<RedisFacts, String>,
    pub postgres: Result<PostgresFacts, String>,
    /// By position in [`Input::ALL`]: the records that Redis does not have. None without Redis.
    pub kafka: Result<Option<[i64; Input::ALL.len()]>, String>,
}

pub struct RedisFacts {
    pub now: Timestamp,
    /// None in an empty Redis.
    pub trust: Option<Trust>,
    pub eviction_policy: String,
}

#[derive(Default)]
pub struct PostgresFacts {
    pub slot_name: String,
    pub slot: Option<Slot>,
    /// When the last beat that came out of the connector was sent.
    pub beat_at: Option<Timestamp>,
    /// With direct capture, why the slot is not being read. Empty while it is.
    pub capture_failure: String,
    pub speed_runs: bool,
    pub batch_runs: bool,
    pub open: Vec<Incident>,
    pub unfinished: Vec<Run>,
    pub round: Option<Round>,
    pub recent_incidents: Vec<Incident>,
    pub recent_runs: Vec<Run>,
    pub last_window: Option<Timestamp>,
    pub last_audit: Option<Timestamp>,
    pub last_sample: Option<Timestamp>,
    pub recurring_scopes: usize,
    pub times_to_sell: Vec<f64>,
}

impl Observer {
    pub(crate) async fn facts(&self) -> Facts {
        let kafka = async {
            let Some(kafka) = &self.kafka else { return Ok(Some([0; Input::ALL.len()])) };
            let ends = within("Kafka", kafka.ends(kafka.names.inputs())).await?;
            Ok(within("Redis", self.lag(kafka, &ends)).await.ok())
        };
        let (kafka, postgres) = tokio::join!(kafka, within("Postgres", self.postgres_facts()));
        Facts {
            capture: self.source.capture(),
            has_kafka: self.kafka.is_some(),
            redis: within("Redis", self.redis_facts()).await,
            postgres,
            kafka,
        }
    }

    async fn redis_facts(&self) -> Result<RedisFacts> {
        let cache = self.redis.connect().await?;
        let (Held { now, trust, .. }, Server { eviction_policy, .. }) =
            tokio::try_join!(cache.trust(), cache.server())?;
        Ok(RedisFacts { now, trust, eviction_policy })
    }

    async fn lag(&self, kafka: &topics::Kafka, ends: &Offsets) -> Result<[i64; Input::ALL.len()]> {
        let cache = self.redis.connect().await?;
        let mut checkpoints = cache.checkpoints().await?;
        if !checkpoints.has_passed(ends) {
            sleep(CATCH_UP_TIME).await;
            checkpoints = cache.checkpoints().await?;
        }
        Ok(Input::ALL.map(|input| {
            (ends.iter().filter(|(at, _)| kafka.names.input_of(&at.topic) == Some(input)))
                .map(|(partition, end)| checkpoints.behind(partition, end))
                .sum()
        }))
    }

    async fn postgres_facts(&self) -> Result<PostgresFacts> {
        let Self { source, ledger, .. } = self;
        source.mapping().await?;
        let finished = |run: Option<Run>| run?.finished_at;
        let repaired = ledger.repaired_scopes(RECURRENCE_PERIOD).await?;
        Ok(PostgresFacts {
            slot_name: source.slot_name().into(),
            slot: source.slot().await?,
            beat_at: ledger.state::<Chain>(CHAIN_STATE).await?.and_then(|chain| chain.seen_at),
            capture_failure: ledger.state(CAPTURE_STATE).await?.unwrap_or_default(),
            speed_runs: ledger.is_led(Ledger::MARK_LEASE).await?,
            batch_runs: ledger.is_led(Ledger::BATCH_LEASE).await?,
            open: ledger.open_incidents().await?,
            unfinished: ledger.unfinished_runs().await?,
            round: ledger.state(ROUND_STATE).await?,
            recent_incidents: ledger.incidents(RECENT_MAX).await?,
            recent_runs: ledger.runs(RECENT_MAX).await?,
            last_window: finished(ledger.last_success(Trigger::Schedule).await?),
            last_audit: finished(ledger.last_success(Trigger::Rolling).await?),
            last_sample: ledger.state(SAMPLED_STATE).await?,
            recurring_scopes: repaired.iter().filter(|(_, n)| *n >= RECURRENCES_MIN).count(),
            times_to_sell: ledger.times_to_sell().await?,
        })
    }
}

async fn within<T>(server: &str, look: impl Future<Output = Result<T>>) -> Result<T, String> {
    let answer = timeout(ANSWER_TIMEOUT, look).await.ok();
    (answer.with_context(|| format!("{server} did not answer within {ANSWER_TIMEOUT:?}")))
        .flatten()
        .map_err(|error| format!("{error:#}"))
}
