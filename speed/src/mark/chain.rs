//! Each beat names the one before it, so a hole in the stream shows as a hole in the chain.

use std::time::Duration;

use jiff::Timestamp;
use model::{Offsets, Scope, Sign};
use serde::{Deserialize, Serialize};
use source::Report;

pub const CHAIN_STATE: &str = "beats";
const FORMAT_VERSION: u32 = 1;
/// With no beat for longer than this, a connector had time to lose its slot unobserved.
const UNWATCHED_GAP: Duration = Duration::from_secs(5);
const DOWNTIME_GAP: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Beat {
    pub format: u32,
    pub number: i64,
    /// The last beat that was known to be committed when this one was sent.
    pub previous: i64,
    /// On Redis's clock, read before the commit.
    pub at: Timestamp,
    /// The Postgres process that served the slot then. Each start of the connector gets a new one.
    pub reader: Option<i32>,
}

impl Beat {
    /// Every slot of a database carries every message, those of another pipeline too.
    pub fn prefix(slot: &str) -> String {
        format!("lastroom.beat.{slot}")
    }

    pub fn decode(content: &[u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(content).ok().filter(|beat| beat.format == FORMAT_VERSION)
    }

    /// Numbers come from the clock, so a beat whose commit is in doubt never shares one.
    pub fn after(previous: i64, at: Timestamp, reader: Option<i32>) -> Self {
        Self {
            format: FORMAT_VERSION,
            number: at.as_microsecond().max(previous + 1),
            previous,
            at,
            reader,
        }
    }
}

/// Kept in Postgres, so that the next instance goes on where this one stopped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chain {
    pub sent: i64,
    pub seen: i64,
    /// When the last beat that arrived was sent.
    pub seen_at: Option<Timestamp>,
    pub reader: Option<i32>,
    /// In the message topic.
    pub positions: Offsets,
}

impl Chain {
    /// What the beat's arrival shows. None for a repeat, such as follows a restart of the connector.
    pub fn link(&mut self, beat: &Beat) -> Option<Vec<Report>> {
        if beat.number <= self.seen {
            return None;
        }
        let gap = self
            .seen_at
            .and_then(|seen_at| Duration::try_from(beat.at.duration_since(seen_at)).ok());
        let restarted = beat.reader != self.reader;
        let seconds = gap.unwrap_or_default().as_secs();
        let finding = match gap {
            _ if self.seen == 0 => (beat.previous > 0).then(|| {
                (Sign::LostBeat, "the connector began to stream after lastroom had started".into())
            }),
            _ if beat.previous > self.seen => Some((
                Sign::LostBeat,
                format!("about {seconds} s of changes never came out of the connector"),
            )),
            Some(gap) if restarted && gap > UNWATCHED_GAP => Some((
                Sign::UnwatchedRestart,
                format!("the connector restarted during {seconds} s with no beats"),
            )),
            _ if restarted && self.reader.is_some() => {
                Some((Sign::ConnectorRestart, "the connector restarted".into()))
            }
            Some(gap) if gap > DOWNTIME_GAP => {
                Some((Sign::Downtime, format!("no beats were sent for {seconds} s")))
            }
            _ => None,
        };
        (self.seen, self.seen_at, self.reader) = (beat.number, Some(beat.at), beat.reader);
        let report =
            |(sign, detail)| Report { sign, scope: Scope::All, detail, unnoticed_for: gap };
        Some(finding.into_iter().map(report).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn beat(previous: i64, second: i64) -> Beat {
        Beat::after(previous * 1_000_000, Timestamp::from_second(second).unwrap(), Some(1))
    }

    fn after_beat_100(next: &Beat, reader: i32) -> Option<Vec<Sign>> {
        let mut chain = Chain::default();
        assert_eq!(chain.link(&beat(0, 100)), Some(vec![]));
        let reports = chain.link(&Beat { reader: Some(reader), ..next.clone() })?;
        Some(reports.into_iter().map(|report| report.sign).collect())
    }

    #[test]
    fn a_committed_beat_that_is_skipped_is_a_loss() {
        assert_eq!(after_beat_100(&beat(100, 101), 1), Some(vec![]));
        assert_eq!(after_beat_100(&beat(101, 102), 1), Some(vec![Sign::LostBeat]));
    }

    #[test]
    fn a_connector_that_starts_after_the_first_fill_has_missed_changes() {
        let reports = Chain::default().link(&beat(99, 100)).unwrap();
        assert_eq!(reports.iter().map(|report| report.sign).collect::<Vec<_>>(), [Sign::LostBeat]);
    }

    #[test]
    fn a_repeat_or_a_beat_whose_commit_was_in_doubt_is_no_loss() {
        assert_eq!(after_beat_100(&beat(98, 99), 2), None);
        assert_eq!(after_beat_100(&beat(99, 101), 1), Some(vec![]));
    }

    #[test]
    fn a_restart_is_a_loss_only_when_no_beats_covered_it() {
        assert_eq!(after_beat_100(&beat(100, 101), 2), Some(vec![Sign::ConnectorRestart]));
        assert_eq!(after_beat_100(&beat(100, 160), 2), Some(vec![Sign::UnwatchedRestart]));
        assert_eq!(after_beat_100(&beat(100, 160), 1), Some(vec![Sign::Downtime]));
    }
}
