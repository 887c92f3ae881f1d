//! What every long-running role needs: the metric catalogue, and a loop that outlasts outages.
//!
//! Internal to lastroom: this API may change in any release.

pub mod metrics;
mod persist;

pub use persist::{persist, repeat};
pub use tokio_util::sync::CancellationToken as Shutdown;
