//! What every drill has in common: the healthy start, the clock, and the proof that it converged.

use std::{collections::HashSet, time::Duration};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rig::{Bookings, Instance, Mode, PATIENCE, Pipeline, Plan, results::Figure, within};
use tokio::time::Instant;

use crate::{
    Drill, Needs,
    witness::{self, Witness, night},
};

const WORKER_ROLES: &str = "speed,batch,reconciler";
const BOOKINGS_PER_SECOND: f64 = 20.0;
/// A night that was booked this lately may differ only because its change is on the way.
const IN_FLIGHT: Duration = Duration::from_secs(3);
const AUDIT_CYCLE_MAX: Duration = Duration::from_secs(900);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// For the tests.
    Small,
    /// 100,000 room-nights, or as many nights and rates together.
    Full,
}

#[derive(Debug)]
pub struct Times {
    /// From the fault to the first answer that was not fresh, or the first incident.
    pub detect: Option<Duration>,
    /// From the fault's end until Redis equals Postgres and the status is healthy.
    pub converge: Duration,
    /// None if the last room was not sold.
    pub wrong_persuasion: Option<Duration>,
    /// What else the drill has measured.
    pub figures: Vec<Figure>,
}

pub struct Trial<'a> {
    pub name: &'static str,
    pub pipeline: &'a mut Pipeline,
    pub size: Size,
    /// The api role runs apart from these, so that it goes on answering.
    pub workers: Vec<Instance>,
    pub api: Instance,
    pub(crate) bookings: Option<Bookings>,
    pub(crate) witness: Witness,
    pub(crate) figures: Vec<Figure>,
    began: (Instant, Timestamp),
    sold: Option<Instant>,
    ended: Option<Instant>,
}

impl Drill {
    pub async fn run(&self, size: Size, mode: Mode) -> Result<Times> {
        let (hotels, nights) = if size == Size::Full { (250, 100) } else { (15, 20) };
        // A room-night comes with four rates.
        let hotels = if self.shape() == rig::Shape::Rates && size == Size::Full {
            hotels / 5
        } else {
            hotels
        };
        let mut plan = Plan {
            mode,
            hotels,
            nights,
            shape: self.shape(),
            own_postgres: matches!(self.needs, Needs::OwnPostgres | Needs::FailoverSlot),
            failover_slot: self.needs == Needs::FailoverSlot,
            ..Plan::default()
        };
        if size == Size::Small && self.needs == Needs::AnAuditCycle {
            plan.settings.push(("audit.interval", "2s"));
        }
        if self.shape() == rig::Shape::Rates {
            // The witness sells in another currency than the seeded hotels.
            plan.settings.extend([("search.rates.EUR", "1"), ("search.rates.INR", "0.01")]);
        }
        if self.name.contains("feed") {
            // It needs one full repair after another.
            plan.settings.push(("repair.cooldown", "2s"));
        }
        if self.name.contains("one-hotel") {
            // The default, unless the drill shares its cores with other tests.
            plan.settings.push(("freshness.max_age", if size == Size::Full { "2s" } else { "6s" }));
            plan.settings.push(("repair.cooldown", "2s"));
            // So that a bulk change outlasts max_age on any machine.
            plan.settings
                .extend(self.name.contains("bulk").then_some(("postgres.bulk_read_share", "0.05")));
        }
        Pipeline::run(plan, async |pipeline| {
            if pipeline.has_terms {
                pipeline.sql(include_str!("terms.sql")).await?;
            }
            if self.name.contains("feed") {
                pipeline.add_key();
            }
            let mut trial = Trial::begin(self.name, pipeline, size).await?;
            (self.inflict)(&mut trial).await?;
            trial.finish(self.needs == Needs::AnAuditCycle).await
        })
        .await
    }
}

impl<'a> Trial<'a> {
    async fn begin(name: &'static str, pipeline: &'a mut Pipeline, size: Size) -> Result<Self> {
        let api = pipeline.start("api,hotels-api").await?;
        let worker = pipeline.start(WORKER_ROLES).await?;
        pipeline.await_cause("healthy").await?;
        let bookings = Some(Bookings::start(pipeline, BOOKINGS_PER_SECOND, 0.5).await?);
        let witness = Witness::start(pipeline).await?;
        // Or the first audit would meet the damage by luck.
        pipeline
            .await_true(
                "exists (select from lastroom.runs where trigger = 'rolling' and status = 'done')",
            )
            .await?;
        let began = (Instant::now(), Timestamp::now());
        Ok(Self {
            name,
            pipeline,
            size,
            workers: vec![worker],
            api,
            bookings,
            witness,
            figures: Vec::new(),
            began,
            sold: None,
            ended: None,
        })
    }

    pub fn by_mode<T>(&self, debezium: T, direct: T) -> T {
        if self.pipeline.mode == Mode::Debezium { debezium } else { direct }
    }

    /// Restarts the clock, for a drill that has had to prepare.
    pub fn fault_begins(&mut self) {
        self.began = (Instant::now(), Timestamp::now());
    }

    /// Otherwise the fault ends when its drill returns.
    pub fn fault_ends(&mut self) {
        self.ended = Some(Instant::now());
    }

    pub async fn start_worker(&mut self) -> Result<()> {
        self.workers.push(self.pipeline.start(WORKER_ROLES).await?);
        Ok(())
    }

