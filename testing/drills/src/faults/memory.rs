//! The api's copy in memory falls behind, starts cold, or does not fit.

use std::{cell::Cell, mem::replace};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use rig::{Instance, Pipeline, eventually};
use serde_json::{Value, json};
use simulator::Seed;

use crate::{Size, Trial, witness};

const CROWD: usize = 16;
const LOG: &str = "lastroom:log:1:{000}";

fn every_hotel() -> Value {
    let earth = json!({"south": -90, "west": -180, "north": 90, "east": 180});
    Pipeline::with_stay(json!({"box": earth, "limit": 1000}), 2, 3)
}

/// The fault is worth nothing unless the last room is in memory.
pub async fn await_witness_held(trial: &Trial<'_>) -> Result<()> {
    trial.api.in_memory(async || trial.api.get(&witness::path()).await).await.map(drop)
}

/// What the api makes of the sold room just after it thaws.
async fn expect_no_old_claim(trial: &Trial<'_>) -> Result<()> {
    let (_, answer) = trial.api.get(&witness::path()).await?;
    ensure!(answer["rooms"][0]["status"] == "sold_out" || answer["fresh"] != true, "{answer}");
    Ok(())
}

async fn sell_while_frozen(trial: &mut Trial<'_>) -> Result<()> {
    await_witness_held(trial).await?;
    trial.api.process.signal("STOP")?;
    // Or Redis would send the sale to the read that waits for it.
    trial.pipeline.sql("update inventory set price = price + 1 where room_id = 101").await?;
    trial.pipeline.await_watermark().await?;
    trial.damage().await?;
    trial.pipeline.await_watermark().await
}

pub(super) async fn restart_api(trial: &mut Trial<'_>) -> Result<()> {
    // The worker stands in for it meanwhile.
    let worker = trial.workers.pop().context("there is no worker")?;
    replace(&mut trial.api, worker).process.stop("KILL").await?;
    let api = trial.pipeline.start("api,hotels-api").await?;
    trial.workers.push(replace(&mut trial.api, api));
    Ok(())
}

async fn add_hotels(trial: &Trial<'_>) -> Result<()> {
    let hotels = if trial.size == Size::Full { 1000 } else { 100 };
    Seed { hotels, rooms_per_hotel: 4, nights: 4 }.apply(&trial.pipeline.pool).await?;
    simulator::seed_plans(&trial.pipeline.pool, 1..=hotels).await?;
    trial.pipeline.await_watermark().await
}

/// The sale is trimmed from the log before the api has read it.
pub async fn log_gap(trial: &mut Trial<'_>) -> Result<()> {
    sell_while_frozen(trial).await?;
    trial.pipeline.tell_redis::<()>(&["XTRIM", LOG, "MAXLEN", "0"]).await?;
    trial.api.process.signal("CONT")?;
    expect_no_old_claim(trial).await?;
    ensure!(trial.api.drops("gap").await? > 0.0, "the copy was kept");
    await_witness_held(trial).await?;
    trial.expect_only(&[]).await
}

/// The log still has all that the api missed, so it keeps its copy.
pub async fn frozen_api(trial: &mut Trial<'_>) -> Result<()> {
    sell_while_frozen(trial).await?;
    trial.api.process.signal("CONT")?;
    expect_no_old_claim(trial).await?;
    await_witness_held(trial).await?;
    trial.expect_only(&[]).await
}

/// A crowd asks for every hotel from the first moment. It is served or refused, and never misled.
pub async fn cold_start(trial: &mut Trial<'_>) -> Result<()> {
    add_hotels(trial).await?;
    trial.damage().await?;
    trial.await_sold_out().await?;
    restart_api(trial).await?;
    let api = &trial.api;
    let is_over = Cell::new(false);
    let crowd = (0..CROWD).map(async |_| {
        while !is_over.get() {
            let (status, page) = api.page(&every_hotel()).await?;
            let mut hotels = page["hotels"].as_array().into_iter().flatten();
            ensure!(status == 200 || status == 503, "{status} {page}");
            ensure!(
                hotels.all(|hotel| hotel["hotel_id"] != witness::HOTEL),
                "the sold room is listed"
            );
        }
        Ok(())
    });
    let warm = async {
        let is_served = async || {
            ensure!(api.page(&every_hotel()).await?.1["total"].as_u64() > Some(50), "too few");
            Ok(())
        };
        api.in_memory(is_served).await.map(|()| is_over.set(true))
    };
    tokio::try_join!(try_join_all(crowd), warm)?;
    trial.expect_only(&[]).await
}

/// Part of each page comes from Redis, and the page is the same.
pub async fn too_small(trial: &mut Trial<'_>) -> Result<()> {
    add_hotels(trial).await?;
    let roomy = trial.pipeline.start_second_api().await?;
    trial.pipeline.set("memory.megabytes", 1);
    restart_api(trial).await?;
    eventually(async || {
        let (status, page) = trial.api.page(&every_hotel()).await?;
        ensure!(status == 200, "{page}");
        Ok(())
    })
    .await?;
    trial.damage().await?;
    trial.stop_bookings().await?;
    trial.pipeline.await_watermark().await?;

    let api = &trial.api;
    let from_redis = async || api.metric("lastroom_hotel_reads_total{from=\"redis\"}").await;
    let fresh_hotels = async |api: &Instance| {
        anyhow::Ok(api.fresh("/v1/availability", &every_hotel()).await?["hotels"].take())
    };
    let whole = roomy.in_memory(async || fresh_hotels(&roomy).await).await?;
    // A page that is not fresh may be asked for again, but no fresh one may differ.
    for _ in 0..2 {
        let before = from_redis().await?;
        let partial = fresh_hotels(api).await?;
        ensure!(from_redis().await? > before, "it all fitted");
        ensure!(
            without_persuasions(partial) == without_persuasions(whole.clone()),
            "the pages differ"
        );
    }
    // What a request is reading stays past the bound until it has been answered.
    api.await_metric("lastroom_memory_bytes", |bytes| bytes <= f64::from(1 << 20)).await?;
    trial.expect_only(&[]).await
}

/// They pause whenever their checks fall behind, so two fresh pages may differ in them.
fn without_persuasions(mut hotels: Value) -> Value {
    let hotels_offers = hotels
        .as_array_mut()
        .into_iter()
        .flatten()
        .filter_map(|hotel| hotel["offers"].as_array_mut());
    hotels_offers.flatten().for_each(|offer| offer["persuasion"] = Value::Null);
    hotels
}
