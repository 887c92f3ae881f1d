//! `lastroom simulate`.

use std::{
    fs::File,
    io::Write,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde_json::json;
use simulator::{Seed, Step, Traffic, bookings::Bookings};

use crate::{arguments::Simulate, output::Output, settings::Settings};

const HOTELS_DEFAULT: u32 = 60;
const RATE_DEFAULT: u32 = 20;
const WORKERS: u32 = 4;
const HOT_SHARE: f64 = 0.6;

pub async fn simulate(settings: &Settings, asked: Simulate, output: Output) -> Result<()> {
    simulate_in(settings, asked, output).await.map_err(|error| match error.downcast() {
        Ok(from_postgres) => source::explained(from_postgres),
        Err(other) => other,
    })
}

async fn simulate_in(settings: &Settings, asked: Simulate, output: Output) -> Result<()> {
    let pool = settings.postgres.pool(WORKERS)?;
    if let Some(path) = &asked.bookings {
        let rate = asked.rate.filter(|rate| *rate > 0);
        let pace = rate.map(|rate| tokio::time::interval(Duration::from_secs(1) / rate));
        let done = Bookings::read(path)?.replay(&pool, pace).await?;
        return output.show(&done, || {
            let (bookings, cancellations, nights) = (done.bookings, done.cancellations, done.room_nights);
            format!("Replayed {bookings} bookings and {cancellations} cancellations over {nights} room-nights.")
        });
    }
    let hotels = asked.hotels.unwrap_or(if simulator::has_hotels(&pool).await? {
        0
    } else {
        HOTELS_DEFAULT
    });
    let seeded =
        Seed { hotels, rooms_per_hotel: asked.rooms, nights: asked.nights }.apply(&pool).await?;
    let rate = asked.rate.unwrap_or(RATE_DEFAULT);
    if rate == 0 {
        return output.show(&json!({"seeded": seeded}), || format!("Seeded {seeded} room-nights."));
    }

    let create = |path: &_| File::create(path).with_context(|| format!("cannot create {path:?}"));
    let (file, stop, began) =
        (asked.log.as_ref().map(create).transpose()?, super::on_signal()?, Instant::now());
    let is_over =
        || stop.is_cancelled() || asked.duration.is_some_and(|limit| began.elapsed() >= limit);
    let log = |steps: &[Step]| {
        if let Some(mut file) = file.as_ref() {
            steps
                .iter()
                .try_for_each(|step| file.write_all(format!("{}\n", json!(step)).as_bytes()))?;
        }
        Ok(())
    };
    let traffic =
        Traffic { rate: rate.into(), workers: WORKERS, hot_share: HOT_SHARE, seed: asked.seed };
    let tally = traffic.run(&pool, &is_over, &log).await?;
    output.show(&tally, || {
        let simulator::Tally { booked, cancelled, refused, failed } = tally;
        format!("{booked} booked, {cancelled} cancelled, {refused} refused as sold out, {failed} failed.")
    })
}