    /// Sells the last room, deletes a night, and changes another without touching `updated_at`.
    /// With plans, it also bars a stay, deletes a rate and a plan, and raises a tax.
    pub fn damage_sql(&self) -> String {
        let to_terms = "update rates set min_stay = 5, price = price + 1 where plan_id = 1011; delete from plans where id = 2012;
                        delete from rates where plan_id = 1013 and stay_date < current_date + 3; update charges set percent = 18 where id = 32;";
        let to_terms = if self.pipeline.is_priced { to_terms } else { "" };
        format!(
            "{to_terms} update inventory set available = 0 where {}; delete from inventory where {};
             set local session_replication_role = replica; update inventory set price = 77 where {}",
            night(2),
            night(3),
            night(4)
        )
    }

    pub async fn damage(&mut self) -> Result<()> {
        self.pipeline.sql(&self.damage_sql()).await.map(|()| self.room_is_sold())
    }

    pub fn room_is_sold(&mut self) {
        self.sold = Some(Instant::now());
    }

    pub async fn await_unfresh(&self) -> Result<()> {
        self.pipeline
            .await_answer(&witness::path(), |answer| answer["fresh"] != true)
            .await
            .map(drop)
    }

    pub async fn await_sold_out(&self) -> Result<()> {
        let is_sold_out = |answer: &serde_json::Value| answer["rooms"][0]["status"] == "sold_out";
        self.pipeline.await_answer(&witness::path(), is_sold_out).await.map(drop)
    }

    pub async fn stop_bookings(&mut self) -> Result<()> {
        if let Some(mut bookings) = self.bookings.take() {
            bookings.stop().await?;
        }
        Ok(())
    }

    /// Every incident but the first fill's must have one of these kinds.
    pub async fn expect_only(&self, allowed: &[&str]) -> Result<()> {
        // Where a drill stops the stream, a round of sampling may fall into the gap.
        let is_allowed = |kind: &String| {
            allowed.contains(&if kind == "stale_sample" { "downtime" } else { kind })
        };
        let incident_kinds = self.pipeline.incident_kinds().await?;
        ensure!(
            incident_kinds[1..].iter().all(is_allowed),
            "incidents were opened: {incident_kinds:?}"
        );
        Ok(())
    }

    pub fn expect_always_fresh(&self) -> Result<()> {
        let unfresh = self.witness.first_unfresh(self.began.0);
        ensure!(unfresh.is_none(), "an answer was not fresh after {unfresh:?}");
        Ok(())
    }

    async fn is_converged(&self) -> Result<()> {
        let (_, status) = self.pipeline.get("/v1/status").await?;
        ensure!(
            status["cause"] == "healthy",
            "the status is {}: {}",
            status["cause"],
            status["detail"]
        );
        let lately = Timestamp::now() - IN_FLIGHT;
        let mut differences = self.pipeline.differences().await?;
        let steps = self.bookings.iter().flat_map(Bookings::steps).filter(|step| step.at > lately);
        let in_flight: HashSet<_> =
            steps.map(|step| format!("night {} {}", step.room_id, step.stay_date)).collect();
        differences.retain(|line| {
            !in_flight.contains(&line.split(' ').take(3).collect::<Vec<_>>().join(" "))
        });
        Pipeline::expect_none("Redis", &differences)
    }

    /// Damage that `is_silent` is the one kind that a fresh answer may show.
    async fn finish(mut self, is_silent: bool) -> Result<Times> {
        let limit = if is_silent { AUDIT_CYCLE_MAX } else { PATIENCE };
        let ended = self.ended.unwrap_or_else(Instant::now);
        within(limit, async || self.is_converged().await).await?;
        let converge = ended.elapsed();

        self.stop_bookings().await?;
        self.pipeline.await_watermark().await?;
        // The watermark does not wait for a deferred re-read. Its hotel is not fresh until it is done.
        let city = format!("/v1/cities/1/availability?{}", Pipeline::stay(2, 3));
        self.pipeline.await_answer(&city, |answer| answer["fresh"] == true).await?;
        Pipeline::expect_none("at rest, Redis", &self.pipeline.differences().await?)?;
        self.pipeline.await_enriched().await?;
        self.pipeline.await_answer(&witness::path(), |answer| answer["fresh"] == true).await?;
        ensure!(
            !self.sold.is_some_and(|sold| self.witness.saw_undo(sold)),
            "the sold room came back"
        );
        let was_misled = self.sold.is_some_and(|sold| self.witness.saw_fresh_and_wrong(sold));
        ensure!(is_silent || !was_misled, "an answer was fresh and wrong");

        let opened = format!(
            "select extract(epoch from min(opened_at) - '{0}') from lastroom.incidents where opened_at > '{0}'",
            self.began.1
        );
        let opened =
            self.pipeline.select(&opened).await.context("cannot read the incidents")?.as_f64();
        let detections = opened.map(Duration::from_secs_f64).into_iter();
        Ok(Times {
            detect: detections.chain(self.witness.first_unfresh(self.began.0).map(|it| it.0)).min(),
            converge,
            wrong_persuasion: self.sold.map(|sold| self.witness.wrongly_persuaded(sold)),
            figures: self.figures,
        })
    }
}
