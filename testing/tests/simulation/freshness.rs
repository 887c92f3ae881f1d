//! The keeper of the watermark, a repair and a reader, each with the real decisions, among stalls,
//! losses, failovers and clocks that disagree. Every fresh answer is held against the source's history.

mod servers;

use std::{
    cell::{Cell, RefCell},
    task::{Context, Poll, Waker},
    time::Duration,
};

use anyhow::{Result, ensure};
use futures::FutureExt;
use jiff::Timestamp;
use model::{Capture, ClockWatch, IncidentKind, Lineage, Scope, Witness};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use speed::{
    feed::Chain,
    watermark::{Arrival, Goal, Heartbeat, Waiting, verdict},
};

use self::servers::{HOTELS, Servers, offsets};
use crate::{Bug, memory::give_way};

const MAX_AGE: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(25);
const TICKS: usize = 600;
const HEARTBEAT_TICKS: usize = 6;

struct World {
    servers: RefCell<Servers>,
    /// Heartbeats whose slot has been confirmed.
    waiting: RefCell<Waiting<Goal>>,
    /// On Redis's clock.
    started_at: Timestamp,
    fresh_answers: Cell<usize>,
    bug: Option<Bug>,
}

pub fn simulate(seed: u64, bug: Option<Bug>) -> Result<()> {
    let rng = &mut StdRng::seed_from_u64(seed);
    let servers = Servers::new(rng);
    let world = World {
        started_at: servers.observed().now,
        servers: RefCell::new(servers),
        waiting: RefCell::default(),
        fresh_answers: Cell::new(0),
        bug,
    };
    let mut roles = [
        world.send_heartbeats().boxed_local(),
        world.follow_heartbeats().boxed_local(),
        world.publish().boxed_local(),
        world.apply().boxed_local(),
        world.repair().boxed_local(),
        world.read(rng.random_range(-3000..3000)).boxed_local(),
    ];
    // One seed in ten has no fault, and must then be fresh.
    let has_faults = !seed.is_multiple_of(10);
    let mut frozen_until = [0_usize; 6];
    for tick in 0..TICKS {
        world.servers.borrow_mut().is_watched = frozen_until.last() <= Some(&tick);
        world.servers.borrow_mut().pass(TICK, rng, has_faults);
        for (role, until) in roles.iter_mut().zip(&mut frozen_until) {
            if has_faults && rng.random_bool(0.004) {
                *until = tick + rng.random_range(10..140);
            }
            if tick >= *until
                && rng.random_bool(0.8)
                && let Poll::Ready(ended) = role.poll_unpin(&mut Context::from_waker(Waker::noop()))
            {
                ended?;
            }
        }
    }
    let count = world.fresh_answers.get();
    ensure!(has_faults || bug.is_some() || count > 100, "only {count} answers were fresh");
    Ok(())
}

impl World {
    /// Lets time pass, and then has the servers for one step.
    async fn step<T>(&self, act: impl FnOnce(&mut Servers) -> T) -> T {
        give_way().await;
        act(&mut self.servers.borrow_mut())
    }

    async fn send_heartbeats(&self) -> Result<()> {
        let mut sent = 0;
        loop {
            let heartbeat =
                self.step(|servers| Heartbeat::after(sent, &servers.observed(), Some(1))).await;
            sent = heartbeat.number;
            self.step(|servers| servers.commit_heartbeat(heartbeat)).await;
            for _ in 2..HEARTBEAT_TICKS {
                give_way().await;
            }
        }
    }

    async fn follow_heartbeats(&self) -> Result<()> {
        let mut chain = Chain::default();
        let mut arrived = Waiting::default();
        loop {
            for arrival in self.step(|servers| std::mem::take(&mut servers.messages)).await {
                let Some(reports) = chain.link(&arrival.heartbeat) else { continue };
                for report in
                    reports.into_iter().filter(|_| self.bug != Some(Bug::NoHeartbeatChain))
                {
                    self.step(|servers| servers.report(report.kind, report.scope)).await;
                }
                arrived.push(arrival, ());
            }
            let confirmed = self.step(|servers| servers.confirmed()).await;
            let is_confirmed = |arrival: &Arrival, (): &()| {
                arrival.lsn <= confirmed || self.bug == Some(Bug::NoWaitForSlot)
            };
            if let Some(arrival) = arrived.take_latest(is_confirmed) {
                let ends = self.step(|servers| offsets(servers.topic.len())).await;
                self.waiting.borrow_mut().push(arrival, Goal { ends, topics: Vec::new() });
            }
        }
    }

