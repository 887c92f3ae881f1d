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
        if held.trust.is_none() {
            ledger
                .report(&Report::new(
                    Sign::EmptyCache,
                    Scope::All,
                    "Redis holds nothing of lastroom's",
                ))
                .await?;
        }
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
                let (checkpoints, tables) =
                    (cache.checkpoints().await?, self.speed.kafka.names.tables());
                let passed = take_latest(&mut self.progress().surveyed, |ends| {
                    verdict::has_applied(&checkpoints, ends, tables)
                });
                let mark =
                    passed.or(before.mark).filter(|_| verdict::holds_repairs(&checkpoints, &floor));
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
