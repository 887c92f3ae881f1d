//! One slice of a run: walk a little, mend what differs, and wait until Redis has it.

mod delivery;
mod incidents;

use std::time::Duration;

use anyhow::{Result, ensure};
use cache::{Cache, Store};
use jiff::Timestamp;
use model::horizon;
use serde::{Deserialize, Serialize};
use service::metrics::{AUDIT_DIFFERENCES, ROWS_READ};
use source::{Fence, Mode, Run, RunStatus, Tally, Trigger, Work};
use tokio::time::{Instant, sleep_until};
use topics::Publisher;

use self::{delivery::Delivery, incidents::Start};
use crate::{
    Batch,
    audit::confirm,
    compare::{Difference, Fault, Target, compare, restate},
    guard::{Guard, is_mass_deletion},
    walk::{Cursor, Found, SUSPECTS_MAX, Walk},
};

/// Bounds how long a more urgent run waits, and how much a crash repeats.
const WALK_TIME_MAX: Duration = Duration::from_secs(1);
/// A step keeps Redis from live changes while it reads these.
const NIGHTS_PER_STEP: usize = 2000;
const STEP_PAUSE_MAX: Duration = Duration::from_millis(50);
/// A slice reads at most this much of its run's rate in one go.
const BURST_SECONDS_MAX: u64 = 5;
/// A held run counts again this often, in case the rows have come back.
const RECOUNT_PERIOD: Duration = Duration::from_secs(60);
const EXAMPLES_MAX: usize = 20;

#[derive(Default, Serialize, Deserialize)]
struct Place {
    start: Option<Start>,
    cursor: Cursor,
    guard: Guard,
}

impl Place {
    /// A place that this release cannot read only means that the walk begins again.
    fn of(run: &Run) -> Self {
        run.place.as_ref().and_then(|place| Self::deserialize(place).ok()).unwrap_or_default()
    }
}

pub fn is_counting(run: &Run) -> bool {
    matches!(Place::of(run).guard, Guard::Counting { .. })
}

struct Slice<'a> {
    batch: &'a Batch,
    walk: Walk<'a>,
    delivery: Delivery<'a>,
    run: &'a mut Run,
    place: Place,
}

/// Updates `run`, whether or not it fails. Returns the share of time that the slice's reads earned.
pub async fn work(
    batch: &Batch,
    publisher: &mut Option<Publisher>,
    run: &mut Run,
) -> Result<Duration> {
    let mut place = Place::of(run);
    if let (true, Guard::Counting { resume_at, .. }) = (run.deletes_confirmed, &place.guard) {
        (place.cursor, place.guard, run.status) =
            (resume_at.clone(), Guard::default(), RunStatus::Running);
        run.place = Some(serde_json::to_value(&place)?);
    }
    let cache = batch.redis.connect().await?;
    if run.note.is_some() {
        // The last try may have mended a hotel, and failed before it told those who remember it.
        cache.new_edition().await?;
    }
    let epoch = batch.epoch(&cache).await?;
    let dates = horizon(Timestamp::now()).narrowed(run.request.from, run.request.to);
    let walk = Walk {
        cache: &cache,
        source: &batch.source,
        epoch: &epoch,
        dates,
        nights_per_step: NIGHTS_PER_STEP,
        keys_per_scan: Cache::KEYS_PER_SCAN,
    };
    let delivery = Delivery::new(&cache, &batch.route, publisher)?;
    let mut slice = Slice { batch, walk, delivery, run, place };
    let rest = slice.work().await;
    slice.run.place = Some(serde_json::to_value(&slice.place)?);
    rest
}

