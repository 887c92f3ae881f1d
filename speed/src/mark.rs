//! The freshness mark. One instance sends beats through the WAL and follows each to Redis:
//! `beats` sees it come out of the connector, `survey` waits for the slot and notes where the topics
//! then end, and `publish` waits for the checkpoints to pass those ends. With direct capture,
//! `direct` does the first two.

mod beats;
mod chain;
mod direct;
mod epoch;
mod publish;
pub mod verdict;
mod watch;

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use anyhow::Result;
use jiff::Timestamp;
use model::Offsets;
use service::{persist, repeat};
use source::Span;

pub use self::{
    chain::{CHAIN_STATE, Chain},
    direct::CAPTURE_STATE,
    epoch::adopt,
};
use crate::{Speed, evidence};

const BEAT_PERIOD: Duration = Duration::from_millis(500);
const SURVEY_PERIOD: Duration = Duration::from_millis(200);
const PUBLISH_PERIOD: Duration = Duration::from_millis(200);
const WATCH_PERIOD: Duration = Duration::from_secs(1);
/// When a queue is full its newest item is replaced, so that the older ones can still be reached.
const QUEUE_LENGTH_MAX: usize = 256;

#[derive(Default)]
struct Progress {
    /// The last beat that is known to have been committed.
    sent: i64,
    /// Beats out of the connector, each with its WAL position.
    arrived: VecDeque<(Timestamp, u64)>,
    /// Beats that the slot has passed, each with the ends that the checkpoints must pass.
    surveyed: VecDeque<(Timestamp, Offsets)>,
    /// When Redis was last seen to have restarted or been promoted.
    history_began: Option<Timestamp>,
    /// With direct capture, the last beat that was applied.
    applied_at: Option<Timestamp>,
    /// As it was last saved.
    span: Option<Span>,
}

struct Term<'a> {
    speed: &'a Speed,
    progress: Mutex<Progress>,
}

pub(crate) async fn term(speed: &Speed) -> Result<()> {
    let chain: Chain = speed.ledger.state(CHAIN_STATE).await?.unwrap_or_default();
    let progress = Progress { sent: chain.sent.max(chain.seen), ..Progress::default() };
    let term = Term { speed, progress: Mutex::new(progress) };
    tokio::join!(
        repeat("beat", BEAT_PERIOD, || term.send_beat()),
        term.follow(),
        repeat("mark", PUBLISH_PERIOD, || term.publish()),
        repeat("watch", WATCH_PERIOD, || watch::look(speed)),
        evidence::keep(speed),
    );
    Ok(())
}

impl Term<'_> {
    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().expect("no holder panics")
    }

    async fn follow(&self) {
        match (&self.speed.connector, &self.speed.kafka) {
            (Some(connector), _) => persist("capture", || self.read_slot(connector)).await,
            (None, Some(kafka)) => drop(tokio::join!(
                persist("beat-follower", || self.follow_beats(kafka)),
                repeat("survey", SURVEY_PERIOD, || self.survey(kafka)),
            )),
            (None, None) => unreachable!("the settings name a way to capture"),
        }
    }

    /// A beat can overtake rows that are bound for other topics. The slot never does.
    async fn survey(&self, kafka: &topics::Kafka) -> Result<()> {
        let Speed { source, freshness, .. } = self.speed;
        if self.progress().arrived.is_empty() {
            return Ok(());
        }
        let confirmed = if freshness.wait_for_slot {
            source.slot().await?.map_or(0, |slot| slot.confirmed)
        } else {
            u64::MAX
        };
        let Some(at) = take_latest(&mut self.progress().arrived, |lsn| *lsn <= confirmed) else {
            return Ok(());
        };
        let ends = kafka.ends(kafka.names.tables()).await?;
        push_bounded(&mut self.progress().surveyed, (at, ends));
        Ok(())
    }
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T) {
    queue.truncate(QUEUE_LENGTH_MAX - 1);
    queue.push_back(item);
}

/// The time of the latest beat that has been passed. It leaves the queue, with all before it.
fn take_latest<T>(
    queue: &mut VecDeque<(Timestamp, T)>,
    is_passed: impl Fn(&T) -> bool,
) -> Option<Timestamp> {
    let latest = queue.iter().rposition(|(_, condition)| is_passed(condition))?;
    queue.drain(..=latest).next_back().map(|(at, _)| at)
}
