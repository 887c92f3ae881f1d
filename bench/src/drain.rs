//! The speed role starts on a backlog of real Debezium events.

use anyhow::{Context, Result, ensure};
use rig::{PATIENCE, Pipeline, results::Figure, within};
use tokio::time::Instant;

use crate::{HOTELS, RESIDENT_MB_MAX, check_cache};

const RUNS: usize = 3;
/// Of 1 to 7 nights each, so about four times as many events.
const BOOKINGS: u32 = 50_000;
const MAPPING_PERCENT_MAX: f64 = 10.0;
const TOPIC: &str = "public.inventory";

pub async fn measure(pipeline: &Pipeline) -> Result<Vec<Figure>> {
    let mut runs = Vec::new();
    for _ in 0..RUNS {
        runs.push(run(pipeline).await?);
    }
    let figure = |index: usize, name, unit, target| {
        let mut values: Vec<_> = runs.iter().map(|run: &[f64; 4]| run[index]).collect();
        values.sort_by(f64::total_cmp);
        // A limit must hold in every run.
        let shown =
            if target == Some(RESIDENT_MB_MAX) { values[RUNS - 1] } else { values[RUNS / 2] };
        Figure::new(name, shown, unit, target)
            .and("min", Some(values[0]))
            .and("max", Some(values[RUNS - 1]))
    };
    let per_cpu_second = figure(1, "drain: events by lastroom's CPU", "per CPU-second", None);
    let mapping = crate::mapping::extra_cost(pipeline).await?
        * per_cpu_second.measured.unwrap_or(0.0)
        * 100.0;
    Ok(vec![
        figure(0, "drain: events", "per second", None),
        per_cpu_second,
        Figure::new(
            "drain: the mapping's share of that CPU",
            mapping,
            "%",
            Some(MAPPING_PERCENT_MAX),
        ),
        figure(2, "drain: events by Redis's CPU", "per CPU-second", None),
        figure(3, "drain: peak resident memory", "MB", Some(RESIDENT_MB_MAX)),
    ])
}

async fn run(pipeline: &Pipeline) -> Result<[f64; 4]> {
    let events = build_backlog(pipeline).await?;
    let redis = pipeline.redis.process()?;
    let (redis_before, began) = (redis.usage()?.cpu_seconds, Instant::now());
    let speed = pipeline.start("speed").await?;
    speed
        .await_metric("lastroom_changes_total{input=\"inventory\"}", |applied| applied >= events)
        .await?;
    let seconds = [
        began.elapsed().as_secs_f64(),
        speed.process.usage()?.cpu_seconds,
        redis.usage()?.cpu_seconds - redis_before,
    ];
    let [wall, own, redis] = seconds.map(|seconds| events / seconds);
    let resident = speed.process.usage()?.peak_resident_mb;
    check_cache(pipeline).await?;
    speed.process.stop("TERM").await?;
    Ok([wall, own, redis, resident])
}

/// Returns how many events it made, once Kafka has them all.
async fn build_backlog(pipeline: &Pipeline) -> Result<f64> {
    pipeline.topics.create(TOPIC).await?;
    let before = pipeline.topics.written(TOPIC).await?;
    let book = format!(
        "create or replace function book() returns bigint language plpgsql as $$
         declare room bigint; first date; nights int; changed bigint; events bigint := 0;
         begin for n in 1..{BOOKINGS} loop
             room := (1 + floor(random() * {HOTELS})) * 100 + 1 + floor(random() * 4);
             first := current_date + 1 + floor(random() * 350)::int; nights := 1 + floor(random() * 7);
             update inventory set available = available - 1 where room_id = room and stay_date >= first and stay_date < first + nights;
             get diagnostics changed = row_count; events := events + changed;
         end loop; return events; end $$"
    );
    pipeline.sql(&book).await?;
    let events = pipeline.select("select book()").await?.as_i64().context("no count")?;
    within(PATIENCE * 2, async || {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        let written = pipeline.topics.written(TOPIC).await? - before;
        ensure!(written >= events, "Kafka has {written} of {events} events");
        Ok(events as f64)
    })
    .await
}
