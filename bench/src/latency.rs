//! From a commit's return to the new value in Redis, under steady bookings.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use redis::{AsyncCommands, aio::MultiplexedConnection};
use rig::{Bookings, PATIENCE, Pipeline, results::Figure};
use tokio::time::{Instant, sleep, sleep_until};

use crate::{HOTELS, check_cache};

const BOOKINGS_PER_SECOND: f64 = 200.0;
const PROBES: u32 = 1000;
/// Each probe starts on time, however slow the ones before it are.
const PROBE_PERIOD: Duration = Duration::from_millis(20);
const WARM_UP: Duration = Duration::from_secs(5);
const POLL_PERIOD: Duration = Duration::from_millis(1);

pub async fn measure(pipeline: &Pipeline) -> Result<Vec<Figure>> {
    let lastroom = pipeline.start_healthy().await?;
    let (day, redis) = (Pipeline::day(30), pipeline.redis_connection().await?);
    let pattern = format!("lastroom:1:*:nights:{}:*", day[..7].replace('-', ""));
    let keys: Vec<String> = pipeline.tell_redis(&["KEYS", &pattern]).await?;
    ensure!(keys.len() >= PROBES as usize, "{HOTELS} hotels have too few rooms");

    let mut bookings = Bookings::start(pipeline, BOOKINGS_PER_SECOND, 0.0).await?;
    let first = Instant::now() + WARM_UP;
    let probes = (0..PROBES)
        .zip(&keys)
        .map(|(n, key)| probe(pipeline, redis.clone(), (key, &day), first + PROBE_PERIOD * n));
    let mut times = try_join_all(probes).await?;
    bookings.stop().await?;
    check_cache(pipeline).await?;
    lastroom.process.stop("TERM").await?;

    times.sort();
    let at = |percent: usize| times[times.len() * percent / 100].as_secs_f64() * 1e3;
    Ok(vec![
        Figure::new("latency: commit to Redis, median", at(50), "ms", None),
        Figure::new("latency: commit to Redis, p99", at(99), "ms", None),
    ])
}

async fn probe(
    pipeline: &Pipeline,
    mut redis: MultiplexedConnection,
    (key, day): (&str, &str),
    at: Instant,
) -> Result<Duration> {
    sleep_until(at).await;
    let room: i64 = key.rsplit(':').next().unwrap_or_default().parse()?;
    let update = sqlx::query(
        "update inventory set price = 0.01 where room_id = $1 and stay_date = $2::date",
    );
    update.bind(room).bind(day).execute(&pipeline.pool).await?;
    let committed = Instant::now();
    while !redis
        .hget::<_, _, String>(key, day[8..].trim_start_matches('0'))
        .await?
        .contains(" 0.01 ")
    {
        ensure!(committed.elapsed() < PATIENCE, "the change to room {room} never arrived");
        sleep(POLL_PERIOD).await;
    }
    Ok(committed.elapsed())
}
