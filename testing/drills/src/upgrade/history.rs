//! The events that give an installation a past: sales, claims, incidents, samples and unfinished work.
//!
//! Damage is planted in Redis, whose layout is the same in every release.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use jiff::{Timestamp, ToSpan, civil::Date};
use reqwest::Method;
use rig::{Ends, Instance, Mode, Pipeline};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Without the reconciler, which would repair damage as soon as it is planted.
pub const ROLES: &str = "speed,batch,api,hotels-api";
/// Their deletes are lost, so that a replay is held.
pub const DELETED_HOTELS: [&str; 3] = ["7", "8", "9"];
/// Past the limit on the text of one row.
const OVERLONG_NAME_BYTES: usize = 70_000;
/// The first slice of a run then earns it a rest of many seconds, in which it is stopped.
const CRAWLING_ROWS_PER_SECOND: &str = "1";

/// What a stopped release leaves for the next one to take up.
#[derive(Serialize, Deserialize)]
pub struct Handover {
    /// A moment at which a night had one room left.
    pub sold_at: Timestamp,
    /// What the release's commands said of its past.
    pub shown: Value,
    /// It is the release's last one.
    pub open_incident: i64,
    pub held_run: i64,
    /// A dry run that was stopped part of the way.
    pub stopped_run: i64,
    /// What that run reads in all, unless it loses its place and begins again.
    pub rows_to_read: u64,
}

/// The answer of a command with `--json`. `line` is split at spaces.
pub async fn ask(pipeline: &Pipeline, line: &str, exit_status: i32) -> Result<Value> {
    let arguments: Vec<_> = ["--json"].into_iter().chain(line.split(' ')).collect();
    let ran = pipeline.cli(&arguments).await?.expect(exit_status);
    ran.with_context(|| format!("{} {line}", pipeline.program.display()))?.json()
}

pub async fn first_night(pipeline: &Pipeline) -> Result<Date> {
    Ok(serde_json::from_value(pipeline.select("select min(stay_date) from inventory").await?)?)
}

/// The query for a stay of one night.
pub fn stay(night: Date) -> String {
    format!("check_in={night}&check_out={}", night + 1.day())
}

pub async fn stop(instance: Instance) -> Result<()> {
    let status = instance.process.stop("TERM").await?;
    ensure!(status.success(), "lastroom ended with {status}");
    Ok(())
}

/// Makes the whole of a past with the pipeline's program, and leaves that stopped.
pub async fn make(pipeline: &mut Pipeline) -> Result<Handover> {
    let lastroom = pipeline.start(ROLES).await?;
    pipeline.await_cause("healthy").await?;
    send_dead_letter(pipeline).await?;
    await_repair(pipeline, "dead_letter").await?;
    corrupt_room(pipeline, "102").await?;
    let reconciler = sample(pipeline).await?;
    let sold_at = sell_last_room(pipeline).await?;
    if pipeline.is_priced {
        pipeline.await_true("bool_or(confirmed) from lastroom.claim_checks").await?;
    }
    stop(reconciler).await?;
    lose_deletes(pipeline).await?;
    let held_run = hold_run(pipeline).await?;
    let whole = ask(pipeline, "replay --all --dry-run", 0).await?;
    let rows_to_read = whole["tally"]["rows_read"].as_u64().context("the run has no tally")?;
    stop(lastroom).await?;

    let (stopped_run, open_incident) = leave_work(pipeline).await?;
    if pipeline.mode != Mode::Direct {
        leave_corrections(pipeline).await?;
    }
    let shown = shown(pipeline, sold_at).await?;
    let parts = ["/runs/0", "/incidents/0", "/dead-letters/0", "/explain/counts/0", "/round/at"];
    for part in parts.into_iter().chain(pipeline.is_priced.then_some("/explain/claims/0")) {
        ensure!(shown.pointer(part).is_some(), "the release shows no {part}: {shown}");
    }
    Ok(Handover { sold_at, shown, open_incident, held_run, stopped_run, rows_to_read })
}

