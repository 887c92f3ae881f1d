//! What every long-running role needs: the metric catalogue, and a loop that outlasts outages.
//!
//! Internal to lastroom: this API may change in any release.

mod handover;
pub mod metrics;
mod persist;

pub use handover::{Giver, Taker, handover};
pub use persist::{persist, repeat};
pub use tokio_util::sync::CancellationToken as Shutdown;
