//! What a run answers, and what it finds: the incidents that it may close, and those that it opens.

use std::collections::BTreeSet;

use anyhow::Result;
use cache::Cache;
use model::{Class, Offsets, Scope, Sign};
use serde::{Deserialize, Serialize};
use source::{Mode, Report, Run, Trigger};

use crate::{Batch, compare::Difference};

/// Drift in more scopes than this, in one slice, is taken to be everywhere.
const DRIFT_SCOPES_MAX: usize = 20;

#[derive(Default, Serialize, Deserialize)]
pub struct Start {
    /// What was in the tables' topics when the run began, until it has been applied.
    pub backlog: Offsets,
    /// The reports that the run answers.
    pub closes: Vec<i64>,
    /// The loss from which the run clears rooms as it passes them.
    pub loss: Option<i64>,
}

pub async fn start(batch: &Batch, cache: &Cache, run: &Run) -> Result<Start> {
    let request = &run.request;
    let Some(scope) = request.scope().filter(|_| request.mode != Mode::DryRun) else {
        return Ok(Start::default());
    };
    let mut open = Vec::new();
    // An audit at its own rate is too slow to be the one that a loss waits for.
    if request.from.is_none()
        && request.to.is_none()
        && ![Trigger::Rolling, Trigger::Schedule].contains(&run.trigger)
    {
        open = batch.ledger.open_incidents().await?;
        open.retain(|incident| *scope == Scope::All || incident.scope == *scope);
    }
    let doubts_all = |incident: &&source::Incident| {
        incident.scope == Scope::All && incident.sign.class() != Class::Suspicion
    };
    let mut loss = open.iter().filter(doubts_all).map(|incident| incident.last_report).max();
    // Until the stream has passed a loss, more of it may be to come.
    if open.iter().any(|incident| incident.sign.needs_stream())
        && !cache.await_mark(batch.freshness.max_age).await?
    {
        loss = loss.filter(|_| {
            !open.iter().filter(doubts_all).any(|incident| incident.sign.needs_stream())
        });
        open.retain(|incident| !incident.sign.needs_stream());
    }
    let backlog = match &batch.route {
        crate::Route::Kafka(kafka) => kafka.ends(kafka.names.tables()).await?,
        crate::Route::InProcess(_) => Offsets::default(),
    };
    Ok(Start { backlog, closes: open.iter().map(|incident| incident.last_report).collect(), loss })
}

/// The audit mends these entries itself. The incident has the rest of their scope looked at too.
pub async fn report_drift(batch: &Batch, differences: &[Difference]) -> Result<()> {
    let Some(first) = differences.first() else { return Ok(()) };
    // A stray field is shown to nobody.
    let shown =
        differences.iter().filter(|difference| difference.fault != crate::compare::Fault::Stray);
    let scopes: BTreeSet<_> = shown
        .filter_map(|difference| difference.target.key())
        .map(|key| Scope::from(&key))
        .collect();
    let detail = format!("an audit found {} differences, such as {first}", differences.len());
    for scope in if scopes.len() > DRIFT_SCOPES_MAX { [Scope::All].into() } else { scopes } {
        batch.ledger.report(&Report::new(Sign::Drift, scope, &detail)).await?;
    }
    Ok(())
}