/// What the pipeline's program says of its past, as far as that no longer changes.
pub async fn shown(pipeline: &Pipeline, sold_at: Timestamp) -> Result<Value> {
    let list = async |command: &str, is_settled: fn(&&Value) -> bool| {
        let listed = ask(pipeline, &format!("{command} --limit 10000"), 0).await?;
        anyhow::Ok(Value::from_iter(
            listed.as_array().context("no list")?.iter().filter(is_settled).cloned(),
        ))
    };
    let explain = format!("explain 1 --date {} --at {sold_at}", first_night(pipeline).await?);
    Ok(json!({
        // A stall's runs are forgotten within minutes.
        "runs": list("runs", |run| !run["finished_at"].is_null() && run["trigger"] != "stall").await?,
        "incidents": list("incidents", |incident| !incident["closed_at"].is_null()).await?,
        "dead-letters": list("dead-letters", |_| true).await?,
        "explain": ask(pipeline, &explain, 0).await?,
        "round": pipeline.cli(&["--json", "status"]).await?.json()?["round"],
    }))
}

/// Sells a night out twice, reopens it and shows it to a guest. Returns a moment at which it had one room left.
pub async fn sell_last_room(pipeline: &Pipeline) -> Result<Timestamp> {
    let date = first_night(pipeline).await?;
    let night = format!("room_id = '101' and stay_date = '{date}'");
    for left in [0, 1, 0, 1] {
        pipeline.sql(&format!("update inventory set available = {left} where {night}")).await?;
        pipeline.await_watermark().await?;
    }
    pipeline.await_true(&format!("count(*) >= 4 from lastroom.low_counts where {night}")).await?;
    let is_claimed = |answer: &Value| answer["rooms"][0]["persuasion"]["level"] == "last_room";
    pipeline.await_answer(&format!("/v1/hotels/1/availability?{}", stay(date)), is_claimed).await?;
    let sold_at = Timestamp::now();
    if pipeline.is_priced {
        pipeline.await_true("exists (select from lastroom.claims)").await?;
    }
    Ok(sold_at)
}

/// The row is put right in the same transaction, so that its repair can succeed.
async fn send_dead_letter(pipeline: &Pipeline) -> Result<()> {
    let renames = format!(
        "update hotels set name = repeat('x', {OVERLONG_NAME_BYTES}) where id = 2;
         update hotels set name = 'Renamed' where id = 2"
    );
    pipeline.sql(&renames).await
}

async fn nights_key(pipeline: &Pipeline, room: &str) -> Result<String> {
    let month = first_night(pipeline).await?.strftime("%Y%m");
    pipeline.key(&format!("nights:{month}:{room}")).await
}

/// Gives every night of one room a wrong count, under its true version.
pub async fn corrupt_room(pipeline: &Pipeline, room: &str) -> Result<()> {
    let key = nights_key(pipeline, room).await?;
    let nights: BTreeMap<String, String> = pipeline.tell_redis(&["HGETALL", &key]).await?;
    for (day, value) in nights {
        let wrong = value.replacen(' ', " 9", 1);
        pipeline.tell_redis::<()>(&["HSET", &key, &day, &wrong]).await?;
    }
    Ok(())
}

/// Starts a reconciler, and waits until the corrupt room is found and repaired.
pub async fn sample(pipeline: &Pipeline) -> Result<Instance> {
    let reconciler = pipeline.start("reconciler").await?;
    await_repair(pipeline, "mismatch").await.map(|()| reconciler)
}

async fn await_repair(pipeline: &Pipeline, kind: &str) -> Result<()> {
    pipeline.await_incident(kind).await?;
    await_rest(pipeline).await
}

