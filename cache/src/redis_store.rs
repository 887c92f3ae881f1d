//! [`Store`] on Redis.

use std::{collections::BTreeMap, sync::LazyLock};

use anyhow::Result;
use futures::future::try_join_all;
use redis::{FromRedisValue, Pipeline, Script, ScriptInvocation, Value};

use crate::{Action, Bytes, Cache, Cell, Field, Hash, Store, Write};

/// A script call blocks Redis, and with it every reader.
const WRITES_PER_CALL_MAX: usize = 1000;
const COMMANDS_PER_PIPELINE_MAX: usize = 2000;

static WRITE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("write.lua")));

impl Store for Cache {
    async fn write(&self, writes: &[Write]) -> Result<Vec<Option<Bytes>>> {
        let mut before = vec![None; writes.len()];
        for chunk in Vec::from_iter(writes.iter().enumerate()).chunks(WRITES_PER_CALL_MAX) {
            // On a cluster, a script's keys must share a slot.
            let mut by_slot: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for (at, write) in chunk {
                by_slot
                    .entry(self.is_cluster().then(|| write.cell.hash.shard()))
                    .or_default()
                    .push((*at, *write));
            }
            let calls = by_slot.into_values().map(|group| async move {
                let (places, writes): (Vec<_>, Vec<_>) = group.into_iter().unzip();
                let held: Vec<Option<Bytes>> = self.invoke(&self.write_call(&writes)).await?;
                anyhow::Ok(places.into_iter().zip(held))
            });
            for (at, held) in try_join_all(calls.collect::<Vec<_>>()).await?.into_iter().flatten() {
                before[at] = held;
            }
        }
        Ok(before)
    }

    async fn read_cells(&self, cells: &[Cell]) -> Result<Vec<Option<Bytes>>> {
        let groups: Vec<_> = cells.chunk_by(|a, b| a.hash == b.hash).collect();
        let replies: Vec<Vec<Option<Bytes>>> = (self.read_each(&groups, |pipeline, group| {
            pipeline.cmd("HMGET").arg(self.names.key(&group[0].hash));
            for cell in *group {
                pipeline.arg(cell.field.as_str());
            }
        }))
        .await?;
        let padded = groups.iter().zip(replies).flat_map(|(group, mut values)| {
            values.resize(group.len(), None);
            values
        });
        Ok(padded.collect())
    }

    async fn read_hashes(&self, hashes: &[Hash]) -> Result<Vec<Vec<(Field, Bytes)>>> {
        let replies = self.read_each(hashes, |pipeline, hash| {
            pipeline.cmd("HGETALL").arg(self.names.key(hash));
        });
        Ok(replies.await?.into_iter().map(named_fields).collect())
    }

    async fn read_some(&self, hash: &Hash, limit: usize) -> Result<Vec<(Field, Bytes)>> {
        let replies = self.read_each(std::slice::from_ref(hash), |pipeline, hash| {
            pipeline.cmd("HRANDFIELD").arg(self.names.key(hash)).arg(limit).arg("WITHVALUES");
        });
        Ok(replies.await?.into_iter().flat_map(named_fields).collect())
    }

    async fn count_batches(&self, more: u64) -> Result<u64> {
        let (count,) = self.query(redis::pipe().incr(self.names.state("batches"), more)).await?;
        Ok(count)
    }
}

impl Cache {
    fn write_call(&self, writes: &[&Write]) -> ScriptInvocation<'static> {
        let mut call = WRITE.arg(self.tombstone_seconds);
        for group in writes.chunk_by(|a, b| a.cell.hash == b.cell.hash) {
            let hash = &group[0].cell.hash;
            call.key(self.names.key(hash));
            match hash {
                Hash::Nights(room, month) => call
                    .key(self.names.key(&Hash::Months(room.clone())))
                    .arg(("nights", month.number(), month.over_at())),
                Hash::Hotel(_) | Hash::Room(_) => call.arg(("row", "", "")),
                _ => call.arg(("keyset", "", "")),
            };
            call.arg(group.len());
            for Write { cell, action } in group {
                let (entry, guard) = match action {
                    Action::Put { version, text, replaces } => (
                        format!("{version} {text}"),
                        replaces.as_ref().map_or("", |seen| seen.as_str()),
                    ),
                    Action::Remove(version) => (format!("{version} "), "-"),
                    Action::Discard(seen) => (String::new(), seen.as_str()),
                };
                call.arg((cell.field.as_str(), entry, guard));
            }
        }
        call
    }

    /// One command for each item. A key of another type reads as empty; the next write replaces it.
    pub(crate) async fn read_each<I: Sync, T: FromRedisValue + Default>(
        &self,
        items: &[I],
        add_command: impl Fn(&mut Pipeline, &I),
    ) -> Result<Vec<T>> {
        let mut replies = Vec::with_capacity(items.len());
        for chunk in items.chunks(COMMANDS_PER_PIPELINE_MAX) {
            let mut pipeline = Pipeline::with_capacity(chunk.len());
            chunk.iter().for_each(|item| add_command(&mut pipeline, item));
            for reply in self.checked(self.connection.send_each(&mut pipeline).await)? {
                replies.push(match reply {
                    Value::ServerError(error) if error.code() == "WRONGTYPE" => T::default(),
                    Value::ServerError(error) => return self.checked(Err(error.into())),
                    value => T::from_redis_value(value)?,
                });
            }
        }
        Ok(replies)
    }
}

fn named_fields(pairs: Vec<(Bytes, Bytes)>) -> Vec<(Field, Bytes)> {
    pairs
        .into_iter()
        .filter_map(|(name, value)| Some((Field::from_utf8(name).ok()?, value)))
        .collect()
}
