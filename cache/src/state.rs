//! What Redis keeps beside the inventory: trust, checkpoints and the list of speed instances. It is
//! saved, lost and rolled back together with the data that it describes.

use std::{sync::LazyLock, time::Duration};

use anyhow::{Context, Result};
use jiff::Timestamp;
use model::{Id, Offsets, Partition, Position, Trust};
use redis::{InfoDict, Script};

use crate::{Action, Bytes, Cache, Cell, Edition, Hash, Store, Write};

const POLL_PERIOD: Duration = Duration::from_millis(50);
/// Outlasts any repair, should the set not be removed when its loss closes.
const CLEARED_LIFETIME_SECONDS: i64 = 86_400;

static CHECKPOINT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("checkpoint.lua")));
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checkpointed {
    Moved,
    /// The epoch is not the one that the changes were applied in, or Redis is empty.
    EpochChanged,
    RolledBack,
}

/// Summed up over a cluster's primaries.
#[derive(Clone, Debug, Default)]
pub struct Server {
    /// Changes when Redis restarts.
    pub run_id: String,
    /// One is gone once a node has restarted or been replaced.
    pub histories: Vec<String>,
    pub major_version: u32,
    pub eviction_policy: String,
    pub evicted_keys: u64,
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
        let is_same_history = written_in.as_ref() == Some(&history);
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

    /// The same connection, with the checkpoint of direct capture in place of those of the topics.
    pub fn slot_book(&self) -> Self {
        let mut book = self.clone();
        book.book = "slot";
        book
    }

    pub async fn checkpoints(&self) -> Result<Offsets> {
        let (fields,): (Vec<(String, String)>,) =
            self.query(redis::pipe().hgetall(self.names.state(self.book))).await?;
        let parse = |(partition, position): (String, String)| {
            let (topic_id, offset) = position.split_once(' ')?;
            Some((
                partition.parse().ok()?,
                Position { topic_id: topic_id.into(), offset: offset.parse().ok()? },
            ))
        };
        Ok(fields.into_iter().filter_map(parse).collect())
    }

    /// Starts partitions afresh, and forgets those that no longer exist.
    pub async fn reset_checkpoints(&self, starts: &Offsets, gone: &[Partition]) -> Result<()> {
        let (key, mut pipeline) = (self.names.state(self.book), redis::pipe());
        for (partition, Position { topic_id, offset }) in starts {
            pipeline.hset(&key, partition.to_string(), format!("{topic_id} {offset}"));
        }
        for partition in gone {
            pipeline.hdel(&key, partition.to_string());
        }
        if pipeline.is_empty() { Ok(()) } else { self.query(&pipeline).await }
    }

    pub async fn move_checkpoints(
        &self,
        epoch: u32,
        from: &Offsets,
        to: &Offsets,
    ) -> Result<Checkpointed> {
        let mut call = CHECKPOINT.key(self.names.state("trust"));
        call.key(self.names.state(self.book)).arg(epoch);
        for (partition, Position { topic_id, offset }) in from {
            let reached = to.get(partition).map_or(*offset, |position| position.offset);
            call.arg((partition.to_string(), topic_id, offset, reached));
        }
        Ok(match self.invoke::<String>(&call).await?.as_str() {
            "moved" => Checkpointed::Moved,
            "epoch" => Checkpointed::EpochChanged,
            _ => Checkpointed::RolledBack,
        })
    }

    /// The speed instances heard from within `timeout`, in order, after adding `present` to them.
    pub async fn instances(&self, present: Option<&str>, timeout: Duration) -> Result<Vec<String>> {
        let (key, now) = (self.names.state("instances"), self.trust().await?.now.as_millisecond());
        let (oldest, mut pipeline) = (now - timeout.as_millis() as i64, redis::pipe());
        if let Some(instance) = present {
            pipeline.zadd(&key, instance, now).ignore().zrembyscore(&key, "-inf", oldest).ignore();
        }
        let (mut instances,): (Vec<String>,) =
            self.query(pipeline.zrangebyscore(&key, oldest, "+inf")).await?;
        instances.sort();
        Ok(instances)
    }

    pub async fn retire_instance(&self, instance: &str) -> Result<()> {
        self.query(redis::pipe().zrem(self.names.state("instances"), instance)).await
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

    /// Runs the write script and changes nothing, to show that this user may.
    pub async fn try_write(&self) -> Result<()> {
        let cell = Cell { hash: Hash::Republish, field: "".into() };
        self.write(&[Write { cell, action: Action::Remove(model::Version::SNAPSHOT) }]).await?;
        self.count_batches(0).await.and(self.trust().await).map(drop)
    }

    pub async fn server(&self) -> Result<Server> {
        let (mut server, mut command) = (Server::default(), redis::cmd("INFO"));
        command.arg(&["server", "memory", "stats", "replication"]);
        for primary in self.primaries().await? {
            let info: InfoDict = self.ask(&primary, &command).await?;
            let field = |name| {
                info.get::<String>(name).with_context(|| format!("Redis's INFO has no {name}"))
            };
            server.major_version =
                field("redis_version")?.split('.').next().unwrap_or_default().parse()?;
            server.run_id += &field("run_id")?;
            server.histories.push(field("master_replid")?);
            server.evicted_keys += field("evicted_keys")?.parse::<u64>()?;
            if ["", "noeviction"].contains(&server.eviction_policy.as_str()) {
                server.eviction_policy = field("maxmemory_policy")?;
            }
        }
        Ok(server)
    }
}