impl Slice<'_> {
    async fn work(&mut self) -> Result<Duration> {
        self.prepare().await?;
        let rate = match self.run.trigger {
            Trigger::Rolling => self.batch.audit.rows_per_second,
            Trigger::Schedule if self.run.request.mode == Mode::Audit => {
                self.batch.audit.rows_per_second
            }
            _ => self.batch.settings.rows_per_second,
        };
        let (began, mut found, mut next) =
            (Instant::now(), Found::default(), self.place.cursor.clone());
        while next != Cursor::End
            && began.elapsed() < WALK_TIME_MAX
            && found.suspects.len() < SUSPECTS_MAX
            && found.effort() < u64::from(rate.get()) * BURST_SECONDS_MAX
        {
            next = self.walk.step(&self.run.request.work, next, &mut found).await?;
            // Short bursts hold up live changes less than a long one. Mending is pause enough.
            if found.suspects.is_empty() && next != Cursor::End {
                let due = began + Duration::from_secs(found.effort()) / rate.get();
                sleep_until(due.min(Instant::now() + STEP_PAUSE_MAX)).await;
            }
        }
        ROWS_READ.get().increment(found.rows_read);
        let rest = Duration::from_secs(found.effort()) / rate.get();
        if matches!(self.place.guard, Guard::Counting { .. }) {
            return Ok(if self.count(&found.suspects, next).await? {
                rest
            } else {
                RECOUNT_PERIOD
            });
        }
        if self.mend(found.suspects).await? {
            if let Some(loss) = self
                .place
                .start
                .as_ref()
                .and_then(|start| start.loss)
                .filter(|_| self.run.tally.unmended == 0)
            {
                self.walk.cache.clear_rooms(loss, &found.rooms_passed).await?;
            }
            self.run.tally.rows_read += found.rows_read;
            (self.run.note, self.place.cursor) = (None, next);
            if self.place.cursor == Cursor::End {
                self.finish().await?;
            }
        }
        Ok(rest)
    }

    async fn prepare(&mut self) -> Result<()> {
        let Self { batch, walk, run, .. } = self;
        if run.trigger == Trigger::Rolling {
            ensure!(
                walk.cache.trust().await?.is_current(batch.freshness.max_age),
                "paused while the stream is stalled"
            );
        }
        let start = match self.place.start.take() {
            Some(start) => start,
            None => {
                if run.request.scope() == Some(&model::Scope::All) {
                    run.tally.rows_estimated = Some(batch.source.estimate_rows().await?);
                }
                incidents::start(batch, walk.cache, run).await?
            }
        };
        let start = self.place.start.insert(start);
        if run.request.mode != Mode::DryRun {
            self.delivery.await_backlog(&mut start.backlog).await?;
        }
        Ok(())
    }

    /// False if the guard stopped it.
    async fn mend(&mut self, mut suspects: Vec<Target>) -> Result<bool> {
        let (sides, mode) =
            ((self.walk.cache, self.walk.source, self.walk.epoch), self.run.request.mode);
        if mode != Mode::Replay {
            let confirmed = confirm(&self.walk, &suspects, self.batch.freshness.max_age).await?;
            if mode == Mode::DryRun {
                record(&mut self.run.tally, &confirmed.differences);
                return Ok(true);
            }
            if !confirmed.stalled && self.run.trigger != Trigger::Manual {
                confirmed
                    .differences
                    .iter()
                    .for_each(|seen| AUDIT_DIFFERENCES.with([seen.fault.into()]).increment(1));
                incidents::report_drift(self.batch, &confirmed.differences).await?;
            }
            suspects =
                confirmed.differences.into_iter().map(|difference| difference.target).collect();
        }
        if matches!(self.run.request.work, Work::Window { .. }) {
            let corrections = restate(self.walk.source, self.walk.epoch, &suspects).await?;
            return self
                .delivery
                .send(corrections.iter(), &mut self.run.tally)
                .await
                .map(|()| true);
        }
        let differences = compare(sides, &suspects, Fence::Wait).await?;
        let deletes = self.run.tally.deletes + deletes(&differences);
        if !self.run.deletes_confirmed && !self.place.guard.allows(deletes, &self.batch.repair) {
            self.place.guard = Guard::Counting { deletes: 0, resume_at: self.place.cursor.clone() };
            self.run.note = Some("counting what it would delete".into());
            return Ok(false);
        }
        record(&mut self.run.tally, &differences);
        self.delivery.mend(&self.walk, differences, &mut self.run.tally).await.map(|()| true)
    }

    /// False if the run is now held.
    async fn count(&mut self, suspects: &[Target], next: Cursor) -> Result<bool> {
        let Guard::Counting { deletes: counted, resume_at } = self.place.guard.clone() else {
            return Ok(true);
        };
        let (walk, settings, done) = (&self.walk, &self.batch.repair, self.run.tally.deletes);
        let counted = counted
            + deletes(
                &compare((walk.cache, walk.source, walk.epoch), suspects, Fence::Skip).await?,
            );
        if next != Cursor::End {
            (self.place.cursor, self.place.guard) =
                (next, Guard::Counting { deletes: counted, resume_at });
            return Ok(true);
        }
        let total = done + counted;
        let rows = done + walk.cache.count_rows(settings.delete_share.whole_for(total)).await?;
        self.place.cursor = resume_at.clone();
        if !is_mass_deletion(total, rows, settings) {
            (self.place.guard, self.run.status, self.run.note) =
                (Guard::Allows(total), RunStatus::Running, None);
            return Ok(true);
        }
        let id = self.run.id;
        let note = format!(
            "it would delete {total} of {rows} cached rows; if Postgres is right: lastroom confirm {id}"
        );
        if self.run.status != RunStatus::Held {
            tracing::error!(run = id, reason = note, "run is held");
        }
        (self.run.status, self.run.note) = (RunStatus::Held, Some(note));
        self.place.guard = Guard::Counting { deletes: 0, resume_at };
        Ok(false)
    }

    async fn finish(&mut self) -> Result<()> {
        let (ledger, unmended) = (&self.batch.ledger, self.run.tally.unmended);
        if unmended > 0 {
            self.run.note = Some(format!("{unmended} entries did not take their corrections"));
            self.run.status = RunStatus::Failed;
            return Ok(());
        }
        let closes = self.place.start.as_ref().map_or(&[][..], |start| &start.closes);
        if !closes.is_empty() {
            ledger.set_corrections_floor(&self.delivery.await_corrections().await?).await?;
            ledger.close_incidents(closes, self.run.id).await?;
        }
        self.run.status = RunStatus::Done;
        Ok(())
    }
}

fn deletes(differences: &[Difference]) -> u64 {
    differences.iter().filter(|difference| difference.fault == Fault::Extra).count() as u64
}

fn record(tally: &mut Tally, differences: &[Difference]) {
    tally.differences += differences.len() as u64;
    tally.deletes += deletes(differences);
    let room = EXAMPLES_MAX.saturating_sub(tally.examples.len());
    tally.examples.extend(differences.iter().take(room).map(ToString::to_string));
}
