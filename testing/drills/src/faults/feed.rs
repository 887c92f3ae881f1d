//! A consumer that follows the feed, and reads a grid only when it is told to, never stays wrong.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, ensure};
use rig::{KEY, Pipeline, eventually, http};
use serde_json::Value;

use super::{database, memory, redis};
use crate::{Trial, witness};

const HOTELS: [&str; 5] = ["1", "2", "3", "4", witness::HOTEL];
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const CHANGES: [&str; 9] = [
    "update rates set price = price - 100 where plan_id / 1000 = 1 and stay_date = current_date + 4",
    "update inventory set available = 0 where room_id / 100 = 2 and stay_date = current_date + 5",
    "update rates set closed_to_departure = true where plan_id / 1000 = 3 and stay_date = current_date + 10",
    "delete from charges where hotel_id = 4",
    "update rooms set hotel_id = 2 where id = 101",
    "delete from plans where room_id = 301",
    "insert into promotions (id, hotel_id, name, percent) values (1, 1, 'Sale', 20)",
    "update hotels set active = false where id = 3",
    // No row changes when this one moves the price.
    "insert into promotions (id, hotel_id, name, percent, book_from) values (2, 2, 'Flash', 30, now() + interval '3 s')",
];
const RISE: &str = "update rates set price = price + 7 where plan_id / 1000 = 4";

type Grids = BTreeMap<&'static str, Value>;

#[derive(Default)]
struct Consumer {
    cursor: RefCell<String>,
    grids: RefCell<Grids>,
    resets: RefCell<u32>,
}

async fn get(port: u16, path: &str) -> Result<Value> {
    let request = http().get(format!("http://127.0.0.1:{port}{path}")).bearer_auth(KEY);
    Ok(request.send().await?.json().await?)
}

/// Fails unless they are all fresh.
async fn grids(port: u16, hotels: impl IntoIterator<Item = &'static str>) -> Result<Grids> {
    let [from, to] = [2, 9].map(Pipeline::day);
    let mut grids = Grids::new();
    for hotel in hotels {
        let path = format!("/v1/hotels/{hotel}/prices?from={from}&to={to}&max_nights=3");
        let mut grid = get(port, &path).await?;
        ensure!(grid["fresh"] == true, "{path} gives {:.300}", grid.to_string());
        grids.insert(hotel, grid["stays"].take());
    }
    Ok(grids)
}

impl Consumer {
    /// The steps of the manual, with each request on the next instance.
    async fn follow(&self, ports: [u16; 2]) {
        for turn in 0.. {
            if self.poll(ports[turn % 2], ports[(turn + 1) % 2]).await.is_err() {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }

    async fn poll(&self, feed_port: u16, grid_port: u16) -> Result<()> {
        let cursor = self.cursor.borrow().clone();
        let feed = get(feed_port, &format!("/v1/changes?wait=0.2&cursor={cursor}")).await?;
        let changes = feed["changes"].as_array().context("the feed refuses")?;
        let is_reset = feed["reset"] == true;
        let is_named = |hotel: &&str| {
            is_reset || cursor.is_empty() || changes.iter().any(|it| it["hotel_id"] == *hotel)
        };
        let named = grids(grid_port, Vec::from_iter(HOTELS.into_iter().filter(is_named))).await?;
        self.grids.borrow_mut().extend(named);
        self.cursor.replace(feed["cursor"].as_str().context("no cursor")?.into());
        *self.resets.borrow_mut() += u32::from(is_reset);
        Ok(())
    }

    /// Waits until the prices are no longer those of `before`, and it has them all.
    async fn await_right(&self, port: u16, before: &Grids, why: &str) -> Result<Grids> {
        eventually(async || {
            let now = grids(port, HOTELS).await?;
            ensure!(now != *before, "no price moved after {why}");
            ensure!(*self.grids.borrow() == now, "the consumer stays wrong after {why}");
            Ok(now)
        })
        .await
    }
}

pub async fn consumer(trial: &mut Trial<'_>) -> Result<()> {
    trial.stop_bookings().await?;
    let open_all = "update inventory set available = 9 where room_id < 900000;
                    update rates set min_stay = null, closed_to_arrival = false";
    trial.pipeline.sql(open_all).await?;
    trial.pipeline.await_watermark().await?;
    let second = trial.pipeline.start_second_api().await?;
    let (consumer, ports) = (Consumer::default(), [trial.api.port, second.port]);
    tokio::select! {
        () = consumer.follow(ports) => unreachable!("it follows for ever"),
        outcome = disturb(trial, &consumer, second.port) => outcome,
    }
}

async fn disturb(trial: &mut Trial<'_>, consumer: &Consumer, port: u16) -> Result<()> {
    let mut grids = consumer.await_right(port, &Grids::new(), "the start").await?;
    for change in CHANGES {
        trial.pipeline.sql(change).await?;
        grids = consumer.await_right(port, &grids, change).await?;
    }
    memory::restart_api(trial).await?;
    trial.pipeline.sql(RISE).await?;
    grids = consumer.await_right(port, &grids, "a restart").await?;
    ensure!(*consumer.resets.borrow() == 0, "the feed was reset with nothing lost");

    redis::failover(trial).await?;
    trial.pipeline.sql(RISE).await?;
    trial.pipeline.await_watermark().await?;
    grids = consumer.await_right(port, &grids, "a failover of Redis").await?;

    let resets = *consumer.resets.borrow();
    trial.pipeline.tell_redis::<()>(&["FLUSHALL"]).await?;
    trial.pipeline.sql(RISE).await?;
    grids = consumer.await_right(port, &grids, "Redis was emptied").await?;
    ensure!(*consumer.resets.borrow() > resets, "the feed was not reset with Redis");
    trial.pipeline.await_cause("healthy").await?;

    let standby = database::lagging_standby(trial).await?;
    trial.pipeline.sql(RISE).await?;
    let lost = consumer.await_right(port, &grids, "a commit that the standby lacks").await?;
    database::promote(trial, standby).await?;
    let kept = consumer.await_right(port, &lost, "a failover of Postgres").await?;
    ensure!(kept["4"] == grids["4"], "the lost commit's prices were kept");
    Ok(())
}
