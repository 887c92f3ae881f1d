//! Writes the trust record, by which every answer is judged.

use anyhow::Result;
use cache::Held;
use model::{Scope, Sign, Trust};
use source::Report;

use super::{Term, epoch, take_latest, verdict};
use crate::Speed;

impl Term<'_> {
    /// The order of the reads matters. Speed records a loss before it moves a checkpoint past it,
    /// and a repair raises the floor only after the checkpoints have passed it.
    pub(super) async fn publish(&self) -> Result<()> {
        let (ledger, cache) = (&self.speed.ledger, self.speed.redis.connect().await?);
        let held = cache.trust().await?;
        if !held.is_same_history {
            self.progress().history_began = Some(held.now);
        }
        if held.trust.is_none() {
            if self.speed.connector.is_some() {
                // Made before the fill, a slot leaves no gap. If this fails, the reader says why.
                let _ = self.speed.source.prepare_slot().await;
            }
            ledger
                .report(&Report::new(
                    Sign::EmptyCache,
                    Scope::All,
                    "Redis holds nothing of lastroom's",
                ))
                .await?;
        }
        self.follow_mapping().await?;
        let before = held.trust.clone().unwrap_or(Trust { filling: true, ..Trust::default() });
        let trust = match epoch::witness(self.speed, before.witness.as_ref()).await? {
            None => {
                if !before.foreign {
                    tracing::error!(
                        "Postgres is not the database that was cached; `lastroom adopt` accepts it"
                    );
                }
                Trust { foreign: true, ..before }
            }
            Some(witness) => {
                let floor = ledger.corrections_floor().await?;
                let checkpoints = cache.checkpoints().await?;
                let (streamed, tables) = match (&self.speed.connector, &self.speed.kafka) {
                    (None, Some(kafka)) => (checkpoints.clone(), kafka.names.tables()),
                    _ => (cache.slot_book().checkpoints().await?, &[][..]),
                };
                let passed = take_latest(&mut self.progress().surveyed, |ends| {
                    verdict::has_applied(&streamed, ends, tables)
                });
                let mark = verdict::mark(passed, before.mark, self.progress().history_began)
                    .filter(|_| verdict::holds_repairs(&checkpoints, &floor));
                verdict::trust(mark, witness, &ledger.open_incidents().await?)
            }
        };
        // Before the swap: counts that follow an emptying must come after its record.
        self.record(&held, &trust).await?;
        // If Redis was emptied meanwhile the swap is refused, and the next round starts from that.
        if cache.swap_trust(&held, &trust).await?
            && let Some(over) =
                held.trust.and_then(|old| old.loss).filter(|old| trust.loss != Some(*old))
        {
            cache.forget_cleared(over).await?;
        }
        Ok(())
    }

    /// The keeper of the mark decides which mapping the cache follows.
    async fn follow_mapping(&self) -> Result<()> {
        let Speed { source, ledger, .. } = self.speed;
        let (ours, followed) =
            (source.mapping().await?.fingerprint(), ledger.mapping_fingerprint().await?);
        if followed.as_ref().is_some_and(|followed| *followed != ours) {
            let detail = "the [tables] settings, or a mapped column, changed";
            ledger.report(&Report::new(Sign::NewMapping, Scope::All, detail)).await?;
        }
        if followed.as_ref() == Some(&ours) {
            Ok(())
        } else {
            ledger.set_mapping_fingerprint(&ours).await
        }
    }

    async fn record(&self, held: &Held, trust: &Trust) -> Result<()> {
        let Speed { ledger, freshness, evidence, .. } = self.speed;
        let last = self.progress().span.clone();
        if evidence.enabled
            && let Some(span) = verdict::span(last.as_ref(), (held, trust), freshness.max_age)
        {
            ledger.save_span(&span).await?;
            self.progress().span = Some(span);
        }
        Ok(())
    }
}