    async fn publish(&self) -> Result<()> {
        let lineage = Lineage { system: String::new(), timeline: 1, capture: Capture::Debezium };
        let witness = Witness { epoch: 1, lineage, flushed: 0 };
        let mut history_began = None;
        loop {
            let (observed, stored) =
                self.step(|servers| (servers.observed(), servers.redis.record.clone())).await;
            if !observed.is_same_history && self.bug != Some(Bug::OldHeartbeats) {
                history_began = Some(observed.now);
            }
            if observed.record.is_none() {
                self.step(|servers| servers.report(IncidentKind::EmptyCache, Scope::All)).await;
            }
            let early = self.servers.borrow().open.clone();
            let (streamed, floor) = self
                .step(|servers| (offsets(servers.redis.checkpoint), offsets(servers.repaired_to)))
                .await;
            let mut passed =
                self.waiting.borrow_mut().take_latest(|_, goal| goal.is_reached_by(&streamed));
            passed
                .iter_mut()
                .filter(|_| self.bug == Some(Bug::OldHeartbeats))
                .for_each(|passed| passed.heartbeat.history = None);
            let reach = verdict::reach(passed, &observed, history_began, None)
                .filter(|_| verdict::holds_repairs(&streamed, &floor));
            let open = self.step(|servers| servers.open.clone()).await;
            let open = if self.bug == Some(Bug::IncidentsFirst) { early } else { open };
            let record =
                verdict::freshness_record(reach, witness.clone(), &open, Default::default());
            let record = Some((serde_json::to_vec(&record)?, observed.history().to_owned()));
            self.step(|servers| {
                // Only the text is compared, as in the script.
                if servers.redis.record.as_ref().map(|own| &own.0)
                    == stored.as_ref().map(|own| &own.0)
                {
                    servers.redis.record = record;
                }
            })
            .await;
        }
    }

    async fn apply(&self) -> Result<()> {
        loop {
            self.step(Servers::apply_topic).await;
        }
    }

    /// Its corrections go through the topic, so a Redis that goes back gets them again.
    async fn repair(&self) -> Result<()> {
        loop {
            let (open, began) =
                self.step(|servers| (servers.open.clone(), servers.observed().now)).await;
            if open.is_empty() {
                continue;
            }
            let mut observed = self.step(|servers| servers.observed()).await;
            while observed.is_current(MAX_AGE) && observed.watermark() < Some(began) {
                observed = self.step(|servers| servers.observed()).await;
            }
            let has_stream = observed.is_current(MAX_AGE);
            let mut end = 0;
            for hotel in 0..HOTELS {
                end = self.step(|servers| servers.correct(hotel)).await;
            }
            while self.step(|servers| servers.redis.checkpoint < end).await {}
            let is_closed = |incident: &state::Incident| {
                let is_answered = |seen: &state::Incident| {
                    seen.id == incident.id
                        && (seen.last_report == incident.last_report
                            || self.bug == Some(Bug::ClosesRenewed))
                };
                (has_stream || !incident.kind.needs_stream()) && open.iter().any(is_answered)
            };
            self.step(|servers| {
                servers.repaired_to = end;
                servers.open.retain(|incident| !is_closed(incident));
            })
            .await;
        }
    }

    async fn read(&self, own_skew_ms: i64) -> Result<()> {
        let mut clock = ClockWatch::default();
        // A reader cannot know of a step before its first look, which the guarantees say.
        clock.hidden_age(self.started_at, Duration::ZERO..Duration::ZERO, None);
        let mut shown = [0; HOTELS];
        let look = |servers: &mut Servers| {
            if self.bug == Some(Bug::NoHistory) {
                servers.held_trustingly()
            } else {
                servers.observed()
            }
        };
        for hotel in (0..HOTELS).cycle() {
            let (mut observed, asked, committed) =
                self.step(|servers| (look(servers), servers.time, servers.wal_end())).await;
            if self.bug != Some(Bug::NoClockWatch) {
                observed.hidden_age =
                    clock.hidden_age(observed.now, asked..asked, observed.watermark());
            }
            if self.bug == Some(Bug::OwnClock) {
                observed.now = servers::clock(asked, own_skew_ms);
            }
            let row = self.step(|servers| servers.redis.rows[hotel]).await;
            let (later, answered) = self.step(|servers| (look(servers), servers.time)).await;
            let later = if self.bug == Some(Bug::NoSecondLook) { &observed } else { &later };
            let suspects = [Scope::All, Scope::City(1.into()), Scope::Hotel((hotel as i64).into())];
            let is_sound = observed.record.as_ref().is_some_and(|record| {
                record.loss.is_none() && record.suspect_scopes.is_disjoint(&suspects.clone().into())
            });
            // An emptied Redis has no row, which an answer tells apart by itself.
            let Some(row) =
                row.filter(|_| is_sound && observed.vouches(later, MAX_AGE, answered - asked))
            else {
                continue;
            };

            self.fresh_answers.set(self.fresh_answers.get() + 1);
            let next = self.servers.borrow().change_after(hotel, row);
            let age = next.map(|(at, _)| answered - at);
            ensure!(
                age <= Some(MAX_AGE),
                "hotel {hotel} is fresh at {answered:?}, and {age:?} behind"
            );
            ensure!(
                row >= shown[hotel],
                "hotel {hotel} went back from {} to {row}, and is fresh",
                shown[hotel]
            );
            let lacks = next
                .map(|(_, lsn)| lsn)
                .filter(|lsn| *lsn <= committed && observed.has_reached(*lsn));
            ensure!(lacks.is_none(), "hotel {hotel} is fresh after {lacks:?}, and lacks it");
            shown[hotel] = row;
        }
        Ok(())
    }
}
