//! What may be vouched for, given the checkpoints and the open incidents.

use std::collections::BTreeSet;

use jiff::Timestamp;
use model::{Class, DOUBTED_SCOPES_MAX, Offsets, Scope, Sign, Trust, Witness};
use source::Incident;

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

pub fn trust(mark: Option<Timestamp>, witness: Witness, open: &[Incident]) -> Trust {
    let (everywhere, scoped): (Vec<_>, Vec<_>) = (open.iter())
        .filter(|incident| incident.sign.class() != Class::Suspicion)
        .partition(|incident| incident.scope == Scope::All);
    let doubts: BTreeSet<_> = scoped.into_iter().map(|incident| incident.scope.clone()).collect();
    Trust {
        mark,
        loss: everywhere.iter().map(|incident| incident.evidence).max(),
        doubts: if doubts.len() > DOUBTED_SCOPES_MAX { [Scope::All].into() } else { doubts },
        filling: everywhere.iter().any(|incident| incident.sign == Sign::EmptyCache),
        foreign: false,
        witness: Some(witness),
    }
}
