//! What may be vouched for, given the checkpoints and the open incidents.

use std::{collections::BTreeSet, time::Duration};

use cache::Held;
use jiff::Timestamp;
use model::{Class, DOUBTED_SCOPES_MAX, Offsets, Scope, Sign, Trust, Witness};
use source::{Incident, Span};

/// Whether everything in the tables' topics up to `ends` is in Redis. A checkpoint with no end
/// belongs to a deleted topic, whose loss speed has not recorded yet.
pub fn has_applied(checkpoints: &Offsets, ends: &Offsets, table_topics: &[String]) -> bool {
    let is_orphan = |partition: &model::Partition| {
        table_topics.contains(&partition.topic) && !ends.contains_key(partition)
    };
    checkpoints.has_passed(ends) && !checkpoints.keys().any(is_orphan)
}

/// False after Redis has lost repairs that it had acknowledged. A recreated topic is a loss of its own.
pub fn holds_repairs(checkpoints: &Offsets, floor: &Offsets) -> bool {
    floor.iter().all(|(partition, floor)| {
        checkpoints
            .get(partition)
            .is_none_or(|at| at.topic_id != floor.topic_id || at.offset >= floor.offset)
    })
}

/// A beat from before a failover may still be young, and true of what Redis has rolled back to.
/// But guests have seen later counts, so it would bring a sold room back.
pub fn mark(
    passed: Option<Timestamp>,
    before: Option<Timestamp>,
    history_began: Option<Timestamp>,
) -> Option<Timestamp> {
    passed.filter(|beat| Some(*beat) > history_began).or(before)
}

pub fn trust(mark: Option<Timestamp>, witness: Witness, open: &[Incident]) -> Trust {
    let (everywhere, scoped): (Vec<_>, Vec<_>) = (open.iter())
        .filter(|incident| incident.sign.class() != Class::Suspicion)
        .partition(|incident| incident.scope == Scope::All);
    let doubts: BTreeSet<_> = scoped.into_iter().map(|incident| incident.scope.clone()).collect();
    Trust {
        mark,
        loss: everywhere.iter().map(|incident| incident.last_report).max(),
        doubts: if doubts.len() > DOUBTED_SCOPES_MAX { [Scope::All].into() } else { doubts },
        filling: everywhere.iter().any(|incident| incident.sign == Sign::EmptyCache),
        foreign: false,
        witness: Some(witness),
    }
}

/// The span to save for this trust record, unless `last` says it all.
pub fn span(
    last: Option<&Span>,
    (held, trust): (&Held, &Trust),
    age_max: Duration,
) -> Option<Span> {
    let now = held.now;
    let mark = trust.mark.filter(|_| trust.is_current(now, age_max));
    let new = Span {
        began_at: now,
        current_until: mark.map_or(now, |mark| mark + age_max),
        loss: trust.loss.is_some(),
        emptied: held.trust.is_none(),
        doubts: trust.doubts.clone(),
    };
    let Some(last) = last else { return Some(new) };
    let same = Span { began_at: last.began_at, current_until: last.current_until, ..new.clone() };
    let (is_current, was_current) = (mark.is_some(), now < last.current_until);
    if same != *last || is_current != was_current {
        return Some(new);
    }
    let extended = Span { began_at: last.began_at, ..new };
    (is_current && extended != *last).then_some(extended)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_beat_sent_after_a_failover_moves_the_mark() {
        let at = |second| Timestamp::from_second(second).ok();
        assert_eq!([4, 6].map(|beat| mark(at(beat), None, at(5))), [None, at(6)]);
        assert_eq!([mark(at(4), at(3), None), mark(None, at(3), None)], [at(4), at(3)]);
    }
}
