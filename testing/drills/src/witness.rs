//! A guest who keeps looking at one last room, which no traffic books.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use jiff::Timestamp;
use rig::{Pipeline, http};
use serde_json::Value;
use tokio::{
    task::JoinHandle,
    time::{Instant, sleep},
};

pub const HOTEL: &str = "9001";
/// Its nights 2, 3 and 4 days on are the ones that drills sell, delete and change.
pub const ROOM: &str = "900101";
/// As the rig sets it.
const MAX_AGE: Duration = Duration::from_secs(10);
const LOOK_PERIOD: Duration = Duration::from_millis(100);

#[derive(Clone)]
struct Look {
    at: Instant,
    fresh: bool,
    persuaded: bool,
    has_room: bool,
    as_of: Option<Timestamp>,
    /// The answer, or the request's error, if it was not fresh.
    trouble: String,
}

pub struct Witness {
    task: JoinHandle<()>,
    looks: Arc<Mutex<Vec<Look>>>,
}

/// An SQL condition for one of the room's nights.
pub fn night(from_today: i64) -> String {
    format!("room_id = {ROOM} and stay_date = '{}'", Pipeline::day(from_today))
}

pub fn path() -> String {
    format!("/v1/hotels/{HOTEL}/availability?{}", Pipeline::stay(2, 3))
}

impl Witness {
    pub async fn start(pipeline: &Pipeline) -> Result<Self> {
        let insert = format!(
            "insert into hotels (id, city_id, name) values ({HOTEL}, {HOTEL}, 'Witness');
             insert into rooms (id, hotel_id, name, max_guests) values ({ROOM}, {HOTEL}, 'Last', 2);
             insert into inventory (room_id, stay_date, available, price, currency, updated_at)
             select {ROOM}, date '{}' + day, 1, 100, 'EUR', now() - interval '1 day' from generate_series(2, 9) day",
            Pipeline::day(0)
        );
        pipeline.sql(&insert).await?;
        if pipeline.is_priced {
            let hotel = HOTEL.parse()?;
            simulator::seed_plans(&pipeline.pool, hotel..=hotel).await?;
        }
        pipeline
            .await_answer(&path(), |answer| {
                answer["rooms"][0]["persuasion"]["level"] == "last_room"
            })
            .await?;

        let url = pipeline.url(&path());
        let looks = Arc::new(Mutex::new(Vec::new()));
        let log = looks.clone();
        let task = tokio::spawn(async move {
            loop {
                let at = Instant::now();
                let asked = async { http().get(&url).send().await?.json().await };
                let answer = asked.await.unwrap_or_else(|error| Value::from(format!("{error:?}")));
                let fresh = answer["fresh"] == true;
                let persuaded = answer["rooms"][0]["persuasion"].is_object();
                log.lock().expect("no holder panics").push(Look {
                    at,
                    fresh,
                    trouble: if fresh { String::new() } else { answer.to_string() },
                    persuaded,
                    has_room: answer["rooms"][0]["rooms_left"].as_u64() > Some(0),
                    as_of: serde_json::from_value(answer["as_of"].clone()).ok(),
                });
                sleep(LOOK_PERIOD).await;
            }
        });
        Ok(Self { task, looks })
    }

    fn since(&self, moment: Instant) -> Vec<Look> {
        self.looks
            .lock()
            .expect("no holder panics")
            .iter()
            .filter(|look| look.at >= moment)
            .cloned()
            .collect()
    }

    /// How long after `fault` an answer first was not fresh, and what it was.
    pub fn first_unfresh(&self, fault: Instant) -> Option<(Duration, String)> {
        let first = self.since(fault).into_iter().find(|look| !look.fresh);
        first.map(|look| (look.at - fault, look.trouble))
    }

    /// For how long the room was called the last one after it had been sold.
    pub fn wrongly_persuaded(&self, sold: Instant) -> Duration {
        let looks = self.since(sold);
        looks.windows(2).filter(|pair| pair[0].persuaded).map(|pair| pair[1].at - pair[0].at).sum()
    }

    /// Whether a fresh answer had the room although it was as of after the sale, or was asked for long after.
    pub fn saw_fresh_and_wrong(&self, sold: Instant) -> bool {
        let sold_at = Timestamp::now() - sold.elapsed();
        let is_late = |look: &Look| look.as_of > Some(sold_at) || look.at > sold + MAX_AGE;
        self.since(sold).iter().any(|look| look.fresh && look.has_room && is_late(look))
    }

    /// Whether the persuasion came back after the room had gone. Before that it may pause, as while Postgres is down.
    pub fn saw_undo(&self, sold: Instant) -> bool {
        let looks = self.since(sold);
        looks.iter().skip_while(|look| look.has_room || !look.fresh).any(|look| look.persuaded)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.task.abort();
    }
}
