//! Hands work to another role in the same process, and waits until it is done.

use anyhow::{Context, Result};
use tokio::sync::{mpsc, oneshot};

type Parcel<T> = (T, oneshot::Sender<Result<()>>);

pub struct Giver<T>(mpsc::Sender<Parcel<T>>);
pub struct Taker<T>(mpsc::Receiver<Parcel<T>>);

pub fn handover<T>() -> (Giver<T>, Taker<T>) {
    let (sender, receiver) = mpsc::channel(1);
    (Giver(sender), Taker(receiver))
}

impl<T> Giver<T> {
    pub async fn give(&self, work: T) -> Result<()> {
        let (receipt, outcome) = oneshot::channel();
        self.0.send((work, receipt)).await.ok().context("nothing takes the work")?;
        outcome.await.context("the work was dropped")?
    }
}

impl<T> Clone for Giver<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Taker<T> {
    /// Until every giver is gone.
    pub async fn serve<F: Future<Output = Result<()>>>(mut self, work_on: impl Fn(T) -> F) {
        while let Some((work, receipt)) = self.0.recv().await {
            // The giver may have stopped waiting.
            let _ = receipt.send(work_on(work).await);
        }
    }
}
