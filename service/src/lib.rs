//! What every long-running role needs: users' files, the metric catalogue, and retries.
//!
//! Internal to lastroom: this API may change in any release.

mod handover;
pub mod metrics;
mod persist;
mod retry_after;
pub mod settings_file;
mod sheet;

pub use handover::{Giver, Taker, handover};
pub use persist::{persist, repeat};
pub use retry_after::retry_after;
pub use sheet::read_sheet;
pub use tokio_util::sync::CancellationToken as Shutdown;
