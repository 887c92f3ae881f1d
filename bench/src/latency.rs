//! From a commit's return to the new value in Redis, under steady bookings, both ways of capture.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use redis::Commands;
use rig::{Bookings, PATIENCE, Pipeline, Usage, results::Figure, stack_address, within};

use crate::check_cache;

const BOOKINGS_PER_SECOND: f64 = 200.0;
const PROBES: u32 = 1000;
/// Each probe starts on time, however slow the ones before it are.
const PROBE_PERIOD: Duration = Duration::from_millis(20);
const WARM_UP: Duration = Duration::from_secs(10);
const POLL_PERIOD: Duration = Duration::from_micros(200);
const TUNED_FOR_LATENCY: [(&str, &str); 2] =
    [("poll.interval.ms", "1"), ("producer.override.linger.ms", "0")];
const DIRECT_SHARE_MAX: f64 = 0.2;

/// Leaves the pipeline on direct capture.
pub async fn measure(pipeline: &mut Pipeline) -> Result<Vec<Figure>> {
    pipeline.configure_connector(&TUNED_FOR_LATENCY).await?;
    let servers = [stack_address("CONNECT_PID")?.parse()?, stack_address("KAFKA_PID")?.parse()?];
    let debezium = run(pipeline, &servers, "0.01").await?;
    crate::go_direct(pipeline).await?;
    let direct = run(pipeline, &[], "0.02").await?;

    let names = [("median", "ms"), ("p99", "ms"), ("CPU", "cores"), ("resident memory", "MB")];
    let mut figures = Vec::new();
    for (at, (name, unit)) in names.into_iter().enumerate() {
        figures.extend([
            Figure::new(&format!("latency: {name}, Debezium"), debezium[at], unit, None),
            Figure::new(&format!("latency: {name}, direct"), direct[at], unit, None),
            Figure::new(
                &format!("latency: {name}, direct to Debezium"),
                direct[at] / debezium[at],
                "ratio",
                (at > 0).then_some(DIRECT_SHARE_MAX),
            ),
        ]);
    }
    Ok(figures)
}

/// `servers` stand between Postgres and Redis, as lastroom does.
async fn run(pipeline: &Pipeline, servers: &[u32], price: &'static str) -> Result<[f64; 4]> {
    let lastroom = pipeline.start("").await?;
    pipeline.await_mark().await?;
    within(PATIENCE * 5, async || {
        pipeline.expect("not exists (select from lastroom.incidents where closed_at is null)").await
    })
    .await?;
    let day = Pipeline::day(30);
    let keys: Vec<String> = pipeline
        .tell_redis(&["KEYS", &format!("lastroom:1:*:nights:{}:*", day[..7].replace('-', ""))])
        .await?;
    let mut bookings = Bookings::start(pipeline, BOOKINGS_PER_SECOND, 0.0).await?;
    tokio::time::sleep(WARM_UP).await;

    let total = |part: fn(Usage) -> f64| {
        servers
            .iter()
            .chain(&[lastroom.process.id()])
            .map(|pid| Usage::of(*pid).map(part))
            .sum::<Result<f64>>()
    };
    let (began, cpu_before) = (Instant::now(), total(|usage| usage.cpu_seconds)?);
    let probes = (0..PROBES)
        .zip(keys)
        .map(|(n, key)| probe(pipeline, (key, day.clone(), price), began + PROBE_PERIOD * n));
    let mut times = try_join_all(probes).await?;
    let cores = (total(|usage| usage.cpu_seconds)? - cpu_before) / began.elapsed().as_secs_f64();
    let resident = total(|usage| usage.resident_mb)?;
    bookings.stop().await?;
    check_cache(pipeline).await?;
    lastroom.process.stop("TERM").await?;

    times.sort();
    let at = |percent: usize| times[times.len() * percent / 100].as_secs_f64() * 1e3;
    Ok([at(50), at(99), cores, resident])
}

async fn probe(
    pipeline: &Pipeline,
    (key, day, price): (String, String, &'static str),
    at: Instant,
) -> Result<Duration> {
    tokio::time::sleep_until(at.into()).await;
    let room: i64 = key.rsplit(':').next().unwrap_or_default().parse()?;
    let mut redis = redis::Client::open(pipeline.redis_url())?.get_connection()?;
    let update = sqlx::query(
        "update inventory set price = $3::numeric where room_id = $1 and stay_date = $2::date",
    );
    update.bind(room).bind(&day).bind(price).execute(&pipeline.pool).await?;
    let committed = Instant::now();
    // On a thread, since the runtime's timers count whole milliseconds.
    let poll = move || {
        while !redis
            .hget::<_, _, String>(&key, day[8..].trim_start_matches('0'))?
            .contains(&format!(" {price} "))
        {
            ensure!(committed.elapsed() < PATIENCE, "the change to room {room} never arrived");
            std::thread::sleep(POLL_PERIOD);
        }
        Ok(committed.elapsed())
    };
    tokio::task::spawn_blocking(poll).await?
}