pub async fn await_rest(pipeline: &Pipeline) -> Result<()> {
    pipeline
        .await_true(
            "not exists (select from lastroom.incidents where closed_at is null)
             and not exists (select from lastroom.runs where finished_at is null)",
        )
        .await
}

/// Deletes hotels, and then puts their entries back in Redis.
pub async fn lose_deletes(pipeline: &Pipeline) -> Result<()> {
    let mut entries = BTreeMap::<String, String>::new();
    for hotel in DELETED_HOTELS {
        let key = pipeline.key(&format!("hotel:{hotel}")).await?;
        let row = pipeline.tell_redis(&["HGET", &key, "row"]).await?;
        entries.insert(key, row);
    }
    pipeline
        .sql(&format!("delete from hotels where id in ({})", DELETED_HOTELS.join(", ")))
        .await?;
    let deleted = pipeline.select("select pg_current_wal_lsn() - '0/0'").await?;
    pipeline.await_watermark().await?;
    // The stream may be read again from its checkpoint or its slot, which must not bring the deletes back.
    pipeline.await_watermark().await?;
    let is_confirmed = format!(
        "bool_and(confirmed_flush_lsn - '0/0' >= {deleted}) from pg_replication_slots where database = current_database()"
    );
    pipeline.await_true(&is_confirmed).await?;
    for (key, row) in entries {
        pipeline.tell_redis::<()>(&["HSET", &key, "row", &row]).await?;
    }
    Ok(())
}

/// After `lose_deletes`. Returns the run's id.
pub async fn hold_run(pipeline: &Pipeline) -> Result<i64> {
    let run = ask(pipeline, "replay --all", 1).await?;
    ensure!(run["status"] == "held", "the replay is not held: {run}");
    run["id"].as_i64().context("the run has no id")
}

/// Stops the program in the middle of a dry run, and with an incident open. Returns their ids.
async fn leave_work(pipeline: &mut Pipeline) -> Result<(i64, i64)> {
    let environment = pipeline.environment.clone();
    pipeline.set("batch.rows_per_second", CRAWLING_ROWS_PER_SECOND);
    pipeline.set("repair.cooldown", "1h");
    let lastroom = pipeline.start(ROLES).await?;
    pipeline.environment = environment;
    pipeline.await_watermark().await?;
    send_dead_letter(pipeline).await?;
    let is_open = "from lastroom.incidents where closed_at is null and sign = 'dead_letter'";
    pipeline.await_true(&format!("exists (select {is_open})")).await?;
    // The dead letter must not be read again.
    pipeline.await_published().await?;
    pipeline.await_watermark().await?;

    let dry_run = json!({"all": true, "dry_run": true});
    let (_, run) = pipeline.admin(Method::POST, "/v1/replays", dry_run).await?;
    let run = run["id"].as_i64().with_context(|| format!("no run was queued: {run}"))?;
    let is_under_way = format!(
        "(tally ->> 'rows_read')::int > 0 and finished_at is null from lastroom.runs where id = {run}"
    );
    pipeline.await_true(&is_under_way).await?;
    stop(lastroom).await?;
    pipeline.expect(&is_under_way).await?;
    // Only the repair of that incident's hotel will put this right.
    corrupt_room(pipeline, "201").await?;
    let incident = pipeline.select(&format!("select id {is_open}")).await?;
    Ok((run, incident.as_i64().context("the incident has closed")?))
}

/// Sends the release's corrections of room 102 again, and deletes a night that only they will restore.
async fn leave_corrections(pipeline: &Pipeline) -> Result<()> {
    for (key, value) in pipeline.topics.records("corrections", Ends::default()).await? {
        let value = value.context("a correction has no value")?;
        let correction: Value = serde_json::from_slice(&value)?;
        if correction["id"] == "102" {
            pipeline.topics.send("corrections", &key, &value).await?;
        }
    }
    pipeline.tell_redis(&["HDEL", &nights_key(pipeline, "102").await?, "5"]).await
}
