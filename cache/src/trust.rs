//! The trust record, and the rooms that a repair has cleared. They are in Redis so that they are
//! saved, lost and rolled back together with the data that they describe.

use std::{sync::LazyLock, time::Duration};

use anyhow::{Context, Result};
use jiff::Timestamp;
use model::{Id, Trust};
use redis::{InfoDict, Script};

use crate::{Bytes, Cache, Edition};

const POLL_PERIOD: Duration = Duration::from_millis(50);
/// Outlasts any repair, should the set not be removed when its loss closes.
const CLEARED_LIFETIME_SECONDS: i64 = 86_400;

static SWAP_TRUST: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "if (redis.call('HGET', KEYS[1], 'json') or '') ~= ARGV[1] then return 0 end
         redis.call('HSET', KEYS[1], 'json', ARGV[2], 'epoch', ARGV[3], 'history', ARGV[4])
         return 1",
    )
});

/// The trust record as it stood at `now`, on Redis's clock. Every age is measured on that one clock.
#[derive(Clone, Debug)]
pub struct Held {
    /// None in an empty Redis.
    pub trust: Option<Trust>,
    pub now: Timestamp,
    /// False if Redis may have lost writes since the record was made.
    pub is_same_history: bool,
    /// Read after the record, so every change before the mark is of this edition or an earlier one.
    pub(crate) edition: Edition,
    bytes: Bytes,
    /// Redis's replication id, which changes when it restarts or a replica is promoted.
    history: String,
}

impl Held {
    pub fn is_current(&self, age_max: Duration) -> bool {
        self.trust.as_ref().is_some_and(|trust| trust.is_current(self.now, age_max))
    }

    pub fn is_filled(&self) -> bool {
        self.trust.as_ref().is_some_and(|trust| !trust.filling)
    }

    pub fn mark(&self) -> Option<Timestamp> {
        self.trust.as_ref()?.mark
    }

    /// Whether Redis has kept every write since `earlier` was read.
    pub(crate) fn continues(&self, earlier: &Self) -> bool {
        self.is_same_history && self.history == earlier.history
    }
}

impl Cache {
    pub async fn trust(&self) -> Result<Held> {
        let mut pipeline = redis::pipe();
        pipeline.cmd("HMGET").arg((self.names.state("trust"), "json", "history"));
        pipeline.get(self.names.state("edition"));
        let (stored, edition, (seconds, micros), info): (_, _, (i64, i64), InfoDict) =
            self.query(pipeline.cmd("TIME").cmd("INFO").arg("replication")).await?;
        let (bytes, written_in): (Option<Bytes>, Option<String>) = stored;
        let history: String =
            info.get("master_replid").context("Redis's INFO has no master_replid")?;
        let (bytes, now) =
            (bytes.unwrap_or_default(), Timestamp::from_microsecond(seconds * 1_000_000 + micros)?);
        // This node may lack writes that guests have seen, although its mark is still young.
        // A demoted one keeps its id until the moment that it takes on another node's data.
        let is_primary = info.get::<String>("role").is_some_and(|role| role == "master");
        let is_same_history = is_primary && written_in.as_ref() == Some(&history);
        let trust = serde_json::from_slice::<Trust>(&bytes).ok();
        let trust =
            trust.map(|trust| Trust { mark: trust.mark.filter(|_| is_same_history), ..trust });
        Ok(Held { trust, now, is_same_history, edition, bytes, history })
    }

    /// False if the record is no longer `held`: Redis was emptied, or another instance wrote it.
    pub async fn swap_trust(&self, held: &Held, trust: &Trust) -> Result<bool> {
        let epoch = trust.epoch().map(|epoch| epoch.to_string()).unwrap_or_default();
        let mut call = SWAP_TRUST.key(self.names.state("trust"));
        self.invoke(call.arg((
            held.bytes.as_slice(),
            serde_json::to_string(trust)?,
            epoch,
            &held.history,
        )))
        .await
    }

    /// Waits until the stream has been applied up to the present moment. False if it stalls first.
    pub async fn await_mark(&self, age_max: Duration) -> Result<bool> {
        let mut held = self.trust().await?;
        let moment = held.now;
        while held.is_current(age_max) {
            if held.mark() >= Some(moment) {
                return Ok(true);
            }
            tokio::time::sleep(POLL_PERIOD).await;
            held = self.trust().await?;
        }
        Ok(false)
    }

    /// Records that these rooms, and all hotels and keysets, have been repaired since `loss`.
    pub async fn clear_rooms(&self, loss: i64, rooms: &[Id]) -> Result<()> {
        if rooms.is_empty() {
            return Ok(());
        }
        let (key, rooms) =
            (self.cleared_key(loss), rooms.iter().map(Id::as_str).collect::<Vec<_>>());
        self.query(redis::pipe().sadd(&key, rooms).expire(&key, CLEARED_LIFETIME_SECONDS)).await
    }

    pub async fn forget_cleared(&self, loss: i64) -> Result<()> {
        self.query(redis::pipe().unlink(self.cleared_key(loss))).await
    }

    pub(crate) fn cleared_key(&self, loss: i64) -> String {
        self.names.state(format_args!("cleared:{loss}"))
    }
}
