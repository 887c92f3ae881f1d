//! What the api and the reconciler tell each other: the persuasions that were shown and the places that
//! were asked about, on their way to a check, and the rooms whose persuasions a check has withdrawn.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use foldhash::HashMap;
use jiff::Timestamp;
use model::{Date, Id, Scope, ShownStay};
use service::metrics::CLAIMS_UNCHECKED;

use crate::{Bytes, Cache, ObservedRecord};

const SHOWN_WAITING_MAX: isize = 100_000;
const ASKED_WAITING_MAX: isize = 1000;
/// A checker renews a withdrawal for as long as it is needed. One that dies must not leave it for ever.
const WITHDRAWAL_LIFETIME: Duration = Duration::from_secs(30);

/// The rooms that must carry no persuasion, each with the time at which that lapses.
pub type Withdrawals = HashMap<Id, Timestamp>;
/// The number of withdrawals, and the latest with its score. Any change to them changes one of these.
pub(crate) type WithdrawalsStamp = (u64, Vec<(String, f64)>);

impl Cache {
    /// A stay that is already waiting keeps its time. Returns the oldest time of any that waits.
    ///
    /// It fails while Redis refuses writes, even with nothing to add.
    pub async fn queue_shown(&self, stays: &[(Timestamp, ShownStay)]) -> Result<Option<Timestamp>> {
        let key = self.shown_key();
        let mut pipeline = redis::pipe();
        pipeline.set(self.names.state("writable"), "").ignore();
        if !stays.is_empty() {
            let members = stays
                .iter()
                .map(|(at, stay)| Ok((at.as_millisecond(), postcard::to_stdvec(stay)?)));
            pipeline.cmd("ZADD").arg((&key, "NX", members.collect::<Result<Vec<_>>>()?)).ignore();
        }
        pipeline.zremrangebyrank(&key, SHOWN_WAITING_MAX, -1).zrange_withscores(&key, 0, 0);
        let (dropped, oldest): (u64, Vec<(Bytes, f64)>) = self.query(&pipeline).await?;
        CLAIMS_UNCHECKED.get().increment(dropped);
        Ok(oldest.first().and_then(|(_, at)| time_of(*at)))
    }

    /// The oldest, which leave the queue.
    pub async fn take_shown(&self, count: usize) -> Result<Vec<(Timestamp, ShownStay)>> {
        let (taken,): (Vec<(Bytes, f64)>,) =
            self.query(redis::pipe().zpopmin(self.shown_key(), count.try_into()?)).await?;
        let unpack =
            |(packed, at): (Bytes, f64)| time_of(at).zip(postcard::from_bytes(&packed).ok());
        Ok(taken.into_iter().filter_map(unpack).collect())
    }

    /// Each hotel or city comes with one of the nights that were asked for, and how often it was asked about.
    pub async fn queue_asked(&self, asked: &[(Scope, Date, u32)]) -> Result<()> {
        if asked.is_empty() {
            return Ok(());
        }
        let key = self.names.state("asked");
        let mut pipeline = redis::pipe();
        for (scope, night, times) in asked {
            pipeline.zincr(&key, serde_json::to_string(&(scope, night))?, *times);
        }
        self.query(pipeline.zremrangebyrank(&key, 0, -ASKED_WAITING_MAX - 1)).await
    }

    /// The one that was asked about most, which leaves the queue.
    pub async fn take_asked(&self) -> Result<Option<(Scope, Date)>> {
        let (taken,): (Vec<(String, f64)>,) =
            self.query(redis::pipe().zpopmax(self.names.state("asked"), 1)).await?;
        Ok(taken.first().and_then(|(asked, _)| serde_json::from_str(asked).ok()))
    }

    /// Every instance stops showing persuasions on `rooms`, and may show them again on `released`.
    /// Returns how many rooms are then withdrawn.
    pub async fn withdraw(&self, rooms: &[&Id], released: &[&Id], now: Timestamp) -> Result<u64> {
        let key = self.withdrawn_key();
        let mut pipeline = redis::pipe();
        pipeline.zrembyscore(&key, "-inf", now.as_millisecond()).ignore();
        for room in released {
            pipeline.zrem(&key, room.as_str()).ignore();
        }
        for room in rooms {
            pipeline
                .zadd(&key, room.as_str(), (now + WITHDRAWAL_LIFETIME).as_millisecond())
                .ignore();
        }
        self.query(pipeline.zcard(&key)).await.map(|(count,)| count)
    }

    /// Fills in `observed.withdrawals`. They are read only if they have changed since `before`.
    pub async fn load_withdrawals(
        &self,
        observed: &mut ObservedRecord,
        before: Option<&ObservedRecord>,
    ) -> Result<()> {
        if let Some(same) = before.filter(|old| old.withdrawals_stamp == observed.withdrawals_stamp)
        {
            observed.withdrawals = same.withdrawals.clone();
        } else if observed.withdrawals_stamp.0 > 0 {
            let (rooms,): (Vec<(String, f64)>,) =
                self.query(redis::pipe().zrange_withscores(self.withdrawn_key(), 0, -1)).await?;
            let rooms = rooms.into_iter().filter_map(|(room, until)| {
                Some((room.parse().ok()?, time_of(until).unwrap_or(Timestamp::MAX)))
            });
            observed.withdrawals = Arc::new(rooms.collect());
        }
        Ok(())
    }

    /// Says that a reconciler can check claims now. With None, says that none is expected to.
    pub async fn set_checker_seen(&self, now: Option<Timestamp>) -> Result<()> {
        let mut pipeline = redis::pipe();
        match now {
            Some(now) => pipeline.set(self.checker_key(), now.as_millisecond()),
            None => pipeline.del(self.checker_key()),
        };
        self.query(&pipeline).await
    }

    pub(crate) fn checker_key(&self) -> String {
        self.names.state("checker-seen")
    }

    pub(crate) fn withdrawn_key(&self) -> String {
        self.names.state("withdrawn")
    }

    /// Release 0.2 queued single nights here, which do not unpack as stays and are dropped.
    fn shown_key(&self) -> String {
        self.names.state("shown")
    }
}

fn time_of(score: f64) -> Option<Timestamp> {
    Timestamp::from_millisecond(score as i64).ok()
}
